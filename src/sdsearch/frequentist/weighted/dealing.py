"""Draws a huge pool of counts that repeat, as its different rows and their copies.

The toys are dealt out to the values of one datum after the other. So the time grows with the number
of different rows, and not with the size of the pool.
"""

import numpy as np
from scipy.special import gammaln, xlogy

from sdsearch.arrays import Floats, Integers
from sdsearch.engines.sampling import distinct_rows
from sdsearch.kernels.inversion import MARGIN, SIGMAS

GROUPS_AT_ONCE = 2**15


def log_poisson(counts: Floats, means: Floats) -> Floats:
    return xlogy(counts, means) - means - gammaln(counts + 1)


def draw_distinct(
    means: Floats, sizes: Integers, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """`sizes[k]` toys have the means in row k."""
    copies, origins, rows = sizes, np.arange(len(sizes)), np.empty((len(sizes), 0))
    for column in means.T:
        reach = SIGMAS * np.sqrt(column) + MARGIN
        values = np.arange(max(int(min(column - reach)), 0), max(column + reach))
        chances = np.exp(log_poisson(values, column[:, None]))
        chances /= chances.sum(axis=1, keepdims=True)
        parts = []
        for first in range(0, len(copies), GROUPS_AT_ONCE):
            groups = slice(first, first + GROUPS_AT_ONCE)
            dealt = rng.multinomial(copies[groups], chances[origins[groups]])
            parents, places = np.nonzero(dealt)
            parts.append([first + parents, places, dealt[parents, places]])
        parents, places, copies = np.hstack(parts)
        origins, rows = origins[parents], np.column_stack([rows[parents], values[places]])
    distinct, which = distinct_rows(rows)
    return rows[distinct], np.bincount(which, copies).astype(float)
