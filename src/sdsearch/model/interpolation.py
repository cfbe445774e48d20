"""How a yield runs between and beyond its variations at alpha = -1 and +1.

These are the plain NumPy definitions. The kernels have a fast twin of each, with its slope and
curvature, which the tests compare with these. The formulae are in HistFactory's note
(CERN-OPEN-2012-016, section 4.1) and in the documentation of pyhf's interpolators.
"""

from collections.abc import Callable

import numpy as np

from sdsearch.arrays import Floats

Interpolation = Callable[[Floats, Floats, Floats], Floats]
"""A function of alpha and of the variations at +1 and at -1."""


def polynomial_exponential(alpha: Floats, up: Floats, down: Floats) -> Floats:
    """A factor: up**alpha above 1, down**-alpha below -1, and a polynomial in between.

    The polynomial has degree six and is 1 at zero. It meets both exponentials with their value,
    slope and curvature. This is pyhf's code4.
    """
    powers = alpha[:, None] ** np.arange(1, 7)
    inside = 1 + (joining_polynomial(up, down) * powers).sum(axis=1)
    return np.where(np.abs(alpha) < 1, inside, np.where(alpha > 0, up, down) ** np.abs(alpha))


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


def polynomial_linear(alpha: Floats, up: Floats, down: Floats) -> Floats:
    """A shift: alpha * up above 1, -alpha * down below -1, and a polynomial in between.

    `up` and `down` are the varied yields less the nominal ones. This is pyhf's code4p.
    """
    rounded = (15 * alpha**2 - 10 * alpha**4 + 3 * alpha**6) / 8
    size = np.where(np.abs(alpha) < 1, rounded, np.abs(alpha))
    return alpha * (up - down) / 2 + size * (up + down) / 2
