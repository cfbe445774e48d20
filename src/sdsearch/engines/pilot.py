"""Chooses how far the fits of a model's toys must search, by trying it on pilot toys."""

from typing import TYPE_CHECKING

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.engines import minima
from sdsearch.engines.batch import Batch
from sdsearch.engines.fits import NOTHING
from sdsearch.engines.minima import (
    DIP,
    DIPS_ONLY,
    FULL_SEARCH,
    NO_SEARCH,
    ROUNDS,
    SAFE_MARGIN,
    SHORT_ROUNDS,
    Search,
)
from sdsearch.engines.starts import PREDICTOR_TOYS

if TYPE_CHECKING:
    from sdsearch.engines.compiled import CompiledEngine

MISS = 2e-4
"""A fit whose NLL is this far above the lowest one found has missed the minimum."""
STRESS = 2.0
"""A cheap model's pilot toys fluctuate up to this many times as far, so rare troubles show."""
SCREENED, SEARCHED = 1024, 96
"""Of so many toys of a cheap model, so many get the full search: the most suspect ones."""
BUDGET, MOST_TOYS = 2**20, 128
"""A costly model gets `BUDGET / cost` pilot toys, up to the most."""
MEAN_ERROR = 0.005
"""What a costly model's fits may lose on average in the NLL, against the short rounds of starts."""
EMPTY = 1e-7
"""A sample's bin counts as empty at this share of its nominal yield."""
EMPTIED_TOYS = 0.005
"""If a larger share of the pilot toys has such a bin, all toys get the full search."""
CUSHION = 0.4
"""The margin that puts a fit in doubt lies this far above that of any pilot toy that missed."""


def choose_search(engine: "CompiledEngine", point: Floats, mu: float) -> Search:
    """The cheapest search that finds the pilot toys' minima. `engine` makes no search itself."""
    if engine.is_convex:
        return NO_SEARCH
    batches = _first_fits(engine, point, mu)
    for batch in batches:
        batch.rescue()
    batches = [batch.part(np.flatnonzero(batch.fits.converged)) for batch in batches]
    return _choose_strictly(engine, batches) if engine.is_cheap else _choose_thriftily(batches)


def _choose_strictly(engine: "CompiledEngine", batches: list[Batch]) -> Search:
    """No pilot toy may miss its minimum."""
    if any(len(minima.degenerate_rows(b)) or _empties_a_sample(engine, b) for b in batches):
        return FULL_SEARCH
    margins, errors = _try_search([_suspects(batch) for batch in batches], [range(ROUNDS)])
    missed = errors > MISS
    if not missed.any():
        return NO_SEARCH
    doubt = float(margins[missed[1]].max(initial=-np.inf)) + CUSHION
    return Search(max(doubt, DIP) if doubt < 1 else np.inf, ROUNDS)


def _choose_thriftily(batches: list[Batch]) -> Search:
    """The pilot toys may miss their minima by `MEAN_ERROR` on average."""
    is_smooth = all(minima.least_margins(batch).min(initial=1) >= SAFE_MARGIN for batch in batches)
    if is_smooth and not batches[0].objective.multiplied.any():
        return NO_SEARCH
    _, errors = _try_search(batches, [range(n, n + 1) for n in range(SHORT_ROUNDS)])
    if not any(batch.has_several_minima(batch.rows).any() for batch in batches):
        return NO_SEARCH
    rounds = int(np.argmax(errors[1:].mean(axis=1) <= MEAN_ERROR))
    return Search(np.inf, rounds) if rounds else DIPS_ONLY


def _first_fits(engine: "CompiledEngine", point: Floats, mu: float) -> list[Batch]:
    """The free and the conditional fits of toys drawn from well below to well above `mu`."""
    poi, rng = engine.poi, np.random.default_rng(0)
    count = SCREENED if engine.is_cheap else int(np.clip(BUDGET / engine.cost, 8, MOST_TOYS))
    if not engine.has_poi:
        return [engine.batch(_toys(engine, point, count, rng), point, NOTHING)]
    mus = (point[poi] + (mu - point[poi]) * np.array([-3, 0.5, 1, 2])).clip(*engine.bounds[poi])
    points = np.tile(point, (len(mus), 1))
    points[:, poi] = mus
    profile = engine.fit(np.tile(engine.expected(point), (len(mus), 1)), points, poi)
    points = profile.parameters[profile.converged] if profile.converged.any() else point[None]
    data = np.concatenate([_toys(engine, at, count // len(points), rng) for at in points])
    free = engine.batch(data, points.repeat(count // len(points), axis=0), NOTHING)
    plain, tested = free.fits.parameters.copy(), rng.choice(mus, len(data))
    plain[:, poi] = tested
    batches = [free, engine.batch(data, plain, poi)]
    if (starts := engine.starts(points[0], PREDICTOR_TOYS)).effort == "warm":
        half = slice(len(data) // 2)
        batches.append(engine.batch(data[half], starts.free(data[half]), NOTHING, "warm"))
        predicted = starts.conditional(batches[-1].fits.parameters.copy(), tested[half])
        batches.append(engine.batch(data[half], predicted, poi, "warm"))
    return batches


def _toys(engine: "CompiledEngine", point: Floats, count: int, rng: np.random.Generator) -> Floats:
    data = engine.sample(point, count, rng)
    if engine.is_cheap:
        mean, is_count = engine.expected(point), engine.model.data_widths == 0
        data = mean + (data - mean) * np.linspace(1, STRESS, count)[:, None]
        data[:, is_count] = data[:, is_count].round().clip(0)
    return data


def _empties_a_sample(engine: "CompiledEngine", batch: Batch) -> bool:
    """Whether shifts take a sample's bin to zero or its floor. The probe cannot see past that."""
    typical = batch.objective.typical
    points = np.vstack([typical, np.where(batch.objective.factors, typical, batch.fits.parameters)])
    cells = engine.evaluate(points, engine.model.data, "cells").cells
    return ((cells[0] > 0) & (cells < EMPTY * cells[0])).any(axis=1).mean() > EMPTIED_TOYS


def _suspects(batch: Batch) -> Batch:
    """A second minimum needs a bent NLL or large residuals. A third of these are at random."""
    ranked = np.argsort([minima.least_margins(batch), -batch.fits.nll], axis=1)[:, : SEARCHED // 3]
    return batch.part(np.union1d(ranked, batch.rows[:: 3 * SCREENED // SEARCHED]))


def _try_search(batches: list[Batch], stages: list[range]) -> tuple[Floats, Floats]:
    """Each fit's margin, and its NLL above the lowest: at first, after the dips, and each stage."""
    margins, errors = [], []
    for batch in batches:
        batch.keep_record()
        history = [batch.fits.nll.copy()]
        margins.append(minima.check_multimodality(batch))
        for rounds in (range(0), *stages):
            minima.restart_elsewhere(batch, batch.rows, rounds)
            history.append(batch.fits.nll.copy())
        errors.append(np.array(history) - history[-1])
    return np.concatenate(margins), np.hstack(errors)
