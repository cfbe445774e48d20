"""The jobs that turn toys into test statistics, and the rules for counting them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.engines.base import Engine, Statistic
from sdsearch.engines.problem import Problem
from sdsearch.execution.jobs import Chunk
from sdsearch.execution.runner import Request, Runner, Session


def tie_threshold(q: Any) -> Any:
    """The least value that counts as reaching `q`, given the accuracy of fits and of storage."""
    return q * (1 - 3e-7) - 1e-5


@dataclass(frozen=True)
class ToyStatistics:
    """A statistic at each requested POI value, for toys drawn at the conditional fit at `mu`."""

    statistic: Statistic
    mu: float
    point: Floats = field(repr=False)
    observed: Floats = field(repr=False)

    @property
    def stream(self) -> str:
        return f"toys at {self.mu!r}"

    @property
    def key(self) -> str:
        return self.statistic

    def __call__(
        self, context: Engine, variants: Sequence[float], count: int, rng: np.random.Generator
    ) -> list[Chunk]:
        results = context.toys(self.statistic, variants, self.point, self.observed, count, rng)
        return [Chunk.of(result.values, result.retried) for result in results]


def toy_statistics(problem: Problem, statistic: Statistic, mu: float) -> ToyStatistics:
    return ToyStatistics(statistic, float(mu), problem.generating_point(mu), problem.data)


def runner_for(problem: Problem, session: Session) -> Runner:
    engine = problem.toy_engine
    return Runner(
        session, engine, problem.key, problem.workspace.name, problem.settings.seed,
        engine.chunk, serial=not engine.threadsafe,
    )  # fmt: skip


def statistic_request(
    problem: Problem, statistic: Statistic, drawn_at: float, tested: float, count: int
) -> Request:
    return Request(toy_statistics(problem, statistic, drawn_at), float(tested), count)


def failure_message(failed: int, toys: int) -> str:
    return (
        f"the fits of {failed:,} of {toys:,} toys failed, also on retry, which could move the "
        "result. Look for parameters that the data cannot determine, and for rates that reach "
        "zero (sdsearch check, sdsearch fit)."
    )


def toy_notes(problem: Problem) -> list[str]:
    """What a user should know about comparing these data with toys."""
    counts = problem.data[: problem.model.n_bins].copy()
    for channel in problem.model.channels:
        if channel.role == "auxiliary":
            counts[problem.model.bins[channel.name]] = 0
    odd = np.flatnonzero((np.abs(counts - counts.round()) > 1e-6) & (counts < 1000))
    if problem.settings.asimov or not len(odd):
        return []
    count = counts[odd[0]]
    return [
        f"Toys are integers, so the {count:g} events in {problem.model.bin_name(odd[0])} act as "
        f"{np.floor(count):g} in a limit and as {np.ceil(count):g} in p0. For an expected result, "
        "use --asimov."
    ]
