"""Turns formulae into the steps that `kernels.formulae` takes."""

from collections.abc import Iterable, Iterator

from sdsearch.kernels.formulae import CONSTANT, STEPS
from sdsearch.model.formulae import Formula, Operation, Variable


class Steps:
    """A *value* is the index of a parameter, or the number of parameters plus that of a step."""

    def __init__(self, n_parameters: int) -> None:
        self._first = n_parameters
        self._values: dict[tuple[int, tuple[int, ...], float], int] = {}
        self._operands: list[tuple[int, ...]] = []

    def add(self, formula: Formula) -> int:
        """The value that holds a formula. What formulae have in common is worked out once."""
        match formula:
            case Variable(parameter):
                return parameter
            case Operation(name, operands):
                step = STEPS.index(name), tuple(map(self.add, operands)), 0.0
            case constant:
                step = CONSTANT, (), constant
        if step not in self._values:
            self._values[step] = self._first + len(self._operands)
            self._operands.append(step[1])
        return self._values[step]

    def table(self) -> list[tuple[float, ...]]:
        """For each step: the operation, two operands, and the constant."""
        return [(step, *(*inputs, 0, 0)[:2], constant) for step, inputs, constant in self._values]

    def chain(self, values: Iterable[int]) -> Iterator[tuple[int, int, int]]:
        """(operand, step, partial slope) for all that these values depend on, last step first."""
        wanted = set(values)
        while (value := max(wanted, default=-1)) >= self._first:
            wanted.remove(value)
            step = value - self._first
            for side, operand in enumerate(self._operands[step]):
                if operand < self._first or self._operands[operand - self._first]:
                    wanted.add(operand)
                    yield operand, value, 2 * step + side
