"""Arithmetic on parameters, held as a tree."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sdsearch.arrays import Floats

OPERATIONS: dict[str, Callable[..., float]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "pow": np.power,
    "min": np.minimum,
    "max": np.maximum,
    "abs": np.abs,
    "exp": np.exp,
    "log": np.log,
    "sin": np.sin,
    "cos": np.cos,
    "atan": np.arctan,
    "tanh": np.tanh,
}
"""The plain definitions. `kernels.formulae` has their twins, with slopes."""


@dataclass(frozen=True)
class Variable:
    parameter: int


@dataclass(frozen=True)
class Operation:
    name: str
    operands: tuple["Formula", ...]


Formula = float | Variable | Operation


def value_of(formula: Formula, point: Floats) -> float:
    """It is NaN or infinite where the formula is not defined."""
    match formula:
        case Variable(parameter):
            return float(point[parameter])
        case Operation(name, operands):
            with np.errstate(all="ignore"):
                return float(OPERATIONS[name](*(value_of(each, point) for each in operands)))
    return formula


def parameters_of(formula: Formula) -> set[int]:
    match formula:
        case Variable(parameter):
            return {parameter}
        case Operation(_, operands):
            return set().union(*map(parameters_of, operands))
    return set()
