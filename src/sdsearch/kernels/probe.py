"""Looks along each interpolated parameter for signs of a second minimum.

The Poisson terms are convex in the rates, so they lie above their tangents at a fit. With those
tangents in their place the NLL separates into one function per parameter: its constraint plus a
polynomial. Where each of these is lowest at the fit, the fit is the global minimum (exactly so for
modifiers that add, and nearly for those that multiply). Where one dips lower, a refit is due.
"""

import numpy as np
from numpy.typing import NDArray

from sdsearch.arrays import Floats
from sdsearch.kernels.bends import bend, collect_bends
from sdsearch.kernels.jit import inlined, kernel
from sdsearch.kernels.lanes import WIDTH, Lanes, splat, where
from sdsearch.kernels.layout import Layout
from sdsearch.kernels.likelihood import nll
from sdsearch.kernels.scratch import Work, carve
from sdsearch.kernels.transfer import gather, scatter

PLACES = (-1.8, -1.3, -0.9, -0.6, -0.3, 0.0, 0.3, 0.6, 0.9, 1.3, 1.8)


@kernel
def probe(
    m: Layout,
    scratch: NDArray[np.uintp],
    data: Floats,
    points: Floats,
    margins: Floats,
    places: Floats,
) -> None:
    """For each fit and each of `m.interpolated`, find the least margin and where it is.

    The margin is the function's rise over that of the constraint alone: 1 for a linear modifier,
    and negative where a lower minimum is possible.
    """
    w = carve(scratch.ctypes.data)
    for first in range(0, len(points), WIDTH):
        count = min(WIDTH, len(points) - first)
        for lane in range(count):
            scatter(points, first + lane, w.x, lane)
            scatter(data, first + lane, w.data, lane)
        nll(m, w, True, False)
        collect_bends(m, w)
        for i in range(len(m.interpolated)):
            w.solution[i], w.scaled[i] = _least_margin(m, w, m.interpolated[i])
        for lane in range(count):
            gather(w.solution, lane, margins, first + lane)
            gather(w.scaled, lane, places, first + lane)


@inlined
def _least_margin(m: Layout, w: Work, p: int) -> tuple[Lanes, Lanes]:
    x = w.x[p]
    value, slope = bend(m, w, p, x)
    least, place = splat(1.0), x
    for t in PLACES:
        step = t - x
        margin = 1.0 + (bend(m, w, p, splat(t))[0] - value - slope * step) / (0.5 * step * step)
        lower = (margin < least) & (step * step > 0.05)
        least, place = where(lower, margin, least), where(lower, t, place)
    return least, place
