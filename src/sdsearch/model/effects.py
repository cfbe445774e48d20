"""The ways in which parameters change the yields of a sample.

An effect holds all of a sample's variations of one kind, as arrays. Its `apply` is the slow,
plain definition that the kernels are tested against. A sample's effects come in this order:

1. `Morphing`, which changes the shape;
2. `Floor` and `Renormalisation`, in either order;
3. `BinFactors` and `BinShifts`, the MC statistics of single bins;
4. any number of `Normalisation`, `Factors` and `FormulaFactor`, which scale the result.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from sdsearch.arrays import Floats, Integers
from sdsearch.model.formulae import Formula, parameters_of, value_of
from sdsearch.model.interpolation import Interpolation, polynomial_exponential, polynomial_linear


@dataclass(frozen=True)
class Morphing:
    """Each parameter adds a shift to each bin."""

    parameters: Integers
    up: Floats
    """The change of the yield at +1, by parameter and bin."""
    down: Floats
    """The change of the yield at -1."""
    interpolation: Interpolation = polynomial_linear
    joins: Floats | float = 1.0
    """By parameter, the |alpha| at which the interpolation gives way to the extrapolation."""
    logarithmic: bool = False
    """Whether `up`, `down` and the shifts are those of the logarithm of the yield."""

    def apply(self, yields: Floats, point: Floats) -> Floats:
        joins = np.reshape(self.joins, (-1, 1))
        shifts = joins * self.interpolation(
            point[self.parameters, None] / joins, self.up, self.down
        )
        shift = shifts.sum(axis=0)
        return yields * np.exp(shift) if self.logarithmic else yields + shift


@dataclass(frozen=True)
class Floor:
    """No bin falls below a yield."""

    lowest: float
    parameters: ClassVar[Integers] = np.empty(0, np.intp)

    def apply(self, yields: Floats, point: Floats) -> Floats:
        return np.maximum(yields, self.lowest)


@dataclass(frozen=True)
class Renormalisation:
    """The bins are scaled to a fixed sum."""

    total: float
    parameters: ClassVar[Integers] = np.empty(0, np.intp)

    def apply(self, yields: Floats, point: Floats) -> Floats:
        return yields * (self.total / yields.sum())


@dataclass(frozen=True)
class BinFactors:
    """Some bins are each multiplied by a parameter of their own, over a number of MC events."""

    bins: Integers
    parameters: Integers
    events: Floats

    def apply(self, yields: Floats, point: Floats) -> Floats:
        yields = yields.copy()
        yields[self.bins] *= point[self.parameters] / self.events
        return yields


@dataclass(frozen=True)
class BinShifts:
    """Some bins each gain a parameter of their own times an error. `BinFactors` has other bins."""

    bins: Integers
    parameters: Integers
    errors: Floats

    def apply(self, yields: Floats, point: Floats) -> Floats:
        yields = yields.copy()
        yields[self.bins] += point[self.parameters] * self.errors
        return yields


@dataclass(frozen=True)
class Normalisation:
    """Each parameter scales all bins by a factor that is 1 where the parameter is 0."""

    parameters: Integers
    up: Floats
    """The factor at +1, by parameter."""
    down: Floats
    """The factor at -1."""
    interpolation: Interpolation = polynomial_exponential

    def apply(self, yields: Floats, point: Floats) -> Floats:
        return yields * self.interpolation(point[self.parameters], self.up, self.down).prod()


@dataclass(frozen=True)
class Factors:
    """Each bin is multiplied by the values of some parameters."""

    parameters: Integers
    """By factor and bin. A factor on the whole sample has one parameter all along its row."""

    def apply(self, yields: Floats, point: Floats) -> Floats:
        return yields * point[self.parameters].prod(axis=0)


@dataclass(frozen=True)
class FormulaFactor:
    """All bins are multiplied by a formula of parameters."""

    formula: Formula

    @property
    def parameters(self) -> Integers:
        return np.array(sorted(parameters_of(self.formula)), np.intp)

    def apply(self, yields: Floats, point: Floats) -> Floats:
        return yields * value_of(self.formula, point)


Scaling = Normalisation | Factors | FormulaFactor
Effect = Morphing | Floor | Renormalisation | BinFactors | BinShifts | Scaling
