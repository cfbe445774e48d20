"""The running means and variances of a chain, which give its autocorrelation time and R-hat."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import chdtri

from sdsearch.arrays import Floats, Integers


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
