"""The regions of a search, and the samples that fill them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from sdsearch.arrays import Floats, Integers
from sdsearch.model.effects import BinFactors, BinShifts, Effect, Factors, Scaling

Role = Literal["signal", "control", "validation", "discovery", "auxiliary"]
"""An auxiliary channel holds a Poisson MC-statistics term, so its counts are not events."""


@dataclass(frozen=True)
class Sample:
    name: str
    nominal: Floats
    effects: tuple[Effect, ...] = ()
    """They act one after another, in the order that `model.effects` lays down."""

    def yields(self, point: Floats) -> Floats:
        yields = self.nominal
        for effect in self.effects:
            yields = effect.apply(yields, point)
        return yields

    def scale(self, point: Floats) -> Floats:
        """The product of the effects that scale the sample, in each bin."""
        scale = np.ones(len(self.nominal))
        for effect in self.effects:
            if isinstance(effect, Scaling):
                scale = effect.apply(scale, point)
        return scale

    def is_scaled_by(self, parameter: int) -> bool:
        """A sample is signal if the parameter of interest scales it."""
        return any(isinstance(e, Factors) and parameter in e.parameters for e in self.effects)


@dataclass(frozen=True)
class PooledErrors:
    """Some bins each gain x * sigma, with one parameter x for the MC statistics of all samples.

    sigma**2 is the sum over the samples of (scale * error)**2. It follows the effects that scale a
    sample, and not its morphing. This is Conway's form (arXiv:1103.0354) of the method of Barlow
    and Beeston.
    """

    bins: Integers
    parameters: Integers
    errors: Floats
    """By sample, and by each of `bins`."""

    def shares(self, scales: Floats, point: Floats) -> Floats:
        """x * sigma, divided among the samples in proportion to their variances."""
        variances = (scales[:, self.bins] * self.errors) ** 2
        sigma = np.sqrt(variances.sum(axis=0))
        return point[self.parameters] * variances / np.where(sigma > 0, sigma, 1)


@dataclass(frozen=True)
class Channel:
    name: str
    samples: tuple[Sample, ...]
    observed: Floats
    role: Role | None = None
    """None if the file does not say."""
    edges: tuple[float, ...] | None = None
    label: str | None = None
    pooled: PooledErrors | None = None
    floor: float = -np.inf
    """The least total yield of a bin."""

    def sample_yields(self, point: Floats) -> Floats:
        """By sample and bin, with each sample's share of any pooled error."""
        yields = np.array([sample.yields(point) for sample in self.samples])
        if self.pooled:
            scales = np.array([sample.scale(point) for sample in self.samples])
            yields[:, self.pooled.bins] += self.pooled.shares(scales, point)
        return yields

    def yields(self, point: Floats) -> Floats:
        """The sum of the samples in each bin. Without a floor it can be negative."""
        return np.maximum(self.sample_yields(point).sum(axis=0), self.floor)

    @property
    def parameters(self) -> Integers:
        """The parameters that change this channel's yields."""
        used = [effect.parameters.ravel() for sample in self.samples for effect in sample.effects]
        pooled = self.pooled.parameters if self.pooled else np.empty(0, np.intp)
        return np.unique(np.concatenate([pooled, *used]))

    def bin_parameters(self) -> Iterator[tuple[int, int]]:
        """Each (parameter, bin) of the effects that can give a bin a parameter of its own."""
        for effect in (self.pooled, *(e for sample in self.samples for e in sample.effects)):
            if isinstance(effect, PooledErrors | BinFactors | BinShifts):
                yield from zip(effect.parameters.tolist(), effect.bins.tolist(), strict=True)
            elif isinstance(effect, Factors):
                yield from ((int(p), b) for (_, b), p in np.ndenumerate(effect.parameters))
