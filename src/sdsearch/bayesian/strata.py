"""Quantiles of a costly value over a pool of toys, from the few toys for which it is computed.

This is two-phase sampling for stratification (Cochran, Sampling Techniques, chapter 12). A cheap
value puts the pool in order and cuts it into strata. Each computed toy then stands for an equal
share of its stratum. So the distribution is unbiased however poor the cheap value is.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtr, ndtri

from sdsearch.arrays import Floats, Integers

WIDTH = 0.25
"""Of a stratum, in standard deviations of the pool."""
EDGES = ndtr(np.arange(-2.5 + WIDTH / 2, 2.5, WIDTH))
"""The shares of the pool below the edges. Each quantile of the band is mid-stratum."""
GUARD = 0.1
"""The share of the toys that goes to all strata alike, in case the cheap value misleads."""
REPLICAS = 300
GOLDEN_RATIO = (1 + 5**0.5) / 2
"""Those of its multiples whose fractional parts lie in any one interval are evenly spread."""


@dataclass(frozen=True)
class Strata:
    members: list[Integers]
    """The toys of each stratum, in the order of the cheap value."""
    turns: list[Integers]
    """When each of these is chosen. Every toy is equally likely to have each turn."""

    @classmethod
    def by(cls, cheap: Floats, rng: np.random.Generator) -> Self:
        members = np.split(np.argsort(cheap, kind="stable"), (EDGES * len(cheap)).astype(int))
        turns = []
        for size in map(len, members):
            ranks = np.argsort(np.argsort(np.arange(size) * GOLDEN_RATIO % 1))
            turns.append((ranks + rng.integers(size)) % size)
        return cls(members, turns)

    @property
    def sizes(self) -> Integers:
        return np.array([len(part) for part in self.members])

    def chosen(self, counts: Integers) -> Integers:
        """`counts` toys spread evenly over each stratum. Higher counts keep them, and add more."""
        each = zip(self.members, self.turns, counts, strict=True)
        return np.concatenate([members[turns < count] for members, turns, count in each])

    def weights(self, counts: Integers) -> Floats:
        """How many toys of the pool each chosen one stands for."""
        return (self.sizes / counts).repeat(counts)

    def replicas(self, counts: Integers, rng: np.random.Generator) -> Floats:
        """Rows of weights that scatter as they would if both phases were repeated.

        For the pool, the number of toys that each stands for has a Poisson variance. For the
        choice among them, weight passes at random between neighbours in a stratum. That gives a
        sum over n toys the variance n / (n - 1) * sum((y[i + 1] - y[i])**2) / 2, the estimate from
        successive differences, times the share of the stratum that was not chosen.
        """
        stands_for = self.weights(counts)
        variances = stands_for * (stands_for - 1) * (counts / (counts - 1) / 2).repeat(counts)
        variances[counts.cumsum() - 1] = 0
        passed = np.sqrt(variances) * rng.standard_normal((REPLICAS, len(variances)))
        return rng.standard_gamma(stands_for, passed.shape) + np.roll(passed, 1, axis=1) - passed

    def allocation(self, counts: Integers, values: Floats, levels: Floats) -> Floats:
        """For each quantile, the best share of the toys for each stratum (Neyman's).

        It goes as the stratum's size times sqrt(p (1 - p)), where p is its chance to lie below the
        quantile. That chance comes from a smooth model, in which the normal scores of the cheap and
        the costly value are jointly Gaussian. A stratum's own toys must not decide whether it gets
        more, because stopping where no surprise has shown up yet would bias the result.
        """
        shares, weights = self.sizes / self.sizes.sum(), self.weights(counts) / self.sizes.sum()
        centres, order = ndtri(shares.cumsum() - shares / 2), np.argsort(values, kind="stable")
        scores = ndtri(weights[order].cumsum() - weights[order] / 2)
        scatter = np.sqrt(np.mean((scores - centres.repeat(counts)[order]) ** 2))
        scatter = np.clip(scatter, WIDTH / 2, 0.99)
        below = ndtr((ndtri(levels)[:, None] - np.sqrt(1 - scatter**2) * centres) / scatter)
        best = shares * np.sqrt(below * (1 - below))
        return (1 - GUARD) * best / best.sum(axis=1, keepdims=True) + GUARD * shares


def weighted_quantiles(values: Floats, weights: Floats, levels: Floats) -> Floats:
    """By row of weights and level. A weight is the number of toys that a value stands for.

    Each value takes the middle place among its toys, and the places between are interpolated. If
    every toy stands only for itself, a quantile is therefore a value that some toy gave.
    """
    order = np.argsort(values)
    values, weights = values[order], np.atleast_2d(weights)[:, order]
    places = weights.cumsum(axis=1) - weights / 2
    wanted = levels * weights.sum(axis=1, keepdims=True)
    passed = (places[:, None] < wanted[..., None]).sum(axis=2)
    neighbours = np.clip([passed - 1, passed], 0, len(values) - 1)
    (lower, upper), (start, end) = values[neighbours], places[np.c_[: len(places)], neighbours]
    share = (wanted - start - 0.5) / np.maximum(end - start - 1, 1e-9)
    with np.errstate(invalid="ignore"):  # The values may be infinite.
        between = lower + share * (upper - lower)
    return np.where((share <= 0) | (lower == upper), lower, np.where(share < 1, between, upper))
