"""The regions of a search, and the samples that fill them."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from sdsearch.arrays import Floats, Integers
from sdsearch.model.effects import Effect, Factors

Role = Literal["signal", "control", "validation", "auxiliary"]
"""An auxiliary channel holds a Poisson MC-statistics term, so its counts are not events."""


@dataclass(frozen=True)
class Sample:
    name: str
    nominal: Floats
    effects: tuple[Effect, ...] = ()
    """They act in this order, and a morphing comes first."""

    def yields(self, point: Floats) -> Floats:
        yields = self.nominal
        for effect in self.effects:
            yields = effect.apply(yields, point)
        return yields

    def is_scaled_by(self, parameter: int) -> bool:
        """A sample is signal if the parameter of interest scales it."""
        return any(isinstance(e, Factors) and parameter in e.parameters for e in self.effects)


@dataclass(frozen=True)
class Channel:
    name: str
    samples: tuple[Sample, ...]
    observed: Floats
    role: Role | None = None
    """None if the file does not say."""
    edges: tuple[float, ...] | None = None
    label: str | None = None

    def yields(self, point: Floats) -> Floats:
        """The sum of the samples in each bin. It can be negative."""
        return np.sum([sample.yields(point) for sample in self.samples], axis=0)

    @property
    def parameters(self) -> Integers:
        """The parameters that change this channel's yields."""
        used = [effect.parameters.ravel() for sample in self.samples for effect in sample.effects]
        return np.unique(np.concatenate([np.empty(0, np.intp), *used]))
