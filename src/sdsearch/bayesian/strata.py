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
GUARD = 0.15
"""The share of the toys that goes to all strata alike, in case the cheap value misleads."""
REPLICAS = 300


@dataclass(frozen=True)
class Strata:
    members: list[Integers]
    """The toys of each stratum. They are in the order drawn, so the first few are a fair sample."""

    @classmethod
    def by(cls, cheap: Floats) -> Self:
        ranked = np.argsort(cheap, kind="stable")
        return cls([np.sort(part) for part in np.split(ranked, (EDGES * len(cheap)).astype(int))])

    @property
    def sizes(self) -> Integers:
        return np.array([len(part) for part in self.members])

    def chosen(self, counts: Integers) -> Integers:
        """The first `counts` toys of each stratum."""
        return np.concatenate([part[:n] for part, n in zip(self.members, counts, strict=True)])

    def weights(self, counts: Integers) -> Floats:
        """The share of the pool that each chosen toy stands for."""
        return (self.sizes / counts / self.sizes.sum()).repeat(counts)

    def replicas(self, counts: Integers, rng: np.random.Generator) -> Floats:
        """Rows of weights that scatter as they would if both phases were repeated.

        This is Rubin's Bayesian bootstrap, once over the strata and once within each. For n toys,
        a concentration of 1 - 2 / n gives their mean the variance s**2 / n.
        """
        shares = rng.standard_gamma(self.sizes, (REPLICAS, len(counts)))
        within = rng.standard_gamma((1 - 2 / counts).repeat(counts), (REPLICAS, counts.sum()))
        totals = np.add.reduceat(within, counts.cumsum() - counts, axis=1)
        return within * (shares / totals).repeat(counts, axis=1)

    def allocation(self, counts: Integers, values: Floats, levels: Floats) -> Floats:
        """For each quantile, the best share of the toys for each stratum (Neyman's).

        It goes as the stratum's size times sqrt(p (1 - p)), where p is its chance to lie below the
        quantile. That chance comes from a smooth model, in which the normal scores of the cheap and
        the costly value are jointly Gaussian. A stratum's own toys must not decide whether it gets
        more, because stopping where no surprise has shown up yet would bias the result.
        """
        shares, weights = self.sizes / self.sizes.sum(), self.weights(counts)
        centres, order = ndtri(shares.cumsum() - shares / 2), np.argsort(values, kind="stable")
        scores = ndtri(weights[order].cumsum() - weights[order] / 2)
        scatter = np.sqrt(np.mean((scores - centres.repeat(counts)[order]) ** 2))
        scatter = np.clip(scatter, WIDTH / 2, 0.99)
        below = ndtr((ndtri(levels)[:, None] - np.sqrt(1 - scatter**2) * centres) / scatter)
        best = shares * np.sqrt(below * (1 - below))
        return (1 - GUARD) * best / best.sum(axis=1, keepdims=True) + GUARD * shares


def weighted_quantiles(values: Floats, weights: Floats, levels: Floats) -> Floats:
    """By row of weights and level. A quantile is always a value that some toy gave."""
    order = np.argsort(values)
    cumulative = np.atleast_2d(weights)[:, order].cumsum(axis=1)
    places = [(cumulative < level * cumulative[:, -1:]).sum(axis=1) for level in levels]
    return values[order][np.transpose(places)]
