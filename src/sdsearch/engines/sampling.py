"""Draws rows of Poisson and normal data, and finds those that repeat."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from sdsearch.arrays import Floats, Integers
from sdsearch.kernels.inversion import look_up

TABULATED_TOYS, TABULATED_MEAN = 2048, 1e8
"""Tables pay off from this many toys, and up to this mean."""


def draw(means: Floats, widths: Floats, count: int, rng: np.random.Generator) -> Floats:
    """`count` rows. A column is normal where its width is positive, and Poisson elsewhere."""
    data = np.empty((len(means), count))
    for column, mean, width in zip(data, means.tolist(), widths.tolist(), strict=True):
        if width:
            rng.standard_normal(out=column)
            column *= width
            column += mean
        elif count >= TABULATED_TOYS and mean <= TABULATED_MEAN:
            look_up(*_poisson_table(mean), rng.random(out=column))
        else:
            column[:] = rng.poisson(mean, count)
    return data.T.copy()


def distinct_rows(data: Floats) -> tuple[Integers, Integers]:
    """The place of each different row, and which of those each row equals."""
    keys = np.einsum("ij,j->i", data, np.random.default_rng(0).random(data.shape[1]))
    order = np.argsort(keys)
    is_new, which = np.diff(keys[order], prepend=-np.inf) != 0, np.empty(len(data), np.intp)
    which[order] = is_new.cumsum() - 1
    return order[is_new], which


@lru_cache(64)
def _poisson_table(mean: float) -> tuple[Floats, NDArray[np.int32], float]:
    reach = 9 * mean**0.5 + 20  # Leaves out a probability below 1e-18.
    values = np.arange(max(int(mean - reach), 0), int(mean + reach), dtype=float)
    cdf = np.cumprod(np.concatenate([[1], mean / values[1:]])).cumsum()
    cdf /= cdf[-1]
    cells = 2 ** max(10, len(cdf).bit_length())
    guide = np.searchsorted(cdf, np.arange(cells) / cells, "right").astype(np.int32)
    return cdf, guide, float(values[0])
