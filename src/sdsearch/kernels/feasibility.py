"""Looks for a point at which every bin with events has a positive rate.

Elsewhere the NLL is infinite and has no slope to follow. So each bin's Poisson term is replaced by
the penalty STIFFNESS/2 * (1 - rate/target)**2 below a small target rate, and by zero above it. The
constraint terms stay. This is the "phase I" of Boyd and Vandenberghe, Convex Optimization (2004),
section 11.4.
"""

from sdsearch.kernels.jit import inlined
from sdsearch.kernels.lanes import WIDTH, Lanes, larger, scalars, splat, where
from sdsearch.kernels.layout import Layout
from sdsearch.kernels.scratch import Work

STIFFNESS = 100.0
"""Large enough to pull a constrained parameter by several standard deviations."""


@inlined
def set_targets(m: Layout, w: Work, lane: int, share: float) -> None:
    """Move this share of each count into `w.multiplier`. Without counts, the NLL is finite."""
    for b in range(m.n_bins):
        scalars(w.multiplier)[b * WIDTH + lane] = share * scalars(w.data)[b * WIDTH + lane]
        scalars(w.data)[b * WIDTH + lane] = 0.0


@inlined
def penalise(m: Layout, w: Work) -> Lanes:
    """Put in the penalties' derivatives. Returns the penalties less the terms that they replace."""
    change = splat(0.0)
    for b in range(m.n_bins):
        rate, target = w.rate[b], w.multiplier[b]
        short = (rate < target) & (target > 0.0)
        weight = where(short, STIFFNESS / (target * target), 0.0)
        slope = weight * (rate - target)
        change += 0.5 * slope * (rate - target) - larger(rate, 0.0)
        w.ratio[b] = w.dual[b] = 1.0 - slope
        w.weight[b] = weight
    return change
