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

    def flatten(self, mu: Floats) -> Floats:
        """The variable in which the prior is flat."""
        power = POWERS[self.name]
        return mu**power if power else np.log(mu)

    def poi(self, flat: Floats) -> Floats:
        """The inverse of `flatten`, and -1, which no bound admits, outside the prior's range."""
        power = POWERS[self.name]
        mu = np.sign(flat) * np.abs(flat) ** (1 / power) if power else np.exp(flat.clip(max=100))
        return np.where(mu >= self.minimum, mu, -1.0)
