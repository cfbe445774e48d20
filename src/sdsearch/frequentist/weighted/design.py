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
from sdsearch.engines.compiled import CompiledEngine
from sdsearch.engines.minima import NO_SEARCH
from sdsearch.engines.problem import Problem
from sdsearch.execution.jobs import array_digest, generator
from sdsearch.frequentist.weighted.estimator import WeightedTail, WeightedToys
from sdsearch.frequentist.weighted.pilot import Pilot
from sdsearch.frequentist.weighted.predictor import Predictor
from sdsearch.frequentist.weighted.proposal import Components, Mixture
from sdsearch.frequentist.weighted.question import sides

USUAL_PRECISION = 0.01
"""Designs are made for this, whatever is asked, so that more precision only adds toys."""
LEAST_SCATTER = 0.05
"""Added to the predictor's residuals, as the pilot locates a threshold only this well."""
NEAR_EDGES = np.array([-3.2, -2, -1.15, -0.5, 0, 0.5, 1.15, 2, 3.2])
"""The edges of the strata around a threshold, in units of the predictor's scatter."""
FAR_WIDTH = 0.7
"""The width of the other strata, in the root of the statistic."""
TOYS_PER_STRATUM, LEAST_PER_STRATUM = 12, 4
"""How many toys a first round fits in a stratum, on average and at the least."""
LEAST_TOYS = 256
DISTINCT_SHARE, COPIES_PER_FIT = 0.4, 32.0
"""If at most 40 % of the pilot's pool differ, a pool of 32 toys costs about as much as one fit."""
CANCELLATION_GUARD = 0.25
"""A toy's effects on CLs+b and on CLb may cancel, but it is trusted to keep this share of them."""
MOST_POOL_PER_FIT = 64
POOL_ERROR = 0.5
"""No first pool is larger than it takes for its own error to be this share of the tolerance."""
DRAWING_COST, EVALUATIONS_PER_TOY = 12, 30
"""The nanoseconds that one datum of a pool takes, and the evaluations of one fitted toy."""
WEIGHING_COST, SEARCH_COST = 15, 50
"""Weighing a toy costs as much as drawing 15 data. Searching a small model's toy for other minima
costs as much as 50 plain fits."""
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
    rate: float = 1.0
    floors: Floats | None = None
    """The least probability of being fitted, by stratum."""
    pool_per_fit: float = 1.0
    fits_all: bool = False
    """The pool has so few different toys that all are fitted, each once for all its copies."""

    @property
    def first_count(self) -> int:
        return max(TOYS_PER_STRATUM * (len(self.edges) + 1), LEAST_TOYS)

    @cached_property
    def key(self) -> str:
        arrays = *self.mixture.components, self.predictor.packed(), self.hypotheses, self.factors
        return array_digest(*arrays, self.edges, np.array([self.rate, self.pool_per_fit]))

    def choose(self, predicted: Floats, weights: Floats) -> tuple[Integers, Floats]:
        """Each toy's stratum and its probability of being fitted."""
        strata = np.searchsorted(self.edges, predicted)
        floors = 0 if self.floors is None else self.floors[strata]
        return strata, np.clip(self.rate * self.importance(predicted, weights), floors, 1)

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
    tails = pilot.forecast(toys)
    centres = np.array([_centre_of_tail(pilot, toys, tail) for tail in tails])
    mixture = Mixture.of(
        question.family,
        (0.15 if pilot.is_far else 0.35, np.vstack([each[:, 0], hypotheses[1:]])),
        (0.35, pilot.tilts),
        (0.3, Components(centres, np.tile(pilot.tilts.stretches[-1], (len(tails), 1)))),
    )
    scatters = np.hypot(pilot.residuals, LEAST_SCATTER)
    scatter = float(np.sqrt(np.mean(scatters**2)))
    if pilot.is_far:  # Against so small a tail, one outlier would make every toy worth fitting.
        scatters = scatters.clip(max=2 * scatter)
    boundaries = np.outer([tail.q**0.5 for tail in tails], sides(question.statistic))
    design = Design(
        mixture,
        pilot.predictor,
        hypotheses,
        _edges(pilot.predicted, boundaries.ravel(), scatter),
        boundaries,
        np.array([_factors(tail, toys) for tail in tails]) / tolerances[:, None],
        # A normal distribution as wide as each residual, so that an outlier leaves a long tail.
        ndtr(-_DISTANCES[:, None] / scatters).mean(axis=1),
    )
    if len(distinct_rows(pilot.pool)[0]) < DISTINCT_SHARE * len(pilot.pool):
        return replace(design, edges=np.empty(0), pool_per_fit=COPIES_PER_FIT, fits_all=True)
    pool_error = np.linalg.norm([tail.error for tail in tails] / tolerances)
    return _with_rates(design, pilot, float(pool_error))


def _factors(tail: WeightedTail, toys: WeightedToys) -> Floats:
    """A forecast tail that is all but empty is no guide, so each hypothesis counts alike then."""
    return tail.factors if tail.effective_toys >= 1 else np.ones(len(toys.weights))


def distinct_rows(data: Floats) -> tuple[Integers, Integers]:
    """The place of each different row, and how many copies of it there are."""
    keys = data @ np.random.default_rng(0).random(data.shape[1])
    order = np.argsort(keys)
    first = np.flatnonzero(np.diff(keys[order], prepend=-np.inf))
    return order[first], np.diff(first, append=len(data))


def _centre_of_tail(pilot: Pilot, toys: WeightedToys, tail: WeightedTail) -> Floats:
    """The mean of the toys that make up a tail, which is the best place to draw them.

    This is one step of the cross-entropy method (Rubinstein, Eur. J. Oper. Res. 99 (1997) 89). It
    finds a tail that bends away from the tilt. With many data the mean is noisy, so it is shrunk
    towards that of the pool, in the manner of James and Stein.
    """
    weights = np.abs(_factors(tail, toys)) @ toys.calibrated * (toys.q >= tail.q) + 1e-300
    weights /= weights.sum()
    base = pilot.tilts.means.mean(axis=0)
    shift = weights @ pilot.pool - base
    length = ((shift / pilot.question.family.deviations(base)) ** 2).sum()
    return base + shift * max(1 - len(base) * (weights @ weights) / max(length, 1e-30), 0)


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


def _fit_cost(problem: Problem) -> float:
    """Roughly the nanoseconds of one fitted toy. It is no timing, as that would vary by the run."""
    engine = problem.toy_engine
    assert isinstance(engine, CompiledEngine)
    searches = engine.is_cheap and engine.search != NO_SEARCH
    return EVALUATIONS_PER_TOY * float(engine.cost) * (SEARCH_COST if searches else 1)


def _with_rates(design: Design, pilot: Pilot, pool_error: float) -> Design:
    """Share the time between drawing and fitting so that the error is least.

    `pool_error` is the error of the pilot's pool, over the tolerances. The rates are tried out on
    a pool from the design's own mixture.
    """
    problem, size = pilot.question.problem, len(pilot.pool)
    pool = design.mixture.draw(size // 2, generator(problem.settings.seed, "rates"))
    weights = np.exp(design.mixture.log_weights(pool, design.hypotheses))
    predicted = design.predictor(pool)
    cost_ratio = DRAWING_COST * (len(problem.data) + WEIGHING_COST) / _fit_cost(problem)
    importance = design.importance(predicted, weights)
    best = np.sqrt(cost_ratio / size) / max(pool_error, 1e-30)
    enough = size * (pool_error / POOL_ERROR) ** 2
    most_per_fit = float(np.clip(enough / design.first_count, 4, MOST_POOL_PER_FIT))
    rate = max(best, 1 / (most_per_fit * max(float(importance.mean()), 1e-30)))
    strata = np.searchsorted(design.edges, predicted)
    sizes = np.bincount(strata, minlength=len(design.edges) + 1) / len(pool)
    design = replace(design, rate=float(rate))
    for _ in range(3):  # The floors depend on the size of the pool, and add to its fitted share.
        fitted = float(design.choose(predicted, weights)[1].mean())
        fitted = max(fitted, 1 / most_per_fit)
        floors = LEAST_PER_STRATUM * fitted / (design.first_count * sizes.clip(1e-30))
        design = replace(design, floors=floors.clip(max=1), pool_per_fit=1 / fitted)
    return design
