"""Finds the six crossings with toys, and spends more toys there until they are precise.

Tested POI values are powers of two with dyadic exponents. A run that asks for more precision
therefore meets the same values again, and reuses their stored toys.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from sdsearch.engines.base import POI_CEILING
from sdsearch.frequentist.curves import CURVES, LOOSENESS, REACH
from sdsearch.frequentist.jumps import LOOK_AHEAD, NARROW, Discontinuity, jump_of_fit, jump_of_toys
from sdsearch.frequentist.plain.crossing import Crossing, is_resolved
from sdsearch.frequentist.plain.ensembles import Counts, Ensembles, Estimate
from sdsearch.frequentist.tails import GROWTH
from sdsearch.frequentist.toys import outside_scan
from sdsearch.results.base import Limits

STEEP = 0.8
"""A bracket across which the root of the statistic changes by more than this is halved."""
JUMP_LATTICE = 2.0**-12
"""The step in log2(mu) of the values that are tested beside a jump."""


class PlainSearch:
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
        jumps = self._jumps(points, curve) if self._may_move else {}
        # The slope may not be fitted across a jump.
        first = max((i + 1 for i in jumps if i < first_excluded - 1), default=0)
        last = min((i for i in jumps if i >= first_excluded), default=len(points))
        at_jump = first_excluded - 1 in jumps
        crossing = Crossing(low, high, curve, self._level, points[first : last + 1], at_jump)
        moved = self._may_move and (self._narrow(crossing) or self._locate(points, crossing, jumps))
        if not moved and not self._fixed:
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
            raise outside_scan(self._problem, CURVES[curve], edge.mu, up=up)

    def _narrow(self, crossing: Crossing) -> bool:
        """Ask for values inside a bracket that is too wide to interpolate across."""
        low, high, curve = crossing.low, crossing.high, crossing.curve
        width = np.log2(high.mu / low.mu)
        if width > 1.01 * self._step:
            self._add_neighbours(min(max(crossing.mu, low.mu * 1.0001), high.mu / 1.0001))
            return True
        steep = high.q[curve] ** 0.5 - low.q[curve] ** 0.5 > STEEP or low.cls[curve] == 1
        if steep and width > self._settings.precision / 50:
            self._add(_lattice(np.log2(low.mu) + width / 2, self._step / 2**20))
            return True
        return False

    def _jumps(self, points: list[Estimate], curve: int) -> dict[int, Discontinuity]:
        """By the place of the tested value below each. Only those near the level are sought."""
        found = {}
        for place, (low, high) in enumerate(pairwise(points)):
            ends = sorted(end.floored[curve] for end in (low, high))
            # With other b toys a quantile may lie on another step, which is no jump of the curve.
            is_paired = low.counts[1] == high.counts[1] or not (curve or self._settings.asimov)
            if (
                is_paired
                and low.histograms
                and high.histograms
                and ends[0] < 3 * self._level < 9 * ends[1]
            ):
                jump = jump_of_toys(low.margins(curve), high.margins(curve))
                if not jump and ends[0] <= self._level <= ends[1]:
                    jump = jump_of_fit(self._problem, low.mu, high.mu)
                if jump:
                    found[place] = jump
        return found

    def _locate(
        self, points: list[Estimate], crossing: Crossing, jumps: dict[int, Discontinuity]
    ) -> bool:
        """Ask for values beside each jump that could be, or could undo, the last crossing."""
        curve, before = crossing.curve, len(self._wanted)

        def may_reach(point: Estimate, size: float) -> bool:
            margin = min(size, 1) + 2 * np.hypot(*point.errors)[curve]
            return bool(np.log(point.floored[curve] / self._level) + margin > 0)

        for place, jump in jumps.items():
            low, high = points[place : place + 2]
            is_wide = low.mu >= crossing.low.mu and high.mu - low.mu > 1.5 * NARROW * high.mu
            if is_wide and (may_reach(low, jump.size) or may_reach(high, jump.size)):
                sides = [_lattice(np.log2(mu), JUMP_LATTICE) for mu in (jump.below, jump.above)]
                middle = _lattice(np.log2(low.mu * high.mu) / 2, JUMP_LATTICE)
                for mu in [mu for mu in sides if low.mu < mu < high.mu] or [middle]:
                    self._add(mu, low.counts)
        if ahead := jump_of_fit(self._problem, crossing.high.mu, LOOK_AHEAD * crossing.low.mu):
            self._add(_lattice(np.log2(ahead.above) + JUMP_LATTICE, JUMP_LATTICE))
        if jumps and may_reach(points[-1], 2 * max(jump.size for jump in jumps.values())):
            self._add_neighbours(points[-1].mu * 1.0001)
        return len(self._wanted) > before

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

    def _add(self, mu: float, counts: Counts | None = None) -> None:
        if all(point.mu != mu for point in self._ensembles.estimates):
            self._want(mu, counts or self._ensembles.first_counts)


def _lattice(exponent: float, step: float) -> float:
    """Rounded to 12 digits, so that it is the same number on every machine."""
    return float(f"{2 ** (round(exponent / step) * step):.12g}")
