"""The first phase of the band: many toys, each with a rough limit."""

from typing import NamedTuple

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.bayesian.marginal import CHAIN_BARRIER, SCATTERED_STARTS, Marginaliser
from sdsearch.bayesian.modes import FEW_MODES, find_modes
from sdsearch.bayesian.profile import reach
from sdsearch.bayesian.toys import RoughLimits
from sdsearch.execution.runner import Request, Runner
from sdsearch.quantiles import quantile_spread

SMALLEST = 2000
LARGEST = 3.0
"""Times 1 / error**2. Only a quantile on the step between two counts would need more toys."""
MOST_VALUES = 2**25
"""The most numbers that the pool may hold."""
DEPTH = 7.0
"""The rough limits look as far as a typical toy's NLL takes to rise by this less ln(1 - CL)."""


class Pool(NamedTuple):
    data: Floats
    rough: Floats


def draw_pool(
    runner: Runner, point: Floats, levels: Floats, errors: Floats, rng: np.random.Generator
) -> Pool:
    """Draws toys at `point` until the quantiles of their rough limits have these relative errors.

    `runner` must leave each request in one chunk.
    """
    engine = runner.context.space.engine
    starts, poi_range = _typical_posterior(runner.context, point, rng)
    columns = len(engine.model.data)
    largest = min(LARGEST / errors.min() ** 2, MOST_VALUES / columns)
    data, rough, size = np.empty((0, columns)), np.empty(0), SMALLEST
    while size > len(data):
        new = engine.sample(point, size - len(data), rng)
        parts = np.array_split(new, -(-len(new) // engine.chunk))
        jobs = [RoughLimits(f"rough {i}", part, starts, poi_range) for i, part in enumerate(parts)]
        chunks = runner.run([Request(job, 0.0, len(job.data)) for job in jobs])
        data = np.vstack([data, new])
        rough = np.concatenate([rough, *(chunk.values for chunk in chunks)])
        ordered = np.sort(rough)
        spreads = [quantile_spread(ordered, level, size) for level in levels]
        if (excess := ((spreads / (errors * np.quantile(rough, levels))) ** 2).max()) > 1:
            size = int(min(size * min(1.1 * excess, 4), largest))
    return Pool(data, rough)


@np.errstate(all="ignore")
def _typical_posterior(
    marginaliser: Marginaliser, point: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """The modes of the toys' mean data, and the POI range in which a toy's posterior lies."""
    space, lowest = marginaliser.space, marginaliser.prior.minimum
    mean, mu, guess = space.engine.expected(point)[None], point[space.poi], space.typical[space.poi]
    modes = find_modes(space, mean, point, SCATTERED_STARTS, CHAIN_BARRIER, marginaliser.cl, rng)
    rise = DEPTH - np.log1p(-marginaliser.cl)
    (span,) = np.nan_to_num(reach(space, mean, point[None], np.array([guess]), rise), nan=guess)
    # The range starts a little above the prior's, because some events may need a signal.
    poi_range = max(mu - span, lowest + 0.01 * span), max(mu, lowest) + span
    return modes.points[0, :FEW_MODES], np.array(poi_range)
