"""Which toys of a pool to fit.

If a toy lies in the tail with the probability p, and would move the result by a, it is best fitted
with a probability in proportion to a sqrt(p (1 - p)) (Neyman, J. R. Stat. Soc. 97 (1934) 558). The
pilot gives p from the toy's predicted distance to the threshold. On top of that, every stratum is
sampled, however sure the prediction is.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from sdsearch.arrays import Floats, Integers
from sdsearch.execution.jobs import array_digest, generator
from sdsearch.frequentist.toys import toy_cost
from sdsearch.frequentist.weighted.aim import aimed_mixture
from sdsearch.frequentist.weighted.estimator import WeightedTail, WeightedToys
from sdsearch.frequentist.weighted.pilot import Pilot
from sdsearch.frequentist.weighted.predictor import Predictor
from sdsearch.frequentist.weighted.proposal import Mixture
from sdsearch.frequentist.weighted.question import TESTED, sides

USUAL_PRECISION = 0.01
"""Designs are made for this, whatever is asked, so that more precision only adds toys."""
LEAST_SCATTER = 0.05
"""Added to the predictor's residuals, as the pilot locates a threshold only this well."""
OUTLIER_SHARE = 0.05
"""How far the tail of the predictor's errors follows the pilot's outliers. See `_surprise`."""
NEAR_EDGES = np.array([-3.2, -2, -1.15, -0.5, 0, 0.5, 1.15, 2, 3.2])
"""The edges of the strata around a threshold, in units of the predictor's scatter."""
FAR_WIDTH = 0.7
"""The width of the other strata, in the root of the statistic."""
IN_TAIL, SMALLEST_WATCHED = np.array([8, 32]), 1e-3
"""A first pool is as large as 8 plain toys in the tail would take, or 32 if drawing is cheap. A
part of the tail that the mixture was not aimed at then shows itself by its large weights. A tail
below 0.001 gets the pool of that probability."""
FIRST_COST = 1e7
"""If a first round's usual toys take fewer nanoseconds than this, the rest goes to toys that are
chosen by their weight alone. Those find a part of the tail about which the predictor is wrong."""
FIRST_TOYS, LEAST_PER_STRATUM = 256, 3
"""How many toys a first round fits: in all, and at the least in each stratum."""
COPIES_PER_FIT = 16.0
"""Where toys repeat, a pool has this many times the count that is asked for."""
CANCELLATION_GUARD = 0.2
"""A toy's effects on CLs+b and on CLb may cancel, but it is trusted to keep this share of them."""
MOST_POOL_PER_FIT = 64
POOL_ERROR = 0.5
"""No first pool is larger than it takes for its own error to be this share of the tolerance."""
DRAWING_COST, WEIGHING_COST = 12, 180
"""The nanoseconds that it takes to draw one datum of a pool, and to weigh one toy."""
_DISTANCES = np.concatenate([[0], np.geomspace(0.01, 20, 63)])


@dataclass(frozen=True)
class Design:
    mixture: Mixture
    predictor: Predictor
    hypotheses: Floats
    """The mean data that the choice of toys is tuned to."""
    edges: Floats
    """Between the strata, in the predicted root."""
    boundaries: Floats
    """Where the tails begin in the predicted root, by threshold and side."""
    factors: Floats
    """By threshold and hypothesis: what a unit of weight does to the result, over its tolerance."""
    surprise: Floats
    """The chance that a prediction errs by more than each of `_DISTANCES`, in one direction."""
    fit_cost: float
    """Roughly the nanoseconds of one fit."""
    rate: float = 1.0
    floors: Floats | None = None
    """The least probability of being fitted, by stratum."""
    distrust: float = 0.0
    """Whatever its prediction, a toy is fitted with at least this probability times its weight."""
    pool_per_fit: float = 1.0
    first_count: float = FIRST_TOYS
    fits_all: bool = False
    """The pool has so few different toys that all are fitted, each once for all its copies."""

    @property
    def drawing_cost(self) -> float:
        """Roughly the nanoseconds of one toy of the pool."""
        return DRAWING_COST * self.hypotheses.shape[1] + WEIGHING_COST

    @property
    def cost(self) -> float:
        """Roughly the nanoseconds of one fitted toy, with its share of the pool."""
        return self.pool_per_fit * self.drawing_cost + self.fit_cost

    @cached_property
    def key(self) -> str:
        arrays = *self.mixture.components, self.predictor.packed(), self.hypotheses, self.factors
        return array_digest(*arrays, self.edges, np.array([self.rate, self.pool_per_fit]))

    def choose(self, predicted: Floats, weights: Floats) -> tuple[Integers, Floats]:
        """Each toy's stratum and its probability of being fitted."""
        strata = np.searchsorted(self.edges, predicted)
        floors = 0 if self.floors is None else self.floors[strata]
        least = np.maximum(floors, self.distrust * weights[TESTED])
        return strata, np.maximum(self.rate * self.importance(predicted, weights), least).clip(
            max=1
        )

    def importance(self, predicted: Floats, weights: Floats) -> Floats:
        """a sqrt(p (1 - p)), in quadrature over the thresholds."""
        distances = np.abs(predicted - self.boundaries[..., None]).min(axis=1)
        chances = np.interp(distances, _DISTANCES, self.surprise)
        effects = (
            np.abs(self.factors @ weights) + CANCELLATION_GUARD * np.abs(self.factors) @ weights
        )
        return np.hypot.reduce(effects * np.sqrt(chances * (1 - chances)), axis=0)


def plan(pilot: Pilot, mus: Sequence[float], tolerances: Floats) -> Design:
    """A design for tests at these POI values. `tolerances` are the relative errors to plan for."""
    question = pilot.question
    each = np.array([question.hypotheses(mu) for mu in mus])
    hypotheses = each.mean(axis=0)
    toys = pilot.toys(hypotheses)
    tails = pilot.predicted_tails(toys)
    scatters = np.hypot(pilot.residuals, LEAST_SCATTER)
    scatter = float(np.sqrt(np.mean(scatters**2)))
    boundaries = np.outer([tail.q**0.5 for tail in tails], sides(question.statistic))
    design = Design(
        aimed_mixture(pilot, each, tails),
        pilot.predictor,
        hypotheses,
        _edges(pilot.predicted, boundaries.ravel(), scatter),
        boundaries,
        np.array([_factors(tail, toys) for tail in tails]) / tolerances[:, None],
        _surprise(scatters, scatter, is_far=pilot.is_far),
        toy_cost(question.problem),
    )
    if pilot.repeats:
        return replace(design, edges=np.empty(0), pool_per_fit=COPIES_PER_FIT, fits_all=True)
    pool_error = np.linalg.norm([tail.error for tail in tails] / tolerances)
    per_tail_toy = 1 / max(min(tail.tails[TESTED] for tail in tails), SMALLEST_WATCHED)
    least_pool = np.clip(FIRST_COST / design.drawing_cost, *per_tail_toy * IN_TAIL)
    return _with_rates(design, pilot, float(pool_error), float(least_pool))


def _surprise(scatters: Floats, scatter: float, *, is_far: bool) -> Floats:
    """The chance that a prediction errs by more than each of `_DISTANCES`, in one direction.

    Residuals mostly follow a Laplace distribution. A normal one as wide as each residual is mixed
    in, so that an outlier among the pilot's toys leaves a long tail.
    """
    if is_far:  # Against so small a probability, a long tail would make every toy worth fitting.
        return ndtr(-_DISTANCES[:, None] / scatters.clip(max=2 * scatter)).mean(axis=1)
    laplace = np.exp(-_DISTANCES / scatters.mean()) / 2
    normals = ndtr(-_DISTANCES[:, None] / scatters).mean(axis=1)
    return (1 - OUTLIER_SHARE) * laplace + OUTLIER_SHARE * normals


def _factors(tail: WeightedTail, toys: WeightedToys) -> Floats:
    """A predicted tail that is all but empty is no guide, so each hypothesis counts alike then."""
    return tail.factors if tail.effective_toys >= 1 else np.ones(len(toys.weights))


def _edges(predicted: Floats, boundaries: Floats, scatter: float) -> Floats:
    low, high = np.quantile(predicted, [0.002, 0.998])
    near = np.unique((boundaries[:, None] + scatter * NEAR_EDGES).ravel())
    far = np.linspace(low, high, int(np.clip((high - low) / FAR_WIDTH, 1, 24)) + 1)
    far = far[np.abs(far[:, None] - near).min(axis=1) > FAR_WIDTH / 2]
    edges: list[float] = []
    for edge in np.union1d(near[(low < near) & (near < high)], far).tolist():
        if not edges or edge - edges[-1] > 0.3 * scatter:
            edges.append(edge)
    return np.array(edges)


def _with_rates(design: Design, pilot: Pilot, pool_error: float, least_pool: float) -> Design:
    """Share the time between drawing and fitting so that the error is least.

    `pool_error` is the error of the pilot's pool, over the tolerances. The rates are tried out on
    a pool from the design's own mixture.
    """
    problem, size = pilot.question.problem, len(pilot.pool)
    pool = design.mixture.sketch(size // 4, generator(problem.settings.seed, "rates"))
    weights = np.exp(design.mixture.log_weights(pool, design.hypotheses))
    predicted = design.predictor(pool)
    importance = max(float(design.importance(predicted, weights).mean()), 1e-30)
    best = np.sqrt(design.drawing_cost / design.fit_cost / size) / max(pool_error, 1e-30)
    enough = np.clip(size * (pool_error / POOL_ERROR) ** 2 / FIRST_TOYS, 4, MOST_POOL_PER_FIT)
    # The first round's usual toys come from a pool of at least `least_pool`.
    rate = min(max(best, 1 / (enough * importance)), FIRST_TOYS / (least_pool * importance))
    first_pool = FIRST_TOYS / min(rate * importance, 1)
    spare = np.clip(FIRST_COST / design.fit_cost - FIRST_TOYS, 0, least_pool)
    shares = np.bincount(np.searchsorted(design.edges, predicted), minlength=len(design.edges) + 1)
    floors = LEAST_PER_STRATUM / (first_pool * (shares / len(pool)).clip(1e-30))
    design = replace(design, rate=float(rate), floors=floors, distrust=float(spare / first_pool))
    fitted = float(design.choose(predicted, weights)[1].mean())
    first_count = max(FIRST_TOYS, min(first_pool * fitted, FIRST_TOYS + spare))
    return replace(design, pool_per_fit=1 / fitted, first_count=first_count)
