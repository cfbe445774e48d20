"""Fits the metric of the Hamiltonian steps to samples and their gradients.

On a Gaussian, the covariance C of the samples and the inverse of the covariance G of their
gradients are both the right metric. Their geometric mean, G^-1/2 (G^1/2 C G^1/2)^1/2 G^-1/2, is
exact even for few samples, because the noise of the two cancels.
"""

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.bayesian.laplace import root_of

STRETCH = 0.1, 2.5
"""How far the metric may narrow or widen from what the gradients alone suggest. The spread of the
samples can be far larger than any one step should be, as when they lie in several modes."""
MEMORY = 0.25
"""The present metric counts as this many samples per parameter, so it stays where the new ones say
nothing."""
STEEPEST_SLOPE, STEEPEST_GRADIENT = 6.0, 3.0
"""The most that one slope, and the length of a gradient, may count, in units of the usual one."""
LEAST_SLOPE = 0.3
"""Over the parameter's width. It is added to the usual slope, which is zero on a plateau."""


def improved_root(root: Floats, samples: Floats, gradients: Floats) -> Floats:
    """A better `Laplace.root`. All arrays are by data set."""
    size = samples.shape[2]
    positions = (samples - samples.mean(axis=1, keepdims=True)) @ np.linalg.inv(root)
    forces = _tamed(np.nan_to_num(gradients, posinf=0, neginf=0), samples.std(axis=1), root)
    spread, curvature = (
        (v.transpose(0, 2, 1) @ v + MEMORY * size * np.eye(size)) / (v.shape[1] + MEMORY * size)
        for v in (positions, forces)
    )
    factor = np.linalg.cholesky(curvature)
    ratios, axes = np.linalg.eigh(factor.transpose(0, 2, 1) @ spread @ factor)
    half = factor @ axes / np.clip(np.abs(ratios) ** 0.25, *STRETCH)[:, None]
    return root_of(half @ half.transpose(0, 2, 1)) @ root


def _tamed(gradients: Floats, widths: Floats, root: Floats) -> Floats:
    """The gradients in the variables that `root` makes round, with the outliers scaled down.

    Beside a yield of zero a gradient can be huge, and a few such must not set the metric.
    """
    slopes = np.abs(gradients)
    usual = np.median(slopes, axis=1, keepdims=True) + LEAST_SLOPE / widths[:, None]
    excess = (slopes / usual).max(axis=2, keepdims=True) / STEEPEST_SLOPE
    forces = gradients / np.maximum(excess, 1) @ root.transpose(0, 2, 1)
    lengths = np.linalg.norm(forces, axis=2, keepdims=True)
    excess = lengths / np.median(lengths, axis=1, keepdims=True) / STEEPEST_GRADIENT
    return forces / np.fmax(excess, 1)
