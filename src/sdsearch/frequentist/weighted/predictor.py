"""A cheap guess at a toy's test statistic, which decides how likely the toy is to be fitted.

It predicts the signed root r = sign(mu - mu_hat) sqrt(t_mu) as a quadratic function of the data.
Each fitted toy gives not only r but all of its gradient, so a couple of hundred toys are enough,
also in hundreds of dimensions. Their mean gradient gives the linear term. The quadratic term is
fitted in full along the directions in which the gradient varies most (its active subspace:
Constantine, Dow and Wang, arXiv:1304.2070), and datum by datum for what is left.
"""

from dataclasses import dataclass, replace

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.frequentist.weighted.roots import Roots, mean_curvatures

TOYS_PER_DIRECTION, MOST_DIRECTIONS = 8, 48
"""The quadratic term has one direction for every 8 toys that it is trained on, and at most 48."""
_TERMS = 8


@dataclass(frozen=True)
class Predictor:
    centre: Floats
    """The mean of the data that it was trained on."""
    directions: Floats
    """By datum: the mean gradient, the hypotheses' likelihood ratio, and then the subspace."""
    curvature: Floats
    """The Hessian of r in the subspace."""
    own_curvatures: Floats
    """What is left of d2r/dx2 for each datum."""
    coefficients: Floats
    """Of the terms in `_terms`."""

    @classmethod
    def trained(cls, roots: Roots, deviations: Floats, ratio: Floats) -> "Predictor":
        """`deviations` are the scales of the data, and `ratio` the slope of ln(L1 / L0)."""
        centre, slopes = roots.data.mean(axis=0), roots.gradients * deviations
        width = min(len(slopes) // TOYS_PER_DIRECTION, MOST_DIRECTIONS)
        subspace = np.linalg.svd(slopes, full_matrices=False)[2][:width].T
        directions = np.column_stack([slopes.mean(axis=0), ratio * deviations, subspace])
        directions /= (np.linalg.norm(directions, axis=0) + 1e-30) * deviations[:, None]
        inner = (roots.data - centre) @ directions[:, 2:]
        changes = slopes - slopes.mean(axis=0)
        curvature = np.linalg.lstsq(inner, changes @ subspace, rcond=1e-3)[0]
        left = (changes - inner @ curvature @ subspace.T) / deviations
        shape = cls(centre, directions, curvature, mean_curvatures(roots.data, left), np.zeros(0))
        coefficients = np.linalg.lstsq(shape._terms(roots.data), roots.values, rcond=1e-5)[0]
        return replace(shape, coefficients=coefficients.astype(float))

    def __call__(self, data: Floats) -> Floats:
        return self._terms(data) @ self.coefficients

    @property
    def curvatures(self) -> Floats:
        """d2r/dx2 for each datum."""
        subspace = self.directions[:, 2:]
        return ((subspace @ self.curvature) * subspace).sum(axis=1) + self.own_curvatures

    def _terms(self, data: Floats) -> Floats:
        offsets = data - self.centre
        places = offsets @ self.directions
        linear, ratio, inner = places[:, 0], places[:, 1], places[:, 2:]
        quadratic = np.einsum("ij,ij->i", inner @ self.curvature, inner) / 2
        own = np.square(offsets, out=offsets) @ self.own_curvatures / 2
        products = linear * np.array([linear, quadratic, own])
        return np.column_stack([np.ones(len(data)), linear, ratio, quadratic, own, *products])

    def packed(self) -> Floats:
        """All its numbers in a row, for the toy store."""
        arrays = [array.ravel() for array in vars(self).values()]
        return np.concatenate([self.directions.shape, *arrays])

    @classmethod
    def unpacked(cls, numbers: Floats) -> tuple["Predictor", Floats]:
        """The predictor that a row begins with, and the rest of that row."""
        size, width = map(int, numbers[:2])
        ends = np.cumsum([size, size * width, (width - 2) ** 2, size, _TERMS])
        centre, directions, curvature, own, coefficients, rest = np.split(numbers[2:], ends)
        square = curvature.reshape(width - 2, width - 2)
        return cls(centre, directions.reshape(size, width), square, own, coefficients), rest
