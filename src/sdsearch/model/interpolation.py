"""How a yield runs between and beyond its variations at alpha = -1 and +1.

These are the plain NumPy definitions. `kernels.interpolation` registers a fast twin of each, with
its slope and curvature, and the tests compare the two. The formulae are in HistFactory's note
(CERN-OPEN-2012-016, section 4.1) and in CMS's paper on Combine (arXiv:2404.06614, section 4).

A *shift* takes the varied yields less the nominal one, and is 0 at alpha = 0. A *factor* takes the
varied yields over the nominal one, and is 1 at alpha = 0.
"""

from collections.abc import Callable

import numpy as np

from sdsearch.arrays import Floats

Interpolation = Callable[[Floats, Floats, Floats], Floats]
"""A function of alpha and of the variations at +1 and at -1."""


def piecewise_linear(alpha: Floats, up: Floats, down: Floats) -> Floats:
    """A shift: alpha * up above 0, and -alpha * down below. It has a kink at 0."""
    return np.abs(alpha) * np.where(alpha > 0, up, down)


def polynomial_linear(alpha: Floats, up: Floats, down: Floats) -> Floats:
    """A shift: `piecewise_linear` beyond |alpha| = 1, and a polynomial in between.

    The polynomial has degree six, and meets both lines with their value, slope and curvature.
    """
    step = (15 * alpha - 10 * alpha**3 + 3 * alpha**5) / 8
    inside = alpha / 2 * (up - down + (up + down) * step)
    return np.where(np.abs(alpha) < 1, inside, piecewise_linear(alpha, up, down))


def quadratic_with_jumps(alpha: Floats, up: Floats, down: Floats) -> Floats:
    """A shift: the parabola through the three points, and lines with its slopes beyond them.

    The upper line is zero at alpha = 1 and the lower one at alpha = 0. Neither meets the parabola,
    so the yield jumps at |alpha| = 1.
    """
    a, b = (up + down) / 2, (up - down) / 2
    outside = np.where(alpha > 0, (b + 2 * a) * (alpha - 1), (b - 2 * a) * alpha)
    return np.where(np.abs(alpha) <= 1, a * alpha**2 + b * alpha, outside)


def piecewise_exponential(alpha: Floats, up: Floats, down: Floats) -> Floats:
    """A factor: up**alpha above 0, and down**-alpha below. It has a kink at 0."""
    return np.where(alpha > 0, up, down) ** np.abs(alpha)


def smooth_exponential(alpha: Floats, up: Floats, down: Floats) -> Floats:
    """A factor: `piecewise_exponential` beyond |alpha| = 1/2, with a polynomial exponent between.

    If down = 1 / up, it is the log-normal up**alpha everywhere.
    """
    return np.exp(polynomial_linear(2 * alpha, np.log(up), np.log(down)) / 2)


def polynomial_exponential(alpha: Floats, up: Floats, down: Floats) -> Floats:
    """A factor: `piecewise_exponential` beyond |alpha| = 1, and a polynomial in between.

    The polynomial has degree six, and meets both exponentials with their value, slope and
    curvature.
    """
    powers = alpha[:, None] ** np.arange(1, 7)
    inside = 1 + (joining_polynomial(up, down) * powers).sum(axis=1)
    return np.where(np.abs(alpha) < 1, inside, piecewise_exponential(alpha, up, down))


def joining_polynomial(up: Floats, down: Floats) -> Floats:
    """The coefficients of alpha to alpha**6 in `polynomial_exponential`, a row for each factor."""
    at_up, at_down = (np.array([v - 1, v * np.log(v), v * np.log(v) ** 2]) for v in (up, down))
    coefficients = np.empty((len(up), 6))
    # The odd and the even powers each have three conditions of their own to meet at alpha = 1.
    for lowest, target in ((1, (at_up - at_down) / 2), (2, (at_up + at_down) / 2)):
        powers = np.arange(lowest, 7, 2)
        at_one = np.array([np.ones(3), powers, powers * (powers - 1)])
        coefficients[:, powers - 1] = np.einsum("ij,jk->ki", np.linalg.inv(at_one), target)
    return coefficients
