"""Smoothing the ratio of a varied template to the nominal one.

Each bin's ratio is replaced by the value there of a straight line, or plane, fitted to the ratios
around it: local linear regression (W. S. Cleveland, J. Am. Stat. Assoc. 74 (1979) 829). A bin
weighs as a Gaussian of its distance, times its effective number of MC events. So a constant or
linear trend is kept exactly, even in the outer bins.
"""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sdsearch.arrays import Floats
from sdsearch.generate.binned import ratio

REACH = 3
"""The Gaussian is cut off at this many widths."""


def smoothed(
    varied: Floats, nominal: Floats, errors: Floats, shape: tuple[int, ...], width: float
) -> Floats:
    """The total is kept, and bins without a positive nominal yield stay as they are.

    `shape` has the number of bins along each axis, and `width` is in bins.
    """
    filled = nominal > 0
    events = ratio(nominal, errors) ** 2 if errors[filled].all() else nominal
    weights = np.where(filled, events, 0).reshape(shape)
    reach = [min(math.ceil(REACH * width), size - 1) for size in shape]
    window = [2 * r + 1 for r in reach]
    offsets = np.indices(window).reshape(len(shape), -1).T - reach
    design = np.column_stack([np.ones(len(offsets)), offsets])
    kernel = np.exp(-(offsets**2).sum(axis=1) / (2 * width**2))

    def around(values: Floats) -> Floats:
        padded = np.pad(values, [(r, r) for r in reach])
        return sliding_window_view(padded, window).reshape(len(nominal), -1) * kernel

    normal = np.tensordot(around(weights), design[:, :, None] * design[:, None, :], 1)
    moments = around(weights * ratio(varied, nominal).reshape(shape)) @ design
    fitted = np.einsum("bj,bj->b", np.linalg.pinv(normal, hermitian=True)[:, 0], moments)
    result = nominal * np.maximum(fitted, 0) * filled
    if result.sum() <= 0:
        return varied
    return np.where(filled, result * (varied[filled].sum() / result.sum()), varied)
