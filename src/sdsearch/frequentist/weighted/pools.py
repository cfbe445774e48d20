"""The jobs that draw a pool of toys, and fit those that a design chooses.

Each gives a table of numbers for the toy store, and can read its tables back as weighted toys.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.engines.base import Engine, Statistic
from sdsearch.execution.jobs import Chunk
from sdsearch.frequentist.weighted.design import Design
from sdsearch.frequentist.weighted.estimator import SMALLEST, WeightedToys

_BLOCK = 2**17
"""A pool is drawn this many numbers at a time, which keeps it in the processor's cache."""


class _Drawn(NamedTuple):
    data: Floats
    """The toys to fit."""
    facts: Floats
    """Some numbers about each of those toys, and about any further rows of the table."""
    log_weights: Floats
    """By hypothesis and row of the table."""


@dataclass(frozen=True)
class PoolJob(ABC):
    """A row of its table holds a signed statistic, some facts, and the toy's log weights."""

    FACTS: ClassVar[int]
    stream: str
    statistic: Statistic
    design: Design = field(repr=False)
    hypotheses: Mapping[float, Floats] = field(repr=False)
    """The mean data of each hypothesis, by tested POI value."""
    start: Floats = field(repr=False)

    @property
    def is_pair(self) -> bool:
        """The two ends of a bracket are always fitted together, the second from the first."""
        return len(self.hypotheses) == 2

    @property
    def key(self) -> str:
        return f"{self.design.key} {list(self.hypotheses) * self.is_pair}"

    def __call__(
        self, context: Engine, variants: Sequence[float], count: int, rng: np.random.Generator
    ) -> list[Chunk]:
        mus = list(self.hypotheses) if self.is_pair else variants
        means = np.vstack([self.hypotheses[mu] for mu in mus])
        data, facts, log_weights = self._draw(means, count, rng)
        results = context.statistics(self.statistic, mus, data, self.start, chained=self.is_pair)
        chunks = {}
        for mu, result, logs in zip(mus, results, np.split(log_weights, len(mus)), strict=True):
            signed = np.zeros(facts.shape[1])
            signed[: len(data)] = np.copysign(result.values, mu - result.mu_hat)
            chunks[mu] = Chunk.of(np.vstack([signed, facts, logs]).T, result.retried)
        return [chunks[mu] for mu in variants]

    def toys(self, chunk: Chunk) -> WeightedToys:
        width = 1 + self.FACTS + len(self.design.target.hypotheses)
        signed, *rest = chunk.values.reshape(-1, width).T.astype(float)
        roots = np.sign(signed) * np.sqrt(np.abs(signed))
        return self._read(roots, np.array(rest[: self.FACTS]), np.exp(rest[self.FACTS :]))

    @abstractmethod
    def _draw(self, means: Floats, count: int, rng: np.random.Generator) -> _Drawn: ...

    @abstractmethod
    def _read(self, roots: Floats, facts: Floats, weights: Floats) -> WeightedToys: ...


class SampledPool(PoolJob):
    """The facts of a toy are its stratum, its probability of being fitted, and its prediction.

    A row for each stratum follows, with a probability of zero and the pool's summed weights.
    """

    FACTS = 3

    def _draw(self, means: Floats, count: int, rng: np.random.Generator) -> _Drawn:
        design, block = self.design, max(_BLOCK // means.shape[1], 64)
        size = round(count * design.pool_per_fit)
        strata_count, tuned = len(design.edges) + 1, len(weighed := design.weighed)
        kept, facts, logs, totals = [], [], [], np.zeros((len(means), strata_count))
        for data in design.mixture.blocks(size, block, rng):
            own = design.mixture.log_weights(data, np.vstack([weighed, means]))
            weights, predicted = np.exp(own), design.predictor(data)
            strata, inclusion = design.choose(predicted, weights[:tuned])
            chosen = rng.random(len(data)) < inclusion
            totals += [np.bincount(strata, row, strata_count) for row in weights[tuned:]]
            kept.append(data[chosen])
            facts.append(np.array([strata, inclusion, predicted])[:, chosen])
            logs.append(own[tuned:, chosen])
        facts.append(np.outer([1, 0, 0], np.arange(strata_count)))
        return _Drawn(
            np.vstack(kept), np.hstack(facts), np.hstack([*logs, np.log(totals + SMALLEST)])
        )

    def _read(self, roots: Floats, facts: Floats, weights: Floats) -> WeightedToys:
        strata, fitted = facts[0].astype(np.intp), facts[1] > 0
        return WeightedToys(
            self.statistic,
            roots[fitted],
            predicted=facts[2, fitted],
            strata=strata[fitted],
            inclusion=facts[1, fitted],
            weights=weights[:, fitted],
            pool_weights=np.array([np.bincount(strata[~fitted], w[~fitted]) for w in weights]),
        )


@dataclass(frozen=True)
class CompletePool(PoolJob):
    """A job of one unit, for counts that often repeat. Each different toy is fitted once.

    The facts of a toy are its copies and the logarithm of its probability.
    """

    FACTS = 2
    count: int
    """The size of the pool, in units of `Design.pool_per_fit`."""

    @property
    def key(self) -> str:
        return f"{super().key} {self.count}"

    def _draw(self, means: Floats, count: int, rng: np.random.Generator) -> _Drawn:
        mixture = self.design.mixture
        data, copies = mixture.draw_distinct(round(self.count * self.design.pool_per_fit), rng)
        facts = np.array([copies, mixture.log_probabilities(data)])
        return _Drawn(data, facts, mixture.log_weights(data, means))

    def _read(self, roots: Floats, facts: Floats, weights: Floats) -> WeightedToys:
        copies, log_probabilities = facts
        return WeightedToys(
            self.statistic,
            roots,
            predicted=roots,
            strata=np.zeros(len(roots), np.intp),
            inclusion=1 / copies,
            weights=weights,
            pool_weights=weights @ copies[:, None],
            expected_copies=copies.sum() * np.exp(log_probabilities),
        )
