"""Formulae of parameters as a list of steps, each one operation of `model.formulae`."""

import numpy as np

from sdsearch.kernels.jit import extra, inlined
from sdsearch.kernels.lanes import WIDTH, Lanes, scalars, splat, where
from sdsearch.kernels.layout import Layout, Terms
from sdsearch.model.formulae import OPERATIONS

STEPS = ["constant", *OPERATIONS]
CONSTANT, ADD, SUBTRACT, MULTIPLY, DIVIDE, POW, MIN, MAX, ABS, EXP, LOG, SIN, COS, ATAN, TANH = (
    range(len(STEPS))
)


@extra(0.0)
def evaluate(m: Layout, w: Terms) -> Lanes:
    """Fill in the value and slopes of each step. Returns 0, or infinity if one is not defined."""
    penalty = splat(0.0)
    for i in range(len(m.steps)):
        step, row = m.steps[i, 0], m.n_parameters + i
        a, b, one = w.x[m.steps[i, 1]], w.x[m.steps[i, 2]], splat(1.0)
        if step == CONSTANT:
            w.x[row] = m.step_constant[i]
        elif step == ADD:
            w.x[row], w.partial[2 * i], w.partial[2 * i + 1] = a + b, one, one
        elif step == SUBTRACT:
            w.x[row], w.partial[2 * i], w.partial[2 * i + 1] = a - b, one, -one
        elif step == MULTIPLY:
            w.x[row], w.partial[2 * i], w.partial[2 * i + 1] = a * b, b, a
        elif step == DIVIDE:
            w.x[row], w.partial[2 * i], w.partial[2 * i + 1] = a / b, one / b, -a / (b * b)
        else:
            x, partial = scalars(w.x), scalars(w.partial)
            for lane in range(WIDTH):
                first, second = x[m.steps[i, 1] * WIDTH + lane], x[m.steps[i, 2] * WIDTH + lane]
                x[row * WIDTH + lane], by_first, by_second = _function(step, first, second)
                partial[2 * i * WIDTH + lane] = by_first
                partial[(2 * i + 1) * WIDTH + lane] = by_second
        penalty = where(w.x[row] * 0.0 == 0.0, penalty, np.inf)
    return penalty


@inlined
def _function(step: int, a: float, b: float) -> tuple[float, float, float]:
    """The value and the slopes by a and b. The rarer operations take one lane at a time."""
    if step == POW:
        # A root has an infinite slope at zero, where a bound may hold its parameter.
        value, near = a**b, a if a else 1e-12
        return value, b * near ** (b - 1), value * np.log(abs(near))
    if step in (MIN, MAX):
        return (a, 1.0, 0.0) if (a <= b if step == MIN else a >= b) else (b, 0.0, 1.0)
    if step == ABS:
        return abs(a), 1.0 if a >= 0 else -1.0, 0.0
    if step == EXP:
        return np.exp(a), np.exp(a), 0.0
    if step == LOG:
        return np.log(a), 1 / a, 0.0
    if step == SIN:
        return np.sin(a), np.cos(a), 0.0
    if step == COS:
        return np.cos(a), -np.sin(a), 0.0
    if step == ATAN:
        return np.arctan(a), 1 / (1 + a * a), 0.0
    return np.tanh(a), 1 - np.tanh(a) * np.tanh(a), 0.0


@extra()
def differentiate(m: Layout, w: Terms) -> None:
    """Pass the slopes of the rates by each step back to the parameters."""
    for k in range(len(m.chain)):
        w.jacobian[m.chain[k, 0]] += w.jacobian[m.chain[k, 1]] * w.partial[m.chain[k, 2]]
