"""A p-value as the share of toys in a tail, counted as they come so that memory stays small."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypedDict

import numpy as np
from scipy.special import ndtri

from sdsearch.engines.base import Engine
from sdsearch.engines.problem import Problem
from sdsearch.execution.jobs import Chunk, Job
from sdsearch.execution.runner import Request, Runner
from sdsearch.frequentist.toys import ToyCounts, out_of_toys, refuse_failures, tie_threshold
from sdsearch.quantiles import failures_matter

Tolerance = Callable[[float], float]
"""The MC error allowed for a p-value, given roughly what that p-value is."""
GROWTH = 8
"""Counts grow by at most this in a round, as early estimates of what is needed are rough."""


class P0Fields(TypedDict):
    p0: float
    p0_error: float | None
    significance: float
    significance_error: float | None
    upper_bound: bool


@dataclass(frozen=True)
class Probability:
    """A p-value from toys."""

    p: float
    error: float | None
    """None if no toy reached the tail. Then p is an upper bound at 95 % confidence."""
    q: float
    """The value of the statistic at which the tail begins."""
    may_jump: bool = False
    """That value is a median of toys, and most of the error is from its jumping between ties."""
    on_step: bool = False
    """It may jump although the toys are very many, so more would not pick a side."""

    @classmethod
    def bound(cls, toys: int, q: float) -> "Probability":
        return cls(float(-np.expm1(np.log(0.05) / toys)), None, q)

    def as_p0(self) -> P0Fields:
        """The significance's error is how far it moves as p0 moves by its own error."""
        spread = None
        if self.error is not None:
            lower = max(self.p - self.error, self.p**2 / (self.p + self.error))
            highest, lowest = significance(lower), significance(min(self.p + self.error, 1))
            spread = (highest - lowest) / 2 if lowest else highest - significance(self.p)
        return P0Fields(
            p0=self.p,
            p0_error=self.error,
            significance=significance(self.p),
            significance_error=spread,
            upper_bound=self.error is None,
        )


def next_count(
    problem: Problem, runner: Runner, result: Probability, count: int, tolerance: Tolerance
) -> int | None:
    """How many toys to have next, or None if `count` have given a precise enough result."""
    error = result.p / 3 if result.error is None else result.error
    if result.on_step:
        return None
    needed, most = count * (error / tolerance(result.p)) ** 2, problem.settings.max_toys
    if needed <= count:
        return None
    is_known = not result.may_jump and (error < 0.3 * result.p or count > 2**20)
    if count >= most or (is_known and needed > 4 * most):
        raise out_of_toys(problem, "the p-value")
    return min(runner.round_up(min(1.1 * needed, GROWTH * count)), most)


@dataclass(frozen=True)
class TailCounts:
    """Reduces each chunk of `job` to its failures and to how many toys reach each threshold.

    The job gives one value per toy and threshold.
    """

    job: Job
    thresholds: tuple[float, ...]

    @property
    def stream(self) -> str:
        return self.job.stream

    @property
    def key(self) -> str:
        return f"{self.job.key} from {self.thresholds}"

    def __call__(
        self, context: Engine, variants: Sequence[float], count: int, rng: np.random.Generator
    ) -> list[Chunk]:
        return [self._reduce(chunk) for chunk in self.job(context, variants, count, rng)]

    def _reduce(self, chunk: Chunk) -> Chunk:
        values = chunk.values.reshape(-1, len(self.thresholds))
        reached = np.count_nonzero(values >= np.array(self.thresholds), axis=0)
        return Chunk.of([np.isnan(values).any(axis=1).sum(), *reached], chunk.retried)


@dataclass(frozen=True)
class Tail:
    reached: int
    toys: int
    failed: int = 0
    retried: int = 0

    @property
    def is_bound(self) -> bool:
        return self.reached == 0

    @property
    def p(self) -> float:
        """The share of toys or, if none reached the tail, its upper bound at 95 % confidence."""
        if self.is_bound:
            return Probability.bound(self.toys, 0).p
        return self.reached / (self.toys - self.failed)

    @property
    def error(self) -> float | None:
        return None if self.is_bound else (self.p * (1 - self.p) / (self.toys - self.failed)) ** 0.5

    def totals(self) -> ToyCounts:
        return ToyCounts(toys=self.toys, failed_toys=self.failed, retried_toys=self.retried)

    def probability(self, q: float) -> Probability:
        return Probability(self.p, self.error, q)


def count_tails(
    problem: Problem, runner: Runner, job: Job, observed: Sequence[float], toys: int
) -> list[Tail]:
    """How often the job's values reach the observed ones. Refuses if failures could matter."""
    return count_many_tails(problem, runner, [(job, 0.0, observed, toys)])[0]


def count_many_tails(
    problem: Problem,
    runner: Runner,
    asked: Sequence[tuple[Job, float, Sequence[float], int]],
    level: float | None = None,
) -> list[list[Tail]]:
    """For each job, variant, observed values and number of toys.

    If the shares are only compared with a `level`, failures are judged by the error there.
    """
    requests = []
    for job, variant, observed, toys in asked:
        # Rounded, so that machines whose fits differ in the last digits can share stored counts.
        thresholds = tuple(float(f"{tie_threshold(q):.8g}") for q in observed)
        requests.append(Request(TailCounts(job, thresholds), variant, toys))
    tails = []
    for (_, _, observed, toys), chunk in zip(asked, runner.run(requests), strict=True):
        failed, *reached = chunk.values.reshape(-1, len(observed) + 1).sum(0, np.int64).tolist()
        share = reached[0] / toys if level is None else level
        if failures_matter(failed, (toys * share * (1 - share)) ** 0.5):
            raise refuse_failures(problem, failed, toys)
        tails.append([Tail(min(n, toys - failed), toys, failed, chunk.retried) for n in reached])
    return tails


def significance(p: float) -> float:
    return max(0.0, -float(ndtri(p)))
