"""Solves for the additive MC-statistics parameters of each bin, given all other parameters.

Such a parameter x has a constraint N(g, 1) and adds s * x to one bin. At the minimum,
x = g - s * slope, where slope = 1 - n / rate is that of the bin's Poisson term. With
mean = y + sum(s * g) and variance = sum(s**2), where y is the rest of the rate, that gives

    rate**2 - (mean - variance) * rate - variance * n = 0

(Barlow and Beeston, Comput. Phys. Commun. 77 (1993) 219; Conway, arXiv:1103.0354). The minimiser
applies this at each trial point. So a bin with events always has a positive rate, and the corner of
an empty bin (see `kernels.corner`) becomes a smooth function of the other parameters.
"""

from sdsearch.arrays import Floats
from sdsearch.kernels.jit import extra, inlined
from sdsearch.kernels.lanes import Lanes, larger, smaller, splat, square_root, where
from sdsearch.kernels.layout import Layout, Terms

STIFFNESS = 1e4
"""Over the variance, it stands for the infinite curvature of an empty bin on its corner."""


@extra()
def choose_solved(m: Layout, w: Terms, bounds: Floats, pinned: Lanes) -> None:
    """A parameter that is held or bounded is left to the minimiser."""
    for k in range(len(m.additive)):
        p = m.additive[k, 0]
        is_free = 1.0 if bounds[p, 0] < -1e300 and bounds[p, 1] > 1e300 else 0.0
        w.is_solved[k] = where(pinned[p] > 0.0, 0.0, is_free)


@inlined
def solve(m: Layout, w: Terms) -> None:
    """Takes y from `w.rate` and s from `w.own_slope`, and sets the parameters in `w.x`."""
    for i in range(len(m.additive_bins)):
        b, first, last = m.additive_bins[i, 0], m.additive_bins[i, 1], m.additive_bins[i, 2]
        mean, variance, count = w.rate[b], splat(0.0), w.data[b]
        for k in range(first, last):
            s, solved = w.own_slope[m.additive[k, 2]], w.is_solved[k] > 0.0
            mean += s * where(solved, w.data[m.additive[k, 1]], w.x[m.additive[k, 0]])
            variance += where(solved, s * s, 0.0)
        linear = mean - variance
        root = square_root(linear * linear + 4.0 * variance * count)
        ratio = where(linear > 0.0, 2.0 * count / (root + linear), 0.5 * (root - linear) / variance)
        slope = where(count > 0.0, 1.0 - ratio, smaller(larger(mean / variance, 0.0), 1.0))
        slope = where(variance > 0.0, slope, 0.0)
        w.solved_variance[b], w.solved_slope[b] = variance, slope
        for k in range(first, last):
            p, best = m.additive[k, 0], w.data[m.additive[k, 1]]
            best -= slope * w.own_slope[m.additive[k, 2]]
            w.x[p] = where(w.is_solved[k] > 0.0, best, w.x[p])


@extra()
def weigh_empty_bins(m: Layout, w: Terms) -> None:
    """Give each empty bin that was solved the slope and curvature of its side of the corner."""
    for i in range(len(m.additive_bins)):
        b = m.additive_bins[i, 0]
        slope, empty = w.solved_slope[b], (w.data[b] == 0.0) & (w.solved_variance[b] > 0.0)
        weight = where((slope > 0.0) & (slope < 1.0), STIFFNESS / w.solved_variance[b], 0.0)
        w.ratio[b] = where(empty, 1.0 - slope, w.ratio[b])
        w.dual[b] = where(empty, 1.0 - slope, w.dual[b])
        w.weight[b] = where(empty, weight, w.weight[b])
