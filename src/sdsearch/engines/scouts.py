"""Scouts: jumps that are aimed at no ridge in particular, and find what the aimed ones miss.

A minimum that is lower than the known one often has a wide basin. So each scout finds a fifth to a
half of those that are left. Narrow ones, such as that of a negative sample, need an aimed jump.
"""

from dataclasses import dataclass

import numpy as np

from sdsearch.arrays import Floats, Integers
from sdsearch.engines.batch import Batch
from sdsearch.engines.dips import all_dips
from sdsearch.engines.fitted import Fitted
from sdsearch.engines.jumps import Jump
from sdsearch.engines.objective import normal_noise
from sdsearch.engines.other_starts import LOOSE, around_the_fit
from sdsearch.engines.starts import emptied
from sdsearch.kernels.layout import Indices

SPREAD = 1.1
"""Of a random move from the fit, in standard deviations."""
STRAINED = 1.5
"""A pull of so many standard deviations is strong."""


def mirrored(fitted: Fitted) -> tuple[Integers, Floats]:
    """Changes the sign of each parameter that bends the NLL."""
    starts, shifted = _around(fitted)
    starts[:, shifted] *= np.where(fitted.probed.margins < LOOSE, -1, 1)
    return _for_all(fitted, starts)


def typical(fitted: Fitted) -> tuple[Integers, Floats]:
    return _for_all(fitted, fitted.batch.objective.typical)


def measured(fitted: Fitted) -> tuple[Integers, Floats]:
    return _for_all(fitted, fitted.fresh(np.arange(len(fitted.rows))))


def home(fitted: Fitted) -> tuple[Integers, Floats]:
    """Where the toy was drawn. A conditional fit starts at the free one, on that one's branch."""
    which, starts = _for_all(fitted, fitted.batch.homes(fitted.rows))
    return (which, starts) if fitted.batch.held.any() else (which[:0], starts[:0])


def strained_home(fitted: Fitted) -> tuple[Integers, Floats]:
    """The same if strong pulls hold there. They may sustain a volatile sample, in a minimum too
    narrow for any other start."""
    shifted = fitted.batch.objective.layout.interpolated
    homes = fitted.batch.homes(fitted.rows)
    which = np.flatnonzero(np.abs(homes[:, shifted]).max(axis=1, initial=0) > STRAINED)
    return which, homes[which]


@dataclass(frozen=True)
class Nudge:
    """A random move of the interpolated parameters, which is the same for all fits."""

    seed: int

    def __call__(self, fitted: Fitted) -> tuple[Integers, Floats]:
        starts, shifted = _around(fitted)
        starts[:, shifted] += SPREAD * normal_noise(1, len(shifted), self.seed)
        return _for_all(fitted, starts)


@dataclass(frozen=True)
class Scatter:
    """A random point, with the spread of the priors."""

    seed: int

    def __call__(self, fitted: Fitted) -> tuple[Integers, Floats]:
        _narrow, point, _wide = fitted.batch.objective.scattered(3, self.seed)
        return _for_all(fitted, point)


def _around(fitted: Fitted) -> tuple[Floats, Indices]:
    batch = fitted.batch
    return around_the_fit(batch, fitted.rows, 1)[0], batch.objective.layout.interpolated


def _for_all(fitted: Fitted, starts: Floats) -> tuple[Integers, Floats]:
    return np.arange(len(fitted.rows)), emptied(fitted.batch.objective.model, starts, fitted.data)


def _random(seeds: range) -> tuple[Jump, ...]:
    return tuple(scout for seed in seeds for scout in (Scatter(seed), Nudge(seed)))


FIRST_SCOUTS: tuple[Jump, ...] = (all_dips, mirrored, typical, measured, home)


def parties_for(batch: Batch) -> list[tuple[Jump, ...]]:
    """The scouts, with the most fruitful party first."""
    if batch.strategy.corrections:  # Where huge factors multiply, the others have absurd rates.
        return [(typical,)]
    return [FIRST_SCOUTS, _random(range(3)), _random(range(3, 9))]
