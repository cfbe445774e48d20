"""The POI's marginal posterior as a chain fills it, and the limit that follows from it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sdsearch.arrays import Flags, Floats, Integers

CELLS = np.array([1, 1, 1, 1, 1, 1, 1, 1, 1.5, 3, 7, 18, 50, 150, 500, 2000, 10000])
"""The relative widths of the histogram's cells. The ridge move compares one POI value in each. The
last ones are wide, to take in a tail that falls only as a power of the POI."""
EVEN = 8
"""That many cells span the bulk of the posterior, with its limit."""
FAR_CELLS = 7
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
