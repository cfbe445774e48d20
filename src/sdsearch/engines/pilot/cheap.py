"""The search of a cheap model: the least with which no pilot toy misses its minimum."""

from typing import TYPE_CHECKING

import numpy as np

from sdsearch.arrays import Flags, Floats
from sdsearch.engines import minima
from sdsearch.engines.audit import MISS
from sdsearch.engines.batch import Batch
from sdsearch.engines.dips import BENT, DIP, all_dips, dips
from sdsearch.engines.fits import NOTHING
from sdsearch.engines.fitted import Fitted
from sdsearch.engines.jumps import Jump, Reset, retry
from sdsearch.engines.minima import FULL_SEARCH, NO_SEARCH, ROUNDS, Search
from sdsearch.engines.pilot.toys import PilotToys, conditional_fits, free_fits
from sdsearch.engines.reshaping import Reshaping
from sdsearch.engines.scouts import typical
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
`NLL_CUSHION` * N - 1 is not searched, unless a pilot fit as low as that was bent."""
WITNESSES = 0.05
"""That takes this share of the pilot's fits below the threshold, of which none was bent."""
MANY_DIPS, DEEP = 4, -1.0
"""So many dips in one fit, or a margin so low, can hide more minima than a few starts cover."""


def choose_search(engine: "CompiledEngine", toys: PilotToys) -> Search:
    batches = [free_fits(engine, toys)]
    if engine.has_poi:
        batches.append(conditional_fits(engine, toys, batches[0]))
        batches += _from_predictor(engine, toys, batches)
    if any(minima.is_switched_off(b).any() or _empties_a_sample(engine, b) for b in batches):
        return FULL_SEARCH
    # The minima of a reshaping show in neither the margin nor the NLL, so every fit tries it.
    reshapings = tuple(jump for jump in engine.objective.jumps if isinstance(jump, Reshaping))
    for batch in batches:
        minima.take_jumps(batch, batch.rows, reshapings)
    batches = [batch.part(np.flatnonzero(batch.fits.converged)) for batch in batches]
    margins = [Fitted(batch, batch.rows).probed.least for batch in batches]
    suspects = Batch.joined(list(map(_suspects, batches, margins)))
    nll, probed = suspects.fits.nll.copy(), Fitted(suspects, suspects.rows).probed
    missed, missed_after_dips, missed_after_short = _misses(suspects)
    jumps: tuple[Jump, ...] = (*reshapings, dips, all_dips, *_resets(batches[0]))
    if not (missed.any() or (probed.least < DIP).any()):
        return Search(jumps, jumps) if reshapings else NO_SEARCH
    # A model with one kind of second minimum often has another, too rare for the pilot to see.
    jumps += (typical,)
    doubt = float(probed.least[missed_after_dips].max(initial=-np.inf)) + CUSHION
    is_rugged = (probed.margins < DIP).sum(axis=1).max() >= MANY_DIPS or probed.least.min() < DEEP
    needs_far_starts = missed_after_short.any() or engine.objective.multiplied.any()
    rounds = ROUNDS if needs_far_starts or is_rugged else minima.SHORT_ROUNDS
    least_missed = float(nll[missed].min(initial=nll.max()))
    safe_nll = -np.inf if reshapings else _safe_nll(batches, margins, least_missed)
    plan = Search(jumps, (*jumps, retry), max(doubt, DIP), rounds, safe_nll)
    return plan if doubt < 1 else FULL_SEARCH


def _safe_nll(batches: list[Batch], margins: list[Floats], least_missed: float) -> float:
    """The NLL below which no fit is searched. With many bins, pilot toys seldom fit that well."""
    nll = np.concatenate([batch.fits.nll for batch in batches])
    safe = float(nll[np.concatenate(margins) < BENT].min(initial=NLL_CUSHION * least_missed - 1))
    return safe if (nll < safe).mean() > WITNESSES else -np.inf


def _from_predictor(engine: "CompiledEngine", toys: PilotToys, plain: list[Batch]) -> list[Batch]:
    """The fits as a large batch would start them, where they end elsewhere than the `plain` ones.

    Only the toys drawn near the first point are used.
    """
    starts, half = engine.starts(toys.drawn_at[0], PREDICTOR_TOYS), len(toys.data) // 2
    if starts.effort != "warm":
        return []
    data = toys.data[:half]
    free = engine.batch(data, starts.free(data), NOTHING, "warm")
    predicted = starts.conditional(free.fits.parameters.copy(), toys.tested[:half])
    held = engine.batch(data, predicted, engine.poi, "warm")
    parts = [
        batch.part(np.flatnonzero(~np.isclose(batch.fits.nll, other.fits.nll[:half], 0, MISS)))
        for batch, other in zip((free, held), plain, strict=True)
    ]
    return [part for part in parts if len(part.rows)]


def _empties_a_sample(engine: "CompiledEngine", batch: Batch) -> bool:
    """Whether shifts often take a sample's bin to zero or its floor.

    The probe follows slopes, and the sample's other parameters have none there.
    """
    centre = batch.objective.typical
    points = np.vstack([centre, np.where(batch.objective.factors, centre, batch.fits.parameters)])
    cells = engine.evaluate(points, engine.model.data, "cells").cells
    samples = [sample for channel in engine.model.channels for sample in channel.samples]
    shifted = [any(isinstance(effect, Morphing) for effect in s.effects) for s in samples]
    cells = cells[:, np.repeat(shifted, [len(sample.nominal) for sample in samples])]
    return ((cells[0] > 0) & (cells < minima.EMPTY * cells[0])).any(axis=1).mean() > EMPTIED_TOYS


def _resets(batch: Batch) -> list[Jump]:
    """The reset, if a background's factor can end at zero. Its systematics have no slope there."""
    objective = batch.objective
    factors = batch.fits.parameters[:, objective.background_factors]
    return [jump for jump in objective.jumps if isinstance(jump, Reset) and not factors.all()]


def _suspects(batch: Batch, margins: Floats) -> Batch:
    """The fits to search: those with the least margins, with the highest NLLs, and some at random.

    A second minimum usually needs a bent NLL or large residuals.
    """
    if batch.objective.switches.any():  # A product of free factors can have one without either.
        return batch
    ranked = np.argsort([margins, -batch.fits.nll], axis=1)[:, : SEARCHED // 3]
    return batch.part(np.union1d(ranked, batch.rows[:: 3 * SCREENED // SEARCHED]))


def _misses(batch: Batch) -> list[Flags]:
    """Whether each fit missed its minimum at first, after the dips, and after the short rounds."""
    stages = [batch.fits.nll.copy()]
    minima.take_jumps(batch, batch.rows, [dips])
    for rounds in (range(minima.SHORT_ROUNDS), range(minima.SHORT_ROUNDS, ROUNDS)):
        stages.append(batch.fits.nll.copy())
        minima.restart_elsewhere(batch, batch.rows, rounds)
    return [nll > batch.fits.nll + MISS for nll in stages]
