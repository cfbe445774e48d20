"""The jobs that compute Bayesian limits of toys, on any core or cluster."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.bayesian.marginal import Marginaliser
from sdsearch.bayesian.priors import Prior
from sdsearch.bayesian.profile import rough_limits
from sdsearch.bayesian.space import Space
from sdsearch.engines.problem import Problem
from sdsearch.execution.jobs import Chunk, array_digest
from sdsearch.execution.runner import Runner, Session

LIMIT, ERROR, SECONDS = 0.0, 1.0, 2.0
"""The variants that a job gives for each toy. The CPU time only ever decides whether to go on."""


def _integrate(
    marginaliser: Marginaliser,
    data: Floats,
    start: Floats,
    variants: Sequence[float],
    rng: np.random.Generator,
) -> list[Chunk]:
    started = time.thread_time()
    limit, error, retried = marginaliser.limits(data, start, rng)
    seconds = np.full(len(data), (time.thread_time() - started) / len(data))
    values = {LIMIT: limit, ERROR: error, SECONDS: seconds}
    return [Chunk.of(values[variant], retried.sum()) for variant in variants]


@dataclass(frozen=True)
class ToyLimits:
    """Draws toys at the conditional fit at `mu`, and integrates the posterior of each."""

    mu: float
    point: Floats = field(repr=False)
    key = "Bayesian limits"

    @property
    def stream(self) -> str:
        return f"experiments at {self.mu!r}"

    def __call__(
        self, context: Marginaliser, variants: Sequence[float], count: int, rng: np.random.Generator
    ) -> list[Chunk]:
        data = context.space.engine.sample(self.point, count, rng)
        return _integrate(context, data, self.point, variants, rng)


@dataclass(frozen=True)
class ChosenLimits:
    """Integrates the posteriors of toys that are already drawn, all in one chunk."""

    stream: str
    data: Floats = field(repr=False)
    point: Floats = field(repr=False)

    @property
    def key(self) -> str:
        return f"Bayesian limits of {array_digest(self.data)}"

    def __call__(
        self, context: Marginaliser, variants: Sequence[float], count: int, rng: np.random.Generator
    ) -> list[Chunk]:
        return _integrate(context, self.data, self.point, variants, rng)


@dataclass(frozen=True)
class RoughLimits:
    """`rough_limits` of toys that are already drawn, all in one chunk."""

    stream: str
    data: Floats = field(repr=False)
    starts: Floats = field(repr=False)
    poi_range: Floats

    @property
    def key(self) -> str:
        return f"rough Bayesian limits of {array_digest(self.data)}"

    def __call__(
        self, context: Marginaliser, variants: Sequence[float], count: int, rng: np.random.Generator
    ) -> list[Chunk]:
        with np.errstate(all="ignore"):
            limits = rough_limits(
                context.space, self.data, self.starts, self.poi_range, context.prior, context.cl
            )
        return [Chunk.of(limits)]


def marginaliser_for(problem: Problem, prior: Prior) -> Marginaliser:
    space = Space(problem.compiled, problem.best.parameters[0], problem.scale)
    return Marginaliser(space, prior, problem.settings.cl, problem.settings.precision)


def limits_runner(problem: Problem, session: Session, marginaliser: Marginaliser) -> Runner:
    identity = repr((problem.key, marginaliser.prior, marginaliser.cl, marginaliser.precision))
    chunk = max(problem.compiled.chunk // 64, 16)
    name, seed = problem.workspace.name, problem.settings.seed
    return Runner(session, marginaliser, identity, name, seed, chunk)
