"""How the interpolations bend the NLL along each parameter, for `kernels.probe`.

With each Poisson term replaced by its tangent at a fit, the NLL along one parameter is its
constraint, a straight line, and a *bend*: the even parts of its curves, each times a pull, and a
polynomial from the normalisations. That polynomial has the powers x**2 to x**6.
"""

from sdsearch.kernels.interpolation import curve, polynomial
from sdsearch.kernels.jit import inlined
from sdsearch.kernels.lanes import Lanes, larger, smaller, splat, where
from sdsearch.kernels.layout import Layout, Terms

NEGATIVE = -1e-3
"""An empty bin whose rate is below this has no pull. Nearer zero it may lie on its corner."""


@inlined
def collect_bends(m: Layout, w: Terms, negative: float = NEGATIVE) -> None:
    """After `nll`: sum each curve's pull, and each parameter's polynomial into `w.powers`."""
    for i in range(5 * m.n_parameters):
        w.powers[i] = 0.0
    for q in range(len(m.curve_kind)):
        w.even_pull[q] = 0.0
    for s in range(len(m.sample_start) - 1):
        sample_pull = splat(0.0)
        for c in range(m.sample_start[s], m.sample_start[s + 1]):
            b = m.cell_bin[c]
            residual = where(w.rate[b] < negative, 0.0, 1.0 - w.ratio[b])
            sample_pull += residual * w.cell_rate[c]
            pull = residual * w.cell_scale[c]
            for h in range(m.morph_start[c], m.morph_start[c + 1]):
                w.even_pull[m.morph_curve[h]] += pull * m.morph_terms[h, 1]
        for k in range(m.norm_start[s], m.norm_start[s + 1]):
            q = m.norm_curve[k]
            p = m.curve_parameter[q]
            if k < m.plain_norm_start[s]:
                inner = smaller(larger(w.x[p], -1.0), 1.0)
                pull = sample_pull / polynomial(m.norm_terms, k, inner)[0]
                for i in range(5):
                    w.powers[5 * p + i] += pull * m.norm_terms[k, i + 1]
            else:  # The exponential, to second order in its exponent.
                odd, even = m.norm_terms[k, 6], m.norm_terms[k, 7]
                w.even_pull[q] += sample_pull * even
                w.powers[5 * p] += sample_pull * (0.5 * (odd * odd + even * even))
                w.powers[5 * p + 1] += sample_pull * (odd * even)


@inlined
def bend(m: Layout, w: Terms, p: int, x: Lanes) -> tuple[Lanes, Lanes]:
    """The bend and its slope. The polynomial goes on as a straight line beyond |x| = 1."""
    inner = smaller(larger(x, -1.0), 1.0)
    value = slope = splat(0.0)
    for i in range(4, -1, -1):
        value = value * inner + w.powers[5 * p + i]
        slope = slope * inner + (i + 2.0) * w.powers[5 * p + i]
    value, slope = inner * (inner * value + slope * (x - inner)), inner * slope
    for q in range(m.curve_start[p], m.curve_start[p + 1]):
        _, even, even_slope, _ = curve(m, q, x)
        value += w.even_pull[q] * even
        slope += w.even_pull[q] * even_slope
    return value, slope
