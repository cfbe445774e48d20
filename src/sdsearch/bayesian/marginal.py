"""The Bayesian limits of many data sets: by importance sampling where it works, else by emcee."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from sdsearch.arrays import Flags, Floats
from sdsearch.bayesian.chain import Criteria, Sampler
from sdsearch.bayesian.ensemble import Ensemble
from sdsearch.bayesian.importance import LEAST_EFFECTIVE, importance_limits
from sdsearch.bayesian.improper import level_directions
from sdsearch.bayesian.laplace import Laplace, approximate
from sdsearch.bayesian.modes import FEW_MODES, Modes, find_modes
from sdsearch.bayesian.posterior import Posterior
from sdsearch.bayesian.priors import Prior
from sdsearch.bayesian.profile import reach
from sdsearch.bayesian.space import Space


class Attempt(NamedTuple):
    """One try at importance sampling. A data set that fails its checks goes on to the next."""

    draws: int
    nodes: int
    rise: float
    """Of the profiled NLL at the last node, for a 95 % limit."""
    error: float
    """The greatest relative error, as a multiple of the precision."""


ATTEMPTS = (Attempt(128, 13, 7.0, 0.5), Attempt(1024, 17, 9.0, 1.0), Attempt(4096, 25, 12.0, 1.0))
MOST_FOR_IMPORTANCE = 40
"""With more parameters than this, importance weights are too uneven to be trusted."""
LOWER_REACH = 1.3
"""The nodes extend this many times as far below the mode as above it."""
SCATTERED_STARTS = 4
IMPORTANCE_BARRIER, CHAIN_BARRIER = 0.05, 1.5
"""Modes count as separate if the NLL rises by this between them. A chain crosses a low barrier."""
WALKERS = 16
TOY_CRITERIA = Criteria(
    burn_in=2.5, length=5, r_hat=1.1, tail_samples=20, precision=0.05, most_steps=2000, every_parameter=False
)
"""At a precision of 0.01. The noise of single toys averages out, so their chains may be short. The
cap is a count and not a time, so that every machine gives up alike."""
SMALL_BONUS = 8
"""A small model gets this many times the samples: it comes to a chain only for its long tails."""
_CHAIN_BLOCK = 2**14
"""Coordinates of all the walkers that move together: few enough for the processor's cache."""


class ToyResults(NamedTuple):
    """By data set."""

    limit: Floats
    """Infinite where the data exclude no POI value. NaN where the posterior is improper in another
    parameter, or nothing converged."""
    error: Floats
    by_chain: Flags


@dataclass(frozen=True)
class Marginaliser:
    space: Space
    prior: Prior
    cl: float
    precision: float

    @property
    def is_small(self) -> bool:
        return self.space.size <= MOST_FOR_IMPORTANCE

    def limits(self, data: Floats, start: Floats, rng: np.random.Generator) -> ToyResults:
        """`start` is a point near which the data were drawn."""
        space, small = self.space, self.is_small
        unknown = np.full(len(data), np.nan)
        found = ToyResults(unknown, unknown.copy(), np.zeros(len(data), bool))
        with np.errstate(all="ignore"):
            barrier = IMPORTANCE_BARRIER if small else CHAIN_BARRIER
            modes = find_modes(space, data, start, SCATTERED_STARTS, barrier, rng)
            counts = modes.counts
            level, _ = level_directions(space, data, modes.points[:, 0])
            counts[level >= 0] = 0
            found.limit[level == space.poi] = np.inf
            for count in np.unique(counts[counts > 0]):
                rows = np.flatnonzero(counts == count)
                own = modes.first(rows, count)
                laplace = approximate(space, data[rows], own.points)
                if small and count <= FEW_MODES:
                    values = self._by_importance(data[rows], own, laplace, rng)
                    found.limit[rows], found.error[rows] = values
                left = np.flatnonzero(np.isnan(found.limit[rows]))
                found.by_chain[rows[left]] = True
                together = max(_CHAIN_BLOCK // (WALKERS * space.size), 1)
                for first in range(0, len(left), together):
                    some = left[first : first + together]
                    values = self._by_chain(data[rows[some]], laplace.take(some), rng)
                    found.limit[rows[some]], found.error[rows[some]] = values
        return found

    def _by_importance(
        self, data: Floats, modes: Modes, laplace: Laplace, rng: np.random.Generator
    ) -> Floats:
        """The limits and their errors. A limit that failed every attempt is NaN."""
        space, prior = self.space, self.prior
        posterior, gaussians = Posterior.around(space, data, laplace, Prior(), space.engine)
        values, rows = np.full((2, len(data)), np.nan), np.arange(len(data))
        efficiency = np.ones(len(data))
        for attempt in ATTEMPTS:
            rows = rows[efficiency[rows] * ATTEMPTS[-1].draws > LEAST_EFFECTIVE]
            if not len(rows):
                break
            # A higher level lies further out in the tail.
            rise = attempt.rise + max(np.log(0.05 / (1 - self.cl)), 0)
            minima, widths = modes.points[rows], laplace.widths[rows, :, -1]
            spans = reach(
                space,
                data[rows].repeat(minima.shape[1], axis=0),
                minima.reshape(widths.size, -1),
                (widths * rise).ravel() * 0.7,
                rise,
            ).reshape(widths.shape)
            peaks = np.maximum(minima[..., space.poi], prior.minimum)
            low = np.maximum((peaks - LOWER_REACH * spans).min(axis=1), prior.minimum)
            limit, error, efficiency[rows] = importance_limits(
                posterior.take(rows),
                gaussians.take(rows),
                (low, (peaks + spans).max(axis=1)),
                prior,
                self.cl,
                attempt.nodes,
                attempt.draws,
                rng,
            )
            passed = error < attempt.error * self.precision * limit
            values[:, rows[passed]] = limit[passed], error[passed]
            rows = rows[~passed]
        return values

    def _by_chain(self, data: Floats, laplace: Laplace, rng: np.random.Generator) -> Floats:
        """The limits and their errors. A limit whose chain did not converge is NaN."""
        space = self.space
        posterior, gaussians = Posterior.around(space, data, laplace, self.prior, space.engine)
        finer = (0.01 / self.precision) ** 2
        criteria = replace(
            TOY_CRITERIA,
            tail_samples=TOY_CRITERIA.tail_samples * finer * (SMALL_BONUS if self.is_small else 1),
            precision=TOY_CRITERIA.precision / finer**0.5,
            most_steps=TOY_CRITERIA.most_steps * max(finer, 1),
        )
        ensemble = Ensemble.start(posterior, gaussians, WALKERS, rng)
        values = np.full((2, len(data)), np.nan)
        for row, chain in Sampler(self.cl, criteria).run(ensemble).items():
            values[:, row] = chain.limit, chain.error
        return values
