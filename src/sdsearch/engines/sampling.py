"""Draws rows of Poisson and normal data, and finds those that repeat."""

from itertools import pairwise

import numpy as np

from sdsearch.arrays import Flags, Floats, Integers
from sdsearch.kernels.inversion import MARGIN, SIGMAS, shape_noise

ENTRIES_PER_TOY, GUIDE_CELLS = 20, 1024
"""A table of a Poisson distribution pays off if it has at most 20 entries for each toy."""


def draw(means: Floats, widths: Floats, count: int, rng: np.random.Generator) -> Floats:
    """`count` rows. A column is normal where its width is positive, and Poisson elsewhere."""
    noise = draw_noise(widths > 0, count, rng)
    return shaped(noise, means[None], widths[None], np.array([count]), rng).copy()


def draw_noise(is_normal: Flags, count: int, rng: np.random.Generator) -> Floats:
    """By datum and toy: standard normal numbers, and uniform ones for the counts."""
    noise = np.empty((len(is_normal), count))
    changes = np.flatnonzero(is_normal[1:] != is_normal[:-1]) + 1
    for begin, end in pairwise([0, *changes.tolist(), len(is_normal)]):
        (rng.standard_normal if is_normal[begin] else rng.random)(out=noise[begin:end])
    return noise


def shaped(
    noise: Floats, means: Floats, widths: Floats, sizes: Integers, rng: np.random.Generator
) -> Floats:
    """Turn noise into rows of toys, in place: `sizes[k]` for each row k of means and widths."""
    means, widths, sizes = means[sizes > 0], widths[sizes > 0], sizes[sizes > 0]
    if not len(sizes):
        return noise.T
    is_count, largest = widths[0] == 0, means.max(axis=0)
    lengths = 2 * (SIGMAS * np.sqrt(np.where(is_count, largest, 0)) + MARGIN) + 2
    untabulated = is_count & ~(lengths < ENTRIES_PER_TOY * sizes.mean())
    counts = rng.poisson(means[:, untabulated].repeat(sizes, axis=0))
    widths[:, untabulated] = 1  # The kernel then passes over them quickly.
    cdf = np.empty(int(lengths[~untabulated].max(initial=0)))
    shape_noise(noise, means, widths, sizes.cumsum(), cdf, np.empty(GUIDE_CELLS, np.intp))
    noise[untabulated] = counts.T
    return noise.T


def distinct_rows(data: Floats) -> tuple[Integers, Integers]:
    """The place of each different row, and which of those each row equals."""
    keys = np.einsum("ij,j->i", data, np.random.default_rng(0).random(data.shape[1]))
    order = np.argsort(keys)
    is_new, which = np.diff(keys[order], prepend=-np.inf) != 0, np.empty(len(data), np.intp)
    which[order] = is_new.cumsum() - 1
    return order[is_new], which
