"""Second-order corrections: steps that bring a rejected point's rates back to those predicted.

Where huge factors multiply, the NLL has a narrow, curved valley. Any useful step leaves it, and the
rates there can be enormous or negative. The shortest step that restores the rates lands further
along the valley, through which backtracking would creep. It solves the Newton system with no
gradient and with each bin's shortfall. See Nocedal and Wright, Numerical Optimization (2006),
section 15.6.
"""

from sdsearch.arrays import Floats
from sdsearch.kernels.jit import inlined
from sdsearch.kernels.lanes import Lanes, larger, smaller, where
from sdsearch.kernels.layout import Layout
from sdsearch.kernels.scratch import Work


@inlined
def find_shortfalls(m: Layout, w: Work, accepted: Lanes, length: Lanes) -> None:
    """In the rejected lanes, compare each rate with its prediction from the last accepted point."""
    for b in range(m.n_bins):
        rate = w.base_rate[b] = where(accepted, w.rate[b], w.base_rate[b])
        ratio = w.base_ratio[b] = where(accepted, w.ratio[b], w.base_ratio[b])
        weight = w.base_weight[b] = where(accepted, w.weight[b], w.base_weight[b])
        # The full step's change of the rate is what moved the dual: see `update_duals`.
        predicted = rate + length * (ratio - w.base_dual[b]) / weight
        restored = ~accepted & (w.data[b] > 0.0)
        w.shortfall[b] = where(restored, predicted - w.rate[b], 0.0)
        w.dual[b] = where(restored, 1.0, w.dual[b])
        w.weight[b] = where(restored, weight, w.weight[b])


@inlined
def aim(m: Layout, w: Work, bounds: Floats) -> None:
    """Put the point a full step on from `w.x` into `w.corrected`."""
    for p in range(m.n_parameters):
        w.corrected[p] = smaller(larger(w.x[p] + w.solution[p], w.floor[p]), bounds[p, 1])


@inlined
def take(m: Layout, w: Work, lanes: Lanes) -> None:
    """Make `w.corrected` the next trial point in some lanes."""
    for p in range(m.n_parameters):
        w.x[p] = where(lanes, w.corrected[p], w.x[p])
