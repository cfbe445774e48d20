"""Starts that suit any model, since they are aimed at no ridge in particular."""

from collections.abc import Callable

import numpy as np

from sdsearch.arrays import Floats, Integers
from sdsearch.engines.batch import Batch
from sdsearch.engines.fitted import Fitted
from sdsearch.engines.objective import normal_noise

LOOSE = 0.85
"""A parameter whose margin is below this bends the NLL enough to take part in another minimum."""

StartMaker = Callable[[Batch, Integers, int], Floats]
"""Given some rows and a seed, it returns an array by start and row."""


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
    starts, loose = around_the_fit(batch, rows, 5), Fitted(batch, rows).probed.margins < LOOSE
    starts[0], noise = 2 * best - batch.start[rows], 0.7 * normal_noise(3, len(shifted), seed)
    for start, values in zip(starts[1:], (-best[:, shifted], *noise), strict=True):
        start[:, shifted] = np.where(loose, values, best[:, shifted])
    return starts if len(shifted) else starts[:2]


def nudged(batch: Batch, rows: Integers, seed: int) -> Floats:
    """The interpolated parameters moved both ways by 0.25 to 2, over a nearby ridge."""
    shifted = batch.objective.layout.interpolated
    noise = normal_noise(8, len(shifted), seed) * 2 ** np.linspace(-2, 1, 8)[:, None]
    starts = around_the_fit(batch, rows, 2 * len(noise))
    starts[..., shifted] += np.concatenate([noise, -noise])[:, None]
    return starts if len(shifted) else starts[:0]


def scattered(batch: Batch, rows: Integers, seed: int, count: int = 24) -> Floats:
    """Anywhere, and the same for all rows."""
    objective = batch.objective
    points = objective.scattered(count, seed)
    if objective.multiplied.any():
        points = np.concatenate([points, objective.scattered(count + 1, seed, wide=True)])
    return points[:, None].repeat(len(rows), axis=1)


def around_the_fit(batch: Batch, rows: Integers, count: int) -> Floats:
    """Copies of the lowest fits, with the per-bin parameters back at their nominal values."""
    objective, best = batch.objective, batch.fits.parameters[rows]
    return np.tile(np.where(objective.per_bin, objective.model.nominal, best), (count, 1, 1))


OTHER_STARTS: tuple[StartMaker, ...] = (_halfway, _plain, _reflected, nudged, scattered)
"""The rounds, with the most fruitful per start first."""
