"""Finds the six crossings with toys, and spends more toys there until they are precise.

Tested POI values are powers of two with dyadic exponents. A run that asks for more precision
therefore meets the same values again, and reuses their stored toys.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from sdsearch.engines.base import POI_CEILING
from sdsearch.frequentist.crossing import Crossing, is_resolved
from sdsearch.frequentist.ensembles import GROWTH, LOOSENESS, Counts, Ensembles, Estimate
from sdsearch.results.base import Limits

REACH = 30
"""A curve that has not crossed at this many times its asymptotic limit counts as open."""
CURVES = ("observed", "-2 sigma", "-1 sigma", "median", "+1 sigma", "+2 sigma")


class Search:
    def __init__(self, ensembles: Ensembles, asymptotic: Limits) -> None:
        self._guesses = [asymptotic.observed, *asymptotic.expected]
        self._ensembles, self._problem = ensembles, ensembles.problem
        self._settings = settings = self._problem.settings
        self._level = 1 - settings.cl
        self._fixed = ensembles.fixed_counts
        # Interpolation errs by about a twentieth of the square of the relative spacing.
        self._step = 2 ** np.floor(np.log2(2.5 * min(settings.precision, 0.01) ** 0.5))
        self._wanted: dict[float, Counts] = {}
        self._may_move = self._extend = True

    def around(self) -> list[Crossing | None]:
        """Search anywhere, starting from the asymptotic limits. None where no limit is found."""
        for guess in filter(None, self._guesses):
            self._add_neighbours(guess)
        return self._run()

    def on_grid(self, mus: Sequence[float], *, extend: bool) -> list[Crossing | None]:
        """Test only these values and, with `extend`, more at their spacing if need be."""
        self._may_move, self._extend = False, extend
        for mu in mus:
            self._add(mu)
        return self._run()

    def _run(self) -> list[Crossing | None]:
        for _ in range(200):
            self._ensembles.require(self._wanted)
            self._wanted = {}
            crossings = [self._examine(curve) for curve in range(len(CURVES))]
            if not self._wanted:
                return crossings
        raise self._problem.error("the search for the limits did not settle. Give a --scan.")

    def _examine(self, curve: int) -> Crossing | None:
        """The curve's last crossing as things stand. Asks for whatever it still lacks."""
        points = self._ensembles.estimates
        allowed = [i for i, point in enumerate(points) if point.cls[curve] > self._level]
        first_excluded = allowed[-1] + 1 if allowed else 0
        if first_excluded == len(points):
            guess = self._guesses[curve]
            if guess and points[-1].mu < REACH * guess:
                self._go_beyond(points, curve, up=True)
            return None
        high = points[first_excluded]
        if not is_resolved(high, curve, self._level):
            if not self._fixed:
                self._top_up(high, np.multiply(high.counts, GROWTH), curve)
            return None
        if not allowed:
            self._go_beyond(points, curve, up=False)
            return None
        low = points[first_excluded - 1]
        if low.counts[1] != high.counts[1]:  # Other b toys could put a quantile on another step.
            for end in (low, high):
                self._want(end.mu, (end.counts[0], max(low.counts[1], high.counts[1])))
            return None
        crossing = Crossing(low, high, curve, self._level, points)
        if not (self._may_move and self._narrow(crossing)) and not self._fixed:
            self._sharpen(crossing)
        return crossing

    def _go_beyond(self, points: list[Estimate], curve: int, *, up: bool) -> None:
        edge = points[-1 if up else 0]
        if not 1 / POI_CEILING < edge.mu < POI_CEILING / 100:
            raise self._problem.error(f"the {CURVES[curve]} CLs does not cross {self._level:g}.")
        if self._may_move:
            ratio = np.log(self._level) / np.log(edge.floored[curve].clip(1e-9, 0.9))
            steps = np.clip(np.ceil(abs(np.log2(ratio)) / 1.5 / self._step), 1, 1 / self._step)
            self._add(
                _lattice(np.log2(edge.mu) + (1 if up else -1) * steps * self._step, self._step)
            )
        elif self._extend:
            self._add(edge.mu + (edge.mu - points[-2].mu) if up else edge.mu / 2)
        else:
            raise self._problem.error(
                f"the {CURVES[curve]} limit lies {'above' if up else 'below'} the scan's "
                f"{'last' if up else 'first'} value, {edge.mu:g}. Widen --scan, or leave it out."
            )

    def _narrow(self, crossing: Crossing) -> bool:
        """Ask for values inside a bracket that is too wide to interpolate across."""
        low, high, curve = crossing.low, crossing.high, crossing.curve
        width = np.log2(high.mu / low.mu)
        if width > 1.01 * self._step:
            self._add_neighbours(min(max(crossing.mu, low.mu * 1.0001), high.mu / 1.0001))
            return True
        steep = high.q[curve] ** 0.5 - low.q[curve] ** 0.5 > 0.8 or low.cls[curve] == 1
        if steep and width > self._settings.precision / 50:
            self._add(_lattice(np.log2(low.mu) + width / 2, self._step / 2**20))
            return True
        return False

    def _sharpen(self, crossing: Crossing) -> None:
        tolerance = crossing.tolerance(self._settings.precision * LOOSENESS[crossing.curve])
        if crossing.reducible_error > tolerance:
            needed = 1.1 * crossing.counts_for(tolerance)
            ends = (crossing.low, crossing.high)
            grew = [self._top_up(*pair, crossing.curve) for pair in zip(ends, needed, strict=True)]
            if not any(grew):
                self._top_up(ends[0], np.multiply(ends[0].counts, 1.5), crossing.curve)

    def _top_up(self, point: Estimate, needed: ArrayLike, curve: int) -> bool:
        counts = self._ensembles.grown(point, needed, f"the {CURVES[curve]} limit", curve)
        self._want(point.mu, counts)
        return counts != point.counts

    def _want(self, mu: float, counts: Counts) -> None:
        if all((point.mu, point.counts) != (mu, counts) for point in self._ensembles.estimates):
            sb, b = self._wanted.get(mu, counts)
            self._wanted[mu] = (max(sb, counts[0]), max(b, counts[1]))

    def _add_neighbours(self, mu: float) -> None:
        below = np.floor(np.log2(mu) / self._step) * self._step
        for exponent in (below, below + self._step):
            self._add(_lattice(exponent, self._step))

    def _add(self, mu: float) -> None:
        if all(point.mu != mu for point in self._ensembles.estimates):
            self._wanted[mu] = self._ensembles.first_counts


def _lattice(exponent: float, step: float) -> float:
    """Rounded to 12 digits, so that it is the same number on every machine."""
    return float(f"{2 ** (round(exponent / step) * step):.12g}")
