"""Many bounded fits at once. A lane takes the next data set as soon as its fit ends.

Each pass evaluates the NLL and its slopes at one trial point per lane. A lane whose NLL fell enough
accepts the point and takes a new direction, and any other lane shortens its step.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdsearch.arrays import Floats
from sdsearch.kernels import (
    barlow_beeston,
    corner,
    correction,
    feasibility,
    kinks,
    linesearch,
    logarithms,
)
from sdsearch.kernels.direction import descend, remember, update_duals, weigh
from sdsearch.kernels.jit import inlined, kernel
from sdsearch.kernels.lanes import WIDTH, Lanes, bits, larger, scalars, smaller, splat, where
from sdsearch.kernels.layout import Indices, Layout
from sdsearch.kernels.likelihood import differentiate, nll
from sdsearch.kernels.scratch import Work, carve
from sdsearch.kernels.transfer import gather, scatter

VALUE, CONVERGED, PASSES, JOB, RIVAL = range(5)
"""Rows of `Work.state`."""

ARMIJO = 1e-4
"""A step is accepted if the NLL falls by this share of the predicted decrease."""
NEAR = 0.1
"""Where a step's predicted decrease is below this, the NLL is close to quadratic."""
FAR = 0.5
"""After a predicted decrease above this, concave interpolations may not lengthen the next step."""
RESOLUTION = 2e-4
"""A fit that lies above its rival gives up once its next step predicts less of a fall."""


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
    target: float = 0.0
    """If positive, only seek rates of at least this share of each count. See `feasibility`."""
    corrections: int = 0
    """How many steps may go on from a point that is far too high. See `correction`."""
    kinks: bool = False
    """Whether L-BFGS also learns from rejected steps, which show it where the slope jumps."""
    frozen: bool = False
    """Whether the scratch memory holds a factorised Newton matrix, to be used in every step."""
    growth: float = 0.0
    """If positive, a step begins at most this many times as long as the last one that was cut."""
    first_step: float = 1.0
    """With `growth`: the share of the first step that is tried."""
    hope: float = 20.0
    """A fit that lies above its rival gives up if it would need to fall this many times as far
    as its next step predicts."""
    closeness: float = 0.0
    """It also gives up on coming within so many standard deviations of the rival's own point."""


class Jobs(NamedTuple):
    """What to fit. There is one job for each row of `points`."""

    data: Floats
    rows: NDArray[np.intp]
    """Each job's row of `data`."""
    held: Floats
    """1 for a parameter that stays at its start: a row for each row of `data`, or one for all."""
    points: Floats
    """The starts, which the minimiser replaces by the minima."""
    logarithmic: Indices
    """The parameters whose points and bounds are given as logarithms."""
    rivals: Floats
    """Empty, or for each job an NLL to beat. A fit gives up once it is clear that it will not."""
    rival_points: Floats
    """With `Strategy.closeness`: where the rival lies, for each row of `data`."""


@kernel
def minimise(
    m: Layout,
    scratch: NDArray[np.uintp],
    strategy: Strategy,
    bounds: Floats,
    jobs: Jobs,
    outcome: Floats,
) -> None:
    """Move each of `jobs.points` to a local minimum.

    A row of `outcome` becomes the NLL, 1 if the fit converged, and the passes used.
    """
    w = carve(scratch.ctypes.data)
    w.state[JOB] = -1.0
    for p in range(m.n_parameters):
        w.floor[p] = bounds[p, 0]
        w.pinned[p] = jobs.held[0, p]
    waiting, busy, newest, finished = 0, 0, 0, (1 << WIDTH) - 1
    value = exact = decrease = length = reach = predicted = softness = corrections = trust = splat(
        0.0
    )
    overshot = value > 0.0
    while True:
        if finished:
            for lane in range(WIDTH):
                if finished >> lane & 1:
                    busy -= _unload(w, lane, jobs.points, outcome)
                    if waiting < len(jobs.points):
                        _load(m, w, lane, waiting, jobs, strategy)
                        waiting += 1
                        busy += 1
            if not busy:
                return
            barlow_beeston.choose_solved(m, w, bounds, w.pinned)
            for p in range(m.n_parameters):
                w.x[p] = smaller(larger(w.x[p], bounds[p, 0]), bounds[p, 1])
        active, fresh = w.state[JOB] >= 0.0, w.state[PASSES] == 0.0
        w.state[PASSES] += 1.0
        value, decrease = where(fresh, np.inf, value), where(fresh, np.inf, decrease)
        softness = where(fresh, strategy.softness, softness)

        trial, gap = _evaluate(m, w, strategy, jobs.logarithmic, fresh, softness)
        noise = 1e-10 + 1e-13 * larger(value, -value)
        accepted = (trial < np.inf) & (fresh | (trial <= value - ARMIJO * predicted + noise))
        on_line, correcting = accepted | (corrections == 0.0), accepted & ~accepted
        if strategy.corrections:
            far_too_high = active & ~(accepted | fresh) & (~on_line | (trial > value + predicted))
            correcting = far_too_high & (corrections < float(strategy.corrections))
            corrections = where(correcting, corrections + 1.0, 0.0)
            correction.find_shortfalls(m, w, accepted, length)
        differentiate(m, w)
        if len(jobs.logarithmic):
            logarithms.apply_chain_rule(m, w, jobs.logarithmic)
        if strategy.memory:
            newest = (newest + 1) & (strategy.memory - 1)
            usable = accepted
            if strategy.kinks:
                rejected = ~(accepted | correcting) & on_line & (trial < np.inf)
                usable = (accepted & ~overshot) | rejected
                overshot = ~accepted
            usable = (
                usable & (predicted < (np.inf if strategy.frozen else NEAR)) & (predicted > noise)
            )
            remember(m, w, strategy.memory, newest, usable, value == np.inf)
        least = splat(0.2) if strategy.warm else where(decrease > FAR, 1.0, 0.2)
        wanted = (accepted & active) | correcting
        offered = descend(
            m, w, bounds, wanted, least, correcting, strategy.memory, newest, strategy.frozen
        )
        update_duals(m, w)
        if bits(correcting):
            correction.aim(m, w, bounds)

        shorter = linesearch.shorten(length, reach, predicted, trial - value)
        shorter = where(on_line, shorter, length)
        first_bound, opening = linesearch.begin(m, w, bounds, accepted)
        if strategy.growth:
            trust = where(accepted, strategy.growth * trust, shorter)
            trust = where(fresh, strategy.first_step, trust)
            opening = smaller(opening, trust)
        if len(jobs.logarithmic):
            opening = smaller(opening, logarithms.safe_length(w, jobs.logarithmic))
        reach, length = where(accepted, first_bound, reach), where(accepted, opening, shorter)
        # Near a corner the last decrease says nothing about the rate of convergence.
        previous = where(softness < strategy.softness, 0.0, smaller(decrease, 1.0))
        settled = accepted & ~fresh & _is_settled(offered, previous, strategy.tolerance)
        value, decrease = where(accepted, trial, value), where(accepted, offered, decrease)
        exact = where(accepted, trial + gap, where(fresh, np.inf, exact))
        predicted = linesearch.advance(m, w, bounds, length)
        if bits(correcting):
            correction.take(m, w, correcting)

        converged = settled & (gap < strategy.tolerance)
        hopeless = (fresh & ~accepted) | (w.state[PASSES] >= float(strategy.passes))
        if len(jobs.rivals):
            beaten = _is_beaten(m, w, value - w.state[RIVAL], offered, strategy)
            hopeless = hopeless | (accepted & beaten)
        finished = bits(active & (converged | hopeless))
        w.state[VALUE] = where(converged, value - 0.5 * decrease, exact)
        w.state[CONVERGED] = where(converged, 1.0, 0.0)
        if bits(settled & ~converged):
            softness = corner.harden(m, w, softness, settled)
            value = where(settled, np.inf, value)


@inlined
def _evaluate(
    m: Layout, w: Work, strategy: Strategy, logarithmic: Indices, fresh: Lanes, softness: Lanes
) -> tuple[Lanes, Lanes]:
    """The smoothed objective at `w.x`, and how far it lies below the NLL."""
    logarithms.exponentiate(w, logarithmic)
    value, gap = nll(m, w, True, strategy.target == 0.0), splat(0.0)
    weigh(m, w, fresh, strategy.warm)
    if strategy.target:
        value += feasibility.penalise(m, w)
    else:
        gap = corner.soften(m, w, softness)
        barlow_beeston.weigh_empty_bins(m, w)
    return value - gap, gap


@inlined
def _is_settled(decrease: Lanes, previous: Lanes, tolerance: float) -> Lanes:
    """Whether the NLL is known to `tolerance` once the predicted decrease is deducted from it.

    That prediction errs by itself times the rate of convergence, sqrt(decrease / previous). So a
    fit that converges quickly may stop at a decrease of up to 25 times the tolerance.
    """
    size = larger(decrease, -decrease)
    quick = (size < 25 * tolerance) & (size * size * size < 2 * tolerance * tolerance * previous)
    return (size < tolerance) | quick


@inlined
def _is_beaten(m: Layout, w: Work, lag: Lanes, decrease: Lanes, strategy: Strategy) -> Lanes:
    fall = 0.5 * decrease
    beaten = (lag > strategy.hope * fall) | (fall < RESOLUTION)
    if strategy.closeness:
        beaten = beaten | (_distance_to_rival(m, w) < strategy.closeness * strategy.closeness)
    return (lag > 0.0) & beaten


@inlined
def _distance_to_rival(m: Layout, w: Work) -> Lanes:
    """The largest square of a difference from the next trial point, in standard deviations.

    Where a parameter has no constraint, its own size counts as one.
    """
    largest = splat(0.0)
    for p in range(m.n_parameters):
        x, other = w.x[p], w.rival[p]
        weight = where(w.prior[p] > 0.0, w.prior[p], 1.0 / (x * x + other * other + 1e-300))
        largest = larger(largest, weight * (x - other) * (x - other))
    return largest


@inlined
def _load(m: Layout, w: Work, lane: int, job: int, jobs: Jobs, strategy: Strategy) -> None:
    state = scalars(w.state)
    state[JOB * WIDTH + lane] = float(job)
    state[PASSES * WIDTH + lane] = 0.0
    if len(jobs.rivals):
        state[RIVAL * WIDTH + lane] = jobs.rivals[job]
        if strategy.closeness:
            scatter(jobs.rival_points, jobs.rows[job], w.rival, lane)
    for b in range(m.n_bins):
        scalars(w.multiplier)[b * WIDTH + lane] = 1.0
    kinks.forget(m, w, lane)
    scatter(jobs.data, jobs.rows[job], w.data, lane)
    scatter(jobs.points, job, w.x, lane)
    if len(jobs.held) > 1:
        scatter(jobs.held, jobs.rows[job], w.pinned, lane)
    if strategy.target:
        feasibility.set_targets(m, w, lane, strategy.target)


@inlined
def _unload(w: Work, lane: int, points: Floats, outcome: Floats) -> int:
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
