"""The signed root r = sign(mu - mu_hat) sqrt(t_mu) of some toys, with its gradient in the data.

By the envelope theorem, dr/dx is the difference of the natural parameters at the free and at the
conditional fit, over r. So the gradient costs no further fit.
"""

from typing import NamedTuple

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.engines.base import Engine
from sdsearch.frequentist.weighted.proposal import Family

LEAST_ROOT = 0.05
"""Where the root is smaller, both fits are the same and their difference is only rounding."""
LONGEST_GRADIENT = 2
"""Over the median length. A fit in another minimum has a wild one, which must not rule a mean."""


class Roots(NamedTuple):
    data: Floats
    values: Floats
    gradients: Floats


def fitted_roots(engine: Engine, data: Floats, start: Floats, mu: float) -> Roots | None:
    """Toys whose fits fail are left out. None if that is most of them."""
    family, free = Family.of(engine.model), engine.fit(data, start)
    starts = free.parameters.copy()
    starts[:, engine.poi] = mu
    held = engine.fit(data, starts, engine.poi)
    usable = np.flatnonzero(free.converged & held.converged)
    if len(usable) < len(data) / 4:
        return None
    data, free, held = data[usable], free[usable], held[usable]
    sizes = np.sqrt(2 * (held.nll - free.nll).clip(min=0))
    roots = np.sign(mu - free.parameters[:, engine.poi]) * sizes
    difference = family.direction(_means(engine, free.parameters), _means(engine, held.parameters))
    gradients = difference / np.where(sizes > LEAST_ROOT, roots, np.inf)[:, None]
    lengths = np.linalg.norm(gradients * family.deviations(data.mean(axis=0)), axis=1)
    gradients /= np.maximum(lengths / (LONGEST_GRADIENT * np.median(lengths) + 1e-30), 1)[:, None]
    return Roots(data, roots, gradients)


def mean_curvatures(data: Floats, gradients: Floats) -> Floats:
    """The mean of d2r/dx2 for each datum: the slope of its gradient against it (Stein's lemma)."""
    offsets = data - data.mean(axis=0)
    return (offsets * gradients).mean(axis=0) / (offsets**2).mean(axis=0).clip(1e-300)


def _means(engine: Engine, points: Floats) -> Floats:
    constraints = engine.model.constraints
    auxiliary = constraints.factors * points[:, constraints.parameters]
    return np.hstack([engine.rates(points), auxiliary])
