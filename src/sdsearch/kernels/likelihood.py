"""The HistFactory negative log-likelihood, above that of the saturated model, and its slopes.

Interpolation is pyhf's: code4 for normsys and code4p for histosys.
"""

import numpy as np

from sdsearch.kernels.elementary import exp, log
from sdsearch.kernels.jit import inlined
from sdsearch.kernels.lanes import Lanes, larger, smaller, splat, where
from sdsearch.kernels.layout import Floats, Layout, Terms

EVEN = (15.0, -10.0, 3.0)
"""The coefficients of x**2, x**4 and x**6 in the even part of a histosys."""


@inlined
def nll(m: Layout, w: Terms) -> Lanes:
    """The value at `w.x` for `w.data`. Leaves in `w` what `differentiate` needs.

    A rate at or below zero counts as zero: impossible where events were seen, and free of
    reward where none were.
    """
    _rates(m, w)
    total = splat(0.0)
    for b in range(m.n_bins):
        total += _poisson(w, b, w.data[b], w.rate[b])
    for k in range(len(m.normal)):
        pull = w.x[m.normal[k, 0]] - w.data[m.normal[k, 1]]
        total += 0.5 * m.normal_weight[k] * pull * pull
    for k in range(len(m.poisson)):
        rate = m.poisson_tau[k] * w.x[m.poisson[k, 0]]
        total += _poisson(w, m.n_bins + k, w.data[m.poisson[k, 1]], rate)
    return total


@inlined
def _poisson(w: Terms, i: int, count: Lanes, rate: Lanes) -> Lanes:
    """rate - count + count log(count / rate), whose slope is 1 - `w.ratio[i]`."""
    positive = rate > 1e-150
    inverse = where(positive, 1.0 / rate, 0.0)
    ratio = count * inverse
    w.inverse[i], w.ratio[i] = inverse, ratio
    term = rate * ((1.0 - ratio) + ratio * log(ratio))
    return where(positive, term, where(count > 0.0, np.inf, 0.0))


@inlined
def _rates(m: Layout, w: Terms) -> None:
    for p in m.interpolated:
        x = w.x[p]
        size = larger(x, -x)
        inside = size < 1.0
        w.inner[p] = where(inside, x, 0.0)
        w.above[p] = where(x >= 1.0, size, 0.0)
        w.below[p] = where(x <= -1.0, size, 0.0)
        x2 = x * x
        w.even[p] = where(inside, x2 * (EVEN[0] + x2 * (EVEN[1] + x2 * EVEN[2])), 8.0 * size)
    for b in range(m.n_bins):
        w.rate[b] = 0.0
    for g in range(len(m.group_start) - 1):
        norm = splat(1.0)
        if m.normsys_start[g] < m.normsys_start[g + 1]:
            exponent = splat(0.0)
            for k in range(m.normsys_start[g], m.normsys_start[g + 1]):
                p = m.normsys_parameter[k]
                norm *= polynomial(m.normsys_terms, k, w.inner[p])[0]
                exponent += w.above[p] * m.normsys_terms[k, 6] + w.below[p] * m.normsys_terms[k, 7]
            norm *= exp(exponent)
        for c in range(m.group_start[g], m.group_start[g + 1]):
            scale = norm
            for k in range(m.factor_start[c], m.factor_start[c + 1]):
                w.prefix[k] = scale
                scale *= w.x[m.factor_parameter[k]]
            base = splat(m.cell_nominal[c])
            for k in range(m.histosys_start[c], m.histosys_start[c + 1]):
                p = m.histosys_parameter[k]
                base += w.x[p] * m.histosys_terms[k, 0] + w.even[p] * m.histosys_terms[k, 1]
            w.cell_scale[c] = scale
            w.cell_base[c] = base
            w.cell_rate[c] = scale * base
            w.rate[m.cell_bin[c]] += scale * base


@inlined
def polynomial(terms: Floats, k: int, x: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """A normsys factor inside |x| < 1, with its two derivatives, by Horner's rule."""
    slope = splat(terms[k, 5])
    value = slope * x + terms[k, 4]
    half_curve = slope
    slope = slope * x + value
    value = value * x + terms[k, 3]
    for i in (2, 1, 0):
        half_curve = half_curve * x + slope
        slope = slope * x + value
        value = value * x + terms[k, i]
    return value * x + 1.0, slope * x + value, 2.0 * (half_curve * x + slope)


@inlined
def differentiate(m: Layout, w: Terms) -> None:
    """After `nll`: the Jacobian of the rates, the gradient, and the Hessian's diagonal.

    That diagonal is `prior` from the constraints, `information` from the Jacobian, and
    `curvature` from the bend of each interpolation. It is built from `w.weight` and `w.dual`,
    the minimiser's estimates of each Poisson term's count/rate**2 and count/rate.
    """
    for p in range(m.n_parameters):
        w.gradient[p] = 0.0
        w.curvature[p] = 0.0
        w.information[p] = 0.0
    for k in range(len(m.normal)):
        p = m.normal[k, 0]
        w.gradient[p] = m.normal_weight[k] * (w.x[p] - w.data[m.normal[k, 1]])
        w.prior[p] = m.normal_weight[k]
    for k in range(len(m.poisson)):
        p, tau = m.poisson[k, 0], m.poisson_tau[k]
        w.gradient[p] = tau * (1.0 - w.ratio[m.n_bins + k])
        w.prior[p] = tau * tau * w.weight[m.n_bins + k]
    for p in m.interpolated:
        x = smaller(larger(w.x[p], -1.0), 1.0)
        x2 = x * x
        w.even_slope[p] = x * (2 * EVEN[0] + x2 * (4 * EVEN[1] + x2 * (6 * EVEN[2])))
        w.even_curve[p] = 2 * EVEN[0] + x2 * (12 * EVEN[1] + x2 * (30 * EVEN[2]))
    for s in range(len(m.slot_bin)):
        w.jacobian[s] = 0.0
    slot = np.uint64(0)
    for g in range(len(m.group_start) - 1):
        group_pull = splat(0.0)
        for c in range(m.group_start[g], m.group_start[g + 1]):
            residual, scale = 1.0 - w.dual[m.cell_bin[c]], w.cell_scale[c]
            group_pull += residual * w.cell_rate[c]
            suffix = w.cell_base[c]
            f = np.uint64(m.factor_start[c + 1])
            while f > m.factor_start[c]:
                f -= np.uint64(1)
                w.jacobian[m.factor_slot[f]] += w.prefix[f] * suffix
                suffix *= w.x[m.factor_parameter[f]]
            pull = residual * scale
            for h in range(m.histosys_start[c], m.histosys_start[c + 1]):
                p, even = m.histosys_parameter[h], m.histosys_terms[h, 1]
                slope = m.histosys_terms[h, 0] + even * w.even_slope[p]
                w.jacobian[m.histosys_slot[h]] += scale * slope
                w.curvature[p] += pull * even * w.even_curve[p]
        for n in range(m.normsys_start[g], m.normsys_start[g + 1]):
            p = m.normsys_parameter[n]
            x = w.x[p]
            value, slope, curve = polynomial(m.normsys_terms, n, w.inner[p])
            inside, inverse = x == w.inner[p], 1.0 / value
            outside = where(x > 0.0, m.normsys_terms[n, 6], -m.normsys_terms[n, 7])
            slope = where(inside, slope * inverse, outside)
            w.curvature[p] += group_pull * where(inside, curve * inverse, outside * outside)
            for c in range(m.group_start[g], m.group_start[g + 1]):
                w.jacobian[m.normsys_slot[slot]] += w.cell_rate[c] * slope
                slot += np.uint64(1)
    for s in range(len(m.slot_bin)):
        b, p, slope = m.slot_bin[s], m.slot_parameter[s], w.jacobian[s]
        w.gradient[p] += (1.0 - w.ratio[b]) * slope
        w.information[p] += w.weight[b] * slope * slope
