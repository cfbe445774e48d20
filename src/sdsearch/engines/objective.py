"""The likelihood that a batch of fits minimises, and what its shape says about where to start."""

from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from sdsearch.arrays import Flags, Floats, Integers
from sdsearch.engines.evaluation import Evaluator
from sdsearch.engines.jumps import Jump, jumps_of
from sdsearch.engines.reshaping import reshapings
from sdsearch.kernels.layout import Layout
from sdsearch.model.model import Model

FAR_PULLS = (2.7, -2.7)
"""About the farthest that a minimum can afford to pull one parameter."""


@lru_cache(64)
def normal_noise(rows: int, columns: int, seed: int) -> Floats:
    """Always the same numbers, so that a fit does not depend on the batch that it is in."""
    return np.random.default_rng([rows, seed]).standard_normal((rows, columns))


@dataclass(frozen=True)
class Objective:
    model: Model
    layout: Layout
    evaluator: Evaluator
    bounds: Floats
    poi: int
    typical: Floats
    """The nominal point, with the POI at a size that the data can see."""
    is_cheap: bool
    """Whether a toy can afford the full search. If so, no missed minimum is tolerated."""
    matrices: dict[bytes, Any] = field(default_factory=dict)
    """Factorised Newton matrices, by the mask of held parameters."""

    @cached_property
    def free(self) -> Flags:
        return self.bounds[:, 0] < self.bounds[:, 1]

    @cached_property
    def free_factors(self) -> Flags:
        """The parameters that have no constraint term and are not fixed."""
        return np.isinf(self.model.widths) & self.free

    @cached_property
    def factors(self) -> Flags:
        """The parameters that are not fixed and not those of an interpolation."""
        factors = self.free.copy()
        factors[self.layout.interpolated] = False
        return factors

    @cached_property
    def _products(self) -> list[Integers]:
        """The free factors of each sample."""
        used = [
            np.concatenate([np.empty(0, np.intp), *(e.parameters.ravel() for e in sample.effects)])
            for channel in self.model.channels
            for sample in channel.samples
        ]
        return [np.unique(acting[self.free_factors[acting]]) for acting in used]

    @cached_property
    def multiplied(self) -> Flags:
        """The free factors that act on a sample together with another, as in the ABCD method."""
        multiplied, families = np.zeros(len(self.bounds), bool), self.model.parameters.families
        for acting in self._products if self.free_factors.sum() > 1 else []:
            multiplied[acting] |= len({families[p] for p in acting.tolist()}) > 1
        return multiplied

    @cached_property
    def switches(self) -> Flags:
        """The free factors, but the POI, that at zero leave another one with no effect at all."""
        switches, families = (
            np.zeros(len(self.bounds), bool),
            np.array(self.model.parameters.families),
        )
        for family in set(families[self.multiplied]):
            samples = [acting for acting in self._products if family in families[acting]]
            shared = set.intersection(*(set(families[acting]) for acting in samples)) - {family}
            switches |= np.isin(families, list(shared))
        return switches & self.background_factors

    @cached_property
    def per_bin(self) -> Flags:
        return self.model.parameters.per_bin

    @cached_property
    def background_factors(self) -> Flags:
        return self.free_factors & (np.arange(len(self.bounds)) != self.poi)

    @cached_property
    def jumps(self) -> tuple[Jump, ...]:
        whole_factors = (self.free_factors & ~self.per_bin) | (
            np.arange(len(self.bounds)) == self.poi
        )
        (cells,) = self.evaluator(self.bounds, self.typical, self.model.data, "cells").cells
        known = self.model, self.typical, cells
        return (
            *jumps_of(*known, self.background_factors & ~self.per_bin),
            *reshapings(*known, whole_factors, self.poi),
        )

    @cached_property
    def inversions(self) -> list[tuple[Integers, Floats]]:
        """Parameters and values: a far pull, and zero for the per-bin factors of the cells that it
        makes negative, if there are any."""
        layout, shifted = self.layout, self.layout.interpolated.astype(np.intp).repeat(2)
        points, pulls = np.tile(self.typical, (len(shifted), 1)), np.resize(FAR_PULLS, len(shifted))
        points[np.arange(len(shifted)), shifted] = pulls
        cells = self.evaluator(self.bounds, points, self.model.data, "cells").cells
        owners = np.arange(len(layout.cell_bin)).repeat(np.diff(layout.factor_start))
        found = []
        for parameter, pull, yields in zip(shifted, pulls, cells, strict=True):
            acting = layout.factor_value[((yields < 0) & (layout.cell_nominal > 0))[owners]]
            if len(factors := np.intersect1d(acting, np.flatnonzero(self.per_bin & self.factors))):
                found.append((np.append(factors, parameter), np.append(0.0 * factors, pull)))
        return found

    def scattered(self, count: int, seed: int = 0, wide: bool = False) -> Floats:
        """Random points around the typical one, with spreads from 0.5 to 2 prior widths.

        A factor is scattered in its logarithm, and a free one counts as having a width of 1.5.
        If `wide`, those in products count as having 4, since their other minima lie far out.
        """
        typical, widths = self.typical, self.model.widths
        noise = normal_noise(count, len(typical), seed) * 2 ** np.linspace(-1, 1, count)[:, None]
        spreads = widths.clip(0, 1.5)
        if wide:
            spreads[self.multiplied & self.background_factors] = 4
        factors = np.where(typical == 0, 1, typical) * np.exp(noise * spreads)
        additive = (self.bounds[:, 0] < 0) & (np.isfinite(widths) | (typical == 0))
        additive[self.layout.interpolated] = True
        return np.where(additive, typical + noise * np.where(np.isinf(widths), 1, widths), factors)
