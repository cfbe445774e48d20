"""Inverts a Hessian that may be singular."""

import numpy as np
from numpy.typing import NDArray

from sdsearch.arrays import Flags, Floats

SINGULAR = 1e-9
"""An eigenvalue of the Hessian, scaled to a unit diagonal, below which a direction is flat."""


def invert(matrix: Floats, free: Flags, at_bound: Flags) -> Floats:
    """The covariance, with zeros for held parameters and a NaN variance for undetermined ones.

    On a bound the NLL need not curve upwards. If it does not, those parameters count as held.
    """
    for used in (np.flatnonzero(free), np.flatnonzero(free & ~at_bound)):
        inverse, undetermined = _invert_block(matrix[np.ix_(used, used)])
        if not undetermined.any():
            break
    covariance = np.zeros_like(matrix)
    covariance[np.ix_(used, used)] = inverse
    unknown = np.union1d(used[undetermined], np.setdiff1d(np.flatnonzero(free), used))
    covariance[unknown, unknown] = np.nan
    return covariance


def _invert_block(matrix: Floats) -> tuple[Floats, NDArray[np.bool_]]:
    diagonal = matrix.diagonal()
    scale = np.where(diagonal > 0, diagonal, 1) ** -0.5
    values, vectors = np.linalg.eigh(matrix * np.outer(scale, scale))
    curved = values > SINGULAR
    inverse = (vectors[:, curved] / values[curved]) @ vectors[:, curved].T
    return inverse * np.outer(scale, scale), (vectors[:, ~curved] ** 2).sum(axis=1) > 1e-6
