"""The search for a lower minimum than the one that a local fit found."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from sdsearch.arrays import Flags, Floats, Integers
from sdsearch.engines.batch import DISTINCT, JOBS_AT_ONCE, TOY, Batch
from sdsearch.engines.fits import SAME_MINIMUM
from sdsearch.engines.fitted import Fitted
from sdsearch.engines.jumps import Jump, retry
from sdsearch.engines.objective import normal_noise
from sdsearch.kernels.probe import probe

DIP = 0.05
"""The probe looks at a few places only, so a margin below this may be negative in between."""
DIPS, REPEATS = 3, 4
"""How many of a fit's suspect parameters get a restart, and how often that is repeated."""
LOOSE = 0.85
"""A parameter whose margin is below this bends the NLL enough to take part in another minimum."""
SAFE_MARGIN = 0.4
"""A costly fit whose margin is at least this counts as having no other minimum."""
OUTLIER, OUTLIER_PER_ROOT = 8.0, 3.0
"""Twice the NLL is about chi-squared. So where its median is m, under one fit in 10,000 should lie
above m + 8 + 3 sqrt(m). A model with no sign of other minima gets twice that room."""
CAUTIOUS = TOY._replace(first_step=0.05, growth=1.5)
"""Its short first steps stay in the basin of their start."""
EMPTY = 1e-7
"""A sample's bin is empty at this share of its yield."""
SHARED, NEARBY, FEWEST_TO_SHARE = 8, 0.7, 64
"""In a batch of 64 toys or more, up to 8 minima that lie 0.7 sigma apart start all the others."""
SHORT_ROUNDS, ROUNDS = 3, 5
"""The first of `OTHER_STARTS`, which make 8 starts, and all, which make 48 or more."""


StartMaker = Callable[[Batch, Integers, int], Floats]
"""Given some rows and a seed, it returns an array by start and row."""


class Search(NamedTuple):
    """How far to look. A fit's margin (see `kernels.probe`) is 1 if it is safe, and less if not."""

    margin: float
    """A fit whose margin is below this is in doubt."""
    rounds: int
    """How many rounds of other starts a fit in doubt gets."""
    jumps: tuple[Jump, ...] = ()
    """Free fits also take these."""
    conditional_jumps: tuple[Jump, ...] = ()
    """Fits with a held parameter take these."""
    safe_nll: float = -np.inf
    """A fit whose NLL is below this is left alone."""


NO_SEARCH = Search(-np.inf, 0)
DIPS_ONLY = Search(0.0, 0)
FULL_SEARCH = Search(np.inf, ROUNDS)
LADDER = (Search(np.inf, SHORT_ROUNDS), FULL_SEARCH)
"""The searches that a costly model turns to, in order, if its usual one misses too much."""


def search(batch: Batch, plan: Search) -> None:
    """Improve the batch's fits in place."""
    if plan != FULL_SEARCH and batch.objective.switches.any():
        troubled = is_switched_off(batch) | batch.fits.retried
        restart_elsewhere(batch, batch.rows[troubled], range(ROUNDS))
    if plan == NO_SEARCH:
        return
    rows = np.flatnonzero(batch.fits.nll > plan.safe_nll)
    take_jumps(batch, rows, plan.conditional_jumps if batch.held.any() else plan.jumps)
    if plan.margin > -np.inf:
        doubted = rows[restart_where_probed(batch, rows, min(plan.margin, DIP)) < plan.margin]
        before = batch.fits.nll[doubted]
        restart_elsewhere(batch, doubted, range(plan.rounds))
        if plan.rounds == ROUNDS and batch.objective.is_cheap:
            _share_minima(batch, doubted, doubted[batch.fits.nll[doubted] < before - DISTINCT])


def _share_minima(batch: Batch, rows: Integers, gainers: Integers) -> None:
    """Restart the rows from minima that the `gainers` found. A narrow one is found by few rows.

    Each start is the minimum that lies furthest from those chosen before it.
    """
    if len(batch.rows) < FEWEST_TO_SHARE or not len(gainers):
        return
    points, shifted = batch.fits.parameters[gainers], batch.objective.layout.interpolated
    places, chosen = points[:, shifted].clip(-2, 2), list[np.intp]()
    distances = np.linalg.norm(places - places.mean(axis=0), axis=1)
    while len(chosen) < SHARED and distances.max() > NEARBY:
        chosen.append(distances.argmax())
        distances = np.minimum(distances, np.linalg.norm(places - places[chosen[-1]], axis=1))
    if chosen and len(rows := _improvable(batch, rows)):
        for start in points[chosen]:
            batch.restart(rows, np.tile(start, (len(rows), 1)), strategy=batch.near_strategy)


def search_fully(batch: Batch, rows: Integers) -> None:
    restart_where_probed(batch, rows)
    restart_elsewhere(batch, rows, range(ROUNDS))


def take_jumps(batch: Batch, rows: Integers, jumps: Sequence[Jump]) -> None:
    """Restart from each jump that may help, and again from the minima that this finds."""
    for _ in range(REPEATS):
        if not jumps or not len(rows := _improvable(batch, rows)):
            return
        gained = []
        for part in np.array_split(rows, len(rows) * len(jumps) // (8 * JOBS_AT_ONCE) + 1):
            fitted = Fitted(batch, part)
            which, starts = map(np.concatenate, zip(*(jump(fitted) for jump in jumps), strict=True))
            gained.append(batch.restart(part[which], starts, strategy=batch.near_strategy))
        rows = np.concatenate(gained)


def restart_outliers(batch: Batch, plan: Search) -> None:
    """Search fully where a toy's NLL is far above the usual. Such toys decide the far tails."""
    # In such a tail every conditional fit is high. Of a costly model, those get only `retry`.
    is_retried = batch.held.any() and retry in plan.conditional_jumps
    if len(nll := batch.fits.nll) < 3 or (is_retried and not batch.objective.is_cheap):
        return
    first = np.sort(nll[:63])
    median = max(first[len(first) // 2], 0.0)
    reach = (OUTLIER + OUTLIER_PER_ROOT * median**0.5) * (2 if plan == NO_SEARCH else 1)
    outliers = np.flatnonzero(nll > median + reach)
    restart_elsewhere(batch, outliers, range(ROUNDS))


def is_switched_off(batch: Batch) -> Flags:
    """Where a factor on its lower bound leaves another with no slope, and so at any value."""
    switches, bounds = batch.objective.switches, batch.objective.bounds
    return np.asarray((batch.fits.parameters[:, switches] <= bounds[switches, 0]).any(axis=1))


def least_margins(batch: Batch) -> Floats:
    return _probe(batch, batch.rows)[0].min(axis=1, initial=1)


def restart_where_probed(batch: Batch, rows: Integers, dip: float = DIP) -> Floats:
    """Restart wherever the probe finds a margin below `dip`. Returns each row's least margin."""
    margins, places = _probe(batch, rows)
    _restart_in_dips(batch, rows, margins, places, dip)
    return margins.min(axis=1, initial=1)


def restart_elsewhere(batch: Batch, rows: Integers, rounds: range, seed: int = 0) -> None:
    """Rounds of other starts, and every jump. They move several parameters at once."""
    if not rounds or not len(rows := _improvable(batch, rows)):
        return
    for part in np.array_split(rows, (len(rows) << rounds.stop) // JOBS_AT_ONCE + 1):
        starts = np.concatenate([OTHER_STARTS[number](batch, part, seed) for number in rounds])
        gained = batch.restart(np.tile(part, len(starts)), np.concatenate(starts))
        if len(gained):
            _restart_in_dips(batch, gained, *_probe(batch, gained))
        take_jumps(batch, part, batch.objective.jumps)
        if rounds.stop == ROUNDS:
            _revive_samples(batch, part, seed)


def _improvable(batch: Batch, rows: Integers) -> Integers:
    """Those whose data are possible, and whose NLL is not zero, which is the least there is.

    A search that keeps a record also wants the higher minima, so it goes on at zero.
    """
    nll, least = batch.fits.nll[rows], SAME_MINIMUM if batch.record is None else -np.inf
    return rows[(nll != np.inf) & ~(nll < least)]


def _revive_samples(batch: Batch, rows: Integers, seed: int) -> None:
    """A sample's shifts have no slope where its MC-statistics factor is zero, or on its floor.

    Full steps lead back onto that plateau from almost anywhere, so these restarts take short ones.
    """
    objective, layout = batch.objective, batch.objective.layout
    factors = objective.factors & ~objective.free_factors
    is_zero = batch.fits.parameters[rows][:, factors] <= objective.bounds[factors, 0]
    _restart_cautiously(batch, rows[is_zero.any(axis=1)], _nudged, seed)
    if len(floored := layout.kinks[layout.kinks[:, 0] < len(layout.cell_bin), 0]):
        cells = Fitted(batch, rows).yields.cells
        is_empty = cells[:, floored] < EMPTY * layout.cell_nominal[floored]
        _restart_cautiously(batch, rows[is_empty.any(axis=1)], partial(_scattered, count=6), seed)


def _restart_cautiously(batch: Batch, rows: Integers, make: StartMaker, seed: int) -> None:
    if len(rows) and len(starts := make(batch, rows, seed)):
        batch.restart(np.tile(rows, len(starts)), np.concatenate(starts), strategy=CAUTIOUS)


def _probe(batch: Batch, rows: Integers) -> tuple[Floats, Floats]:
    evaluator, bounds = batch.objective.evaluator, batch.objective.bounds
    shifted = batch.objective.layout.interpolated
    margins, places = np.empty((2, len(rows), len(shifted)))
    if margins.size:
        data, points = (a.take(rows, axis=0) for a in (batch.data, batch.fits.parameters))
        probe(evaluator.tables, evaluator.scratch(), data, points, margins, places)
        held = batch.held[:, shifted] | np.equal(*bounds[shifted].T)
        if held.any():
            margins[held[rows % len(held)]] = 1
    return margins, places


def _restart_in_dips(
    batch: Batch, rows: Integers, margins: Floats, places: Floats, dip: float = DIP
) -> None:
    shifted = batch.objective.layout.interpolated
    for _ in range(REPEATS):
        suspects = np.unique(np.nonzero(margins < dip)[0])
        if not len(suspects):
            return
        worst = np.argsort(margins[suspects], axis=1)[:, :DIPS]
        which, rank = np.nonzero(np.take_along_axis(margins[suspects], worst, axis=1) < dip)
        column, which = worst[which, rank], suspects[which]
        starts = batch.fits.parameters[rows[which]]
        starts[np.arange(len(which)), shifted[column]] = places[which, column]
        rows = batch.restart(rows[which], starts, strategy=batch.near_strategy)
        margins, places = _probe(batch, rows)


def _halfway(batch: Batch, rows: Integers, seed: int) -> Floats:
    """Between the first start and the auxiliary measurements."""
    return (_plain(batch, rows, seed)[:1] + batch.start[rows]) / 2


def _plain(batch: Batch, rows: Integers, seed: int) -> Floats:
    """Each constrained parameter at its auxiliary measurement, and then the typical point."""
    measured = batch.measured(rows)
    return np.array([measured, np.broadcast_to(batch.objective.typical, measured.shape)])


def _reflected(batch: Batch, rows: Integers, seed: int) -> Floats:
    """Twice as far from the first start; the loose parameters mirrored; and those at random."""
    best, shifted = batch.fits.parameters[rows], batch.objective.layout.interpolated
    starts, loose = _around_the_fit(batch, rows, 5), _probe(batch, rows)[0] < LOOSE
    starts[0], noise = 2 * best - batch.start[rows], 0.7 * normal_noise(3, len(shifted), seed)
    for start, values in zip(starts[1:], (-best[:, shifted], *noise), strict=True):
        start[:, shifted] = np.where(loose, values, best[:, shifted])
    return starts if len(shifted) else starts[:2]


def _nudged(batch: Batch, rows: Integers, seed: int) -> Floats:
    """The interpolated parameters moved both ways by 0.25 to 2, over a nearby ridge."""
    shifted = batch.objective.layout.interpolated
    noise = normal_noise(8, len(shifted), seed) * 2 ** np.linspace(-2, 1, 8)[:, None]
    starts = _around_the_fit(batch, rows, 2 * len(noise))
    starts[..., shifted] += np.concatenate([noise, -noise])[:, None]
    return starts if len(shifted) else starts[:0]


def _scattered(batch: Batch, rows: Integers, seed: int, count: int = 24) -> Floats:
    """Anywhere, and the same for all rows."""
    objective = batch.objective
    points = objective.scattered(count, seed)
    if objective.multiplied.any():
        points = np.concatenate([points, objective.scattered(count + 1, seed, wide=True)])
    return points[:, None].repeat(len(rows), axis=1)


def _around_the_fit(batch: Batch, rows: Integers, count: int) -> Floats:
    """Copies of the lowest fits, with the per-bin parameters back at their nominal values."""
    objective, best = batch.objective, batch.fits.parameters[rows]
    return np.tile(np.where(objective.per_bin, objective.model.nominal, best), (count, 1, 1))


OTHER_STARTS: tuple[StartMaker, ...] = (_halfway, _plain, _reflected, _nudged, _scattered)
"""The rounds, with the most fruitful per start first."""
