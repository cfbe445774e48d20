"""What a few conditional fits tell about a posterior: where it ends, and roughly its limit."""

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.bayesian.priors import Prior
from sdsearch.bayesian.quadrature import limits_of, poi_nodes
from sdsearch.bayesian.space import Space

ROUGH_NODES, ROUGH_DEPTH = 5, 40.0
"""Fits behind a rough limit, and the greatest rise of the NLL that its spline is given."""
REACH_STEPS = 16
OVERSHOOT = 1.6
"""`reach` accepts a rise of up to this many times the one asked for."""


def reach(space: Space, data: Floats, minima: Floats, guess: Floats, rise: float) -> Floats:
    """How far above each minimum the POI goes before the NLL rises by `rise`; NaN if never."""
    engine, poi = space.engine, space.poi
    span, lowest = guess.copy(), engine.nll(minima, data)
    short, long = np.zeros(len(data)), np.full(len(data), np.inf)
    rows, points = np.arange(len(data)), minima.copy()
    for _ in range(REACH_STEPS):
        starts = points[rows]
        starts[:, poi] = minima[rows, poi] + span[rows]
        fits = engine.local_fit(data[rows], starts, poi)
        ratio = np.nan_to_num((fits.nll - lowest[rows]) / rise, nan=np.inf)
        points[rows[ratio < 1]] = fits.parameters[ratio < 1]
        short[rows] = np.where(ratio < 1, span[rows], short[rows])
        long[rows] = np.where(ratio < 1, long[rows], span[rows])
        going = (ratio < 1) | ((ratio > OVERSHOOT) & (long[rows] > 1.05 * short[rows]))
        if not len(rows := rows[going]):
            break
        # The NLL rises as something between the span and its square, and the aim is mid-window.
        guess = span[rows] * ((OVERSHOOT**0.5 / ratio[going].clip(1e-9)) ** 0.7).clip(0.25, 3)
        inside = (short[rows] < guess) & (guess < long[rows])
        span[rows] = np.where(inside, guess, (short[rows] + long[rows]) / 2)
    span[rows] = np.nan
    return span


def rough_limits(
    space: Space, data: Floats, starts: Floats, poi_range: Floats, prior: Prior, cl: float
) -> Floats:
    """The limits that the profile likelihood would give if it were the marginal one.

    The likelihoods reached from all `starts`, one in each mode, are added. This serves only to
    put toys in order, so a poor value costs time and causes no bias.
    """
    rows, points, curves = data.repeat(len(starts), axis=0), np.tile(starts, (len(data), 1)), []
    low, high = poi_range[:, None]
    for mu in poi_nodes(low, high, ROUGH_NODES)[0]:
        points[:, space.poi] = mu
        fits = space.engine.local_fit(rows, points, space.poi)
        points = fits.parameters
        curves.append(np.logaddexp.reduce(-fits.nll.reshape(len(data), -1), axis=1))
    relative = np.fmax(curves - np.max(curves, axis=0), -ROUGH_DEPTH).T
    return np.nan_to_num(limits_of(relative[:, None], low, high, prior, cl)[:, 0], nan=high[0])
