"""The limit of a likelihood that is known at a few values of the POI, by a spline through them."""

from functools import cache

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.bayesian.priors import Prior

SLOWEST_DECAY = 0.98
"""Beyond the last node, each cell of the grid holds at most this share of the one before."""
CELLS = 14
"""Of the grid on which the spline is integrated, between two nodes."""


def limits_of(curves: Floats, low: Floats, high: Floats, prior: Prior, cl: float) -> Floats:
    """The limit of each log-likelihood, given by data set, version and node."""
    density = np.exp(curves @ _spline(curves.shape[2]))
    flat = prior.flatten(poi_nodes(low, high, density.shape[2]))[:, None]
    mass = (density[..., 1:] + density[..., :-1]) * np.diff(flat)
    cumulative = mass.cumsum(axis=2)
    # Beyond the last node, the cells are taken to go on shrinking as the last ones do.
    decay = np.nan_to_num(mass[..., -1:] / mass[..., -2:-1]).clip(max=SLOWEST_DECAY)
    excess = cumulative - cl * (cumulative[..., -1:] + mass[..., -1:] * decay / (1 - decay))
    cell = np.argmax(excess >= 0, axis=2)[..., None]
    excess, mass, end, width = (
        np.take_along_axis(values, cell, axis=2)
        for values in (excess, mass, flat[..., 1:], np.diff(flat))
    )
    return prior.poi(end - width * excess / mass)[..., 0]


def poi_nodes(low: Floats, high: Floats, count: int) -> Floats:
    """By data set. They are denser at the low end, which a small background bends."""
    return low[:, None] + (high - low)[:, None] * np.linspace(0, 1, count) ** 2


@cache
def _spline(nodes: int) -> Floats:
    """The matrix that interpolates from the nodes to the grid, by a not-a-knot cubic spline.

    That is a cubic plus a multiple of max(x - knot, 0)**3 for each node but the outer two pairs.
    """
    x = np.linspace(-1, 1, CELLS * (nodes - 1) + 1)[:, None]
    basis = np.hstack([x ** np.arange(4), (x - x[::CELLS][2:-2].T).clip(min=0) ** 3])
    return np.linalg.solve(basis[::CELLS].T, basis.T)
