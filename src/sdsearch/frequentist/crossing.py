"""Where one curve of CLs crosses its level between two tested POI values, and how surely."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import erfcx

from sdsearch.frequentist.asymptotic import linearised
from sdsearch.frequentist.ensembles import Estimate
from sdsearch.workspace.model import Floats


def is_resolved(point: Estimate, curve: int, level: float) -> bool:
    """Whether at least one s+b toy is expected in the tail when CLs is at its level."""
    return bool(level * point.clb[curve] * point.counts[0] >= 1)


@dataclass(frozen=True)
class Crossing:
    low: Estimate
    high: Estimate
    curve: int
    level: float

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
        """dz/dmu. With few toys the measured one is noisy, and it is pulled towards z/mu."""
        rise = self._z[1] - self._z[0]
        measured, usual = rise / (self.high.mu - self.low.mu), self._z[2] / self.mu
        noise = (self._errors[:, 0] ** 2).sum() / rise**2
        return float(usual * (measured / usual) ** (0.25 / (0.25 + noise)))

    def _error(self, errors: Floats) -> float:
        """The two ends have their own s+b toys, and share as many b toys as the smaller has."""
        sb, b = (errors * self._weights[:, None]).T
        few, many = sorted([self.low.counts[1], self.high.counts[1]])
        variance = (sb**2).sum() + (b**2).sum() + 2 * b.prod() * (few / many) ** 0.5
        return float(np.sqrt(variance) / self.slope)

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
