"""Whether the sums of squared weights of a ROOT histogram were really summed.

`Sumw2`, if called after filling, only copies the contents. `Scale(c)` calls it first, and so leaves
squares that are c times the contents. These are right only if every event had the weight c.
"""

from typing import NamedTuple

import numpy as np

from sdsearch.arrays import Floats

SINGLE_PRECISION = 1e-6
"""The relative rounding that a TH1F's contents may carry."""
NEARLY = 0.01
"""Squares that are right to this share are good enough."""


class Totals(NamedTuple):
    """What ROOT sums at each `Fill`, with or without Sumw2. Other writers may only estimate it."""

    entries: float
    weights: float
    """Of the events within the axes, as are the squares."""
    squares: float


def repeat_contents(sums: Floats, squares: Floats) -> bool:
    return np.allclose(squares, np.abs(sums), SINGLE_PRECISION, atol=0)


def are_known(sums: Floats, squares: Floats, totals: Totals) -> bool:
    """`sums` and `squares` include the flow bins."""
    if repeat_contents(sums, squares):
        return _are_counts(sums, totals.entries)
    sizes = np.abs(sums)
    weight = squares.sum() / sizes.sum() if sizes.any() else 0.0
    if not weight > 0 or not np.allclose(squares, weight * sizes, 4 * SINGLE_PRECISION, atol=0):
        return True
    inner = (slice(1, -1),) * sums.ndim
    agree = np.isclose(squares[inner].sum(), totals.squares, NEARLY, atol=0)
    if len(np.unique(sizes[sizes > 0])) == 1:
        # One value is in proportion to any other, so only the totals can tell.
        return bool(agree or not _were_summed(totals, sums[inner].sum()))
    counts = sizes / weight
    if agree and np.allclose(counts, np.round(counts), 4 * SINGLE_PRECISION, atol=0):
        return True
    # Each SetBinContent adds an entry, and some writers give the sum of the weights in their place.
    is_count = totals.entries > sums.size and float(totals.entries).is_integer()
    if not is_count or np.isclose(totals.entries, [sums.sum(), sums[inner].sum()], atol=0).any():
        return True
    events = np.array([counts.sum(), counts[inner].sum()])
    return bool((np.abs(events - totals.entries) <= NEARLY * totals.entries + 2 * sums.ndim).any())


def _are_counts(sums: Floats, entries: float) -> bool:
    """Whether each entry was filled with a weight of one."""
    whole = bool(((sums >= 0) & (sums == np.round(sums))).all())
    return whole and (not sums.any() or abs(sums.sum() - entries) <= SINGLE_PRECISION * entries)


def _were_summed(totals: Totals, content: float) -> bool:
    """Whether the totals can be those of real events, and are not copies of the content."""
    return bool(
        np.isclose(totals.weights, content, NEARLY, atol=0)
        and not np.isclose(totals.weights, totals.squares, atol=0)
        and totals.weights**2 <= (1 + NEARLY) * totals.entries * totals.squares
    )
