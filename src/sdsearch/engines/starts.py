"""Where the fits of toys begin."""

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.engines.fits import Effort
from sdsearch.model.model import Model

PREDICTOR_TOYS = 4096
"""Fewer toys than this would not repay the work of predicting their fits."""


class Starts:
    """The free fit at the point that the toys were drawn at, and a conditional fit at the free."""

    effort: Effort = "toy"

    def __init__(self, point: Floats, poi: int) -> None:
        self.point, self.poi = point, poi

    def free(self, data: Floats) -> Floats:
        return self.point

    def conditional(self, points: Floats, mu: float | Floats) -> Floats:
        """Move `points`, in place, to a POI value."""
        points[:, self.poi] = mu
        return points


class EmptiedStarts(Starts):
    """For a costly model. See `emptied`."""

    def __init__(self, point: Floats, poi: int, model: Model) -> None:
        super().__init__(point, poi)
        self._model = model

    def free(self, data: Floats) -> Floats:
        return emptied(self._model, self.point, data)


def emptied(model: Model, points: Floats, data: Floats) -> Floats:
    """A start for each row, with a parameter at zero where its Poisson constraint counted nothing.

    Such a term has no curvature. From elsewhere, the parameter's huge steps would stall the others.
    """
    constraints = model.constraints
    starts = np.array(np.broadcast_to(points, (len(data), points.shape[-1])), order="C")
    rows, terms = np.nonzero((data[:, model.n_bins :] == 0) & constraints.is_poisson)
    starts[rows, constraints.parameters[terms]] = 0
    return starts


class LinearStarts(Starts):
    """Takes the first Newton step of all toys in one matrix product, as they share its Hessian.

    With the Hessian H and the gradient g at the generating point, the predicted fit is
    point - H^-1 (dg/d data) (data - mean).
    """

    effort: Effort = "warm"

    def __init__(
        self,
        point: Floats,
        poi: int,
        poi_range: Floats,
        mean: Floats,
        response: Floats,
        drift: Floats,
    ) -> None:
        """`response` is d(fit)/d(data) at the `mean` data, and `drift` is d(fit)/d(held POI)."""
        super().__init__(point, poi)
        self._range, self._response, self._drift = poi_range, response, drift
        self._offset = point - mean @ response

    def free(self, data: Floats) -> Floats:
        points = _product(data, self._response)
        points += self._offset
        return self.conditional(points, points[:, self.poi].clip(*self._range))

    def conditional(self, points: Floats, mu: float | Floats) -> Floats:
        moves = np.zeros((len(points), 2))  # With one column NumPy would not use BLAS.
        moves[:, 0] = mu - points[:, self.poi]
        points += _product(moves, np.tile(self._drift, (2, 1)))
        return super().conditional(points, mu)


def _product(rows: Floats, matrix: Floats) -> Floats:
    """In pieces too small for BLAS to spread over threads, which would only spin."""
    product = np.empty((len(rows), matrix.shape[1]))
    for first in range(0, len(rows), 1024):
        np.matmul(rows[first : first + 1024], matrix, out=product[first : first + 1024])
    return product
