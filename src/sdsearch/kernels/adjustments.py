"""What some models do to the base of a cell after its morphing: floors, renormalisation, and MC
statistics. The plain definitions are in `model.effects` and `model.channels`.

Each step changes `cell_base`, so the slopes by normalisations and factors need no correction.
"""

import numpy as np

from sdsearch.kernels import barlow_beeston
from sdsearch.kernels.elementary import exp
from sdsearch.kernels.jit import extra, inlined
from sdsearch.kernels.lanes import Lanes, larger, splat, square_root, where
from sdsearch.kernels.layout import Layout, Terms


@extra()
def adjust(m: Layout, w: Terms, solving: bool) -> None:
    """Takes the scale and base of each cell, and works out the rates again."""
    for c in range(len(m.cell_bin)):
        w.cell_gain[c] = w.kink_slope[c] = splat(1.0)
    for k in range(len(m.reshaped)):
        _reshape(m, w, k)
    for k in range(len(m.own)):
        c = m.own[k, 0]
        base, factor = w.cell_base[c], m.own_terms[k, 0] + m.own_terms[k, 1] * w.x[m.own[k, 1]]
        w.own_slope[k] = w.cell_scale[c] * (base * m.own_terms[k, 1] + m.own_terms[k, 2])
        w.cell_base[c] = base * factor
        w.cell_gain[c] *= factor
        w.cell_renormalised[c] *= factor
    for k in range(len(m.pooled)):
        w.own_slope[len(m.own) + k] = _pooled_error(m, w, k)
    if solving and len(m.additive):
        _sum_cells(m, w)
        barlow_beeston.solve(m, w)
    for k in range(len(m.own)):
        w.cell_base[m.own[k, 0]] += m.own_terms[k, 2] * w.x[m.own[k, 1]]
    for k in range(len(m.pooled)):
        _share_out(m, w, k)
    _sum_cells(m, w)
    for c in range(len(m.cell_bin)):
        w.cell_gain[c] *= w.cell_scale[c]
        w.cell_scale[c] = w.cell_gain[c] * w.kink_slope[c]


@inlined
def _sum_cells(m: Layout, w: Terms) -> None:
    for b in range(m.n_bins):
        w.rate[b] = 0.0
    for c in range(len(m.cell_bin)):
        w.cell_rate[c] = w.cell_scale[c] * w.cell_base[c]
        w.rate[m.cell_bin[c]] += w.cell_rate[c]


@extra()
def lift(m: Layout, w: Terms, fitting: bool) -> None:
    """Raise each bin with events to its floor. In an empty bin that would change next to nothing.

    On its floor a bin has no slope, and a fit could not leave it. So when `fitting`, the floor is
    left out where the rate is negative, or where an additive term can raise it. The NLL there is
    some 20 per event above its minimum either way.
    """
    for k in range(m.n_fit_floors if fitting else len(m.floored_bin)):
        b, floor = m.floored_bin[k], m.bin_floor[k]
        heeded = (w.data[b] > 0.0) & (w.rate[b] >= (0.0 if fitting else -np.inf))
        w.rate[b] = where(heeded, larger(w.rate[b], floor), w.rate[b])


@extra()
def flatten(m: Layout, w: Terms, fitting: bool) -> None:
    """Take the slope and the curvature from the Poisson terms of the bins that `lift` raised."""
    for k in range(m.n_fit_floors if fitting else len(m.floored_bin)):
        b = m.floored_bin[k]
        flat = (w.rate[b] == m.bin_floor[k]) & (w.data[b] > 0.0)
        w.ratio[b], w.inverse[b] = where(flat, 1.0, w.ratio[b]), where(flat, 0.0, w.inverse[b])


@inlined
def _reshape(m: Layout, w: Terms, k: int) -> None:
    """Exponentiate a sample's shifts if they are logarithms, then floor, renormalise and floor."""
    s, logarithmic = m.reshaped[k, 0], m.reshaped[k, 1]
    floor, total, last_floor = (
        m.reshaped_terms[k, 0],
        m.reshaped_terms[k, 1],
        m.reshaped_terms[k, 2],
    )
    content = splat(0.0)
    for c in range(m.sample_start[s], m.sample_start[s + 1]):
        base, gain = w.cell_base[c], splat(1.0)
        if logarithmic:
            base = gain = m.cell_nominal[c] * exp(base)
        w.cell_gain[c], w.cell_base[c] = gain, larger(base, floor)
        mark_kink(w, c, base - floor)
        content += w.cell_base[c]
    if total:
        w.inverse_content[s] = inverse = 1.0 / content
        for c in range(m.sample_start[s], m.sample_start[s + 1]):
            base, share = w.cell_base[c] * (total * inverse), w.cell_gain[c] * inverse
            above = base > last_floor
            w.cell_share[c] = share * w.kink_slope[c]
            w.cell_gain[c] = where(above, share * total, 0.0)
            w.cell_base[c] = larger(base, last_floor)
            w.cell_renormalised[c] = where(above, w.cell_scale[c] * base, 0.0)


@inlined
def mark_kink(w: Terms, i: int, excess: Lanes) -> Lanes:
    """Record a term max(excess, 0) for `kernels.kinks`, and return the slope to take for it."""
    kept = w.kept_multiplier[i]
    w.excess[i], w.kink_slope[i] = excess, where(kept > 0.0, kept, where(excess > 0.0, 1.0, 0.0))
    return w.kink_slope[i]


@extra()
def mark_kinked_curves(m: Layout, w: Terms) -> None:
    """|alpha| = 2 max(alpha, 0) - alpha."""
    for q in m.kinked_curves:
        w.even_slope[q] = 2.0 * mark_kink(w, len(m.cell_bin) + np.int64(q), w.odd[q]) - 1.0


@inlined
def _pooled_error(m: Layout, w: Terms, k: int) -> Lanes:
    variance = splat(0.0)
    for i in range(m.pooled[k, 2], m.pooled[k, 3]):
        error = w.cell_scale[m.pooled_cell[i]] * m.pooled_error[i]
        variance += error * error
    return square_root(variance)


@inlined
def _share_out(m: Layout, w: Terms, k: int) -> None:
    """Each cell takes (scale * error)**2 / sigma**2 of its bin's x * sigma.

    That share is also the slope of x * sigma by the logarithm of the cell's scale.
    """
    sigma = w.own_slope[len(m.own) + k]
    shift = where(sigma > 0.0, w.x[m.pooled[k, 0]] / sigma, 0.0)
    for i in range(m.pooled[k, 2], m.pooled[k, 3]):
        c, error = m.pooled_cell[i], m.pooled_error[i]
        w.cell_base[c] += shift * w.cell_scale[c] * (error * error)


@extra()
def differentiate(m: Layout, w: Terms) -> None:
    """Add the slopes that `kernels.likelihood` cannot know of to the Jacobian."""
    for k in range(len(m.own)):
        w.jacobian[m.own[k, 2]] += w.own_slope[k]
    for k in range(len(m.pooled)):
        w.jacobian[m.pooled[k, 1]] += w.own_slope[len(m.own) + k]
    for k in range(len(m.reshaped)):
        if m.reshaped_terms[k, 1]:
            _differentiate_renormalisation(m, w, m.reshaped[k, 0])


@inlined
def _differentiate_renormalisation(m: Layout, w: Terms, s: int) -> None:
    """What one bin gains, all lose. Each cell of such a sample has an entry for each curve."""
    first, last = m.sample_start[s], m.sample_start[s + 1]
    pull = splat(0.0)
    for c in range(first, last):
        pull += (1.0 - w.ratio[m.cell_bin[c]]) * w.cell_renormalised[c]
    w.displaced[s] = pull * w.inverse_content[s]
    for head in range(m.morph_start[first], m.morph_start[first + 1]):
        stride = m.morph_start[first + 1] - m.morph_start[first]
        odd, even, h = splat(0.0), splat(0.0), head
        for c in range(first, last):
            odd += w.cell_share[c] * m.morph_terms[h, 0]
            even += w.cell_share[c] * m.morph_terms[h, 1]
            h += stride
        growth, h = odd + even * w.even_slope[m.morph_curve[head]], head
        for c in range(first, last):
            w.jacobian[m.morph_slot[h]] -= w.cell_renormalised[c] * growth
            h += stride
