"""A p-value as the share of toys in a tail, counted as they come so that memory stays small."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri

from sdsearch.engines.base import Engine
from sdsearch.engines.problem import Problem
from sdsearch.execution.jobs import Chunk, Job
from sdsearch.execution.runner import Request, Runner
from sdsearch.frequentist.toys import failure_message, tie_threshold
from sdsearch.quantiles import FAILURE_SHARE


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
            return float(-np.expm1(np.log(0.05) / self.toys))
        return self.reached / (self.toys - self.failed)

    @property
    def error(self) -> float | None:
        return None if self.is_bound else (self.p * (1 - self.p) / (self.toys - self.failed)) ** 0.5

    def totals(self) -> dict[str, Any]:
        """The result's fields that count toys."""
        return {"toys": self.toys, "failed_toys": self.failed, "retried_toys": self.retried}

    def fields(self) -> dict[str, Any]:
        """The fields of a result that is a p0."""
        p0 = {"p0": self.p, "p0_error": self.error, "significance": significance(self.p)}
        return p0 | {"upper_bound": self.is_bound} | self.totals()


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
        if failed > FAILURE_SHARE * (toys * share * (1 - share)) ** 0.5:
            raise problem.error(failure_message(failed, toys))
        tails.append([Tail(min(n, toys - failed), toys, failed, chunk.retried) for n in reached])
    return tails


def significance(p: float) -> float:
    return max(0.0, -float(ndtri(p)))
