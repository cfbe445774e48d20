"""How often the limits lie above a true POI value, over whole pseudo-experiments."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.bayesian.priors import Prior
from sdsearch.bayesian.toys import ToyLimits, limits_runner, marginaliser_for
from sdsearch.engines.base import Engine
from sdsearch.engines.problem import Problem
from sdsearch.engines.provenance import header
from sdsearch.execution.jobs import Chunk
from sdsearch.execution.runner import Request, Session
from sdsearch.frequentist.asymptotic import Asymptotics
from sdsearch.frequentist.toys import failure_message, runner_for, tie_threshold
from sdsearch.quantiles import FAILURE_SHARE
from sdsearch.results.diagnostics import CoveragePoint, CoverageResult

DEFAULT_EXPERIMENTS = 1000
ROUNDS = (128, 384, 1536, 6144, 24576)
"""Toys per hypothesis that one experiment adds until its CLs is clearly on one side."""


@dataclass(frozen=True)
class _CLsCovers:
    """1 for each experiment that does not exclude the true value, by fits and toys of its own."""

    mu: float
    level: float
    point: Floats = field(repr=False)

    @property
    def stream(self) -> str:
        return f"CLs experiments at {self.mu!r}"

    @property
    def key(self) -> str:
        return f"covers at {self.level!r}"

    def __call__(
        self, context: Engine, variants: Sequence[float], count: int, rng: np.random.Generator
    ) -> list[Chunk]:
        data, poi = context.sample(self.point, count, rng), context.poi
        q = context.statistics("qtilde", [self.mu], data, self.point)[0].values
        starts = np.tile(self.point, (2, count, 1))
        starts[1, :, poi] = 0
        signal, null = (context.fit(data, start, poi) for start in starts)
        # Events that need the signal have no fit without it; their nuisances then stay as fitted.
        impossible = np.isinf(null.nll)
        null.parameters[impossible] = signal.parameters[impossible]
        null.parameters[:, poi] = 0
        covers = np.where(
            np.isnan(q) | ~signal.converged | ~(null.converged | impossible), np.nan, 1
        )
        for i in np.flatnonzero((covers == 1) & (tie_threshold(q) > 0)):
            points = signal.parameters[i], null.parameters[i]
            covers[i] = self._is_allowed(context, q[i], points, data[i], rng)
        return [Chunk.of(covers)]

    def _is_allowed(
        self,
        engine: Engine,
        q: float,
        points: Sequence[Floats],
        data: Floats,
        rng: np.random.Generator,
    ) -> float:
        reached, failed = np.zeros(2), 0
        for count in ROUNDS:
            for i, point in enumerate(points):
                values = engine.toys("qtilde", [self.mu], point, data, count, rng)[0].values
                reached[i] += np.count_nonzero(values >= tie_threshold(q))
                failed += int(np.isnan(values).sum())
            expected = self.level * reached[1]
            if abs(reached[0] - expected) > 3 * np.sqrt(expected + 1) + failed:
                break
        if failed > FAILURE_SHARE * np.sqrt(expected + 1) + abs(reached[0] - expected):
            return np.nan
        return float(reached[0] > expected)


def coverage_study(problem: Problem, session: Session, mus: Sequence[float]) -> CoverageResult:
    settings, count = problem.settings, problem.settings.toys or DEFAULT_EXPERIMENTS
    if not len(mus):
        median = Asymptotics(problem).limits().expected[2] or problem.scale
        mus = [float(f"{share * median:.2g}") for share in (0.5, 1, 1.5, 2.5)]
    truths = {float(mu): problem.generating_point(mu) for mu in mus}
    runner = replace(runner_for(problem, session), chunk=max(problem.engine.chunk // 512, 1))
    cls = runner.run(
        [
            Request(_CLsCovers(mu, 1 - settings.cl, point), 0.0, count)
            for mu, point in truths.items()
        ]
    )
    bayes = limits_runner(problem, session, marginaliser_for(problem, Prior())).run(
        [Request(ToyLimits(mu, point), 0.0, count) for mu, point in truths.items()]
    )
    outcomes = [("cls", mu, chunk.values) for mu, chunk in zip(truths, cls, strict=True)]
    for mu, chunk in zip(truths, bayes, strict=True):
        outcomes.append(("bayes", mu, np.where(np.isnan(chunk.values), np.nan, chunk.values >= mu)))
    points, failures = [], 0
    for method, mu, covers in outcomes:
        failed = int(np.isnan(covers).sum())
        # Wilson's interval, whose half-width does not vanish when every experiment covers.
        hits, n = float(np.nansum(covers)), max(count - failed, 1)
        error = (hits * (n - hits) / n + 0.25) ** 0.5 / (n + 1)
        if failed > FAILURE_SHARE * error * count:
            raise problem.error(failure_message(failed, count))
        points.append(CoveragePoint(method=method, mu=mu, coverage=hits / n, error=error))  # type: ignore[arg-type]
        failures += failed
    return CoverageResult(
        **header(problem),
        points=points,
        toys=count * len(outcomes),
        failed_toys=failures,
        retried_toys=sum(chunk.retried for chunk in bayes),
    )
