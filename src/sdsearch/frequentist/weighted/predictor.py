"""A cheap guess at a toy's test statistic, which decides how likely the toy is to be fitted.

It predicts the signed root r = sign(mu - mu_hat) sqrt(t_mu) as a quadratic function of the data.
Each fitted toy gives not only r but all of its gradient: by the envelope theorem, dr/dx is the
difference of the natural parameters at the free and at the conditional fit, over r. So a couple of
hundred toys are enough, also in hundreds of dimensions. Their mean gradient gives the linear term.
The quadratic term is fitted along the directions in which the gradient varies most (its active
subspace: Constantine, Dow and Wang, arXiv:1304.2070).
"""

from dataclasses import astuple, dataclass

import numpy as np

from sdsearch.arrays import Floats

SUBSPACE = 16
"""The most directions that the quadratic term has."""
_TERMS = 6


@dataclass(frozen=True)
class Predictor:
    centre: Floats
    """The mean of the data that it was trained on."""
    directions: Floats
    """By datum: the mean gradient, the hypotheses' likelihood ratio, and then the subspace."""
    curvature: Floats
    """The Hessian of r in the subspace."""
    coefficients: Floats
    """Of the terms in `_terms`."""

    @classmethod
    def trained(
        cls, data: Floats, roots: Floats, gradients: Floats, deviations: Floats, ratio: Floats
    ) -> "Predictor":
        """`deviations` are the scales of the data, and `ratio` the slope of ln(L1 / L0)."""
        centre, slopes = data.mean(axis=0), gradients * deviations
        # A fit that ends in another minimum has a wild gradient, which must not rule the mean.
        lengths = np.linalg.norm(slopes, axis=1)
        slopes /= np.maximum(lengths / (2 * np.median(lengths) + 1e-30), 1)[:, None]
        subspace = np.linalg.svd(slopes, full_matrices=False)[2][:SUBSPACE].T
        directions = np.column_stack([slopes.mean(axis=0), ratio * deviations, subspace])
        directions /= (np.linalg.norm(directions, axis=0) + 1e-30) * deviations[:, None]
        places = (data - centre) @ directions
        changes = (slopes - slopes.mean(axis=0)) @ subspace
        curvature = np.linalg.lstsq(places[:, 2:], changes, rcond=1e-3)[0]
        coefficients = np.linalg.lstsq(_terms(places, curvature), roots, rcond=1e-5)[0]
        return cls(centre, directions, curvature, coefficients.astype(float))

    def __call__(self, data: Floats) -> Floats:
        places = data @ self.directions - self.centre @ self.directions
        return _terms(places, self.curvature) @ self.coefficients

    def packed(self) -> Floats:
        """All its numbers in a row, for the toy store."""
        arrays = [array.ravel() for array in astuple(self)]
        return np.concatenate([self.directions.shape, *arrays])

    @classmethod
    def unpacked(cls, numbers: Floats) -> tuple["Predictor", Floats]:
        """The predictor that a row begins with, and the rest of that row."""
        size, width = map(int, numbers[:2])
        ends = np.cumsum([size, size * width, (width - 2) ** 2, _TERMS])
        centre, directions, curvature, coefficients, rest = np.split(numbers[2:], ends)
        square = curvature.reshape(width - 2, width - 2)
        return cls(centre, directions.reshape(size, width), square, coefficients), rest


def _terms(places: Floats, curvature: Floats) -> Floats:
    linear, ratio, inner = places[:, 0], places[:, 1], places[:, 2:]
    quadratic = np.einsum("ij,ij->i", inner @ curvature, inner) / 2
    ones = np.ones(len(places))
    return np.column_stack([ones, linear, ratio, linear**2, quadratic, linear * quadratic])
