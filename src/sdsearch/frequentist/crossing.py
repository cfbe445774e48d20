"""Where one curve of CLs crosses its level between two tested POI values, and how surely."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import erfcx

from sdsearch.arrays import Floats
from sdsearch.frequentist.asymptotic import linearised
from sdsearch.frequentist.ensembles import Estimate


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
        return np.array([low, high])[:, :, self.curve] * _z_per_log(self._z[:2])[:, None]

    @cached_property
    def _errors(self) -> Floats:
        return self._in_z(self.low.errors, self.high.errors)

    @cached_property
    def slope(self) -> float:
        """dz/dmu, fitted to all the tested values nearby.

        The two ends alone would give a noisy slope, and a search that stops when the error looks
        small would then favour steep ones. What noise is left is damped by a pull towards z/mu.
        """
        curve, width = self.curve, self.high.mu - self.low.mu
        others = [
            point
            for point in self.tested
            if self.low.mu - 2 * width < point.mu < self.high.mu + 2 * width
            and point.mu not in (self.low.mu, self.high.mu)
            and point.counts[1] == self.low.counts[1]
            and 0 < point.cls[curve] < 1
        ]
        points = [self.low, self.high, *others]
        z = np.array([*self._z[:2], *(linearised(np.log(p.cls[curve])) for p in others)])
        weights = (_z_per_log(z) * [max(p.errors[0][curve], 1e-4) for p in points]) ** -2
        offsets = np.array([point.mu for point in points])
        offsets -= np.average(offsets, weights=weights)
        leverage = weights @ offsets**2
        usual = self._z[2] / self.mu
        measured = max(weights @ (offsets * z) / leverage, 0.1 * usual)
        noise = 1 / (leverage * measured**2)
        return float(usual * (measured / usual) ** (0.25 / (0.25 + noise)))

    def _error(self, errors: Floats) -> float:
        """The two ends have their own s+b toys, and the same b toys."""
        sb, b = (errors * self._weights[:, None]).T
        return float(np.sqrt((sb**2).sum() + b.sum() ** 2) / self.slope)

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
        return float(self._weights @ (shifts * _z_per_log(self._z[:2])) / self.slope)

    def tolerance(self, precision: float) -> float:
        """The error to reach. However loose the precision, the tails need some ten toys."""
        return min(precision * self.mu, 0.25 * float(_z_per_log(self._z[2])) / self.slope)

    def counts_for(self, error: float) -> Floats:
        """The fewest toys, by end and by hypothesis, that would give this error."""
        counts = np.array([self.low.counts, self.high.counts])
        per_toy = self._reducible * np.sqrt(counts) / self.slope
        per_toy[:, 0] *= self._weights.clip(0.25)
        per_toy[:, 1] = self._weights @ per_toy[:, 1]
        return per_toy * (per_toy[:, 0].sum() + per_toy[0, 1]) / error**2


def _z_per_log(z: Floats) -> Floats:
    """-dz/dlog(CLs), which is Mills' ratio."""
    return np.sqrt(np.pi / 2) * erfcx(z / np.sqrt(2))
