"""Where one curve of CLs crosses its level between two tested POI values, and how surely."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from sdsearch.arrays import Floats
from sdsearch.frequentist.curves import linearised, z_per_log
from sdsearch.frequentist.plain.ensembles import Estimate

NEIGHBOURHOOD = 2
"""The slope is fitted to the tested values within this many bracket widths of the bracket."""
SLOPE_SPREAD = 0.5
"""How far the logarithm of a curve's true slope is expected to lie from that of z / mu."""
LEAST_SLOPE = 0.1
"""A measured slope below this share of z / mu is noise, and may even be negative."""
LEAST_ERROR = 1e-4
"""Keeps a tested value whose CLs is 1, with no binomial error, from outweighing all others."""
LOOSEST = 0.25
"""The most that ln CLs may err by, however loose the precision. That is ten toys in a tail."""
LEAST_WEIGHT = 0.25
"""The end of a bracket that is far from the crossing still gets toys as if it had this weight."""


def is_resolved(point: Estimate, curve: int, level: float) -> bool:
    """Whether at least one s+b toy is expected in the tail when CLs is at its level."""
    return bool(level * point.clb[curve] * point.counts[0] >= 1)


@dataclass(frozen=True)
class Crossing:
    low: Estimate
    high: Estimate
    curve: int
    level: float
    tested: Sequence[Estimate]
    """The tested values between which the curve is smooth, as far as is known."""
    at_jump: bool = False

    @cached_property
    def _z(self) -> Floats:
        values = [self.low.cls[self.curve], min(self.high.floored[self.curve], self.level)]
        return linearised(np.log([*values, self.level]))

    @cached_property
    def _weights(self) -> Floats:
        low, high, level = self._z
        return np.array([high - level, level - low]) / (high - low)

    @property
    def mu(self) -> float:
        return float(self._weights @ [self.low.mu, self.high.mu])

    def _in_z(self, low: tuple[Floats, Floats], high: tuple[Floats, Floats]) -> Floats:
        """Errors of log CLs as errors of z, by end and by hypothesis."""
        errors = np.array([low, high])[:, :, self.curve] * z_per_log(self._z[:2])[:, None]
        if not self.at_jump:
            return errors
        # At a jump, an end moves the crossing only by as much as it errs beyond the level. If that
        # is d errors away, the mean square of this excess is (1 + d**2) Phi(-d) - d phi(d).
        d = np.abs(self._z[:2] - self._z[2]) / np.hypot(*errors.T).clip(1e-9)
        beyond = (1 + d**2) * ndtr(-d) - d * np.exp(-(d**2) / 2) / np.sqrt(2 * np.pi)
        return errors * (np.sqrt(beyond.clip(min=0)) / self._weights.clip(1e-9))[:, None]

    @cached_property
    def _errors(self) -> Floats:
        return self._in_z(self.low.errors, self.high.errors)

    @cached_property
    def slope(self) -> float:
        """dz/dmu, fitted to all the tested values nearby.

        The two ends alone would give a noisy slope, and a search that stops when the error looks
        small would then favour steep ones. What noise is left is damped by a pull towards z / mu,
        which is the slope in the asymptotic limit: the two logarithms are averaged, each weighted
        by the inverse of its variance.
        """
        usual = self._z[2] / self.mu
        if self.at_jump:
            return float(usual)
        curve, width = self.curve, self.high.mu - self.low.mu
        others = [
            point
            for point in self.tested
            if self.low.mu - NEIGHBOURHOOD * width < point.mu < self.high.mu + NEIGHBOURHOOD * width
            and point.mu not in (self.low.mu, self.high.mu)
            and point.counts[1] == self.low.counts[1]
            and 0 < point.cls[curve] < 1
        ]
        points = [self.low, self.high, *others]
        z = np.array([*self._z[:2], *(linearised(np.log(p.cls[curve])) for p in others)])
        weights = (z_per_log(z) * [max(p.errors[0][curve], LEAST_ERROR) for p in points]) ** -2
        offsets = np.array([point.mu for point in points])
        offsets -= np.average(offsets, weights=weights)
        leverage = weights @ offsets**2
        measured = max(weights @ (offsets * z) / leverage, LEAST_SLOPE * usual)
        noise = 1 / (leverage * measured**2)
        return float(usual * (measured / usual) ** (SLOPE_SPREAD**2 / (SLOPE_SPREAD**2 + noise)))

    def _error(self, errors: Floats) -> float:
        """The two ends have their own s+b toys, and the same b toys."""
        sb, b = (errors * self._weights[:, None]).T
        located = self.at_jump * (self.high.mu - self.low.mu) / np.sqrt(12)
        return float(np.hypot(np.sqrt((sb**2).sum() + b.sum() ** 2) / self.slope, located))

    @property
    def error(self) -> float:
        return self._error(self._errors)

    @cached_property
    def _reducible(self) -> Floats:
        return self._in_z(self.low.reducible_errors, self.high.reducible_errors)

    @property
    def reducible_error(self) -> float:
        return self._error(self._reducible)

    @property
    def failure_shift(self) -> float:
        shifts = [end.failure_shift[self.curve] for end in (self.low, self.high)]
        return float(self._weights @ (shifts * z_per_log(self._z[:2])) / self.slope)

    def tolerance(self, precision: float) -> float:
        """The error to reach."""
        return min(precision * self.mu, LOOSEST * float(z_per_log(self._z[2])) / self.slope)

    def counts_for(self, error: float) -> Floats:
        """The fewest toys, by end and by hypothesis, that would give this error."""
        counts = np.array([self.low.counts, self.high.counts])
        per_toy = self._reducible * np.sqrt(counts) / self.slope
        per_toy[:, 0] *= self._weights.clip(LEAST_WEIGHT)
        per_toy[:, 1] = self._weights @ per_toy[:, 1]
        return per_toy * (per_toy[:, 0].sum() + per_toy[0, 1]) / error**2
