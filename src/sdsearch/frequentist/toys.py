"""The jobs that turn toys into test statistics, and the rules for counting them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypedDict

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.engines.base import Engine, Statistic, Statistics
from sdsearch.engines.compiled import CompiledEngine
from sdsearch.engines.problem import Problem
from sdsearch.errors import NoResultError
from sdsearch.execution.jobs import Chunk
from sdsearch.execution.runner import Request, Runner, Session
from sdsearch.results.frequentist import ScanPoint
from sdsearch.settings import Settings

BOOKKEEPING = 500
"""The nanoseconds that a toy takes outside its fits."""
LARGEST_Q = 1e12
"""Stands for an infinite test statistic in a result, which holds finite numbers only."""


class ToyCounts(TypedDict):
    """The fields of a result that count toys."""

    toys: int
    failed_toys: int
    retried_toys: int


NO_TOYS = ToyCounts(toys=0, failed_toys=0, retried_toys=0)


def total(counts: Iterable[ToyCounts]) -> ToyCounts:
    counts = list(counts)
    return ToyCounts(
        toys=sum(each["toys"] for each in counts),
        failed_toys=sum(each["failed_toys"] for each in counts),
        retried_toys=sum(each["retried_toys"] for each in counts),
    )


def is_weighted(settings: Settings) -> bool:
    """A fixed count means plain toys, and so does pyhf's engine, which draws its own."""
    fixed = settings.toys is not None or settings.toys_b is not None
    return settings.sampling == "weighted" and settings.engine == "compiled" and not fixed


def toy_cost(problem: Problem) -> float:
    """Roughly the nanoseconds of one fitted toy. It is no timing, as that would vary by the run."""
    engine = problem.toy_engine
    assert isinstance(engine, CompiledEngine)
    return float(engine.toy_cost) + BOOKKEEPING


def rounded_poi(mu: float) -> float:
    """A POI value to test. Values that differ only by rounding become one, and share their toys."""
    return float(f"{mu:.9g}")


def is_possible(problem: Problem, mu: float) -> bool:
    """False where the likelihood of the data is zero, whatever the nuisance parameters are.

    Such a POI value is excluded. Zero is exempt, because its toys are drawn just above it.
    """
    return mu == 0 or bool(np.isfinite(problem.profile(mu)[0].nll[0]))


def impossible_point(mu: float) -> ScanPoint:
    return ScanPoint(mu=mu, q_obs=LARGEST_Q, CLs_obs=0, CLs_exp=[0] * 5, CLsb=0, CLb=0)


def histogram_edges(high_quantile: float, q_obs: float) -> Floats:
    """Bins for the test statistic that hold nearly all background toys, and the observed value."""
    return np.linspace(0, np.clip(1.2 * max(high_quantile, q_obs), 1, LARGEST_Q), 41).round(5)


def tie_threshold(q: Any) -> Any:
    """The least value that counts as reaching `q`, given the accuracy of fits and of storage."""
    return q * (1 - 3e-7) - 5e-5


@dataclass(frozen=True)
class ToyStatistics:
    """A statistic at each requested POI value, for toys drawn at the conditional fit at `mu`."""

    statistic: Statistic
    mu: float
    point: Floats = field(repr=False)
    observed: Floats = field(repr=False)
    signed: bool = False
    """Whether each value has the sign of mu - mu_hat."""

    @property
    def stream(self) -> str:
        return f"toys at {self.mu!r}"

    @property
    def key(self) -> str:
        return self.statistic + " signed" * self.signed

    def __call__(
        self, context: Engine, variants: Sequence[float], count: int, rng: np.random.Generator
    ) -> list[Chunk]:
        results = context.toys(self.statistic, variants, self.point, self.observed, count, rng)
        return [
            Chunk.of(self._with_sign(result, mu), result.retried)
            for mu, result in zip(variants, results, strict=True)
        ]

    def _with_sign(self, result: Statistics, mu: float) -> Floats:
        if self.signed and self.statistic == "two-sided":
            return np.copysign(result.values, mu - result.mu_hat)
        return result.values


def toy_statistics(
    problem: Problem, statistic: Statistic, mu: float, *, signed: bool = False
) -> ToyStatistics:
    return ToyStatistics(statistic, float(mu), problem.generating_point(mu), problem.data, signed)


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


def refuse_failures(problem: Problem, failed: int, toys: int) -> NoResultError:
    return problem.error(
        f"the fits of {failed:,} of {toys:,} toys failed, also on retry, which could move the "
        "result. Look for parameters that the data cannot determine, and for rates that reach "
        "zero (sdsearch check, sdsearch fit)."
    )


def out_of_toys(problem: Problem, what: str, detail: str = "") -> NoResultError:
    settings = problem.settings
    weighted = "use --sampling weighted, " * (settings.sampling == "plain")
    option = "--toys-b" if settings.toys_b else "--max-toys"
    return problem.error(
        f"{what} needs more than the {settings.toys_b or settings.max_toys:,} toys allowed for "
        f"a precision of {settings.precision:g}{detail}. Raise --precision or {option}, "
        f"{weighted}or fix the count with --toys."
    )


def outside_scan(problem: Problem, curve: str, edge: float, *, up: bool) -> NoResultError:
    return problem.error(
        f"the {curve} limit lies {'above' if up else 'below'} the scan's "
        f"{'last' if up else 'first'} value, {edge:g}. Widen --scan, or leave it out."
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
