"""The six limits, and the six values of CLs at one POI value, from weighted toys."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.engines.problem import Problem
from sdsearch.execution.runner import Session
from sdsearch.frequentist.curves import CURVES, MEDIAN, OPEN, Limit, SixLimits
from sdsearch.frequentist.jumps import LOOK_AHEAD
from sdsearch.frequentist.toys import ToyCounts, impossible_point, is_possible
from sdsearch.frequentist.weighted.branches import Branches
from sdsearch.frequentist.weighted.calculations import Calculation, run_together
from sdsearch.frequentist.weighted.crossing import CurveSearch, Found
from sdsearch.frequentist.weighted.question import Question, RelativeTolerance
from sdsearch.frequentist.weighted.scan import scan_point
from sdsearch.frequentist.weighted.study import Studies
from sdsearch.frequentist.weighted.tails import begin_study, sharpen
from sdsearch.results.base import Limits
from sdsearch.results.frequentist import ScanPoint

ALL = range(len(CURVES))


def weighted_limits(
    problem: Problem, session: Session, asymptotic: Limits, grid: Sequence[float] | None
) -> SixLimits:
    """A `grid` is only shown: each limit is bracketed by POI values of its own."""
    studies, guesses = Studies(problem, session), [asymptotic.observed, *asymptotic.expected]
    is_median = problem.settings.asimov and not problem.settings.inject
    curves = ALL[is_median:]
    branches = Branches(problem)
    branches.jumps(min(filter(None, guesses)), LOOK_AHEAD * max(filter(None, guesses)))
    searches = [CurveSearch(studies, branches, curve).run(guesses[curve]) for curve in curves]
    found = dict(zip(curves, run_together(studies.runner, searches), strict=True))
    limits = _in_order(_with_ties_shared({c: own for c, own in found.items() if own}))
    if is_median and MEDIAN in limits:
        limits[0] = limits[MEDIAN]
    if grid is None:
        scan = [
            _bracket_end(own, mu, curve)
            for curve, own in found.items()
            if own
            for mu in own.bracket
        ]
    else:
        everything = Question.of(problem, "qtilde", ALL)
        scan = run_together(studies.runner, [_rough_point(studies, everything, mu) for mu in grid])
    return SixLimits(
        [limits.get(curve, OPEN.format(CURVES[curve])) for curve in ALL],
        sorted(scan, key=lambda point: point.mu),
        studies.counts(),
    )


def weighted_cls(
    problem: Problem, session: Session, mu: float, tolerance: RelativeTolerance
) -> tuple[ScanPoint, Floats, ToyCounts]:
    """Also gives the error of each of the six values."""
    studies, question = Studies(problem, session), Question.of(problem, "qtilde", ALL)
    (study,) = run_together(studies.runner, [begin_study(studies, question, mu, tolerance)])
    (tails,) = run_together(studies.runner, [sharpen(study, mu, tolerance, "CLs")])
    errors = np.array([tail.value * tail.error for tail in tails])
    return scan_point(study, mu, dict(enumerate(tails))), errors, studies.counts()


def _with_ties_shared(found: dict[int, Found]) -> dict[int, Limit]:
    """Curves whose thresholds are tied have one and the same limit, so they get one estimate.

    That of the observed curve or the median is taken first, as those are the most precise.
    """
    limits: dict[int, Limit] = {}
    for curve in sorted(found, key=lambda curve: (curve not in (0, MEDIAN), curve)):
        own = found[curve]
        same = [other for other in limits if _are_tied(found[other], own)]
        limits[curve] = limits[same[0]] if same else own.limit
    return limits


def _are_tied(first: Found, second: Found) -> bool:
    """Whether each one's toys put the other's threshold on the same value as their own."""
    if abs(first.limit.mu - second.limit.mu) > 6 * np.hypot(first.limit.error, second.limit.error):
        return False
    studies = first.study, second.study
    observed = [own for own in (first, second) if own.study.question.thresholds[0] is None]
    judge = second if observed else first  # Its toys are weighted to all the hypotheses needed.
    if any(
        len(study.question.other_mus) > len(judge.study.question.other_mus) for study in studies
    ):
        judge = first if judge is second else second
    for mu in set(judge.bracket) & judge.study.measured.keys():
        toys, question = judge.study.measured[mu][0], judge.study.question
        one, other = (toys.tail(s.question.thresholds[0] or question.observed(mu)) for s in studies)
        if abs(one.q - other.q) > 1e-4 or max(one.step.size, other.step.size) > 1e-3:
            return False
    return True


def _in_order(limits: dict[int, Limit]) -> dict[int, Limit]:
    """Band edges that noise has put out of order both become their weighted mean."""
    band = sorted(limits.keys() - {0})
    pools: list[list[int]] = []

    def mean(pool: list[int]) -> float:
        weights = [(limits[curve].error + 1e-30) ** -2 for curve in pool]
        return float(np.average([limits[curve].mu for curve in pool], weights=weights))

    for curve in band:
        pools.append([curve])
        while len(pools) > 1 and mean(pools[-2]) > mean(pools[-1]):
            pools[-2:] = [pools[-2] + pools[-1]]
    return limits | {
        curve: replace(limits[curve], mu=mean(pool), error=min(limits[c].error for c in pool))
        for pool in pools
        for curve in pool
        if len(pool) > 1
    }


def _rough_point(studies: Studies, question: Question, mu: float) -> Calculation[ScanPoint]:
    if not is_possible(question.problem, mu):
        return impossible_point(mu)
    study = yield from begin_study(studies, question, mu, np.ones_like)
    yield from study.measure([mu])
    return scan_point(study, mu, dict(enumerate(study.tails(mu))))


def _bracket_end(found: Found, mu: float, curve: int) -> ScanPoint:
    study = found.study
    return scan_point(study, mu, {curve: study.tails(mu)[0]} if mu in study.measured else {})
