"""Backtracking along a direction, clipped to the bounds.

See Nocedal and Wright, Numerical Optimization (2006), sections 3.1 and 3.5.
"""

from sdsearch.arrays import Floats
from sdsearch.kernels.jit import inlined
from sdsearch.kernels.lanes import Lanes, bits, larger, smaller, splat, where
from sdsearch.kernels.layout import Layout
from sdsearch.kernels.scratch import Work


@inlined
def begin(m: Layout, w: Work, bounds: Floats, accepted: Lanes) -> tuple[Lanes, Lanes]:
    """Search from `w.x` along `w.solution` in the accepted lanes.

    Returns the length at which the first bound is met, and the length to try first: that one,
    unless so many bounds are crossed that meeting them one by one would be slow.
    """
    for i in range(m.n_bins + len(m.poisson)):
        w.dual[i] = w.base_dual[i] = where(accepted, w.dual[i], w.base_dual[i])
    for k in range(len(m.poisson)):
        # A Poisson constraint with a count forbids zero, and is slow to leave from near it.
        p = m.poisson[k, 0]
        floor = larger(where(w.data[m.poisson[k, 1]] > 0.0, 0.1 * w.x[p], 0.0), bounds[p, 0])
        w.floor[p] = where(accepted, floor, w.floor[p])
    reach, crossings = splat(1.0), splat(0.0)
    for p in range(m.n_parameters):
        x, step = w.x[p], w.solution[p]
        w.base[p] = where(accepted, x, w.base[p])
        w.base_gradient[p] = where(accepted, w.gradient[p], w.base_gradient[p])
        w.direction[p] = where(accepted, step, w.direction[p])
        crosses = (x + step < w.floor[p]) | (x + step > bounds[p, 1])
        if bits(crosses):
            room = (where(step < 0.0, w.floor[p], bounds[p, 1]) - x) / step
            # Overshoot by a hair, so that clipping lands exactly on the bound.
            reach = where(crosses, smaller(room * (1 + 1e-12), reach), reach)
            crossings += where(crosses, 1.0, 0.0)
    return reach, where(crossings > 2.0, 1.0, reach)


@inlined
def shorten(length: Lanes, reach: Lanes, predicted: Lanes, rise: Lanes) -> Lanes:
    """The next length after a rise: the minimum of a parabola, not skipping the first bound."""
    shorter = length * smaller(larger(0.5 * predicted / (rise + predicted), 0.2), 0.5)
    return where(length > reach, larger(shorter, reach), shorter)


@inlined
def advance(m: Layout, w: Work, bounds: Floats, length: Lanes) -> Lanes:
    """Set the next trial point, and return the decrease that the gradient predicts there."""
    predicted = splat(0.0)
    for p in range(m.n_parameters):
        x = smaller(larger(w.base[p] + length * w.direction[p], w.floor[p]), bounds[p, 1])
        w.x[p] = x
        predicted -= (x - w.base[p]) * w.base_gradient[p]
    return larger(predicted, 0.0)
