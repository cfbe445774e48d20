"""The ways in which parameters change the yields of a sample.

An effect holds all of a sample's variations of one kind, as arrays. Its `apply` is the slow,
plain definition that the kernels are tested against.
"""

from dataclasses import dataclass

from sdsearch.arrays import Floats, Integers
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

    def apply(self, yields: Floats, point: Floats) -> Floats:
        shifts = self.interpolation(point[self.parameters, None], self.up, self.down)
        return yields + shifts.sum(axis=0)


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


Effect = Morphing | Normalisation | Factors
