"""The saturated goodness of fit, with its p-value from toys drawn at the best fit."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.diagnostics.minos import Minimum
from sdsearch.engines.base import Engine
from sdsearch.engines.problem import Problem
from sdsearch.execution.jobs import Chunk
from sdsearch.execution.runner import Runner, Session
from sdsearch.frequentist.tails import Tail, count_tails
from sdsearch.results.diagnostics import GoodnessOfFit


@dataclass(frozen=True)
class _Deviances:
    point: Floats = field(repr=False)
    stream = "toys at the best fit"
    key = "deviance"

    def __call__(
        self, context: Engine, variants: Sequence[float], count: int, rng: np.random.Generator
    ) -> list[Chunk]:
        return [self.of(context, context.sample(self.point, count, rng))]

    def of(self, engine: Engine, data: Floats) -> Chunk:
        """The constraint of a fixed parameter says nothing about the fit, so it is left out."""
        columns = engine.model.n_bins + np.flatnonzero(
            ~engine.free[engine.model.constraints.parameters]
        )
        data[:, columns] = engine.expected(self.point)[columns]
        fits = engine.fit(data, self.point)
        return Chunk.of(np.where(fits.converged, 2 * fits.nll.clip(0), np.nan), fits.retried.sum())


def goodness_of_fit(
    problem: Problem, session: Session, minimum: Minimum, toys: int
) -> tuple[GoodnessOfFit, Tail]:
    engine, job = minimum.engine, _Deviances(minimum.point)
    (observed,) = job.of(engine, minimum.data[None].copy()).values.tolist()
    identity = repr((problem.key, list(engine.model.bins), np.flatnonzero(engine.free).tolist()))
    seed = problem.settings.seed
    runner = Runner(session, engine, identity, problem.workspace.name, seed, engine.chunk)
    (tail,) = count_tails(problem, runner, job, [observed], toys)
    result = GoodnessOfFit(
        statistic=observed, p_value=tail.p, p_value_error=tail.error, upper_bound=tail.is_bound
    )
    return result, tail
