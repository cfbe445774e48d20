"""Chooses how far the fits of a model's toys must search, by trying it on pilot toys."""

from typing import TYPE_CHECKING

import numpy as np

from sdsearch.arrays import Flags, Floats
from sdsearch.engines import minima
from sdsearch.engines.batch import Batch
from sdsearch.engines.fits import NOTHING
from sdsearch.engines.jumps import best_jumps, jumps_between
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
from sdsearch.engines.thorough import LARGE

if TYPE_CHECKING:
    from sdsearch.engines.compiled import CompiledEngine

MISS = 2e-4
"""A fit whose NLL is this far above the lowest one found has missed the minimum."""
STRESS = 2.0
"""A cheap model's pilot toys fluctuate up to this many times as far, so rare troubles show."""
SCREENED, SEARCHED = 1024, 96
"""Of so many toys of a cheap model, so many get the full search: the most suspect ones."""
BUDGET, MOST_TOYS = 1_500_000, 192
"""A costly model gets `BUDGET / cost` pilot toys, up to the most."""
EXPLORED = 8
"""One in so many of a costly model's pilot toys gets the full search."""
GOOD_FIND, MOST_FINDS = 0.02, 6
"""Jumps are learnt from minima that are lower by this much, and from so many at most."""
BLIND = -1.0
"""If the median margin is below this, the probe doubts every fit and its dips are of no use."""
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
    return (_choose_strictly if engine.is_cheap else _choose_thriftily)(engine, batches)


def _choose_strictly(engine: "CompiledEngine", batches: list[Batch]) -> Search:
    """No pilot toy may miss its minimum."""
    if any(len(minima.degenerate_rows(b)) or _empties_a_sample(engine, b) for b in batches):
        return FULL_SEARCH
    trials = [_misses(_suspects(batch)) for batch in batches]
    margins, missed, missed_after_dips = map(np.concatenate, zip(*trials, strict=True))
    if not missed.any():
        return NO_SEARCH
    doubt = float(margins[missed_after_dips].max(initial=-np.inf)) + CUSHION
    return Search(max(doubt, DIP) if doubt < 1 else np.inf, ROUNDS)


def _choose_thriftily(engine: "CompiledEngine", batches: list[Batch]) -> Search:
    """Search some of the pilot toys fully, and keep the jumps that also help the others."""
    margins = np.concatenate([minima.least_margins(batch) for batch in batches])
    if margins.min(initial=1) >= SAFE_MARGIN and not engine.objective.multiplied.any():
        return NO_SEARCH
    dips = NO_SEARCH if np.median(margins) < BLIND else DIPS_ONLY
    finds, others, has_several = [], [], False
    for batch in batches:
        batch.keep_record()
        minima.search(batch, dips)
        # A fit that has missed its minimum is likelier to have a high NLL.
        explored, rest = np.split(np.argsort(-batch.fits.nll), [len(batch.rows) // EXPLORED + 1])
        before = batch.fits[explored]
        minima.restart_elsewhere(
            batch, explored, range(ROUNDS if engine.cost < LARGE else SHORT_ROUNDS)
        )
        after = batch.fits[explored]
        finds += zip(before.nll - after.nll, before.parameters, after.parameters, strict=True)
        others.append(batch.part(rest))
        has_several |= bool(batch.has_several_minima(batch.rows).any())
    finds = sorted((find for find in finds if find[0] > GOOD_FIND), key=lambda find: -find[0])
    if not finds:
        return dips if has_several else NO_SEARCH
    widths = engine.model.widths
    candidates = [jump for _, *ends in finds[:MOST_FINDS] for jump in jumps_between(*ends, widths)]
    return dips._replace(jumps=best_jumps(others, candidates))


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


def _misses(batch: Batch) -> tuple[Floats, Flags, Flags]:
    """Each fit's margin, whether it missed its minimum, and whether it did so after the dips."""
    first, margins = batch.fits.nll.copy(), minima.check_multimodality(batch)
    second = batch.fits.nll.copy()
    minima.restart_elsewhere(batch, batch.rows, range(ROUNDS))
    return margins, first > batch.fits.nll + MISS, second > batch.fits.nll + MISS
