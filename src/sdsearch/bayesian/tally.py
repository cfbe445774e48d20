"""What is kept of a chain as it runs, and the limit and the diagnostics that follow from it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import chdtri

from sdsearch.arrays import Flags, Floats, Integers

CELLS = np.array([1, 1, 1, 1, 1, 1, 1, 1, 1.5, 3, 7, 18, 50, 150, 500])
"""The relative widths of the histogram's cells. The ridge move compares one POI value in each. The
last ones are wide, to take in a tail that falls only as a power of the POI."""
EVEN = 8
"""That many cells span the bulk of the posterior, with its limit."""
FAR_CELLS = 5
"""That many lie far beyond any sample of a usual posterior."""
FINE = 32
"""Bins in each cell."""
_EDGES = np.concatenate([[0], CELLS.cumsum()])


@dataclass
class PoiHistogram:
    """The marginal of the POI's coordinate, kept for each walker so that errors can be told."""

    start: Floats
    spacing: Floats
    """The width of the first cell, by data set."""
    weights: Floats
    """By data set, walker, cell and bin."""
    outside: Floats
    """By data set and walker: the steps spent below and above the range."""

    @classmethod
    def spanning(cls, samples: Floats, edge: float, cl: float, walkers: int) -> Self:
        """An empty one, for a POI whose earlier `samples` are given by data set."""
        lowest, median, high = np.quantile(samples, [0.002, 0.5, 0.9], axis=1)
        start = np.maximum(lowest - 0.3 * (median - lowest), edge)
        # An exponential tail has its limit about halfway to the end of this reach.
        reach = -0.8 * np.log1p(-max(cl, 0.9)) * (high - median)
        shape = (len(samples), walkers)
        spacing = (median + reach - start) / EVEN
        return cls(start, spacing, np.zeros((*shape, len(CELLS), FINE)), np.zeros((*shape, 2)))

    def take(self, rows: Integers) -> Self:
        return type(self)(*(values[rows] for values in vars(self).values()))

    def edges(self, bins: int = 1) -> Floats:
        """By data set, if each cell is cut into this many bins."""
        places = np.interp(np.arange(len(CELLS) * bins + 1) / bins, range(len(_EDGES)), _EDGES)
        return self.start[:, None] + self.spacing[:, None] * places

    def place(self, poi: Floats) -> Floats:
        """The number of the cell, plus the way across it. Below the range it is -1."""
        distance = (poi - self.start[:, None]) / self.spacing[:, None]
        return np.interp(distance, _EDGES, range(len(_EDGES)), left=-1)

    def add(self, place: Floats, inside: Flags, weights: Floats) -> None:
        """Each walker gives a weight to each cell, as far across it as its own `place` is."""
        row, walker = np.nonzero(inside)
        self.weights[row, walker, :, (place[inside] % 1 * FINE).astype(int)] += weights[inside]
        self.outside[..., 0] += place < 0
        self.outside[..., 1] += place >= len(CELLS)

    def cumulative(self) -> tuple[Floats, Floats]:
        """The bin edges by data set, and the share below each by data set and walker."""
        bins = self.weights.reshape(*self.outside.shape[:2], -1)
        below = np.concatenate([self.outside[..., :1], bins], axis=2).cumsum(axis=2)
        return self.edges(FINE), below / (below[..., -1:] + self.outside[..., 1:])

    def quantile(self, cl: float) -> tuple[Floats, Floats]:
        """The quantile, and its error from how the walkers differ in their share below it.

        The quantile is NaN if it lies outside the range.
        """
        edges, shares = self.cumulative()
        quantiles, errors = np.empty((2, len(edges)))
        for row, (places, own) in enumerate(zip(edges, shares, strict=True)):
            pooled = own.mean(axis=0)
            quantiles[row] = np.interp(cl, pooled, places, np.nan, np.nan)
            nearest = np.abs(pooled - cl).argmin()
            spread = own[:, nearest].std(ddof=1) / np.sqrt(len(own))
            low, high = np.interp([cl - 2 * spread, cl + 2 * spread], pooled, places)
            errors[row] = (high - low) / 4 if spread < (1 - cl) / 4 else np.inf
        return quantiles, errors


@dataclass
class Moments:
    """Sums over steps of each coordinate and of the energy, by data set and walker."""

    origin: Floats
    sums: Floats
    squares: Floats
    steps: int = 0

    @classmethod
    def about(cls, u: Floats, energy: Floats) -> Self:
        values = np.concatenate([energy[..., None], u], axis=2)
        return cls(values.mean(axis=1, keepdims=True), *np.zeros((2, *values.shape)))

    def take(self, rows: Integers) -> Self:
        return type(self)(self.origin[rows], self.sums[rows], self.squares[rows], self.steps)

    def of_poi(self) -> Self:
        """Those of the energy and the POI alone."""
        arrays = self.origin, self.sums, self.squares
        origin, sums, squares = (values[..., [0, -1]] for values in arrays)
        return type(self)(origin, sums, squares, self.steps)

    def add(self, u: Floats, energy: Floats) -> None:
        values = np.concatenate([energy[..., None], u], axis=2) - self.origin
        self.sums += values
        self.squares += values**2
        self.steps += 1

    def _variance(self) -> Floats:
        return self.squares.mean(axis=1) / self.steps - (self.sums.mean(axis=1) / self.steps) ** 2

    def autocorrelation_times(self) -> Floats:
        """In steps, by data set: that of the energy, and then that of each coordinate.

        A mean over n steps has tau / n times the variance of one step. The walkers are
        independent, so their means show that variance, and show up a walker that is stuck.
        """
        return np.maximum(self.sums.var(axis=1, ddof=1) / self.steps / self._variance(), 1)

    def slowest(self) -> Floats:
        """The longest autocorrelation time of each data set."""
        times, (walkers, quantities) = self.autocorrelation_times(), self.sums.shape[1:]
        # The greatest of many noisy estimates is this much too high even if all are alike.
        by_chance = chdtri(walkers - 1, 1 / quantities) / (walkers - 1)
        return np.maximum(times.max(axis=1) / by_chance, times[:, -1])

    def r_hat(self, groups: int) -> Floats:
        """The largest nested R-hat (Margossian et al., arXiv:2110.13017) of any quantity.

        It is sqrt(1 + B / W), with B the variance between the groups' means and W that within a
        group. Walker i belongs to group i % `groups`.
        """
        means = np.stack([self.sums[:, g::groups].mean(axis=1) for g in range(groups)]) / self.steps
        within = self._variance() - means.var(axis=0)
        return np.sqrt(1 + (means.var(axis=0, ddof=1) / within).max(axis=1))
