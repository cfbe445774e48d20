"""Priors on the POI. Each is flat in some power or the logarithm of it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from sdsearch.arrays import Floats

PriorName = Literal["flat", "inverse-sqrt", "log-uniform"]
POWERS = {"flat": 1.0, "inverse-sqrt": 0.5, "log-uniform": 0.0}


@dataclass(frozen=True)
class Prior:
    name: PriorName = "flat"
    minimum: float = 0.0
    """Where it begins. The log-uniform prior has no proper posterior unless this is positive."""
    minimum_is_default: bool = False

    def flatten(self, mu: Floats) -> Floats:
        """The variable in which the prior is flat."""
        power = POWERS[self.name]
        return mu**power if power else np.log(mu)

    @property
    def edge(self) -> float:
        """The value of that variable at which the prior begins."""
        return float(self.flatten(np.array(self.minimum)))

    def poi(self, flat: Floats) -> Floats:
        """The inverse of `flatten`."""
        power = POWERS[self.name]
        return flat ** (1 / power) if power else np.exp(flat)

    def slope(self, mu: Floats) -> Floats:
        """The derivative of the POI by the flat variable, at `mu`."""
        power = POWERS[self.name]
        return mu ** (1 - power) / (power or 1)
