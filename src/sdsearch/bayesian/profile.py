"""What a few conditional fits tell about a posterior: where it ends, and roughly its limit."""

import numpy as np
from scipy.special import log_ndtr, logsumexp, ndtri_exp

from sdsearch.arrays import Floats
from sdsearch.bayesian.space import Space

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


def rough_limits(space: Space, data: Floats, starts: Floats, mus: Floats, cl: float) -> Floats:
    """The limit of the Gaussian, cut at zero, that meets the profile likelihood at three `mus`.

    The likelihoods reached from all `starts`, one in each mode, are added. This serves only to
    put toys in order, so a poor value costs time and causes no bias.
    """
    rows, points, profile = data.repeat(len(starts), axis=0), np.tile(starts, (len(data), 1)), []
    for mu in mus:
        points[:, space.poi] = mu
        fits = space.engine.local_fit(rows, points, space.poi)
        points = fits.parameters
        profile.append(-logsumexp(-fits.nll.reshape(len(data), -1), axis=1))
    curvature, slope, _ = np.linalg.solve(np.vander(mus), np.nan_to_num(profile, posinf=1e6))
    # A straight or concave profile is taken as the tail of a far-off Gaussian.
    width = np.maximum(2 * curvature, 0.05 / mus[1] ** 2) ** -0.5
    slope += (2 * curvature - width**-2) * mus[1]
    mean = -slope * width**2
    limits = mean - width * ndtri_exp(np.log1p(-cl) + log_ndtr(mean / width))
    return np.nan_to_num(limits, nan=mus[1])
