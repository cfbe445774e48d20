"""The saturated goodness of fit, with its p-value from toys drawn at the best fit."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.diagnostics.bestfit import BestFit
from sdsearch.engines.base import Engine
from sdsearch.execution.jobs import Chunk
from sdsearch.execution.runner import Session
from sdsearch.frequentist.tails import Tail, count_tails
from sdsearch.frequentist.toys import runner_for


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


def goodness_of_fit(fit: BestFit, session: Session, toys: int) -> tuple[float, Tail]:
    problem, job = fit.problem, _Deviances(fit.point)
    (observed,) = job.of(fit.engine, problem.data[None].copy()).values.tolist()
    runner = runner_for(problem, session)
    runner = replace(runner, context=runner.context.within(fit.engine.bounds))
    return observed, count_tails(problem, runner, job, [observed], toys)[0]
