"""Looks along each interpolated parameter for signs of a second minimum.

The Poisson terms are convex in the rates, so they lie above their tangents at a fit. With those
tangents in their place the NLL separates into one function per parameter: its constraint plus a
polynomial. Where each of these is lowest at the fit, the fit is the global minimum (exactly so for
modifiers that add, and nearly for those that multiply). Where one dips lower, a refit is due.
"""

import numpy as np
from numpy.typing import NDArray

from sdsearch.kernels.jit import inlined, kernel
from sdsearch.kernels.lanes import WIDTH, Lanes, larger, smaller, splat, where
from sdsearch.kernels.layout import Floats, Layout, Work, carve
from sdsearch.kernels.likelihood import EVEN, nll, polynomial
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
        nll(m, w)
        _collect(m, w)
        for i in range(len(m.interpolated)):
            w.solution[i], w.scaled[i] = _least_margin(w, m.interpolated[i])
        for lane in range(count):
            gather(w.solution, lane, margins, first + lane)
            gather(w.scaled, lane, places, first + lane)


@inlined
def _collect(m: Layout, w: Work) -> None:
    """Sum each parameter's coefficients of x**2 to x**6 into `w.powers`."""
    for i in range(5 * m.n_parameters):
        w.powers[i] = 0.0
    for p in m.interpolated:
        w.curvature[p] = 0.0
    for g in range(len(m.group_start) - 1):
        group_pull = splat(0.0)
        for c in range(m.group_start[g], m.group_start[g + 1]):
            b = m.cell_bin[c]
            residual = where(w.rate[b] < -1e-3, 0.0, 1.0 - w.ratio[b])
            group_pull += residual * w.cell_rate[c]
            pull = residual * w.cell_scale[c]
            for h in range(m.histosys_start[c], m.histosys_start[c + 1]):
                w.curvature[m.histosys_parameter[h]] += pull * m.histosys_terms[h, 1]
        for n in range(m.normsys_start[g], m.normsys_start[g + 1]):
            p = m.normsys_parameter[n]
            inner = smaller(larger(w.x[p], -1.0), 1.0)
            pull = group_pull / polynomial(m.normsys_terms, n, inner)[0]
            for i in range(5):
                w.powers[5 * p + i] += pull * m.normsys_terms[n, i + 1]
    for p in m.interpolated:
        for i in range(3):
            w.powers[5 * p + 2 * i] += EVEN[i] * w.curvature[p]


@inlined
def _least_margin(w: Work, p: int) -> tuple[Lanes, Lanes]:
    x = w.x[p]
    value, slope = _bend(w, p, x)
    least, place = splat(1.0), x
    for t in PLACES:
        step = t - x
        margin = 1.0 + (_bend(w, p, splat(t))[0] - value - slope * step) / (0.5 * step * step)
        lower = (margin < least) & (step * step > 0.05)
        least, place = where(lower, margin, least), where(lower, t, place)
    return least, place


@inlined
def _bend(w: Work, p: int, x: Lanes) -> tuple[Lanes, Lanes]:
    """The polynomial and its slope, continued as a straight line beyond |x| = 1."""
    inner = smaller(larger(x, -1.0), 1.0)
    value = slope = splat(0.0)
    for i in range(4, -1, -1):
        value = value * inner + w.powers[5 * p + i]
        slope = slope * inner + (i + 2.0) * w.powers[5 * p + i]
    return inner * (inner * value + slope * (x - inner)), inner * slope
