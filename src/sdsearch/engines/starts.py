"""Where the fits of toys begin."""

from typing import Literal

import numpy as np

from sdsearch.arrays import Floats

Effort = Literal["warm", "toy", "tight", "thorough"]
"""How to fit. The first two get the NLL right, and a warm fit starts close to its minimum, though
perhaps outside the bounds. A tight fit gets the parameters right too. A thorough one, meant for
the observed data, also tries other starts."""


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


class LinearStarts(Starts):
    """Takes the first Newton step of all toys in one matrix product, as they share its Hessian."""

    effort: Effort = "warm"

    def __init__(
        self, point: Floats, poi: int, mean: Floats, response: Floats, drift: Floats
    ) -> None:
        """`response` is d(fit)/d(data) at the `mean` data, and `drift` is d(fit)/d(held POI)."""
        super().__init__(point, poi)
        self._response, self._drift = response, drift
        self._offset = point - mean @ response

    def free(self, data: Floats) -> Floats:
        points = _product(data, self._response)
        points += self._offset
        return self.conditional(points, np.maximum(points[:, self.poi], 0))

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
