"""Quantiles of toys that may tie, and their MC errors."""

from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sdsearch.arrays import Floats
from sdsearch.results.base import SIGMAS

BAND_LEVELS = np.array([NormalDist().cdf(sigmas) for sigmas in SIGMAS])
BAND_LOOSENESS = np.array([3, 3, 1, 3, 3])
"""How many times the asked precision each value's error may be."""
STEP_TOYS = 2**21
"""A quantile that may still jump with this many plain toys is taken to lie on a step."""
FAILURE_SHARE = 0.5
"""Failed toys, counted all one way, may move a result by at most this share of its MC error."""


def failures_matter(shift: ArrayLike, error: ArrayLike) -> bool:
    """Whether failed toys that could move a result by `shift` forbid it, given its MC error."""
    return bool(np.any(np.greater(shift, np.multiply(FAILURE_SHARE, error))))


def quantile_rank(count: int, level: ArrayLike) -> NDArray[np.intp]:
    """The index of a quantile among sorted values. It is always a value that some toy gave."""
    return np.ceil(np.multiply(level, count)).astype(np.intp) - 1


def quantile_spread(ordered: Floats, level: float, count: int) -> float:
    """The bootstrap error of a quantile of `count` toys, in closed form (Maritz and Jarrett).

    `ordered` holds those toys, or evenly spaced ones among them. The error is zero inside a run
    of ties, and large where the quantile may jump between two runs.
    """
    centre, width = level * len(ordered) - 0.5, len(ordered) * (level * (1 - level) / count) ** 0.5
    ranks = np.arange(int(centre - 5 * width), int(centre + 5 * width) + 2)
    weights = np.exp(-0.5 * ((ranks - centre) / width) ** 2)
    values = ordered[ranks.clip(0, len(ordered) - 1)]
    mean = np.average(values, weights=weights)
    return float(np.sqrt(np.average((values - mean) ** 2, weights=weights)))
