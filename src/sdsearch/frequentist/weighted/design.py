"""Which toys of a pool to fit.

If a toy lies in the tail with the probability p, and would move the result by a, it is best fitted
with a probability in proportion to a sqrt(p (1 - p)) (Neyman, J. R. Stat. Soc. 97 (1934) 558). The
pilot gives p from the toy's predicted distance to the threshold. On top of that, every stratum is
sampled, however sure the prediction is, and so is every place where the predictor may be wrong.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sdsearch.arrays import Floats, Integers
from sdsearch.execution.jobs import array_digest
from sdsearch.frequentist.weighted.estimator import SMALLEST
from sdsearch.frequentist.weighted.predictor import Predictor
from sdsearch.frequentist.weighted.proposal import Mixture

DISTANCES = np.concatenate([[0], np.geomspace(0.01, 20, 63)])
"""From a threshold, in the root of the statistic."""
CANCELLATION_GUARD = 0.2
"""A toy's effects on CLs+b and on CLb may cancel, but it is trusted to keep this share of them."""
HEAVY = 50
"""A toy is always fitted if its weight is this many times the probability of the side of the
threshold that it is predicted on. Far from its pilot toys, the predictor can be far off, and
one such toy would then spoil the calibration of its stratum."""
DRAWING_COST, WEIGHING_COST = 12, 180
"""The nanoseconds that it takes to draw one datum of a pool, and to weigh one toy."""


@dataclass(frozen=True)
class Target:
    """What a design is tuned to. Its arrays are by threshold first."""

    hypotheses: Floats
    """The mean data, by hypothesis and datum."""
    sides: Floats
    """The signs of the root at which the statistic has its tail."""
    roots: Floats
    """Where each tail begins."""
    tails: Floats
    """Its probability under each hypothesis."""
    factors: Floats
    """What a unit of weight under each hypothesis does to the result, over its tolerance."""
    surprise: Floats
    """The chance that a prediction errs by more than each of `DISTANCES`, in one direction."""

    def importance(self, predicted: Floats, weights: Floats) -> Floats:
        """a sqrt(p (1 - p)), in quadrature over the thresholds."""
        chances = np.interp(np.abs(self._depths(predicted)), DISTANCES, self.surprise)
        effects = (
            np.abs(self.factors @ weights) + CANCELLATION_GUARD * np.abs(self.factors) @ weights
        )
        return np.sqrt((effects**2 * chances * (1 - chances)).sum(axis=0))

    def heaviness(self, predicted: Floats, weights: Floats) -> Floats:
        """The square of a toy's weight over the one at which it counts as `HEAVY`, up to 1."""
        tails = self.tails[..., None]
        chances = np.where(self._depths(predicted)[:, None] > 0, tails, 1 - tails)
        return (weights / (HEAVY * chances + SMALLEST)).max(axis=(0, 1)).clip(max=1) ** 2

    def _depths(self, predicted: Floats) -> Floats:
        """How far inside each tail each toy is predicted to lie."""
        return np.outer(self.sides, predicted).max(axis=0) - self.roots[:, None]


@dataclass(frozen=True)
class Design:
    mixture: Mixture
    predictor: Predictor
    target: Target
    edges: Floats
    """Between the strata, in the predicted root."""
    fit_cost: float
    """Roughly the nanoseconds of one fit."""
    rate: float
    """The probability of being fitted, for each unit of `Target.importance`."""
    floors: Floats
    """The least probability of being fitted, by stratum."""
    watched: Floats
    """The mean data of places where toys are fitted whatever their prediction is."""
    distrust: Floats
    """For each of those, the least probability of being fitted over a toy's weight there."""
    pool_per_fit: float
    first_count: float
    fits_all: bool = False
    """The pool has so few different toys that all are fitted, each once for all its copies."""

    @property
    def cost(self) -> float:
        """Roughly the nanoseconds of one fitted toy, with its share of the pool."""
        return self.pool_per_fit * drawing_cost(self.mixture) + self.fit_cost

    @cached_property
    def weighed(self) -> Floats:
        """The mean data under which `choose` needs the weights."""
        return np.vstack([self.target.hypotheses, self.watched])

    @cached_property
    def key(self) -> str:
        arrays = *self.mixture.components, self.predictor.packed(), self.weighed, self.edges
        return array_digest(*arrays, self.target.factors, np.array([self.rate, self.pool_per_fit]))

    def choose(self, predicted: Floats, weights: Floats) -> tuple[Integers, Floats]:
        """Each toy's stratum and its probability of being fitted."""
        strata, target = np.searchsorted(self.edges, predicted), self.target
        weights, watched = np.split(weights, [len(target.hypotheses)])
        reasons = [
            self.rate * target.importance(predicted, weights),
            target.heaviness(predicted, weights),
            self.distrust @ watched,
            self.floors[strata],
        ]
        return strata, np.max(reasons, axis=0).clip(max=1)


def drawing_cost(mixture: Mixture) -> float:
    """Roughly the nanoseconds of one toy of a pool."""
    return DRAWING_COST * len(mixture.family.widths) + WEIGHING_COST
