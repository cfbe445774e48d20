"""How the interpolations bend the NLL along each parameter, for `kernels.probe`."""

from sdsearch.kernels.jit import inlined
from sdsearch.kernels.lanes import Lanes, larger, smaller, splat, where
from sdsearch.kernels.layout import Layout, Terms
from sdsearch.kernels.likelihood import EVEN, polynomial


@inlined
def collect_bends(m: Layout, w: Terms) -> None:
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
def bend(m: Layout, w: Terms, p: int, x: Lanes) -> tuple[Lanes, Lanes]:
    """The polynomial and its slope, continued as a straight line beyond |x| = 1."""
    inner = smaller(larger(x, -1.0), 1.0)
    value = slope = splat(0.0)
    for i in range(4, -1, -1):
        value = value * inner + w.powers[5 * p + i]
        slope = slope * inner + (i + 2.0) * w.powers[5 * p + i]
    return inner * (inner * value + slope * (x - inner)), inner * slope
