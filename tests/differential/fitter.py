"""A slow minimiser: BFGS with a weak Wolfe line search, from many random starts.

That method also converges on corners (Lewis and Overton, Math. Program. 141 (2013) 135). Bounds
are removed by a change of variables. The starts alternate between a square, which reaches a bound
quickly, and an exponential, which follows a product of factors to infinity.
"""

import math

import numba
import numpy as np

from .tape import IMPOSSIBLE, differentiate

compiled = numba.njit(cache=True, error_model="numpy")


def minima(tape, data, ranges, starts, seed=0):
    """The lowest NLL of each row of `data`, and where it is.

    Each parameter has a row of `ranges`: its typical value, its bounds and its constraint's width.
    """
    typical, low, high, width = ranges.T
    rng = np.random.default_rng(seed)
    noise = rng.standard_normal((starts, len(ranges))) * rng.uniform(0.5, 2, (starts, 1))
    noise[:2] *= 0.1
    factors = np.abs(typical) * np.exp(noise * np.minimum(width, 1.5))
    points = np.where(low >= 0, factors, typical + noise * np.minimum(width, 1))
    margin = np.minimum(1e-3, (high - low) / 100)
    points = points.clip(low + margin, high - margin)
    nodes = [np.array([n.index for n in d.values()]) for d in (tape.parameters, tape.data)]
    values, operations = np.array(tape.values), np.array(tape.operations, np.uint32)
    work = operations, values, np.empty((len(operations), 3)), np.empty(len(values))
    nll, best = _search(work, *nodes, low.copy(), high.copy(), np.ascontiguousarray(data), points)
    return np.where(nll < IMPOSSIBLE / 2, nll, np.inf), best


@compiled
def _search(work, parameters, slots, low, high, data, points):
    values, size = work[1], len(parameters)
    nll, best = np.full(len(data), np.inf), np.zeros((len(data), size))
    u, gradient = np.empty(size), np.empty(size)
    for row in range(len(data)):
        for i in range(len(slots)):
            values[slots[i]] = data[row, i]
        for k in range(len(points)):
            box = (parameters, low, high, k % 2 == 1)
            for p in range(size):
                u[p] = _unbounded(points[k, p], low[p], high[p], box[3])
            value = _bfgs(work, box, u)
            for _ in range(5):  # A fresh Hessian gets a stalled descent going again.
                before, value = value, _bfgs(work, box, u)
                if not value < before - 1e-6:
                    break
            if value < nll[row]:
                nll[row] = _objective(work, box, u, gradient)
                for p in range(size):
                    best[row, p] = values[parameters[p]]
    return nll, best


@compiled
def _unbounded(x, low, high, exponential):
    if low == -np.inf or low == high:
        return x
    t = (x - low) / (1 - (x - low) / (high - low))
    if exponential:
        return math.log(t)
    if high == np.inf:
        return math.sqrt(t)
    return math.asin(math.sqrt((x - low) / (high - low))) * math.sqrt(high - low)


@compiled
def _objective(work, box, u, gradient):
    operations, values, partials, slopes = work
    parameters, low, high, exponential = box
    for p in range(len(u)):
        span = high[p] - low[p]
        if span == 0:
            x, slope = low[p], 0.0
        elif low[p] == -np.inf:
            x, slope = u[p], 1.0
        elif exponential:
            t = math.exp(u[p])
            x, slope = low[p] + t / (1 + t / span), t / (1 + t / span) ** 2
        elif span == np.inf:
            x, slope = low[p] + u[p] ** 2, 2 * u[p]
        else:
            angle = u[p] / math.sqrt(span)
            x, slope = low[p] + span * math.sin(angle) ** 2, math.sqrt(span) * math.sin(2 * angle)
        values[parameters[p]], gradient[p] = x, slope
    value = differentiate(operations, values, partials, slopes)
    for p in range(len(u)):
        gradient[p] *= slopes[parameters[p]]
    return value


@compiled
def _bfgs(work, box, u):
    size = len(u)
    inverse = np.eye(size)
    gradient, new_gradient, step, trial, product = np.empty((5, size))
    value, idle = _objective(work, box, u, gradient), 0
    for _ in range(1000):
        slope = longest = 0.0
        for i in range(size):
            step[i] = 0
            for j in range(size):
                step[i] -= inverse[i, j] * gradient[j]
            slope += step[i] * gradient[i]
            longest = max(longest, abs(step[i]))
        if not slope < -1e-10:
            break
        short, long, length = 0.0, np.inf, min(1, 1 / longest)
        for _ in range(40):
            new_slope = 0.0
            for i in range(size):
                trial[i] = u[i] + length * step[i]
            new_value = _objective(work, box, trial, new_gradient)
            for i in range(size):
                new_slope += step[i] * new_gradient[i]
            if not new_value <= value + 1e-4 * length * slope:
                long = length
            elif new_slope < 0.9 * slope:
                short = length
            else:
                break
            length = (
                2 * short if long == np.inf else short + (long - short) * (0.5 if short else 0.25)
            )
        if not new_value < value:
            break
        idle = idle + 1 if value - new_value < 1e-8 else 0
        value, curve, weight = new_value, length * (new_slope - slope), 0.0
        for i in range(size):
            u[i], product[i] = trial[i], 0
            for j in range(size):
                product[i] += inverse[i, j] * (new_gradient[j] - gradient[j])
            weight += product[i] * (new_gradient[i] - gradient[i])
        if idle > 3 or not curve > 0:
            break
        for i in range(size):
            gradient[i], step[i] = new_gradient[i], step[i] * length / curve
        for i in range(size):
            for j in range(size):
                inverse[i, j] += step[i] * ((curve + weight) * step[j] - product[j])
                inverse[i, j] -= product[i] * step[j]
    return value
