"""The corner in the likelihood of an empty bin, whose term is max(rate, 0).

A minimum often lies on the corner itself, where Newton's method fails. So the minimiser solves a
few smooth problems in its place (an augmented Lagrangian): the term's slope is
clip(multiplier + rate / softness, 0, 1), and each round takes the last slope as its multiplier.
With the first multiplier, 1, that is the true term at every rate that is not negative.
See Bertsekas, Constrained Optimization and Lagrange Multiplier Methods (1982), section 3.3.
"""

from sdsearch.kernels.jit import inlined
from sdsearch.kernels.lanes import Lanes, bits, larger, smaller, splat, where
from sdsearch.kernels.layout import Layout
from sdsearch.kernels.scratch import Work

HARDENING = 0.2
"""Each round multiplies the softness by this."""


@inlined
def soften(m: Layout, w: Work, softness: Lanes) -> Lanes:
    """Put in the smooth terms' derivatives. Returns how far they lie below the true terms."""
    gap = splat(0.0)
    for b in range(m.n_bins):
        rate, multiplier = w.rate[b], w.multiplier[b]
        smooth = ((rate <= 0.0) | (multiplier < 1.0)) & (w.data[b] == 0.0)
        if bits(smooth):
            smooth = smooth & (w.solved_variance[b] == 0.0)  # See `kernels.barlow_beeston`.
            slope = smaller(larger(multiplier + rate / softness, 0.0), 1.0)
            term = slope * rate - 0.5 * softness * (slope - multiplier) * (slope - multiplier)
            gap += where(smooth, larger(rate, 0.0) - term, 0.0)
            w.ratio[b] = where(smooth, 1.0 - slope, w.ratio[b])
            w.dual[b] = where(smooth, 1.0 - slope, w.dual[b])
            w.weight[b] = where(smooth & (slope > 0.0) & (slope < 1.0), 1.0 / softness, w.weight[b])
    return gap


@inlined
def harden(m: Layout, w: Work, softness: Lanes, lanes: Lanes) -> Lanes:
    """Begin the next round in some lanes, and return the new softness."""
    for b in range(m.n_bins):
        w.multiplier[b] = where(lanes & (w.data[b] == 0.0), 1.0 - w.ratio[b], w.multiplier[b])
    return where(lanes, HARDENING * softness, softness)
