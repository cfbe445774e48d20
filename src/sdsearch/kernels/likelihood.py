"""The negative log-likelihood, above that of the saturated model, and its slopes."""

import numpy as np

from sdsearch.kernels import adjustments, formulae
from sdsearch.kernels.elementary import exp, log
from sdsearch.kernels.interpolation import curve, polynomial
from sdsearch.kernels.jit import inlined
from sdsearch.kernels.lanes import Lanes, splat, where
from sdsearch.kernels.layout import Layout, Terms

LEAST_RATE = 1e-150
"""A smaller rate counts as zero, so that count / rate**2 cannot overflow."""


@inlined
def nll(m: Layout, w: Terms, fitting: bool = True, solving: bool = False) -> Lanes:
    """The value at `w.x` for `w.data`. Leaves in `w` what `differentiate` needs.

    A rate at or below zero counts as zero: impossible where events were seen, and free of
    reward where none were. Where a bin has a floor, `fitting` says how far it is heeded: see
    `adjustments.lift`. If `solving`, `kernels.barlow_beeston` first changes `w.x`.
    """
    total = splat(formulae.evaluate(m, w))
    _rates(m, w)
    if m.is_adjusted:
        adjustments.adjust(m, w, solving)
        adjustments.lift(m, w, fitting)
    for b in range(m.n_bins):
        total += _poisson(w, b, w.data[b], w.rate[b])
    if m.is_adjusted:
        adjustments.flatten(m, w, fitting)
    for k in range(len(m.normal)):
        pull = w.x[m.normal[k, 0]] - w.data[m.normal[k, 1]]
        total += 0.5 * m.normal_weight[k] * pull * pull
    for k in range(len(m.two_sided)):
        pull, weight = _narrower_side(m, w, k)
        total += 0.5 * weight * pull * pull
    for k in range(len(m.poisson)):
        rate = m.poisson_tau[k] * w.x[m.poisson[k, 0]]
        total += _poisson(w, m.n_bins + k, w.data[m.poisson[k, 1]], rate)
    return total


@inlined
def _poisson(w: Terms, i: int, count: Lanes, rate: Lanes) -> Lanes:
    """rate - count + count log(count / rate), whose slope is 1 - `w.ratio[i]`."""
    positive = rate > LEAST_RATE
    inverse = where(positive, 1.0 / rate, 0.0)
    ratio = count * inverse
    w.inverse[i], w.ratio[i] = inverse, ratio
    term = rate * ((1.0 - ratio) + ratio * log(ratio))
    return where(positive, term, where(count > 0.0, np.inf, 0.0))


@inlined
def _narrower_side(m: Layout, w: Terms, k: int) -> tuple[Lanes, Lanes]:
    """The pull of a two-sided constraint, and the weight that it gains on that side."""
    pull = w.x[m.two_sided[k, 0]] - w.data[m.two_sided[k, 1]]
    return pull, where(pull < 0.0, m.two_sided_weight[k, 0], m.two_sided_weight[k, 1])


@inlined
def _rates(m: Layout, w: Terms) -> None:
    for q in range(len(m.curve_kind)):
        alpha = w.x[m.curve_parameter[q]]
        odd, w.even[q], w.even_slope[q], w.even_curvature[q] = curve(m, q, alpha)
        w.odd[q], w.inner[q] = odd, alpha - odd
    for b in range(m.n_bins):
        w.rate[b] = 0.0
    for s in range(len(m.sample_start) - 1):
        norm = splat(1.0)
        if m.norm_start[s] < m.norm_start[s + 1]:
            exponent = splat(0.0)
            for k in range(m.norm_start[s], m.plain_norm_start[s]):
                q = m.norm_curve[k]
                exponent += w.odd[q] * m.norm_terms[k, 6] + w.even[q] * m.norm_terms[k, 7]
                norm *= polynomial(m.norm_terms, k, w.inner[q])[0]
            for k in range(m.plain_norm_start[s], m.norm_start[s + 1]):
                q = m.norm_curve[k]
                exponent += w.odd[q] * m.norm_terms[k, 6] + w.even[q] * m.norm_terms[k, 7]
            norm *= exp(exponent)
        for c in range(m.sample_start[s], m.sample_start[s + 1]):
            scale = norm
            for k in range(m.factor_start[c], m.factor_start[c + 1]):
                w.prefix[k] = scale
                scale *= w.x[m.factor_value[k]]
            base = splat(m.cell_origin[c])
            for k in range(m.morph_start[c], m.morph_start[c + 1]):
                q = m.morph_curve[k]
                base += w.odd[q] * m.morph_terms[k, 0] + w.even[q] * m.morph_terms[k, 1]
            w.cell_scale[c] = scale
            w.cell_base[c] = base
            w.cell_rate[c] = scale * base
            w.rate[m.cell_bin[c]] += scale * base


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
    _differentiate_constraints(m, w)
    adjustments.mark_kinked_curves(m, w)
    _differentiate_rates(m, w)
    if m.is_adjusted:
        adjustments.differentiate(m, w)
    formulae.differentiate(m, w)
    for q in range(len(m.curve_kind)):
        w.curvature[m.curve_parameter[q]] += (
            w.even_pull[q] * w.even_curvature[q] + w.norm_curvature[q]
        )
    for s in range(len(m.slot_bin)):
        b, p, slope = m.slot_bin[s], m.slot_parameter[s], w.jacobian[s]
        w.gradient[p] += (1.0 - w.ratio[b]) * slope
        w.information[p] += w.weight[b] * slope * slope


@inlined
def _differentiate_constraints(m: Layout, w: Terms) -> None:
    for k in range(len(m.normal)):
        p = m.normal[k, 0]
        w.gradient[p] = m.normal_weight[k] * (w.x[p] - w.data[m.normal[k, 1]])
        w.prior[p] = m.normal_weight[k]
    for k in range(len(m.two_sided)):
        pull, weight = _narrower_side(m, w, k)
        w.gradient[m.two_sided[k, 0]] += weight * pull
        w.prior[m.two_sided[k, 0]] += weight
    for k in range(len(m.poisson)):
        p, tau = m.poisson[k, 0], m.poisson_tau[k]
        w.gradient[p] = tau * (1.0 - w.ratio[m.n_bins + k])
        w.prior[p] = tau * tau * w.weight[m.n_bins + k]


@inlined
def _differentiate_rates(m: Layout, w: Terms) -> None:
    """A *pull* here is the slope of the NLL by some part of the rates."""
    for q in range(len(m.curve_kind)):
        w.even_pull[q] = w.norm_curvature[q] = splat(0.0)
    for i in range(m.n_slots):
        w.jacobian[i] = 0.0
    slot = np.uint64(0)
    for s in range(len(m.sample_start) - 1):
        sample_pull = splat(0.0)
        for c in range(m.sample_start[s], m.sample_start[s + 1]):
            residual, scale = 1.0 - w.dual[m.cell_bin[c]], w.cell_scale[c]
            sample_pull += residual * w.cell_rate[c]
            suffix = w.cell_base[c]
            f = np.uint64(m.factor_start[c + 1])
            while f > m.factor_start[c]:
                f -= np.uint64(1)
                w.jacobian[m.factor_slot[f]] += w.prefix[f] * suffix
                suffix *= w.x[m.factor_value[f]]
            pull = residual * scale
            for h in range(m.morph_start[c], m.morph_start[c + 1]):
                q, even = m.morph_curve[h], m.morph_terms[h, 1]
                w.jacobian[m.morph_slot[h]] += scale * (
                    m.morph_terms[h, 0] + even * w.even_slope[q]
                )
                w.even_pull[q] += pull * even
        for k in range(m.norm_start[s], m.norm_start[s + 1]):
            # The slope and curvature of the factor, each over its value.
            q, even = m.norm_curve[k], m.norm_terms[k, 7]
            slope = m.norm_terms[k, 6] + even * w.even_slope[q]
            curvature = slope * slope
            if k < m.plain_norm_start[s]:
                value, inner_slope, inner_curvature = polynomial(m.norm_terms, k, w.inner[q])
                inside, inverse = w.even[q] == 0.0, 1.0 / value
                slope = where(inside, inner_slope * inverse, slope)
                curvature = where(inside, inner_curvature * inverse, curvature)
            else:
                w.even_pull[q] += sample_pull * even
            w.norm_curvature[q] += sample_pull * curvature
            for c in range(m.sample_start[s], m.sample_start[s + 1]):
                w.jacobian[m.norm_slot[slot]] += w.cell_rate[c] * slope
                slot += np.uint64(1)
