"""The Bayesian limits of toys: marginalised fast, or by emcee where that fails its checks."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.bayesian.chain import Budget, sample_posterior
from sdsearch.bayesian.guide import Guide
from sdsearch.bayesian.marginal import EFFORTS, Marginaliser
from sdsearch.bayesian.priors import Prior
from sdsearch.engines.problem import Problem
from sdsearch.errors import NoResultError
from sdsearch.execution.jobs import Chunk
from sdsearch.execution.runner import Runner, Session

MOST_STEPS = 100_000
"""For one toy's chain. A count and not a time, so that every machine gives up alike."""


@dataclass(frozen=True)
class ToyLimits:
    """The limit of each toy drawn at the conditional fit at `mu`. A retry is a run of emcee."""

    mu: float
    point: Floats = field(repr=False)
    key = "Bayesian limits"

    @property
    def stream(self) -> str:
        return f"experiments at {self.mu!r}"

    def __call__(
        self, context: Marginaliser, variants: Sequence[float], count: int, rng: np.random.Generator
    ) -> list[Chunk]:
        data = context.engine.sample(self.point, count, rng)
        limits, _ = context.limits(data, self.point, rng)
        unsure = np.flatnonzero(np.isnan(limits))
        for row in unsure:
            with suppress(NoResultError):
                limits[row] = sample_posterior(
                    context.engine, context.guide, data[row], self.point, context.prior,
                    context.cl, EFFORTS[-1].error, rng, Budget(steps=MOST_STEPS),
                ).limit  # fmt: skip
        return [Chunk.of(limits, len(unsure))]


def marginaliser_for(problem: Problem, prior: Prior) -> Marginaliser:
    guide = Guide(problem.compiled, problem.scale)
    return Marginaliser(problem.compiled, guide, prior, problem.settings.cl)


def limits_runner(problem: Problem, session: Session, marginaliser: Marginaliser) -> Runner:
    identity = repr((problem.key, marginaliser.prior, marginaliser.cl))
    chunk = max(problem.compiled.chunk // 64, 2)
    name, seed = problem.workspace.name, problem.settings.seed
    return Runner(session, marginaliser, identity, name, seed, chunk)
