"""Many bounded fits at once. A lane takes the next data set as soon as its fit ends."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdsearch.kernels import corner, linesearch
from sdsearch.kernels.direction import descend, forecast, remember, weigh
from sdsearch.kernels.jit import inlined, kernel
from sdsearch.kernels.lanes import WIDTH, Lanes, bits, larger, scalars, smaller, splat, where
from sdsearch.kernels.layout import Floats, Layout
from sdsearch.kernels.likelihood import differentiate, nll
from sdsearch.kernels.scratch import Work, carve
from sdsearch.kernels.transfer import gather, scatter

VALUE, CONVERGED, PASSES, PINNED, JOB = range(5)
"""Rows of `Work.state`."""

NEAR = 0.1
"""Where a step promises less than this, the NLL is close to quadratic."""
FAR = 0.5
"""After a step that promised more than this, concave interpolations may not lengthen the next."""


class Strategy(NamedTuple):
    tolerance: float
    """About the error allowed in twice the NLL."""
    passes: int
    """The most evaluations that a fit may use."""
    memory: int
    """How many steps L-BFGS remembers: zero or a power of two."""
    softness: float = 0.1
    """How far the first round smooths an empty bin's corner, in events. See `corner`."""
    warm: bool = False
    """Whether the starts are already close to the minima."""


@kernel
def minimise(
    m: Layout,
    scratch: NDArray[np.uintp],
    strategy: Strategy,
    bounds: Floats,
    data: Floats,
    jobs: NDArray[np.int64],
    points: Floats,
    outcome: Floats,
) -> None:
    """Move each row of `points` to a local minimum.

    A row of `jobs` names a row of `data`, and a parameter to hold at its start or -1. A row of
    `outcome` becomes the NLL, 1 if the fit converged, and the passes used.
    """
    w = carve(scratch.ctypes.data)
    w.state[JOB] = -1.0
    for p in range(m.n_parameters):
        w.floor[p] = bounds[p, 0]
    waiting, busy, newest, finished = 0, 0, 0, (1 << WIDTH) - 1
    value = decrease = length = reach = promise = softness = splat(0.0)
    while True:
        if finished:
            for lane in range(WIDTH):
                if finished >> lane & 1:
                    busy -= _unload(m, w, lane, points, outcome)
                    if waiting < len(points):
                        _load(m, w, lane, waiting, data, jobs, points)
                        waiting += 1
                        busy += 1
            if not busy:
                return
        active, fresh = w.state[JOB] >= 0.0, w.state[PASSES] == 0.0
        w.state[PASSES] += 1.0
        value, decrease = where(fresh, np.inf, value), where(fresh, np.inf, decrease)
        softness = where(fresh, strategy.softness, softness)
        if strategy.warm:  # A forecast start can lie outside the bounds.
            for p in range(m.n_parameters):
                w.x[p] = smaller(larger(w.x[p], bounds[p, 0]), bounds[p, 1])

        trial = nll(m, w)
        weigh(m, w, fresh, strategy.warm)
        gap = corner.soften(m, w, softness)
        trial -= gap
        differentiate(m, w)
        noise = 1e-10 + 1e-13 * larger(value, -value)
        accepted = (trial < np.inf) & (fresh | (trial <= value - 1e-4 * promise + noise))
        if strategy.memory:
            newest = (newest + 1) & (strategy.memory - 1)
            remember(
                m,
                w,
                strategy.memory,
                newest,
                accepted & (promise < NEAR) & (promise > noise),
                value == np.inf,
            )
        least = splat(0.2) if strategy.warm else where(decrease > FAR, 1.0, 0.2)
        offered = descend(
            m, w, bounds, w.state[PINNED], accepted & active, least, strategy.memory, newest
        )
        forecast(m, w)

        shorter = linesearch.shorten(length, reach, promise, trial - value)
        first_bound, opening = linesearch.begin(m, w, bounds, accepted)
        reach, length = where(accepted, first_bound, reach), where(accepted, opening, shorter)
        # Near a corner the last decrease says nothing about the rate of convergence.
        previous = where(softness < strategy.softness, 0.0, smaller(decrease, 1.0))
        settled = accepted & ~fresh & _is_settled(offered, previous, strategy.tolerance)
        value, decrease = where(accepted, trial, value), where(accepted, offered, decrease)
        promise = linesearch.advance(m, w, bounds, length)

        converged = settled & (gap < strategy.tolerance)
        hopeless = (fresh & ~accepted) | (w.state[PASSES] >= float(strategy.passes))
        finished = bits(active & (converged | hopeless))
        w.state[VALUE] = where(converged, value - 0.5 * decrease, value)
        w.state[CONVERGED] = where(converged, 1.0, 0.0)
        if bits(settled & ~converged):
            softness = corner.harden(m, w, softness, settled)
            value = where(settled, np.inf, value)


@inlined
def _is_settled(decrease: Lanes, previous: Lanes, tolerance: float) -> Lanes:
    """The promised decrease is deducted, and errs by the rate of convergence times itself."""
    size = larger(decrease, -decrease)
    quick = (size < 25 * tolerance) & (size * size * size < 2 * tolerance**2 * previous)
    return (size < tolerance) | quick


@inlined
def _load(
    m: Layout, w: Work, lane: int, job: int, data: Floats, jobs: NDArray[np.int64], points: Floats
) -> None:
    state = scalars(w.state)
    state[JOB * WIDTH + lane] = float(job)
    state[PASSES * WIDTH + lane] = 0.0
    state[PINNED * WIDTH + lane] = float(jobs[job, 1])
    for b in range(m.n_bins):
        scalars(w.multiplier)[b * WIDTH + lane] = 1.0
    scatter(data, jobs[job, 0], w.data, lane)
    scatter(points, job, w.x, lane)


@inlined
def _unload(m: Layout, w: Work, lane: int, points: Floats, outcome: Floats) -> int:
    """Write out a lane's fit and leave it idle. Returns how many fits that ended."""
    state = scalars(w.state)
    if state[JOB * WIDTH + lane] < 0:
        return 0
    job = np.int64(state[JOB * WIDTH + lane])
    state[JOB * WIDTH + lane] = -1.0
    gather(w.state, lane, outcome, job)
    if state[VALUE * WIDTH + lane] < np.inf:
        gather(w.base, lane, points, job)
    return 1
