"""Where one curve of CLs falls through its level, from weighted toys."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.engines.problem import Problem
from sdsearch.frequentist.curves import CURVES, LOOSENESS, REACH, Limit, linearised, z_per_log
from sdsearch.frequentist.jumps import LOOK_AHEAD, NARROW, Margins, jump_of_fit, jump_of_toys
from sdsearch.frequentist.toys import is_possible, rounded_poi
from sdsearch.frequentist.weighted.design import USUAL_PRECISION
from sdsearch.frequentist.weighted.estimator import STEP_PULL, WeightedTail
from sdsearch.frequentist.weighted.pilot import LEAST_OVERLAP, Pilot, PoorWeights
from sdsearch.frequentist.weighted.question import TESTED, Question
from sdsearch.frequentist.weighted.steps import Steps
from sdsearch.frequentist.weighted.study import Sampler, Study
from sdsearch.frequentist.weighted.tails import precise_tails

BRACKET = 0.26
"""The width in z of the bracket around a limit. It is 13 % of the POI where z grows as the POI."""
PILOT_REACH = 0.5
"""How far in z from its own POI value a pilot is trusted."""
STEEP = 0.8
"""A bracket across which z changes by more than this is halved."""
BENDING = 0.06
"""Across a bracket of relative width w, a straight line in z misses a limit by up to this * w**2.
That is the bend of CLs = exp(-s), for no observed event, which is the strongest of a count."""
LINEAR = 0.25
"""Up to this relative error, CLs and its logarithm scatter alike."""
MOST_FORECASTS, MOST_STUDIES, MOST_ROUNDS = 3, 12, 60
IMPOSSIBLE = 10.0
"""Stands for z at a POI value that the data rule out altogether."""
_SHIFTS = np.linspace(-3, 3, 13)
_SHIFT_CHANCES = np.exp(-(_SHIFTS**2) / 2) / np.exp(-(_SHIFTS**2) / 2).sum()


@dataclass(frozen=True)
class Found:
    limit: Limit
    study: Study
    bracket: tuple[float, float]


class CurveSearch:
    """A pilot says roughly where the limit is, and a study brackets it ever more precisely."""

    def __init__(self, sampler: Sampler, problem: Problem, curve: int) -> None:
        self._sampler, self._problem, self._curve = sampler, problem, curve
        self._question = Question.of(problem, "qtilde", [curve])
        self._level = float(linearised(np.log1p(-problem.settings.cl)))
        self._precision = problem.settings.precision * LOOSENESS[curve]

    def run(self, asymptotic: float | None) -> Steps[Found | None]:
        """None if the curve never crosses."""
        if asymptotic is None:
            return None
        problem, label = self._problem, CURVES[self._curve]
        found = yield from self._search(asymptotic, REACH * asymptotic, label)
        # Beyond that crossing the fit to the data may move to a minimum in which CLs is higher.
        while found and (
            jump := jump_of_fit(problem, found.bracket[1], LOOK_AHEAD * found.limit.mu)
        ):
            _, (beyond,) = yield from precise_tails(
                self._sampler, self._question, jump.above, self._to_tell_the_side, "CLs"
            )
            if linearised(np.log(beyond.value)) > self._level:
                break
            guess = self._bracket(jump.above)[1]
            later = yield from self._search(guess, REACH * asymptotic, f"{label} from {guess}")
            if later and later.limit.mu < jump.above:
                break
            found = later
        return found

    def _to_tell_the_side(self, cls: Floats) -> Floats:
        """The relative error at which CLs is three errors from the level, or else known to 10 %."""
        return np.clip(np.abs(np.log(cls / (1 - self._problem.settings.cl))) / 3, 0.1, LINEAR)

    def _search(self, guess: float, highest: float, label: str) -> Steps[Found | None]:
        for attempt in range(MOST_STUDIES):
            name = f"{label} {attempt}"
            # Forecasts only aim the first study. After that, fitted toys say where to look.
            aimed = None if attempt else (yield from self._aim(guess, name))
            while not (aimed or is_possible(self._problem, guess)):
                guess *= 0.9
            pilot, centre = aimed or ((yield from self._pilot(guess, name)), guess)
            outcome = yield from self._refine(pilot, centre, name)
            if isinstance(outcome, Found):
                return outcome
            if (guess := outcome) > highest:
                return None
        raise PoorWeights

    def _possible(self, mus: list[float]) -> list[float]:
        self._problem.profile(mus)  # Fitted together, they share the lanes.
        return [mu for mu in mus if is_possible(self._problem, mu)]

    def _pilot(self, mu: float, name: str) -> Steps[Pilot]:
        return self._sampler.pilot(self._question, mu, name)

    def _aim(self, guess: float, name: str) -> Steps[tuple[Pilot, float] | None]:
        """A pilot near the limit and its forecast of that limit, if forecasts settle."""
        for attempt in range(MOST_FORECASTS):
            if not is_possible(self._problem, guess):
                return None
            pilot = yield from self._pilot(guess, f"{name} aim {attempt}")
            guess = self._forecast_limit(pilot)
            if self._distance(guess, pilot.mu) < PILOT_REACH:
                return pilot, guess
        return None

    def _steepness(self, mu: float) -> float:
        """Roughly dz / d(ln mu). Beyond a strong signal, z grows as mu - mu_hat and not as mu."""
        above_best = mu - self._problem.mu_hat * (self._curve == 0)
        return self._level * mu / max(above_best, min(mu, self._problem.scale))

    def _distance(self, first: float, second: float) -> float:
        """Roughly, in z."""
        return abs(np.log(first / second)) * self._steepness(max(first, second))

    def _bracket(self, mu: float) -> list[float]:
        half = min(BRACKET / self._steepness(mu), BRACKET / 2) / 2
        return [rounded_poi(mu * np.exp(side * half)) for side in (-1, 1)]

    def _forecast_limit(self, pilot: Pilot) -> float:
        def z(mu: float) -> float:
            if not is_possible(self._problem, mu):
                return IMPOSSIBLE
            (tail,) = pilot.forecast(pilot.toys(self._question.hypotheses(mu)))
            return float(linearised(np.log(tail.value)))

        here, steepness = z(pilot.mu), self._steepness(pilot.mu)
        guess = pilot.mu * np.clip(1 + (self._level - here) / steepness, 0.5, 2)
        if not BRACKET / 4 < self._distance(guess, pilot.mu) < 2 * PILOT_REACH:
            return float(guess)
        slope = (z(guess) - here) / (guess / pilot.mu - 1)
        return float(
            pilot.mu * (1 + (self._level - here) / np.clip(slope, steepness / 2, 3 * steepness))
        )

    def _refine(self, pilot: Pilot, centre: float, name: str) -> Steps[Found | float]:
        """The limit, or a better guess if it lies beyond what this pilot's toys can tell."""
        mus = self._bracket(centre)
        planned = USUAL_PRECISION * LOOSENESS[[self._curve]] * self._steepness(centre)
        ends = self._possible(mus) or [pilot.mu]
        study = self._sampler.study(pilot, ends, planned / z_per_log(self._level), name)
        what = f"the {CURVES[self._curve]} limit"
        for round_ in range(MOST_ROUNDS):
            if not (possible := self._possible(mus)):
                return 0.9 * mus[0]
            toys = yield from study.measure(possible)
            tails = {mu: study.tails(mu)[0] for mu in possible}
            curve = _Curve(mus, tails, self._level, self._steepness(centre))
            limit, (low, high) = curve.limit(), curve.bracket()
            if self._distance(limit.mu, centre) > 1.5 * PILOT_REACH or any(
                own.effective_pool(TESTED) < LEAST_OVERLAP for own in toys
            ):
                return float(np.clip(limit.mu, centre / 2, 2 * centre))
            shortfall = self._shortfall(study, curve, limit)
            room = min(limit.mu - low, high - limit.mu)
            may_leave = shortfall > 2 and room < min(1.5 * limit.error, 0.3 * (high - low))
            if len(mus) == 2 and room < -limit.error and not round_:
                mus = self._bracket(limit.mu)
            elif len(mus) == 2 and may_leave:  # Moving is cheap, while the toys are still few.
                mus = self._bracket(limit.mu)
                study.grow(shortfall, what)
            elif room < 0:
                edge = high if limit.mu > high else low
                further = self._bracket(limit.mu)[limit.mu > high]
                mus = sorted({further, *(mus if len(mus) > 2 else [edge])})
            elif shortfall > 1:  # Values far below the limit need no more toys.
                lowest = int(np.searchsorted(mus, min(low, limit.mu - 4 * limit.error), "right"))
                mus = mus[max(lowest - 1, 0) :]
                study.grow(shortfall, what)
            elif more := self._more_values(study, curve, limit):
                mus = sorted({*mus, *more})
            else:
                return Found(limit, study, (low, high))
        raise PoorWeights

    def _shortfall(self, study: Study, curve: "_Curve", limit: Limit) -> float:
        """By what factor the toys are too few, at the limit and where the curve may cross again."""
        tails, high = curve.tails, curve.bracket()[1]
        nearest = tails[min(tails, key=lambda mu: abs(mu - limit.mu))]
        # However loose the precision, ln CLs has to be known well enough to be linear.
        excess = max(limit.error / (self._precision * limit.mu), nearest.error / LINEAR)
        beyond = [mu for mu in tails if mu >= high and curve.may_cross(mu, mu, 0)]
        return max(
            [study.shortfall(nearest, excess), *(study.shortfall(tails[m], 0) for m in beyond)]
        )

    def _more_values(self, study: Study, curve: "_Curve", limit: Limit) -> set[float]:
        """POI values that have to be tested before the curve may be interpolated."""
        bracket, wanted = curve.bracket(), set[float]()

        def margins(mu: float) -> Margins:
            return study.measured[mu][0].margins(mu, curve.tails[mu])

        for low, high in pairwise(curve.mus):
            if high - low < NARROW * high or low not in curve.tails:
                continue
            is_bracket, middle = (low, high) == bracket, (low + high) / 2
            if is_bracket and (high not in curve.tails or curve.z[high] - curve.z[low] > STEEP):
                wanted.add(middle)
            if high not in curve.tails:
                continue
            jump = jump_of_toys(margins(low), margins(high))
            if is_bracket and not jump:
                jump = jump_of_fit(self._problem, low, high)
            if jump and high > bracket[0] and curve.may_cross(low, high, jump.size):
                wanted |= {mu for mu in (jump.below, jump.above) if low < mu < high} or {middle}
            bend = BENDING * ((high - low) / high) ** 2 * self._steepness(high) / self._level
            if is_bracket and bend * limit.mu > limit.error / 5:
                wanted.add(middle)
        # Beyond the last value, a jump could lift the curve above its level again.
        first, last = curve.mus[0], curve.mus[-1]
        if not wanted and last in curve.tails and curve.may_cross(last, last, np.log(2)):
            jump = jump_of_toys(margins(first), margins(last), (1, 1 + 0.2 * last / (last - first)))
            if jump and curve.may_cross(last, last, 2 * jump.size):
                wanted.add(self._bracket(self._bracket(last)[1])[1])
        return {rounded_poi(mu) for mu in wanted} - set(curve.mus)


class _Curve:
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
        errors, steps = (np.array(list(own.values())) for own in (self._errors, self._steps))
        moves = np.array([self._root(shift * errors) for shift in _SHIFTS]) - mu
        variance = _SHIFT_CHANCES @ moves**2 + (high - low < NARROW * high) * (high - low) ** 2 / 12
        # On the other side of a step, the curve may cross somewhere else altogether.
        flipped = max(abs(self._root(side * steps) - mu) for side in (-1, 1))
        variance = max(variance, (flipped / STEP_PULL) ** 2)
        on_step = any(self.tails[end].on_step for end in (low, high) if end in self.tails)
        return Limit(float(mu), float(np.sqrt(variance)), on_step)

    def may_cross(self, low: float, high: float, size: float) -> bool:
        """Whether a jump of this size in ln CLs could reach the level between two tested values."""
        lowest = min(self.z[mu] - max(3 * self._errors[mu], self._steps[mu]) for mu in (low, high))
        return bool(lowest - size * z_per_log(self._level) < self._level)
