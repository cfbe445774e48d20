"""One curve of CLs between the POI values that toys have tested, and where it crosses its level."""

from functools import cached_property

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.frequentist.curves import Limit, linearised, z_per_log
from sdsearch.frequentist.jumps import NARROW
from sdsearch.frequentist.weighted.estimator import STEP_PULL, WeightedTail

IMPOSSIBLE = 10.0
"""Stands for z at a POI value that the data rule out altogether."""
LEAP = 3
"""So many times the usual move of a crossing is a leap."""
_SHIFTS = np.linspace(-3, 3, 13)
_SHIFT_CHANCES = np.exp(-(_SHIFTS**2) / 2) / np.exp(-(_SHIFTS**2) / 2).sum()


class TestedCurve:
    """Straight lines in z through the tested POI values, which all have the same toys."""

    def __init__(
        self, mus: list[float], tails: dict[float, WeightedTail], level: float, steepness: float
    ) -> None:
        self.mus, self.tails, self._level, self._steepness = mus, tails, level, steepness
        self.z = dict.fromkeys(mus, IMPOSSIBLE)
        self._errors, self._steps = dict.fromkeys(mus, 0.0), dict.fromkeys(mus, 0.0)
        for mu, tail in tails.items():
            self.z[mu] = min(float(linearised(np.log(tail.value))), IMPOSSIBLE)
            self._errors[mu] = tail.error * float(z_per_log(self.z[mu]))
            self._steps[mu] = tail.step.size * float(z_per_log(self.z[mu]))

    def bracket(self) -> tuple[float, float]:
        """The tested values around the last crossing, or the two that are nearest to it."""
        place = self._place(np.array(list(self.z.values())))
        return self.mus[place], self.mus[place + 1]

    def room(self, limit: Limit) -> float:
        """From the limit to the nearer end of its bracket. It is negative outside."""
        low, high = self.bracket()
        return min(limit.mu - low, high - limit.mu)

    def _place(self, z: Floats) -> int:
        allowed = np.flatnonzero(z < self._level)
        return min(int(allowed[-1]), len(z) - 2) if len(allowed) else 0

    def _root(self, shifts: Floats | float = 0.0) -> float:
        """The last crossing, with each z moved by its shift."""
        z = np.array(list(self.z.values())) + shifts
        place = self._place(z)
        (low, high), (below, above) = self.mus[place : place + 2], z[place : place + 2]
        slope = (above - below) / (high - low)
        if below <= self._level <= above:
            return low + (self._level - below) / slope
        # Outside the tested values, neither noise nor a jump may set the slope.
        usual = self._steepness / high
        is_jump = high - low < 20 * NARROW * high or slope < -usual / 8
        slope = usual if is_jump else np.clip(slope, usual / 4, 2 * usual)
        end, there = (high, above) if above < self._level else (low, below)
        return max(end + (self._level - there) / slope, end / 4)

    def limit(self) -> Limit:
        """Its error is how far the crossing moves as the curve moves within its own errors.

        On a smooth curve that is the error of z over the slope, and at a jump it is next to none.
        """
        mu, (low, high) = self._root(), self.bracket()
        variance = _SHIFT_CHANCES @ self._moves**2
        variance += (high - low < NARROW * high) * (high - low) ** 2 / 12
        # On the other side of a step, the curve may cross somewhere else altogether.
        steps = np.array(list(self._steps.values()))
        flipped = max(abs(self._root(side * steps) - mu) for side in (-1, 1))
        variance = max(variance, (flipped / STEP_PULL) ** 2)
        on_step = any(self.tails[end].on_step for end in (low, high) if end in self.tails)
        return Limit(float(mu), float(np.sqrt(variance)), on_step)

    @cached_property
    def _moves(self) -> Floats:
        """Of the crossing, as the curve moves by each of `_SHIFTS` times its errors."""
        errors = np.array(list(self._errors.values()))
        return np.array([self._root(shift * errors) for shift in _SHIFTS]) - self._root()

    @property
    def may_leap(self) -> bool:
        """Whether the crossing moves far from evenly, as it does from one tooth to the next."""
        strides = np.abs(np.diff(self._moves))
        return bool(strides.max() > max(LEAP * np.median(strides), NARROW * self.mus[-1]))

    def bend(self) -> float:
        """How far a parabola through a third tested value would move the crossing."""
        mu, (low, high) = self._root(), self.bracket()
        # A value close to the bracket would show a jump, and no bend.
        far = [t for t in self.tails if max(low - t, t - high) > (high - low) / 2]
        slope = (self.z[high] - self.z[low]) / (high - low)
        if not far or slope <= 0:
            return 0.0
        third = min(far, key=lambda t: abs(t - mu))
        rise = self.z[third] - self.z[low] - slope * (third - low)
        return abs(rise * (mu - low) * (high - mu) / ((third - low) * (third - high) * slope))

    def may_exclude(self, mu: float) -> bool:
        """Whether a tested value is excluded, or within three errors of that."""
        return self.z[mu] + 3 * self._errors[mu] > self._level

    def may_cross(self, low: float, high: float, size: float) -> bool:
        """Whether a jump of this size in ln CLs could reach the level between two tested values."""
        lowest = min(self.z[mu] - max(3 * self._errors[mu], self._steps[mu]) for mu in (low, high))
        return bool(lowest - size * z_per_log(self._level) < self._level)
