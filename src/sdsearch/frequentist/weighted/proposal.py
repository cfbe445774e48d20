"""Where weighted toys are drawn, and their weights under each hypothesis.

A row of data is a set of independent Poisson and normal numbers, so a hypothesis is just its row
of means m. These form an exponential family. With the natural parameter eta = ln m for a Poisson
datum, and m / sigma**2 for a normal one,

    ln p(x | m) - ln p(x | m0) = (x - m0) . (eta - eta0) - KL(m0 || m),

where KL is the Kullback-Leibler divergence. So a likelihood ratio is one dot product.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sdsearch.arrays import Floats, Integers
from sdsearch.engines.sampling import draw_noise, shaped
from sdsearch.frequentist.weighted.dealing import draw_distinct, log_poisson
from sdsearch.model.model import Model
from sdsearch.model.two_sided import TwoSided

EMPTY = 1e-300
"""Stands in for a Poisson mean of zero, whose logarithm has to stay finite."""
FEW_EVENTS = 0.02
"""Directions take the logarithm of no smaller a mean, so that an empty bin does not rule them."""
_STEPS, _EIGHTHS = np.concatenate([[0], 4.0 ** np.arange(-20, 21)]), np.linspace(0, 1, 9)


@dataclass(frozen=True)
class Family:
    """The distributions of rows of data."""

    widths: Floats
    """The standard deviation of each normal datum, and zero for each Poisson one."""
    two_sided: TwoSided = field(default_factory=TwoSided)
    """Data that are not quite normal. They are drawn as normal, and the weights allow for it."""

    @classmethod
    def of(cls, model: Model) -> "Family":
        return cls(model.data_widths, model.constraints.two_sided)

    def natural_difference(self, means: Floats, base: Floats, least: float = EMPTY) -> Floats:
        """eta - eta0."""
        normal = self.widths > 0
        poisson = np.log(np.maximum(means, least)) - np.log(np.maximum(base, least))
        return np.where(normal, (means - base) / np.where(normal, self.widths, 1) ** 2, poisson)

    def direction(self, means: Floats, base: Floats) -> Floats:
        """The tilt that leads from `base` towards `means`."""
        return self.natural_difference(means, base, FEW_EVENTS)

    def divergence(self, means: Floats, base: Floats) -> Floats:
        """KL(means || base), which is Z**2 / 2 for hypotheses that lie Z sigma apart."""
        slope, shift = self.natural_difference(means, base), means - base
        return np.where(self.widths > 0, slope * shift / 2, means * slope - shift).sum(axis=-1)

    def distance(self, means: Floats, base: Floats) -> Floats:
        """Z, in standard deviations of `base`."""
        return np.sqrt(2 * self.divergence(means, base).clip(min=0))

    def log_ratios(self, data: Floats, means: Floats, base: Floats) -> Floats:
        """ln p(x | m) - ln p(x | base), by row of `means` and row of `data`."""
        slopes = self.natural_difference(means, base)
        ratios = slopes @ data.T
        ratios -= (slopes @ base + self.divergence(base, means))[:, None]
        return ratios

    def deviations(self, means: Floats) -> Floats:
        """A scale for each datum: its standard deviation, but at least half an event."""
        return np.where(self.widths > 0, self.widths, np.sqrt(np.maximum(means, 0.25)))

    def moved(self, base: Floats, step: Floats) -> Floats:
        """The means with the natural parameter eta0 + `step`."""
        counts = base * np.exp(step.clip(-50, 50))
        return np.where(self.widths > 0, base + step * self.widths**2, counts)

    def tilted(
        self, base: Floats, directions: Floats, divergence: float, advances: ArrayLike = np.inf
    ) -> Floats:
        """The means with the natural parameter eta0 + t * direction, for some t >= 0, by direction.

        t grows until the `divergence` from `base` is reached, or until (means - base) . direction
        reaches its advance. Counts cannot fall below zero, so t also stops where nearly all of the
        possible divergence is used up.
        """
        rows, is_count = np.atleast_2d(directions), self.widths == 0
        spreads, counts = np.square(rows) @ self.widths**2, base[is_count]
        slopes, index = rows[:, None, is_count], np.arange(len(rows))
        steps = np.tile(_STEPS, (len(rows), 1))
        for round_ in range(4):  # Each round divides the last round's step by eight.
            logs = (steps[..., None] * slopes).clip(-50, 50)
            gains = np.expm1(logs)
            divergences = (gains * logs + logs - gains) @ counts + steps**2 * spreads[:, None] / 2
            if not round_:
                wanted = np.minimum(divergence, 0.95 * divergences[:, -1:])
            advanced = (gains * slopes) @ counts + steps * spreads[:, None]
            first = ((divergences >= wanted) | (advanced >= np.reshape(advances, (-1, 1)))).argmax(
                1
            )
            low, high = steps[index, np.maximum(first - 1, 0), None], steps[index, first, None]
            steps = low * (1 - _EIGHTHS) + high * _EIGHTHS
        return self.moved(base, high * rows).reshape(directions.shape)


class Components(NamedTuple):
    """Some distributions that toys are drawn from, by component and datum."""

    means: Floats
    stretches: Floats
    """How many times its own standard deviation each normal datum is drawn with."""

    @classmethod
    def joined(cls, *parts: "Floats | Components") -> "Components":
        """Plain rows of means are not stretched."""
        each = [p if isinstance(p, Components) else cls(p, np.ones_like(p)) for p in parts]
        return cls(np.vstack([c.means for c in each]), np.vstack([c.stretches for c in each]))


@dataclass(frozen=True)
class Mixture:
    """Each toy comes from one of several hypotheses, at random.

    A toy's weight under a hypothesis is its probability there over its probability in the mixture
    (the balance heuristic; compare Berns, arXiv:2303.11290). If the hypothesis is in the mixture
    with the share a, no weight exceeds 1 / a (Hesterberg, Technometrics 37 (1995) 185).
    """

    family: Family
    components: Components
    shares: Floats

    @classmethod
    def of(cls, family: Family, *groups: tuple[float, Floats | Components]) -> "Mixture":
        """Each group has a share, which its components split evenly."""
        parts = [Components.joined(part) for _, part in groups]
        sizes = np.array([len(part.means) for part in parts])
        shares = np.repeat([share for share, _ in groups] / sizes, sizes)
        return cls(family, Components.joined(*parts), shares / shares.sum())

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        sizes = rng.multinomial(count, self.shares)
        return self._shaped(draw_noise(self.family.widths > 0, count, rng), sizes, rng)

    def blocks(self, count: int, rows: int, rng: np.random.Generator) -> Iterator[Floats]:
        """`count` toys, at most `rows` at a time, and one component after the other."""
        ends = np.append(0, rng.multinomial(count, self.shares).cumsum())
        for first in range(0, count, rows):
            sizes = np.diff(ends.clip(first, first + rows))
            yield self._shaped(draw_noise(self.family.widths > 0, sizes.sum(), rng), sizes, rng)

    def sketch(self, count: int, rng: np.random.Generator) -> Floats:
        """Toys for plans only. They are cheaper, as all sketches share their noise."""
        noise = _shared_noise((self.family.widths > 0).tobytes(), count).copy()
        return self._shaped(noise, rng.multinomial(count, self.shares), rng)

    def _shaped(self, noise: Floats, sizes: Integers, rng: np.random.Generator) -> Floats:
        means, stretches = self.components
        return shaped(noise, means, self.family.widths * stretches, sizes, rng)

    def draw_distinct(self, count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """The different rows among `count` toys that are only counts, and the copies of each."""
        return draw_distinct(self.components.means, rng.multinomial(count, self.shares), rng)

    def log_probabilities(self, counts: Floats) -> Floats:
        """Of each row, if all its data are Poisson counts."""
        return self.log_density(counts) + log_poisson(counts, self._centre).sum(axis=1)

    def log_weights(
        self, data: Floats, hypotheses: Floats, density: Floats | None = None
    ) -> Floats:
        """By hypothesis and toy. `density` is the `log_density` of the data, if that is known."""
        ratios = self.family.log_ratios(data, hypotheses, self._centre)
        if two_sided := self.family.two_sided:
            ratios += np.log([two_sided.weights(data, row) + EMPTY for row in hypotheses])
        return ratios - (self.log_density(data) if density is None else density)

    def log_density(self, data: Floats) -> Floats:
        """Of each toy in the mixture, over that at the mixture's mean."""
        family, (means, stretches) = self.family, self.components
        ratios = family.log_ratios(data, means, self._centre)
        for k in np.flatnonzero((stretches != 1).any(axis=1)):
            wide = np.flatnonzero((stretches[k] != 1) & (family.widths > 0))
            gains = (1 - stretches[k, wide] ** -2) / family.widths[wide] ** 2 / 2
            ratios[k] += (data[:, wide] - means[k, wide]) ** 2 @ gains
            ratios[k] -= np.log(stretches[k, wide]).sum()
        largest = ratios.max(axis=0)
        ratios -= largest
        return largest + np.log(self.shares @ np.exp(ratios, out=ratios))

    @cached_property
    def _centre(self) -> Floats:
        return self.shares @ self.components.means


@lru_cache(2)
def _shared_noise(is_normal: bytes, count: int) -> Floats:
    return draw_noise(np.frombuffer(is_normal, bool), count, np.random.default_rng(0))
