"""The search for a lower minimum than the one that a local fit found."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from sdsearch.arrays import Flags, Integers
from sdsearch.engines.batch import DISTINCT, JOBS_AT_ONCE, TOY, Batch
from sdsearch.engines.dips import all_dips, dips
from sdsearch.engines.fits import SAME_MINIMUM
from sdsearch.engines.fitted import Fitted
from sdsearch.engines.jumps import Jump, retry
from sdsearch.engines.other_starts import OTHER_STARTS, StartMaker, nudged, scattered

REPEATS = 5
"""Jumps go on from the minima that they find, up to so many times in a row."""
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


class Search(NamedTuple):
    """How far to look. A fit's margin (see `kernels.probe`) is 1 if it is safe, and less if not."""

    jumps: tuple[Jump, ...] = ()
    """Free fits take these."""
    conditional_jumps: tuple[Jump, ...] = ()
    """Fits with a held parameter take these."""
    margin: float = -np.inf
    """A fit whose margin is below this is in doubt."""
    rounds: int = 0
    """How many rounds of other starts a fit in doubt gets."""
    safe_nll: float = -np.inf
    """A fit whose NLL is below this is left alone."""

    def adding(self, jumps: Sequence[Jump], conditional_jumps: Sequence[Jump]) -> "Search":
        """The same with these jumps too."""
        return self._replace(
            jumps=tuple(dict.fromkeys((*self.jumps, *jumps))),
            conditional_jumps=tuple(dict.fromkeys((*self.conditional_jumps, *conditional_jumps))),
        )


NO_SEARCH = Search()
DIPS_ONLY = Search((dips,), (dips,))
FULL_SEARCH = Search((dips, all_dips), (dips, all_dips), margin=np.inf, rounds=ROUNDS)


def search(batch: Batch, plan: Search, rows: Integers | None = None) -> None:
    """Improve the batch's fits in place: all, or those of some rows."""
    rows = batch.rows if rows is None else rows
    if plan != FULL_SEARCH and batch.objective.switches.any():
        troubled = is_switched_off(batch) | batch.fits.retried
        restart_elsewhere(batch, rows[troubled[rows]], range(ROUNDS))
    if plan == NO_SEARCH or not len(rows):
        return
    rows = doubted = rows[batch.fits.nll[rows] > plan.safe_nll]
    jumps = plan.conditional_jumps if batch.held.any() else plan.jumps
    if plan.rounds and plan.margin < np.inf:
        fitted = Fitted(batch, _improvable(batch, rows))
        doubted, rows = fitted.rows[fitted.probed.least < plan.margin], _jump(fitted, jumps)
    take_jumps(batch, rows, jumps)
    before = batch.fits.nll[doubted]
    restart_elsewhere(batch, doubted, range(plan.rounds))
    if plan.rounds == ROUNDS:
        _share_minima(batch, doubted, doubted[batch.fits.nll[doubted] < before - DISTINCT])


def take_jumps(batch: Batch, rows: Integers, jumps: Sequence[Jump]) -> None:
    """Restart from each jump that may help, and again from the minima that this finds."""
    for _ in range(REPEATS):
        if not jumps or not len(rows := _improvable(batch, rows)):
            return
        size = 8 * JOBS_AT_ONCE // len(jumps) + 1
        parts = (Fitted(batch, rows[first : first + size]) for first in range(0, len(rows), size))
        rows = np.concatenate([_jump(part, jumps) for part in parts])


def _jump(fitted: Fitted, jumps: Sequence[Jump]) -> Integers:
    """Take each jump once, and return the rows that gained."""
    if not len(fitted.rows):
        return fitted.rows
    which, starts = map(np.concatenate, zip(*(jump(fitted) for jump in jumps), strict=True))
    return fitted.batch.restart(fitted.rows[which], starts, strategy=fitted.batch.near_strategy)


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


def restart_elsewhere(batch: Batch, rows: Integers, rounds: range, seed: int = 0) -> None:
    """Rounds of other starts, and every jump. They move several parameters at once."""
    if not rounds or not len(rows := _improvable(batch, rows)):
        return
    for part in np.array_split(rows, (len(rows) << rounds.stop) // JOBS_AT_ONCE + 1):
        starts = np.concatenate([OTHER_STARTS[number](batch, part, seed) for number in rounds])
        take_jumps(batch, batch.restart(np.tile(part, len(starts)), np.concatenate(starts)), [dips])
        take_jumps(batch, part, batch.objective.jumps)
        if rounds.stop == ROUNDS:
            _revive_samples(batch, part, seed)
            _invert_samples(batch, part)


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
    _restart_cautiously(batch, rows[is_zero.any(axis=1)], nudged, seed)
    if len(floored := layout.kinks[layout.kinks[:, 0] < len(layout.cell_bin), 0]):
        cells = Fitted(batch, rows).yields.cells
        is_empty = cells[:, floored] < EMPTY * layout.cell_nominal[floored]
        _restart_cautiously(batch, rows[is_empty.any(axis=1)], partial(scattered, count=6), seed)


def _invert_samples(batch: Batch, rows: Integers) -> None:
    """A far pull can make a sample negative in some bins, where its MC-statistics factors then go
    to zero. Until they do the data are impossible, so no plain start leads there."""
    objective = batch.objective
    if not (objective.is_cheap and objective.inversions):
        return
    starts = np.tile(batch.fits.parameters[rows], (len(objective.inversions), 1, 1))
    for start, (parameters, values) in zip(starts, objective.inversions, strict=True):
        start[:, parameters] = values
    batch.restart(np.tile(rows, len(starts)), np.concatenate(starts))


def _restart_cautiously(batch: Batch, rows: Integers, make: StartMaker, seed: int) -> None:
    if len(rows) and len(starts := make(batch, rows, seed)):
        batch.restart(np.tile(rows, len(starts)), np.concatenate(starts), strategy=CAUTIOUS)
