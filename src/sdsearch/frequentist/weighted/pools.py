"""The jobs that draw a pool of toys, and fit those that a design chooses.

Each gives a table of numbers for the toy store, and can read its tables back as weighted toys.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.engines.base import Engine, Statistic
from sdsearch.engines.sampling import distinct_rows
from sdsearch.execution.jobs import Chunk
from sdsearch.frequentist.weighted.design import Design
from sdsearch.frequentist.weighted.estimator import SMALLEST, WeightedToys

_BLOCK = 2**17
"""A pool is drawn this many numbers at a time, which keeps it in the processor's cache."""
_FACTS = 3


class _Drawn(NamedTuple):
    data: Floats
    """The toys to fit."""
    facts: Floats
    """Three numbers about each of those toys, and about any further rows of the table."""
    log_weights: Floats
    """By hypothesis and row of the table."""


@dataclass(frozen=True)
class PoolJob(ABC):
    """A row of its table holds a signed statistic, three facts, and the toy's log weights."""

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
        data, facts, log_weights = self._draw(means, round(count * self.design.pool_per_fit), rng)
        results = context.statistics(self.statistic, mus, data, self.start, chained=self.is_pair)
        chunks = {}
        for mu, result, logs in zip(mus, results, np.split(log_weights, len(mus)), strict=True):
            signed = np.zeros(facts.shape[1])
            signed[: len(data)] = np.copysign(result.values, mu - result.mu_hat)
            chunks[mu] = Chunk.of(np.vstack([signed, facts, logs]).T, result.retried)
        return [chunks[mu] for mu in variants]

    def toys(self, chunk: Chunk) -> WeightedToys:
        width = 1 + _FACTS + len(self.design.target.hypotheses)
        signed, *rest = chunk.values.reshape(-1, width).T.astype(float)
        roots = np.sign(signed) * np.sqrt(np.abs(signed))
        return self._read(roots, np.array(rest[:_FACTS]), np.exp(rest[_FACTS:]))

    @abstractmethod
    def _draw(self, means: Floats, size: int, rng: np.random.Generator) -> _Drawn: ...

    @abstractmethod
    def _read(self, roots: Floats, facts: Floats, weights: Floats) -> WeightedToys: ...


class SampledPool(PoolJob):
    """The facts of a toy are its stratum, its probability of being fitted, and its prediction.

    A row for each stratum follows, with a probability of zero and the pool's summed weights.
    """

    def _draw(self, means: Floats, size: int, rng: np.random.Generator) -> _Drawn:
        design, block = self.design, max(_BLOCK // means.shape[1], 64)
        count, tuned = len(design.edges) + 1, len(weighed := design.weighed)
        kept, facts, logs, totals = [], [], [], np.zeros((len(means), count))
        for data in design.mixture.blocks(size, block, rng):
            own = design.mixture.log_weights(data, np.vstack([weighed, means]))
            weights, predicted = np.exp(own), design.predictor(data)
            strata, inclusion = design.choose(predicted, weights[:tuned])
            chosen = rng.random(len(data)) < inclusion
            totals += [np.bincount(strata, row, count) for row in weights[tuned:]]
            kept.append(data[chosen])
            facts.append(np.array([strata, inclusion, predicted])[:, chosen])
            logs.append(own[tuned:, chosen])
        facts.append(np.outer([1, 0, 0], np.arange(count)))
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


class CompletePool(PoolJob):
    """For counts that often repeat. Each different toy is fitted once, for all its copies.

    The facts of a toy are its copies, the logarithm of its probability, and a label. The last two
    identify it in other chunks.
    """

    def _draw(self, means: Floats, size: int, rng: np.random.Generator) -> _Drawn:
        mixture = self.design.mixture
        pool = mixture.draw(size, rng)
        rows, which = distinct_rows(pool)
        data = pool[rows]
        labels = data @ np.random.default_rng(0).integers(2**24, size=data.shape[1]) % 2**24
        facts = np.array([np.bincount(which), mixture.log_probabilities(data), labels])
        return _Drawn(data, facts, mixture.log_weights(data, means))

    def _read(self, roots: Floats, facts: Floats, weights: Floats) -> WeightedToys:
        rows, which = distinct_rows(facts[1:].T)
        copies = np.bincount(which, facts[0])
        return WeightedToys(
            self.statistic,
            roots[rows],
            predicted=roots[rows],
            strata=np.zeros(len(rows), np.intp),
            inclusion=1 / copies,
            weights=weights[:, rows],
            pool_weights=weights[:, rows] @ copies[:, None],
            expected_copies=copies.sum() * np.exp(facts[1, rows]),
        )
