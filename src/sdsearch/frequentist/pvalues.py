"""The p-value of a POI value, P(q >= q_obs | mu), from whichever toys the settings ask for.

In a blind analysis it is the median p-value of toys that are drawn at the injected signal.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import TypeVar

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.engines.base import Statistic
from sdsearch.engines.problem import Problem
from sdsearch.execution.runner import Request, Session
from sdsearch.frequentist.tails import Probability, Tolerance, count_many_tails, next_count
from sdsearch.frequentist.toys import (
    ToyCounts,
    is_possible,
    is_weighted,
    refuse_failures,
    runner_for,
    tie_threshold,
    total,
    toy_statistics,
)
from sdsearch.frequentist.weighted.calculations import Calculation, run_together
from sdsearch.frequentist.weighted.pilot import PoorWeights
from sdsearch.frequentist.weighted.question import Question
from sdsearch.frequentist.weighted.study import Studies, Study
from sdsearch.frequentist.weighted.tails import begin_study, sharpen
from sdsearch.quantiles import STEP_TOYS, failures_matter, quantile_rank, quantile_spread

FIRST_TOYS = 4096
T = TypeVar("T")


class PValues(ABC):
    """Remembers its toys, so that asking again for more precision only adds to them."""

    def __init__(self, problem: Problem, statistic: Statistic, level: float | None) -> None:
        """If the p-values are only compared with a `level`, errors are judged there."""
        self._problem, self._statistic, self._level = problem, statistic, level

    def measure(self, wanted: Mapping[float, Tolerance]) -> dict[float, Probability]:
        certain = {mu: known for mu in wanted if (known := self._without_toys(mu))}
        rest = {mu: tolerance for mu, tolerance in wanted.items() if mu not in certain}
        return certain | (self._with_toys(rest) if rest else {})

    def _without_toys(self, mu: float) -> Probability | None:
        problem = self._problem
        if not is_possible(problem, mu):
            return Probability(0.0, 0.0, np.inf)
        every_toy_counts = tie_threshold(problem.statistic(self._statistic, mu)[0]) <= 0
        return (
            Probability(1.0, 0.0, 0.0) if every_toy_counts and not problem.settings.asimov else None
        )

    @abstractmethod
    def _with_toys(self, wanted: Mapping[float, Tolerance]) -> dict[float, Probability]: ...

    @abstractmethod
    def counts(self) -> ToyCounts: ...


def with_p_values(
    problem: Problem,
    session: Session,
    statistic: Statistic,
    calculation: Callable[[PValues], T],
    level: float | None = None,
) -> T:
    """Run a calculation on weighted toys or, if the settings or poor weights say so, plain ones."""
    if is_weighted(problem.settings):
        try:
            return calculation(_Weighted(problem, statistic, level, session))
        except PoorWeights:
            pass
    return calculation(_Plain(problem, statistic, level, session))


class _Weighted(PValues):
    def __init__(
        self, problem: Problem, statistic: Statistic, level: float | None, session: Session
    ) -> None:
        super().__init__(problem, statistic, level)
        self._studies, self._question = (
            Studies(problem, session),
            Question.of(problem, statistic),
        )
        self._at: dict[float, Study] = {}

    def _with_toys(self, wanted: Mapping[float, Tolerance]) -> dict[float, Probability]:
        steps = [self._measure(mu, tolerance) for mu, tolerance in wanted.items()]
        return dict(zip(wanted, run_together(self._studies.runner, steps), strict=True))

    def _measure(self, mu: float, tolerance: Tolerance) -> Calculation[Probability]:
        def relative(values: Floats) -> Floats:
            return tolerance(float(values[0])) / values

        if mu not in self._at:
            self._at[mu] = yield from begin_study(self._studies, self._question, mu, relative)
        (tail,) = yield from sharpen(self._at[mu], mu, relative, "the p-value")
        return Probability(tail.value, tail.value * tail.error, tail.q, on_step=tail.on_step)

    def counts(self) -> ToyCounts:
        return self._studies.counts()


class _Plain(PValues):
    def __init__(
        self, problem: Problem, statistic: Statistic, level: float | None, session: Session
    ) -> None:
        super().__init__(problem, statistic, level)
        self._runner = runner_for(problem, session)
        self._sizes: dict[float, int] = {}
        self._counts: dict[float, ToyCounts] = {}

    def _with_toys(self, wanted: Mapping[float, Tolerance]) -> dict[float, Probability]:
        problem, results = self._problem, dict[float, Probability]()
        fixed = problem.settings.toys_b or problem.settings.toys
        first = fixed or self._runner.round_up(max(FIRST_TOYS, 50 / (self._level or 1)))
        sizes = {mu: self._sizes.get(mu, first) for mu in wanted}
        while sizes:
            self._sizes |= sizes
            results |= (self._expected if problem.settings.asimov else self._observed)(sizes)
            sizes = {
                mu: more
                for mu, size in sizes.items()
                if not fixed
                and (more := next_count(problem, self._runner, results[mu], size, wanted[mu]))
            }
        return results

    def _observed(self, sizes: Mapping[float, int]) -> dict[float, Probability]:
        problem, statistic = self._problem, self._statistic
        observed = dict(zip(sizes, problem.statistic(statistic, list(sizes)).tolist(), strict=True))
        asked = [
            (toy_statistics(problem, statistic, mu), mu, [observed[mu]], size)
            for mu, size in sizes.items()
        ]
        counted = count_many_tails(problem, self._runner, asked, self._level)
        tails = {mu: tail for mu, (tail,) in zip(sizes, counted, strict=True)}
        self._counts |= {mu: tail.totals() for mu, tail in tails.items()}
        return {mu: tail.probability(observed[mu]) for mu, tail in tails.items()}

    def _expected(self, sizes: Mapping[float, int]) -> dict[float, Probability]:
        problem, results = self._problem, {}
        chunks = self._runner.run(
            [
                Request(toy_statistics(problem, self._statistic, drawn_at, signed=True), mu, size)
                for mu, size in sizes.items()
                for drawn_at in (mu, problem.settings.inject)
            ]
        )
        for (mu, size), tested, truth in zip(sizes.items(), chunks[::2], chunks[1::2], strict=True):
            own, injected = (np.sort(c.values[~np.isnan(c.values)]) for c in (tested, truth))
            failed = 2 * size - len(own) - len(injected)
            self._counts[mu] = ToyCounts(
                toys=2 * size, failed_toys=failed, retried_toys=tested.retried + truth.retried
            )
            if failed > size / 2:
                raise refuse_failures(problem, failed, 2 * size)
            results[mu] = result = _median_p_value(
                np.sort(np.abs(own)).astype(float), injected.astype(float)
            )
            share = self._level or result.p
            if failures_matter(failed / size, max(result.error or 0, (share / size) ** 0.5)):
                raise refuse_failures(problem, failed, 2 * size)
        return results

    def counts(self) -> ToyCounts:
        return total(self._counts.values())


def _median_p_value(tested: Floats, injected: Floats) -> Probability:
    """`tested` are sorted statistics, and `injected` sorted ones with the signs of their roots."""
    shares = 1 - np.searchsorted(tested, tie_threshold(np.abs(injected))) / len(tested)
    rank = int(quantile_rank(len(injected), 0.5))
    p, q = float(shares[rank]), abs(float(injected[rank]))
    if p == 0:
        return Probability.bound(len(tested), q)
    spread = quantile_spread(shares, 0.5, len(injected))
    error = float(np.hypot(np.sqrt(p * (1 - p) / len(tested)), spread))
    may_jump = spread > 0.9 * error
    return Probability(p, error, q, may_jump, may_jump and len(injected) >= STEP_TOYS)
