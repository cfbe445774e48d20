"""The search for a lower minimum than the one that a local fit found."""

from typing import NamedTuple

import numpy as np

from sdsearch.arrays import Floats, Integers
from sdsearch.engines.batch import JOBS_AT_ONCE, Batch
from sdsearch.engines.objective import normal_noise
from sdsearch.kernels.probe import probe
from sdsearch.kernels.scratch import allocate

DIP = 0.05
"""The probe looks at a few places only, so a margin below this may be negative in between."""
DIPS, REPEATS = 3, 4
"""How many of a fit's suspect parameters get a restart, and how often that is repeated."""
LOOSE = 0.85
"""A parameter whose margin is below this bends the NLL enough to take part in another minimum."""
ROUNDS = 5
"""Of other starts. See `_other_starts`."""


class Search(NamedTuple):
    """How far to look. A fit's margin (see `kernels.probe`) says how safe it is from 1 down."""

    margin: float
    """A fit whose margin is below this is in doubt."""
    rounds: int
    """How many rounds of other starts a fit in doubt gets."""


NO_SEARCH = Search(-np.inf, 0)
DIPS_ONLY = Search(DIP, 0)
FULL_SEARCH = Search(np.inf, ROUNDS)


def search(batch: Batch, plan: Search) -> None:
    """Improve the batch's fits in place."""
    if plan != FULL_SEARCH:
        restart_elsewhere(batch, degenerate_rows(batch), range(ROUNDS))
    if plan != NO_SEARCH:
        doubted = batch.rows[check_multimodality(batch) < plan.margin]
        restart_elsewhere(batch, doubted, range(plan.rounds))


def degenerate_rows(batch: Batch) -> Integers:
    """Where a product of free factors has a factor on its bound, or gave the minimiser trouble.

    With one factor at zero the others have no slope, so any values of theirs pass for a minimum.
    """
    objective, fits = batch.objective, batch.fits
    if not objective.multiplied.any():
        return batch.rows[:0]
    factors = objective.multiplied & (np.arange(len(objective.bounds)) != objective.poi)
    values, (low, high) = fits.parameters[:, factors], objective.bounds[factors].T
    return batch.rows[((values <= low) | (values >= high)).any(axis=1) | fits.retried]


def least_margins(batch: Batch) -> Floats:
    return _probe(batch, batch.rows)[0].min(axis=1, initial=1)


def check_multimodality(batch: Batch) -> Floats:
    """Restart wherever the probe finds a dip. Returns the least margin of each first fit."""
    margins, places = _probe(batch, batch.rows)
    _restart_in_dips(batch, batch.rows, margins, places)
    return margins.min(axis=1, initial=1)


def restart_elsewhere(batch: Batch, rows: Integers, rounds: range) -> None:
    """Rounds of other starts. They reach minima that need several parameters to move at once."""
    if not rounds or not len(rows):
        return
    rows = rows[~batch.fits.impossible[rows]]
    for part in np.array_split(rows, (len(rows) << rounds.stop) // JOBS_AT_ONCE + 1):
        starts = np.concatenate([_other_starts(batch, part, number) for number in rounds])
        gained = batch.restart(np.tile(part, len(starts)), np.concatenate(starts))
        if len(gained):
            _restart_in_dips(batch, gained, *_probe(batch, gained))


def _probe(batch: Batch, rows: Integers) -> tuple[Floats, Floats]:
    layout, bounds = batch.objective.layout, batch.objective.bounds
    shifted = layout.interpolated
    margins, places = np.empty((2, len(rows), len(shifted)))
    if margins.size:
        data, points = (a.take(rows, axis=0) for a in (batch.data, batch.fits.parameters))
        probe(layout, allocate(layout, 0), data, points, margins, places)
        held = batch.held[:, shifted] | np.equal(*bounds[shifted].T)
        if held.any():
            margins[held[rows % len(held)]] = 1
    return margins, places


def _restart_in_dips(batch: Batch, rows: Integers, margins: Floats, places: Floats) -> None:
    shifted = batch.objective.layout.interpolated
    for _ in range(REPEATS):
        suspects = np.unique(np.nonzero(margins < DIP)[0])
        if not len(suspects):
            return
        worst = np.argsort(margins[suspects], axis=1)[:, :DIPS]
        which, rank = np.nonzero(np.take_along_axis(margins[suspects], worst, axis=1) < DIP)
        column, which = worst[which, rank], suspects[which]
        starts = batch.fits.parameters[rows[which]]
        starts[np.arange(len(which)), shifted[column]] = places[which, column]
        rows = batch.restart(rows[which], starts)
        margins, places = _probe(batch, rows)


def _other_starts(batch: Batch, rows: Integers, number: int) -> Floats:
    """One round's starts, by start and row. Early rounds are the most fruitful."""
    objective, model = batch.objective, batch.objective.model
    first, best = batch.start[rows], batch.fits.parameters[rows]
    if number < 2:
        measured, constraints = first.copy(), model.constraints
        measured[:, constraints.parameters] = batch.data[rows, model.n_bins :] / constraints.factors
        typical = np.broadcast_to(objective.typical, first.shape)
        return np.array([measured, typical] if number else [(measured + first) / 2])
    if number == 2:
        shifted, loose = objective.layout.interpolated, _probe(batch, rows)[0] < LOOSE
        starts = np.tile(np.where(objective.per_bin, model.nominal, best), (5, 1, 1))
        starts[0], noise = 2 * best - first, 0.7 * normal_noise(3, len(shifted))
        for start, values in zip(starts[1:], (-best[:, shifted], *noise), strict=True):
            start[:, shifted] = np.where(loose, values, best[:, shifted])
        return starts
    points = objective.scattered(2**number)
    if objective.multiplied.any():
        points = np.concatenate([points, objective.scattered(2**number + 1, wide=True)])
    return points[:, None].repeat(len(rows), axis=1)
