"""How often the limits lie above a true POI value, over whole pseudo-experiments."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.bayesian.marginal import Marginaliser
from sdsearch.bayesian.priors import Prior
from sdsearch.bayesian.toys import DrawnLimits, limits_runner, unpack
from sdsearch.engines.base import Engine
from sdsearch.engines.problem import Problem
from sdsearch.engines.provenance import header
from sdsearch.execution.jobs import Chunk
from sdsearch.execution.runner import Request, Session
from sdsearch.frequentist.asymptotic import Asymptotics
from sdsearch.frequentist.toys import is_possible, refuse_failures, runner_for, tie_threshold
from sdsearch.frequentist.weighted.proposal import Family, Mixture
from sdsearch.quantiles import failures_matter
from sdsearch.results.diagnostics import CoveragePoint, CoverageResult

EXPERIMENTS_AT_ONE_PERCENT = 1000
"""They measure a coverage of 90 % to 1 %."""
ROUNDS = (128, 384, 1536, 6144, 24576)
"""Plain toys per hypothesis that one experiment adds until its CLs is clearly on one side. Weighted
toys serve both hypotheses, and half as many of them are as good."""
SURE = 3
"""How many errors CLs has to lie from its level for a clear verdict."""


@dataclass(frozen=True)
class _CLsCovers:
    """1 for each experiment that does not exclude the true value, by fits and toys of its own."""

    mu: float
    level: float
    weighted: bool
    rounds: tuple[int, ...]
    point: Floats = field(repr=False)

    @property
    def stream(self) -> str:
        return f"CLs experiments at {self.mu!r}"

    @property
    def key(self) -> str:
        return f"covers at {self.level!r} {self.weighted} {self.rounds}"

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
        """Whether CLs+b - level * CLb is positive, or NaN if failed toys could decide that."""
        sums, threshold = np.zeros(3), tie_threshold(q)
        batches = self._weighted_toys if self.weighted else self._plain_toys
        for values, effects in batches(engine, points, data, rng):
            inside = effects[values >= threshold]
            sums += inside.sum(), inside @ inside, np.abs(effects[np.isnan(values)]).sum()
            # One more toy of the usual weight keeps an empty tail from looking certain.
            excess, error, failed = sums[0], np.sqrt(sums[1] + np.median(effects**2)), sums[2]
            if abs(excess) > SURE * error + failed:
                break
        return np.nan if failures_matter(failed - abs(excess), error) else float(excess > 0)

    def _plain_toys(
        self, engine: Engine, points: Sequence[Floats], data: Floats, rng: np.random.Generator
    ) -> Iterator[tuple[Floats, Floats]]:
        """Rounds of statistics, each with what it adds to the sum if it lies in the tail."""
        for count in self.rounds:
            each = [engine.toys("qtilde", [self.mu], p, data, count, rng)[0].values for p in points]
            yield np.concatenate(each), np.repeat([1, -self.level], count)

    def _weighted_toys(
        self, engine: Engine, points: Sequence[Floats], data: Floats, rng: np.random.Generator
    ) -> Iterator[tuple[Floats, Floats]]:
        family = Family.of(engine.model)
        signal, null = means = np.array([engine.expected(point) for point in points])
        distance = float(family.divergence(data, signal))
        direction = family.direction(null, signal)
        tilt = family.tilted(signal, direction, distance, (data - signal) @ direction)
        mixture = Mixture.of(family, (0.5, means), (0.5, tilt[None]))
        for count in self.rounds:
            toys = mixture.draw(count // 2, rng)
            effects = [1, -self.level] @ np.exp(mixture.log_weights(toys, means))
            yield engine.statistics("qtilde", [self.mu], toys, points[0])[0].values, effects


def coverage_study(problem: Problem, session: Session, mus: Sequence[float]) -> CoverageResult:
    settings, asked = problem.settings, list(map(float, mus))
    count = settings.toys or max(
        round(EXPERIMENTS_AT_ONE_PERCENT * (0.01 / settings.precision) ** 2), 20
    )
    rounds = tuple(n for n in ROUNDS if n <= settings.max_toys) or (max(settings.max_toys, 2),)
    weighted = settings.sampling == "weighted"
    if impossible := [mu for mu in asked if not is_possible(problem, mu)]:
        raise problem.error(
            f"the data are impossible at {problem.poi_name} = {impossible[0]:g}, so no experiments "
            "can be drawn there. Choose a lower --true-poi."
        )
    if not len(mus):
        median = Asymptotics(problem).limits().expected[2] or problem.scale
        mus = [float(f"{share * median:.2g}") for share in (0.5, 1, 1.5, 2.5)]
    truths = {float(mu): problem.generating_point(mu) for mu in mus if is_possible(problem, mu)}
    runner = replace(runner_for(problem, session), chunk=max(problem.engine.chunk // 512, 1))
    cls = runner.run(
        [
            Request(_CLsCovers(mu, 1 - settings.cl, weighted, rounds, point), 0.0, count)
            for mu, point in truths.items()
        ]
    )
    marginaliser = Marginaliser.of(problem, Prior()).checked(problem)
    bayes = limits_runner(problem, session, marginaliser).run(
        [Request(DrawnLimits(mu, point), 0.0, count) for mu, point in truths.items()]
    )
    outcomes = [("cls", mu, chunk.values) for mu, chunk in zip(truths, cls, strict=True)]
    for mu, chunk in zip(truths, bayes, strict=True):
        limits = unpack(chunk)[0]
        outcomes.append(("bayes", mu, np.where(np.isnan(limits), np.nan, limits >= mu)))
    points, failures = [], 0
    for method, mu, covers in outcomes:
        failed = int(np.isnan(covers).sum())
        # Wilson's interval, whose half-width does not vanish when every experiment covers.
        hits, n = float(np.nansum(covers)), max(count - failed, 1)
        error = (hits * (n - hits) / n + 0.25) ** 0.5 / (n + 1)
        if failures_matter(failed / count, error):
            raise refuse_failures(problem, failed, count)
        points.append(CoveragePoint(method=method, mu=mu, coverage=hits / n, error=error))  # type: ignore[arg-type]
        failures += failed
    return CoverageResult(
        **header(problem, fits=list(truths.values())),
        true_poi=asked,
        points=points,
        toys=count * len(outcomes),
        failed_toys=failures,
        retried_toys=sum(chunk.retried for chunk in bayes),
    )
