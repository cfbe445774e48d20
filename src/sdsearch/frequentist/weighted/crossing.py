"""Where one curve of CLs falls through its level, from weighted toys."""

import math
from dataclasses import dataclass, replace
from itertools import count, pairwise

import numpy as np
from scipy.special import ndtr

from sdsearch.frequentist.curves import CURVES, LOOSENESS, REACH, Limit, linearised, z_per_log
from sdsearch.frequentist.jumps import LOOK_AHEAD, NARROW, Discontinuity, Margins, jump_of_toys
from sdsearch.frequentist.toys import is_possible, rounded_poi
from sdsearch.frequentist.weighted.branches import Branches
from sdsearch.frequentist.weighted.calculations import Calculation
from sdsearch.frequentist.weighted.counted import Span, counted_limit
from sdsearch.frequentist.weighted.curve import IMPOSSIBLE, TestedCurve
from sdsearch.frequentist.weighted.pilot import LEAST_OVERLAP, Pilot, PoorWeights
from sdsearch.frequentist.weighted.planning import USUAL_PRECISION
from sdsearch.frequentist.weighted.question import TESTED, Question
from sdsearch.frequentist.weighted.study import Studies, Study

BRACKET = 0.26
"""The width in z of the bracket around a limit. It is 13 % of the POI where z grows as the POI."""
PILOT_REACH = 0.5
"""How far in z from its own POI value a pilot is trusted."""
STEEP = 0.55
"""A bracket across which z changes by more than this is halved."""
BENDING = 0.06
"""Across a bracket of relative width w, a straight line in z misses a limit by up to this * w**2.
That is the bend of CLs = exp(-s), for no observed event, which is the strongest of a count."""
LINEAR = 0.1
"""Up to this relative error, CLs and its logarithm scatter alike."""
NEGLIGIBLE = 0.15
"""A bend or a jump may be interpolated across if it is below this share of the MC error."""
CLEAR = 3.0
"""A crossing that lies this many errors beyond the end of its branch needs no more toys."""
BEHIND, AHEAD = 1.06, 1.2
"""A sawtooth is predicted this far below and above the tested values."""
_LOOK_AHEAD = np.array([1 - NARROW, LOOK_AHEAD])
MOST_PILOTS, MOST_STUDIES, MOST_ROUNDS = 3, 12, 60


@dataclass(frozen=True)
class Found:
    limit: Limit
    study: Study
    bracket: tuple[float, float]


class CurveSearch:
    """A pilot says roughly where the limit is, and a study brackets it ever more precisely."""

    def __init__(self, studies: Studies, branches: Branches, curve: int) -> None:
        problem = branches.problem
        self._studies, self._problem, self._curve = studies, problem, curve
        self._question = Question.of(problem, "qtilde", [curve])
        self._level = float(linearised(np.log1p(-problem.settings.cl)))
        self._precision = problem.settings.precision * LOOSENESS[curve]
        self._branches, self._numbers = branches, count()
        self._what = f"the {CURVES[curve]} limit"

    def run(self, asymptotic: float | None) -> Calculation[Found | None]:
        """The last crossing, or None if the curve never crosses.

        On a later branch CLs may be higher again. So the branches that begin a little beyond the
        limit are searched too, and the last one first.
        """
        if asymptotic is None:
            return None
        found, start, highest = None, asymptotic, REACH * asymptotic
        beyond: dict[Discontinuity, Limit | None] = {}
        while True:
            ahead = self._branches.jumps(*(found.limit.mu if found else start) * _LOOK_AHEAD)
            jump = next((jump for jump in reversed(ahead) if jump not in beyond), None)
            if found and not jump:
                return _with_doubts(found, beyond)
            if jump:
                beyond[jump] = None
            if not (outcome := (yield from self._search(jump.above if jump else start, highest))):
                return None
            limit, (low, high) = outcome.limit, outcome.bracket
            if limit.mu < low and (edge := self._branches.ending_at(low)):
                beyond[edge], start = limit, start if jump else edge.below
            elif limit.mu > high and (edge := self._branches.ending_at(high)):
                found = replace(outcome, limit=_at_jump(edge, limit))
            else:
                found = outcome

    def _search(self, guess: float, highest: float) -> Calculation[Found | None]:
        """The crossing on the branch of `guess`. If it lies beyond, it is extrapolated."""
        for attempt in range(MOST_STUDIES):
            name = f"{CURVES[self._curve]} {next(self._numbers)}"
            # Predictions only aim the first study. After that, fitted toys say where to look.
            aimed = None if attempt else (yield from self._aim(guess, name))
            while not (aimed or is_possible(self._problem, guess)):
                guess *= 0.9
            pilot, centre = aimed or ((yield from self._pilot(guess, name)), guess)
            outcome = yield from self._refine(pilot, centre, name)
            if isinstance(outcome, Found):
                return outcome
            if (guess := self._branches.towards(centre, outcome)) > highest:
                return None
        raise PoorWeights

    def _possible(self, mus: list[float]) -> list[float]:
        self._problem.profile(mus)  # Fitted together, they share the lanes.
        return [mu for mu in mus if is_possible(self._problem, mu)]

    def _pilot(self, mu: float, name: str) -> Calculation[Pilot]:
        return self._studies.pilot(self._question, mu, name)

    def _aim(self, guess: float, name: str) -> Calculation[tuple[Pilot, float] | None]:
        """A pilot near the limit and its prediction of that limit, if predictions settle."""
        for attempt in range(MOST_PILOTS):
            if not is_possible(self._problem, guess):
                return None
            pilot = yield from self._pilot(guess, f"{name} aim {attempt}")
            guess = self._branches.towards(guess, self._predicted_limit(pilot))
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
        return self._branches.bracket(mu, min(BRACKET / self._steepness(mu), BRACKET / 2))

    def _predicted_limit(self, pilot: Pilot) -> float:
        def z(mu: float) -> float:
            if not is_possible(self._problem, mu):
                return IMPOSSIBLE
            (tail,) = pilot.predicted_tails(pilot.toys(self._question.hypotheses(mu)))
            return float(linearised(np.log(tail.value)))

        here, steepness = z(pilot.mu), self._steepness(pilot.mu)
        guess = pilot.mu * np.clip(1 + (self._level - here) / steepness, 0.5, 2)
        if not BRACKET / 4 < self._distance(guess, pilot.mu) < 2 * PILOT_REACH:
            return float(guess)
        slope = (z(guess) - here) / (guess / pilot.mu - 1)
        return float(
            pilot.mu * (1 + (self._level - here) / np.clip(slope, steepness / 2, 3 * steepness))
        )

    def _refine(self, pilot: Pilot, centre: float, name: str) -> Calculation[Found | float]:
        """The limit, or a better guess if it lies beyond what this pilot's toys can tell."""
        mus = self._bracket(centre)
        planned = USUAL_PRECISION * LOOSENESS[[self._curve]] * self._steepness(centre)
        planned /= z_per_log(self._level)
        ends = self._possible(mus) or [pilot.mu]
        study = yield from self._studies.study(pilot, ends, lambda _: planned, name)
        may_count = pilot.repeats
        for round_ in range(MOST_ROUNDS):
            if not (possible := self._possible(mus)):
                return 0.9 * mus[0]
            toys = yield from study.measure(possible)
            tails = {mu: study.tails(mu)[0] for mu in possible}
            curve = TestedCurve(mus, tails, self._level, self._steepness(centre))
            limit = curve.limit()
            is_blocked = self._is_blocked(curve, limit)
            strayed = not is_blocked and self._distance(limit.mu, centre) > 1.5 * PILOT_REACH
            if strayed or any(own.effective_pool(TESTED) < LEAST_OVERLAP for own in toys):
                return float(np.clip(limit.mu, centre / 2, 2 * centre))
            if (
                may_count
                and possible == mus
                and curve.room(limit) > -limit.error
                and not is_blocked
            ):
                may_count, before = False, study.count
                steps = counted_limit(study, mus, self._span, self._precision, self._what)
                if counted := (yield from steps):
                    return Found(counted.limit, study, (counted.tested[0], counted.tested[-1]))
                if study.count != before:
                    continue
            if not (mus := self._next_values(study, curve, limit, is_first=not round_)):
                return Found(limit, study, curve.bracket())
        raise PoorWeights

    def _is_blocked(self, curve: TestedCurve, limit: Limit) -> bool:
        """Whether the crossing lies beyond the end of its branch."""
        low, high = curve.bracket()
        edge = high if limit.mu > high else low
        return curve.room(limit) < 0 and bool(self._branches.ending_at(edge))

    def _span(self, tested: list[float]) -> Span:
        """The POI values at which a tooth of the curve could still be its last crossing."""
        first, last = tested[0], tested[-1]
        ends = (
            self._branches.towards(first, first / BEHIND),
            self._branches.towards(last, last * AHEAD),
        )
        return ends if is_possible(self._problem, ends[1]) else (ends[0], last)

    def _next_values(
        self, study: Study, curve: TestedCurve, limit: Limit, *, is_first: bool
    ) -> list[float]:
        """The POI values of the next round, or none if the limit is known. It may add toys too."""
        mus, (low, high), room = curve.mus, curve.bracket(), curve.room(limit)
        edge, is_blocked = high if limit.mu > high else low, self._is_blocked(curve, limit)
        if len(mus) == 2 and room < -limit.error and is_first and not is_blocked:
            return self._bracket(self._branches.towards(edge, limit.mu))
        allowed = max(self._precision * limit.mu, -room / CLEAR if is_blocked else 0)
        shortfall = self._shortfall(study, curve, limit, allowed)
        if len(mus) == 2 and shortfall > 2 and room < min(1.5 * limit.error, 0.3 * (high - low)):
            study.grow(shortfall, self._what)  # Moving is cheap, while the toys are still few.
            return self._bracket(self._branches.towards(low, limit.mu))
        if room < 0 and not is_blocked:
            further = self._bracket(self._branches.towards(edge, limit.mu))[limit.mu > high]
            return sorted({further, *(mus if len(mus) > 2 else [edge])})
        if shortfall > 1:  # Values far below the limit need no more toys.
            study.grow(shortfall, self._what)
            lowest = int(np.searchsorted(mus, min(low, limit.mu - 4 * limit.error), "right"))
            return mus[int(np.clip(lowest - 1, 0, len(mus) - 2)) :]
        more = set() if is_blocked else self._more_values(study, curve, limit)
        return sorted({*mus, *more}) if more else []

    def _shortfall(self, study: Study, curve: TestedCurve, limit: Limit, allowed: float) -> float:
        """By what factor the toys are too few, at the limit and where the curve may cross again."""
        tails, high = curve.tails, curve.bracket()[1]
        nearest = tails[min(tails, key=lambda mu: abs(mu - limit.mu))]
        # However loose the precision, ln CLs has to be known well enough to be linear.
        excess = max(limit.error / allowed, nearest.error / LINEAR)
        if study.is_cheap and curve.may_leap:  # A few more toys may tell where it belongs.
            excess = max(excess, 2)
        later = [tails[mu] for mu in tails if mu >= high and curve.may_cross(mu, mu, 0)]
        return max([study.shortfall(nearest, excess), *(study.shortfall(t, 0) for t in later)])

    def _more_values(self, study: Study, curve: TestedCurve, limit: Limit) -> set[float]:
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
            # Away from the crossing, only a jump upwards could make another one.
            size = 0 if not jump else jump.size if is_bracket else min(jump.size, jump.rise)
            matters = size > NEGLIGIBLE * curve.tails[low].error and curve.may_exclude(high)
            if jump and matters and curve.may_cross(low, high, size):
                wanted |= {mu for mu in (jump.below, jump.above) if low < mu < high} or {middle}
            bend = BENDING * ((high - low) / high) ** 2 * self._steepness(high) / self._level
            if is_bracket and max(bend * limit.mu, curve.bend() / 2) > NEGLIGIBLE * limit.error:
                wanted.add(middle)
        # Beyond the last value, a jump could lift the curve above its level again.
        first, last = curve.mus[0], curve.mus[-1]
        if not wanted and last in curve.tails and curve.may_cross(last, last, np.log(2)):
            jump = jump_of_toys(margins(first), margins(last), (1, 1 + 0.2 * last / (last - first)))
            if jump and curve.may_cross(last, last, 2 * jump.size):
                wanted.add(self._bracket(self._bracket(last)[1])[1])
        return {rounded_poi(mu) for mu in wanted} - set(curve.mus)


def _at_jump(jump: Discontinuity, extrapolated: Limit) -> Limit:
    """The limit of a curve that is still above its level where its branch ends."""
    middle, width = (jump.below + jump.above) / 2, jump.above - jump.below
    chance = _chance_of_passing(extrapolated, jump.below)
    return Limit(middle, math.sqrt(width**2 / 12 + chance * extrapolated.error**2))


def _with_doubts(found: Found, beyond: dict[Discontinuity, Limit | None]) -> Found:
    """Add to the error that a later branch, which seems excluded throughout, may not quite be."""
    limit = found.limit
    variance = sum(
        _chance_of_passing(other, jump.above) * ((jump.above - limit.mu) ** 2 + other.error**2)
        for jump, other in beyond.items()
        if other and jump.above > limit.mu
    )
    return replace(found, limit=replace(limit, error=math.sqrt(limit.error**2 + variance)))


def _chance_of_passing(limit: Limit, mu: float) -> float:
    """That the true limit lies on the other side of `mu`."""
    return float(ndtr(-abs(limit.mu - mu) / max(limit.error, 1e-30)))
