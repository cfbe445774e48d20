"""The search of a cheap model: the least with which no pilot toy misses its minimum."""

from typing import TYPE_CHECKING

import numpy as np

from sdsearch.arrays import Flags, Floats
from sdsearch.engines import minima
from sdsearch.engines.audit import MISS
from sdsearch.engines.batch import Batch
from sdsearch.engines.fits import NOTHING
from sdsearch.engines.jumps import retry
from sdsearch.engines.minima import DIP, FULL_SEARCH, NO_SEARCH, ROUNDS, Search
from sdsearch.engines.pilot.toys import PilotToys, conditional_fits
from sdsearch.engines.reshaping import Reshaping
from sdsearch.engines.starts import PREDICTOR_TOYS
from sdsearch.model.effects import Morphing

if TYPE_CHECKING:
    from sdsearch.engines.compiled import CompiledEngine

SCREENED, SEARCHED = 1024, 96
"""Of so many pilot toys, so many get the full search."""
EMPTIED_TOYS = 0.005
"""Shifts may empty a sample's bin in this share of toys."""
CUSHION = 0.4
"""The margin that puts a fit in doubt lies this far above that of any pilot toy that missed."""
NLL_CUSHION = 0.5
"""A false minimum has a high NLL. If the lowest among the pilot's was at N, then a fit below
`NLL_CUSHION` * N - 1 is not searched."""


def choose_search(engine: "CompiledEngine", toys: PilotToys) -> Search:
    batches = [engine.batch(toys.data, toys.drawn_at, NOTHING)]
    if engine.has_poi:
        batches += [conditional_fits(engine, toys, batches[0]), *_from_predictor(engine, toys)]
    if any(minima.is_switched_off(b).any() or _empties_a_sample(engine, b) for b in batches):
        return FULL_SEARCH
    # The minima of a reshaping show in neither the margin nor the NLL, so every fit tries it.
    reshapings = tuple(jump for jump in engine.objective.jumps if isinstance(jump, Reshaping))
    for batch in batches:
        minima.take_jumps(batch, batch.rows, reshapings)
    batches = [batch.part(np.flatnonzero(batch.fits.converged)) for batch in batches]
    trials = [_misses(_suspects(batch)) for batch in batches]
    nll, margins, *misses = map(np.concatenate, zip(*trials, strict=True))
    missed, missed_after_dips, missed_after_short = misses
    always = Search(DIP, 0, reshapings, reshapings) if reshapings else NO_SEARCH
    if not missed.any():
        return always
    doubt = float(margins[missed_after_dips].max(initial=-np.inf)) + CUSHION
    safe_nll = NLL_CUSHION * float(nll[missed].min()) - 1
    needs_far_starts = missed_after_short.any() or engine.objective.multiplied.any()
    rounds = ROUNDS if needs_far_starts else minima.SHORT_ROUNDS
    plan = Search(max(doubt, DIP), rounds, conditional_jumps=(retry,), safe_nll=safe_nll)
    if reshapings:
        plan = Search(plan.margin, rounds, reshapings, (*reshapings, retry))
    return plan if doubt < 1 else FULL_SEARCH


def _from_predictor(engine: "CompiledEngine", toys: PilotToys) -> list[Batch]:
    """The fits as a large batch would start them, for the toys drawn near the first point."""
    starts, half = engine.starts(toys.drawn_at[0], PREDICTOR_TOYS), len(toys.data) // 2
    if starts.effort != "warm":
        return []
    data = toys.data[:half]
    free = engine.batch(data, starts.free(data), NOTHING, "warm")
    predicted = starts.conditional(free.fits.parameters.copy(), toys.tested[:half])
    return [free, engine.batch(data, predicted, engine.poi, "warm")]


def _empties_a_sample(engine: "CompiledEngine", batch: Batch) -> bool:
    """Whether shifts often take a sample's bin to zero or its floor.

    The probe follows slopes, and the sample's other parameters have none there.
    """
    typical = batch.objective.typical
    points = np.vstack([typical, np.where(batch.objective.factors, typical, batch.fits.parameters)])
    cells = engine.evaluate(points, engine.model.data, "cells").cells
    samples = [sample for channel in engine.model.channels for sample in channel.samples]
    shifted = [any(isinstance(effect, Morphing) for effect in s.effects) for s in samples]
    cells = cells[:, np.repeat(shifted, [len(sample.nominal) for sample in samples])]
    return ((cells[0] > 0) & (cells < minima.EMPTY * cells[0])).any(axis=1).mean() > EMPTIED_TOYS


def _suspects(batch: Batch) -> Batch:
    """The fits to search: those with the least margins, with the highest NLLs, and some at random.

    A second minimum usually needs a bent NLL or large residuals.
    """
    if batch.objective.switches.any():  # A product of free factors can have one without either.
        return batch
    ranked = np.argsort([minima.least_margins(batch), -batch.fits.nll], axis=1)[:, : SEARCHED // 3]
    return batch.part(np.union1d(ranked, batch.rows[:: 3 * SCREENED // SEARCHED]))


def _misses(batch: Batch) -> list[Floats | Flags]:
    """Each fit's NLL and margin, and whether it missed its minimum at first, after the dips, and
    after the short rounds."""
    stages = [batch.fits.nll.copy()]
    margins = minima.restart_where_probed(batch, batch.rows)
    for rounds in (range(minima.SHORT_ROUNDS), range(minima.SHORT_ROUNDS, ROUNDS)):
        stages.append(batch.fits.nll.copy())
        minima.restart_elsewhere(batch, batch.rows, rounds)
    return [stages[0], margins, *(nll > batch.fits.nll + MISS for nll in stages)]
