"""The jobs that compute Bayesian limits of toys, on any core or cluster."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.bayesian.marginal import Marginaliser
from sdsearch.bayesian.profile import rough_limits
from sdsearch.engines.problem import Problem
from sdsearch.execution.jobs import Chunk, array_digest
from sdsearch.execution.runner import Runner, Session


def _integrate(
    marginaliser: Marginaliser, data: Floats, start: Floats, rng: np.random.Generator
) -> list[Chunk]:
    started = time.thread_time()
    limit, error, retried = marginaliser.limits(data, start, rng)
    seconds = np.full(len(data), (time.thread_time() - started) / len(data))
    return [Chunk.of(np.column_stack([limit, error, seconds]), retried.sum())]


def unpack(*chunks: Chunk) -> Floats:
    """Rows of the toys' limits, errors and CPU times. A time only ever decides whether to go on."""
    return np.concatenate([chunk.values for chunk in chunks], dtype=float).reshape(-1, 3).T


@dataclass(frozen=True)
class DrawnLimits:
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
        return _integrate(context, data, self.point, rng)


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
        return _integrate(context, self.data, self.point, rng)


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


def limits_runner(problem: Problem, session: Session, marginaliser: Marginaliser) -> Runner:
    identity, chunk = f"{problem.key} {marginaliser}", max(problem.compiled.chunk // 64, 16)
    name, seed = problem.workspace.name, problem.settings.seed
    return Runner(session, marginaliser, identity, name, seed, chunk)
