"""The first toys at a POI value. They train the predictor, and never count towards a result."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from sdsearch.arrays import Floats, Integers
from sdsearch.engines.base import Engine
from sdsearch.engines.sampling import distinct_rows
from sdsearch.execution.jobs import Chunk, array_digest, generator
from sdsearch.execution.runner import Request
from sdsearch.frequentist.weighted.calculations import Calculation
from sdsearch.frequentist.weighted.estimator import WeightedTail, WeightedToys
from sdsearch.frequentist.weighted.far_tails import ROUNDS, TOYS_PER_ROUND, adapted
from sdsearch.frequentist.weighted.predictor import Predictor
from sdsearch.frequentist.weighted.proposal import Components, Mixture
from sdsearch.frequentist.weighted.question import Question, statistic_of
from sdsearch.frequentist.weighted.roots import fitted_roots

PILOT_TOYS, FAR_PILOT_TOYS = 128, 1024
"""A far tail takes many toys to measure, so it repays a better predictor."""
UNFITTED_TOYS, UNFITTED_NUMBERS = 4096, 2**22
"""The size of the pool on which the predictor is tried out, and the most numbers that it holds."""
TILTED_SHARE, FAR_TILTED_SHARE = 0.6, 0.85
"""The share of toys that is drawn near the thresholds. The hypotheses themselves have the rest."""
DISTINCT_SHARE = 0.4
"""If no more than this share of the pool's toys differ, each is kept once for all its copies."""
LEAST_OVERLAP = 0.02
"""A pool does not serve a hypothesis under which it is worth less than this share of its toys."""


class PoorWeights(Exception):
    """Weighted toys do not suit this model, so the calculation has to use plain ones."""


@dataclass(frozen=True)
class _Training:
    """A job of one unit, which fits the pilot toys. It gives the predictor and its residuals."""

    stream: str
    size: int
    mixture: Mixture = field(repr=False)
    start: Floats = field(repr=False)
    ratio: Floats = field(repr=False)

    @property
    def key(self) -> str:
        return array_digest(*self.mixture.components, self.start)

    def __call__(
        self, context: Engine, variants: Sequence[float], count: int, rng: np.random.Generator
    ) -> list[Chunk]:
        data = self.mixture.draw(self.size, rng)
        if (roots := fitted_roots(context, data, self.start, variants[0])) is None:
            return [Chunk.of([np.nan])]
        deviations = self.mixture.family.deviations(data.mean(axis=0))
        predictor = Predictor.trained(roots, deviations, self.ratio)
        return [
            Chunk.of(np.concatenate([predictor.packed(), roots.values - predictor(roots.data)]))
        ]


@dataclass(frozen=True)
class Pilot:
    """A predictor at one POI value, and a pool of unfitted toys to plan with."""

    question: Question
    mu: float
    predictor: Predictor
    residuals: Floats
    """The fitted less the predicted root of each pilot toy."""
    fitted: int
    """How many toys it took."""
    tilts: Components
    mixture: Mixture
    pool: Floats
    copies: Integers
    """How many toys each row of the pool stands for. It is one, unless most toys repeat."""
    predicted: Floats
    simulated: Floats
    """The predicted roots with residuals added at random, which scatter as fitted ones would."""

    @property
    def is_far(self) -> bool:
        return self.fitted > PILOT_TOYS

    @property
    def repeats(self) -> bool:
        return bool(self.copies.max() > 1)

    @cached_property
    def _density(self) -> Floats:
        return self.mixture.log_density(self.pool)

    def toys(self, hypotheses: Floats) -> WeightedToys:
        """The pool as if it had been fitted. It serves plans only."""
        weights = np.exp(self.mixture.log_weights(self.pool, hypotheses, self._density))
        return WeightedToys(
            self.question.statistic,
            self.simulated,
            self.predicted,
            np.zeros(len(self.pool), np.intp),
            1 / self.copies,
            weights,
            weights @ self.copies[:, None],
            is_monotonic=True,
        )

    def predicted_tails(self, toys: WeightedToys) -> list[WeightedTail]:
        """Roughly what each threshold gives, under the hypotheses that `toys` are weighted to."""
        return [toys.tail(threshold or self._observed) for threshold in self.question.thresholds]

    @cached_property
    def _observed(self) -> float:
        """The data may lie at the very edge of what toys can give, and beyond all predictions."""
        q = statistic_of(self.question.statistic, self.simulated).repeat(self.copies)
        return min(self.question.observed(self.mu), float(np.quantile(q, 0.97)))


def train_pilot(question: Question, mu: float, name: str) -> Calculation[Pilot]:
    """`name` gives it random numbers of its own."""
    problem = question.problem
    if question.has_hypotheses_apart(mu):
        raise PoorWeights
    tilts, size, fitted = Components.joined(question.tilts(mu)), PILOT_TOYS, PILOT_TOYS
    if far := (yield from adapted(question, mu, tilts.means[0], name)):
        tilts, size = Components.joined(tilts, far), FAR_PILOT_TOYS
        fitted = size + ROUNDS * TOYS_PER_ROUND
    share = FAR_TILTED_SHARE if far else TILTED_SHARE
    mixture = Mixture.of(question.family, (1 - share, question.hypotheses(mu)), (share, tilts))
    job = _Training(
        f"{name} pilot", size, mixture, problem.generating_point(mu), question.direction(mu)
    )
    (chunk,) = yield [Request(job, mu, 1)]
    if not np.isfinite(chunk.values).all():
        raise PoorWeights
    predictor, residuals = Predictor.unpacked(chunk.values.astype(float))
    rng = generator(problem.settings.seed, f"{name} plan")
    size = int(np.clip(UNFITTED_NUMBERS // len(problem.data), 512, UNFITTED_TOYS))
    pool, copies = mixture.sketch(size, rng), np.ones(size, np.intp)
    if not question.family.widths.any():
        rows, which = distinct_rows(pool)
        if len(rows) < DISTINCT_SHARE * size:
            pool, copies = pool[rows], np.bincount(which)
    predicted = predictor(pool)
    simulated = predicted + rng.choice(residuals, len(pool))
    pilot = Pilot(
        question,
        mu,
        predictor,
        residuals,
        fitted,
        tilts,
        mixture,
        pool,
        copies,
        predicted,
        simulated,
    )
    toys = pilot.toys(question.hypotheses(mu))
    if not all(toys.effective_pool(h) >= LEAST_OVERLAP for h in range(len(toys.weights))):
        raise PoorWeights
    return pilot
