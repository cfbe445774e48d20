"""The expected band: quantiles of the Bayesian limit over background toys."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sdsearch.bayesian.marginal import Marginaliser
from sdsearch.bayesian.toys import ToyLimits, limits_runner
from sdsearch.engines.problem import Problem
from sdsearch.execution.jobs import generator
from sdsearch.execution.progress import duration
from sdsearch.execution.runner import Request, Session
from sdsearch.quantiles import (
    BAND_LEVELS,
    BAND_LOOSENESS,
    FAILURE_SHARE,
    quantile_rank,
    quantile_spread,
)
from sdsearch.results.base import Histogram

DEFAULT_TOYS, FEWEST_TOYS = 12_500, 400
INTEGRATION = 0.001
"""The relative error that all toys share, from the grid and the spline. Ties have no other."""
QUICK = 60.0
"""If the default count would take more CPU-seconds than this, the precision sets the count."""


@dataclass(frozen=True)
class Band:
    fields: dict[str, Any]
    notes: list[str] = field(default_factory=list)


def expected_band(
    problem: Problem, session: Session, marginaliser: Marginaliser, chain_points: int, budget: float
) -> Band:
    """`chain_points` is what emcee took on the data, and `budget` the CPU-seconds allowed."""
    settings, skipped = problem.settings, {"expected": None, "expected_error": None}
    if settings.toys == 0:
        return Band(skipped)
    job = ToyLimits(0.0, problem.generating_point(0))
    runner, count, adaptive = limits_runner(problem, session, marginaliser), settings.toys, False
    if count is None:
        each = _seconds_per_toy(problem, marginaliser, job, chain_points)
        adaptive = each * DEFAULT_TOYS > QUICK
        count = runner.round_up(FEWEST_TOYS) if adaptive else DEFAULT_TOYS
        usual = max(FEWEST_TOYS, int((0.45 / settings.precision) ** 2))
        if adaptive and each * usual > budget:
            return Band(
                skipped,
                [
                    f"No expected band: its {usual:,} or so toys would take about "
                    f"{duration(each * usual)} of CPU time. Ask for it with --toys {usual}."
                ],
            )
    while True:
        (chunk,) = runner.run([Request(job, 0.0, count)])
        limits = np.sort(chunk.values[~np.isnan(chunk.values)]).astype(float)
        failed = count - len(limits)
        if failed > FAILURE_SHARE * np.sqrt(count * BAND_LEVELS[0]):
            raise problem.error(
                f"{failed:,} of {count:,} toys have no converged Bayesian limit, which could move "
                "the band. Use --toys 0 for the observed limit alone."
            )
        band = limits[quantile_rank(len(limits), BAND_LEVELS)]
        errors = np.array([quantile_spread(limits, level, len(limits)) for level in BAND_LEVELS])
        excess = ((errors / (settings.precision * BAND_LOOSENESS * band)) ** 2).max()
        if not adaptive or excess <= 1 or count >= DEFAULT_TOYS:
            break
        count = min(runner.round_up(count * min(1.1 * excess, 4)), DEFAULT_TOYS)
    errors = np.hypot(errors, INTEGRATION * band)
    # With less than one toy expected beyond an edge, its quantile would only be the extreme toy.
    known = count * np.minimum(BAND_LEVELS, 1 - BAND_LEVELS) >= 1
    values, edges = np.histogram(limits, 50, (0, 1.5 * band[-1]))
    fields = {
        "expected": [float(x) if sure else None for x, sure in zip(band, known, strict=True)],
        "expected_error": [
            float(x) if sure else None for x, sure in zip(errors, known, strict=True)
        ],
        "toy_limits": Histogram(edges=edges.tolist(), values=values.tolist()),
        "toys": count,
        "failed_toys": failed,
        "retried_toys": chunk.retried,
    }
    return Band(fields, [] if known.all() else ["The toys are too few for the whole band."])


def _seconds_per_toy(
    problem: Problem, marginaliser: Marginaliser, job: ToyLimits, chain_points: int
) -> float:
    """From the evaluations that a few toys need, not from a clock: the count must be repeatable."""
    engine, rng = marginaliser.engine, generator(problem.settings.seed, "pilot")
    data = engine.sample(job.point, max(engine.chunk // 256, 4), rng)
    limits, spent = marginaliser.limits(data, job.point, rng)
    seconds = 1e-9 * (20 + engine.cost / 3)
    return float(
        spent.mean() * seconds + np.isnan(limits).mean() * 2 * chain_points * (seconds + 1e-6)
    )
