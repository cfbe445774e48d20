"""The parameters of a model, and the constraint terms on them."""

from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np

from sdsearch.arrays import Flags, Floats, Integers
from sdsearch.model.two_sided import TwoSided


class Kind(StrEnum):
    """What a parameter stands for. Impacts are grouped by this unless the user has groups."""

    SYSTEMATIC = "Systematics"
    MC_STATISTICS = "MC statistics"
    FREE_FACTOR = "Free factors"


@dataclass(frozen=True)
class Parameters:
    """Every field has one entry per parameter."""

    names: list[str]
    families: list[str]
    """The name that a set of per-bin parameters shares. Any other parameter has its own name."""
    kinds: list[Kind]
    descriptions: list[str]
    """What the file calls the type of each parameter. It is only ever shown."""
    start: Floats
    """Where a fit may begin, and the value of a fixed parameter."""
    bounds: Floats
    """Lower and upper. Where the file states none they are infinite, or zero below a factor."""
    stated: Flags
    """Whether the file itself gave the lower and the upper bound."""
    fixed: Flags

    def __len__(self) -> int:
        return len(self.names)

    @property
    def per_bin(self) -> Flags:
        return np.not_equal(self.names, self.families)

    def named(self, name: str) -> Integers:
        """The parameter with this name, or else all those of the family with this name."""
        if name in self.names:
            return np.array([self.names.index(name)])
        return np.flatnonzero(np.equal(self.families, name))


@dataclass(frozen=True)
class Constraints:
    """The terms that auxiliary measurements add to the likelihood, at most one per parameter.

    A normal term is Gaus(a | theta, sigma) and a Poisson term is Pois(a | tau * theta), where a is
    the auxiliary datum. Every array has one entry per term, in the order of the parameters.
    """

    parameters: Integers
    is_poisson: Flags
    scale: Floats
    """sigma or tau. Of the two sigmas of a two-sided term, it is the larger."""
    auxdata: Floats
    two_sided: TwoSided = field(default_factory=TwoSided)

    def __len__(self) -> int:
        return len(self.parameters)

    @property
    def factors(self) -> Floats:
        """The mean of each auxiliary datum is this times its parameter."""
        return np.where(self.is_poisson, self.scale, 1.0)

    @property
    def widths(self) -> Floats:
        """The standard deviation that each term gives its parameter. No count is taken as one."""
        counts = np.where(self.auxdata > 0, self.auxdata, 1)
        return np.where(self.is_poisson, np.sqrt(counts) / self.scale, self.scale)
