"""The search direction: Gauss-Newton inside the bounds, corrected by recent steps (L-BFGS).

The correction supplies the cross terms of the Hessian that Gauss-Newton leaves out. Without it,
models with large counts converge slowly. It is the two-loop recursion of Nocedal and Wright,
Numerical Optimization (2006), algorithm 7.4, with the Gauss-Newton matrix as its first guess.
"""

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.kernels import kinks
from sdsearch.kernels.jit import inlined
from sdsearch.kernels.lanes import Lanes, bits, larger, smaller, splat, where
from sdsearch.kernels.layout import Layout
from sdsearch.kernels.newton import solve, solve_again
from sdsearch.kernels.scratch import Work


@inlined
def weigh(m: Layout, w: Work, fresh: Lanes, warm: bool) -> None:
    """Set each Poisson term's second derivative from its dual, which estimates count/rate.

    The second derivative is dual/rate. The dual that the last step predicted is steadier than
    count/rate at a trial point, as in primal-dual methods (Nocedal and Wright, section 19.3). It is
    kept within a factor of four of that. From a cold start it is 1, which gives Fisher's scoring.
    """
    for i in range(m.n_bins + len(m.poisson)):
        dual = smaller(larger(w.dual[i], 0.25 * w.ratio[i]), 4.0 * w.ratio[i])
        w.dual[i] = where(fresh, w.ratio[i] if warm else splat(1.0), dual)
        w.weight[i] = w.dual[i] * w.inverse[i]


@inlined
def update_duals(m: Layout, w: Work) -> None:
    """Set the duals to their linear prediction for a full step along `w.solution`."""
    for i in range(m.n_bins + len(m.poisson)):
        w.dual[i] = w.ratio[i]
    for s in range(len(m.slot_bin)):
        b = m.slot_bin[s]
        w.dual[b] -= w.weight[b] * w.jacobian[s] * w.solution[m.slot_parameter[s]]
    for k in range(len(m.poisson)):
        i = m.n_bins + k
        w.dual[i] -= w.weight[i] * m.poisson_tau[k] * w.solution[m.poisson[k, 0]]


@inlined
def remember(m: Layout, w: Work, memory: int, newest: int, usable: Lanes, restart: Lanes) -> None:
    """Store the step from `w.base` to `w.x`, and the gradient's change, in the usable lanes."""
    for i in range(memory):
        w.rho[i] = where(restart, 0.0, w.rho[i])
    usable = usable & ~restart
    start = newest * m.n_parameters
    product, predicted = splat(0.0), splat(0.0)
    for p in range(m.n_parameters):
        step = where(usable, w.x[p] - w.base[p], 0.0)
        change = where(usable & (w.held[p] == 0.0), w.gradient[p] - w.base_gradient[p], 0.0)
        w.steps[start + p] = step
        w.changes[start + p] = change
        product += step * change
        predicted -= step * w.base_gradient[p]
    w.rho[newest] = where(
        usable & (product > 0.01 * predicted) & (product > 0.0), 1.0 / product, 0.0
    )


@inlined
def descend(
    m: Layout,
    w: Work,
    bounds: Floats,
    wanted: Lanes,
    least: Lanes,
    correcting: Lanes,
    memory: int,
    newest: int,
    frozen: bool,
) -> Lanes:
    """Put a direction in `w.solution`, and return the NLL's rate of decrease along it.

    A parameter is held if the caller pinned it, or on a bound that its gradient or the direction
    points out of. The `correcting` lanes get the step of `kernels.correction`.
    """
    for p in range(m.n_parameters):
        x, slope = w.x[p], w.gradient[p]
        stuck = ((x <= bounds[p, 0]) & (slope >= 0.0)) | ((x >= bounds[p, 1]) & (slope <= 0.0))
        w.held[p] = where(stuck | (w.pinned[p] > 0.0), 1.0, 0.0)
    kinks.weigh_kinks(m, w)
    while True:
        for p in range(m.n_parameters):
            w.solution[p] = where((w.held[p] > 0.0) | correcting, 0.0, -w.gradient[p])
        listed = np.int64(0)
        while True:
            _apply_inverse(m, w, least, correcting, memory, newest, listed > 0, frozen)
            if not kinks.extend_list(m, w, listed, wanted & ~correcting):
                break
            listed += 1
        decrease, newly_held = splat(0.0), splat(0.0)
        for p in range(m.n_parameters):
            x, step = w.x[p], where(w.held[p] > 0.0, 0.0, w.solution[p])
            w.solution[p] = step
            decrease -= step * w.gradient[p]
            leaves = ((x <= bounds[p, 0]) & (step < 0.0)) | ((x >= bounds[p, 1]) & (step > 0.0))
            w.held[p] = where(leaves, 1.0, w.held[p])
            newly_held = where(leaves, 1.0, newly_held)
        if not bits(wanted & (newly_held > 0.0)):
            break
    return decrease + kinks.keep_multipliers(m, w, listed, wanted & ~correcting)


@inlined
def _apply_inverse(
    m: Layout,
    w: Work,
    least: Lanes,
    correcting: Lanes,
    memory: int,
    newest: int,
    again: bool,
    frozen: bool,
) -> None:
    """Multiply `w.solution` by the inverse Hessian. `again` reuses the last factorisation."""
    for age in range(memory):
        i = (newest - age) & (memory - 1)
        if bits(w.rho[i] > 0.0):
            w.alpha[i] = w.rho[i] * _dot(m, w, w.steps, i)
            _add(m, w, w.changes, i, -w.alpha[i])
    if again:
        solve_again(m, w)
    else:
        solve(m, w, least, correcting, frozen)
    for age in range(memory - 1, -1, -1):
        i = (newest - age) & (memory - 1)
        if bits(w.rho[i] > 0.0):
            factor = w.alpha[i] - w.rho[i] * _dot(m, w, w.changes, i)
            _add(m, w, w.steps, i, where(correcting, 0.0, factor))


@inlined
def _dot(m: Layout, w: Work, history: Lanes, i: int) -> Lanes:
    total = splat(0.0)
    for p in range(m.n_parameters):
        total += history[i * m.n_parameters + p] * w.solution[p]
    return total


@inlined
def _add(m: Layout, w: Work, history: Lanes, i: int, factor: Lanes) -> None:
    for p in range(m.n_parameters):
        w.solution[p] += factor * history[i * m.n_parameters + p]
