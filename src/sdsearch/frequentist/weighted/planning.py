"""Turns what a pilot has found into the design of a study."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import ndtr

from sdsearch.arrays import Floats
from sdsearch.execution.jobs import generator
from sdsearch.frequentist.toys import toy_cost
from sdsearch.frequentist.weighted.aim import Aim, aimed
from sdsearch.frequentist.weighted.calculations import Calculation
from sdsearch.frequentist.weighted.design import DISTANCES, Design, Target, drawing_cost
from sdsearch.frequentist.weighted.estimator import WeightedTail
from sdsearch.frequentist.weighted.pilot import Pilot
from sdsearch.frequentist.weighted.question import TESTED, RelativeTolerance, sides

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
IN_TAIL, SMALLEST_WATCHED = 3, 1e-3
"""A first pool is at least as large as 3 plain toys in the tail would take, so that a large part of
the tail cannot go unseen. A tail below 0.001 gets the pool of that probability."""
FIRST_COST = 1e7
"""If a first round's usual toys take fewer nanoseconds than this, the rest goes to toys that are
chosen whatever their prediction is."""
FIRST_TOYS, LEAST_PER_STRATUM = 256, 3
"""How many toys a first round fits: in all, and at the least in each stratum."""
TOYS_PER_SIZE, TOYS_PER_WAY = 400, (16, 128)
"""Where the predictor is wrong about a way into the tail, a first round fits 400 times its size
there, within this range."""
COPIES_PER_FIT = 16, 512
"""Where toys repeat, a pool has 16 times the count that is asked for, or more if fits are quick."""
POOL_PER_FIT = 4, 64
POOL_ERROR = 0.5
"""No first pool is larger than it takes for its own error to be this share of the tolerance."""


def plan(
    pilot: Pilot, mus: Sequence[float], tolerance: RelativeTolerance, name: str
) -> Calculation[Design]:
    """A design for tests at these POI values, to the errors that `tolerance` gives."""
    question = pilot.question
    each = np.array([question.hypotheses(mu) for mu in mus])
    hypotheses = each.mean(axis=0)
    tails = pilot.predicted_tails(pilot.toys(hypotheses))
    tolerances = tolerance(np.array([tail.value for tail in tails]))
    scatters = np.hypot(pilot.residuals, LEAST_SCATTER)
    scatter = float(np.sqrt(np.mean(scatters**2)))
    target = Target(
        hypotheses,
        np.array(sides(question.statistic), float),
        np.array([tail.q**0.5 for tail in tails]),
        np.array([tail.tails for tail in tails]),
        np.array([_factors(tail) for tail in tails]) / tolerances[:, None],
        _surprise(scatters, scatter, is_far=pilot.is_far),
    )
    aim = yield from aimed(pilot, target, each[:, TESTED], name)
    fit_cost = toy_cost(question.problem)
    complete = Design(
        aim.mixture,
        pilot.predictor,
        target,
        edges=np.empty(0),
        fit_cost=fit_cost,
        rate=0,
        floors=np.ones(1),
        watched=hypotheses[:0],
        distrust=np.empty(0),
        pool_per_fit=float(
            np.clip(16 * FIRST_COST / (len(pilot.pool) * fit_cost), *COPIES_PER_FIT)
        ),
        first_count=FIRST_TOYS,
        fits_all=True,
    )
    if pilot.repeats:
        return complete
    edges = _edges(pilot.predicted, np.outer(target.roots, target.sides).ravel(), scatter)
    pool_error = float(np.linalg.norm([tail.error for tail in tails] / tolerances))
    return _sampled(replace(complete, edges=edges), pilot, aim, scatter, pool_error)


def _surprise(scatters: Floats, scatter: float, *, is_far: bool) -> Floats:
    """The chance that a prediction errs by more than each of `DISTANCES`, in one direction.

    Residuals mostly follow a Laplace distribution. A normal one as wide as each residual is mixed
    in, so that an outlier among the pilot's toys leaves a long tail.
    """
    if is_far:  # Against so small a probability, a long tail would make every toy worth fitting.
        return ndtr(-DISTANCES[:, None] / scatters.clip(max=2 * scatter)).mean(axis=1)
    laplace = np.exp(-DISTANCES / scatters.mean()) / 2
    normals = ndtr(-DISTANCES[:, None] / scatters).mean(axis=1)
    return (1 - OUTLIER_SHARE) * laplace + OUTLIER_SHARE * normals


def _factors(tail: WeightedTail) -> Floats:
    """A predicted tail that is all but empty is no guide, so each hypothesis counts alike then."""
    return tail.factors if tail.effective_toys >= 1 else np.ones(len(tail.factors))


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


def _sampled(design: Design, pilot: Pilot, aim: Aim, scatter: float, pool_error: float) -> Design:
    """Share the time between drawing and fitting so that the error is least.

    `pool_error` is the error of the pilot's pool, over the tolerances. The rates are tried out on
    a pool from the design's own mixture.
    """
    target, size = design.target, len(pilot.pool)
    least_pool = IN_TAIL / max(target.tails[:, TESTED].min(), SMALLEST_WATCHED)
    spare = float(np.clip(FIRST_COST / design.fit_cost - FIRST_TOYS, 0, least_pool))
    watched, watched_toys = _watched(aim, target, scatter, spare)
    design = replace(design, watched=watched, fits_all=False)

    pool = aim.mixture.sketch(size // 4, generator(pilot.question.problem.settings.seed, "rates"))
    weights = np.exp(aim.mixture.log_weights(pool, design.weighed))
    predicted = design.predictor(pool)
    importance = max(target.importance(predicted, weights[: len(target.hypotheses)]).mean(), 1e-30)
    best = np.sqrt(drawing_cost(aim.mixture) / design.fit_cost / size) / max(pool_error, 1e-30)
    enough = np.clip(size * (pool_error / POOL_ERROR) ** 2 / FIRST_TOYS, *POOL_PER_FIT)
    # The first round's usual toys come from a pool of at least `least_pool`.
    rate = min(max(best, 1 / (enough * importance)), FIRST_TOYS / (least_pool * importance))
    first_pool = FIRST_TOYS / min(rate * importance, 1)
    shares = np.bincount(np.searchsorted(design.edges, predicted), minlength=len(design.edges) + 1)
    floors = LEAST_PER_STRATUM / (first_pool * (shares / len(pool)).clip(1e-30))
    design = replace(design, rate=float(rate), floors=floors, distrust=watched_toys / first_pool)
    fitted = float(design.choose(predicted, weights)[1].mean())
    first_count = np.clip(first_pool * fitted, FIRST_TOYS, FIRST_TOYS + watched_toys.sum())
    return replace(design, pool_per_fit=1 / fitted, first_count=float(first_count))


def _watched(aim: Aim, target: Target, scatter: float, spare: float) -> tuple[Floats, Floats]:
    """Where a first round fits toys whatever their prediction is, and how many at each place."""
    places = np.vstack([target.hypotheses, aim.steepest, aim.ways.means])
    toys = np.full(len(places), spare / len(places))
    wrongness = (np.abs(aim.mispredictions) / scatter - 1).clip(0, 1)
    toys[len(places) - len(wrongness) :] += wrongness * (TOYS_PER_SIZE * aim.ways.sizes).clip(
        *TOYS_PER_WAY
    )
    return places[toys >= 1], toys[toys >= 1]
