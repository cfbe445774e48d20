"""A likelihood as a list of elementary operations, with its gradient by the chain rule.

Plain Python formulae on `Node`s record the list, so a likelihood reads as it does on paper.
"""

import math

import numba
import numpy as np

MULTIPLY_ADD, DIVIDE, EXP, LOG, SQRT, MAXIMUM, INSIDE, POISSON = range(8)
IMPOSSIBLE = 1e9
"""Stands for an infinite NLL. It slopes towards positive rates, so that a fit can find them."""


class Node:
    def __init__(self, tape, index):
        self.tape, self.index = tape, index

    def __add__(self, other):
        return self.tape.record(MULTIPLY_ADD, self, 1.0, other)

    def __mul__(self, other):
        return self.tape.record(MULTIPLY_ADD, self, other)

    def __sub__(self, other):
        return self.tape.record(MULTIPLY_ADD, other, -1.0, self)

    def __truediv__(self, other):
        return self.tape.record(DIVIDE, self, other)

    __radd__, __rmul__ = __add__, __mul__
    __array_ufunc__ = None


class Tape:
    """Parameters and data are looked up by name. The last operation's result is the NLL."""

    def __init__(self):
        self.values, self.operations, self.total = [], [], 0.0
        self.parameters, self.data, self.ranges, self._recorded = {}, {}, {}, {}

    def _node(self, value=0.0):
        self.values.append(float(value))
        return Node(self, len(self.values) - 1)

    def record(self, operation, a, b=0.0, c=0.0):
        indices = tuple(x.index if isinstance(x, Node) else self._constant(x) for x in (a, b, c))
        if (key := (operation, *indices)) not in self._recorded:
            self._recorded[key] = self._node()
            self.operations.append((*key, self._recorded[key].index))
        return self._recorded[key]

    def _constant(self, value):
        if value not in self._recorded:
            self._recorded[value] = self._node(value)
        return self._recorded[value].index

    def free(self, name, start=1.0, low=0.0, high=np.inf, width=np.inf):
        if name not in self.parameters:
            self.parameters[name], self.ranges[name] = self._node(), [start, low, high, width]
        return self.parameters[name]

    def normal(self, name, mean=0.0, sigma=1.0, low=-np.inf, high=np.inf):
        """A parameter with a normal constraint."""
        if name not in self.parameters:
            self.data[name] = self._node()
            pull = self.free(name, mean, low, high, sigma) - self.data[name]
            self.total = self.record(MULTIPLY_ADD, pull * pull, 0.5 / sigma**2, self.total)
        return self.parameters[name]

    def gamma(self, name, tau, start=1.0):
        """A parameter with a Poisson constraint."""
        if name not in self.parameters:
            self.count(name, self.free(name, start, width=(start / tau) ** 0.5) * tau)
        return self.parameters[name]

    def count(self, name, rate):
        self.data[name] = self._node()
        self.total = self.record(POISSON, rate, self.data[name], self.total)

    def polynomial(self, x, coefficients):
        """With the highest power first."""
        value = coefficients[0]
        for coefficient in coefficients[1:]:
            value = self.record(MULTIPLY_ADD, value, x, coefficient)
        return value

    def size(self, x):
        return self.record(MAXIMUM, x, x * -1.0)

    def exp(self, x):
        return self.record(EXP, x)

    def maximum(self, x, y):
        return self.record(MAXIMUM, x, y)

    def where_inside(self, x, inside, outside):
        """`inside` where |x| < 1."""
        return self.record(INSIDE, x, inside, outside)


@numba.njit(cache=True, error_model="numpy")
def differentiate(operations, values, partials, slopes):
    """Returns the NLL, and leaves its derivative by every node in `slopes`."""
    for i in range(len(operations)):
        kind = operations[i, 0]
        a, b, c = values[operations[i, 1]], values[operations[i, 2]], values[operations[i, 3]]
        by_b = by_c = 0.0
        if kind == MULTIPLY_ADD:
            value, by_a, by_b, by_c = a * b + c, b, a, 1.0
        elif kind == POISSON:
            by_c = 1.0
            if b == 0:
                value, by_a = c + max(a, 0.0), 1.0 * (a > 0)
            elif a > 1e-100:
                value, by_a = c + (a - b + b * math.log(b / a)), 1 - b / a
            else:
                value, by_a = c + IMPOSSIBLE * (1 - a), -IMPOSSIBLE
        elif kind == MAXIMUM:
            value, by_a, by_b = max(a, b), 1.0 * (a > b), 1.0 * (a <= b)
        elif kind == INSIDE:
            value, by_a, by_b, by_c = (b, 0.0, 1.0, 0.0) if abs(a) < 1 else (c, 0.0, 0.0, 1.0)
        elif kind == EXP:
            value = by_a = math.exp(a)
        elif kind == DIVIDE:
            value, by_a, by_b = a / b, 1 / b, -a / b**2
        elif kind == LOG:
            value, by_a = math.log(a), 1 / a
        else:
            value = math.sqrt(a)
            by_a = 0.5 / value if a > 0 else 0.0
        values[operations[i, 4]] = value
        partials[i, 0], partials[i, 1], partials[i, 2] = by_a, by_b, by_c
    slopes[:] = 0
    slopes[operations[-1, 4]] = 1
    for i in range(len(operations) - 1, -1, -1):
        slope = slopes[operations[i, 4]]
        for j in range(3):
            slopes[operations[i, j + 1]] += slope * partials[i, j]
    return values[operations[-1, 4]]
