"""The Bayesian limits of many data sets: by importance sampling where it works, else by emcee."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from sdsearch.arrays import Flags, Floats
from sdsearch.bayesian.chain import Chain, ChainRunner, Criteria
from sdsearch.bayesian.importance import LEAST_EFFECTIVE, importance_limits
from sdsearch.bayesian.improper import level_directions
from sdsearch.bayesian.laplace import Laplace, approximate
from sdsearch.bayesian.modes import FEW_MODES, Modes, find_modes
from sdsearch.bayesian.posterior import Posterior
from sdsearch.bayesian.priors import Prior
from sdsearch.bayesian.profile import reach
from sdsearch.bayesian.space import Space
from sdsearch.bayesian.walkers import Walkers
from sdsearch.engines.problem import Problem
from sdsearch.execution.jobs import generator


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
TRIALS = 8
"""How many times importance sampling is tried on the data set on which it is checked."""
LOWER_REACH = 1.3
"""The nodes extend this many times as far below the mode as above it."""
FIRST_REACH = 0.7
"""The first guess of how far the nodes extend, in widths of the POI per unit rise of the NLL."""
SCATTERED_STARTS = 4
IMPORTANCE_BARRIER, CHAIN_BARRIER = 0.05, 1.5
"""Modes count as separate if the NLL rises by this between them. A chain crosses a low barrier."""
SHORT = Criteria(
    walkers=8,
    burn_in=2,
    length=3,
    r_hat=1.2,
    tail_samples=8,
    precision=0.08,
    most_steps=500,
    every_parameter=False,
    replaces_stuck=True,
)
"""For the toys of a large model, at a precision of 0.01. Their noise averages out in the band. The
cap is a count of steps and not a time, so that every machine gives up alike."""
PATIENT = replace(SHORT, walkers=24, burn_in=3, tail_samples=12, most_steps=4000)
"""For a toy of a large model whose short chain failed."""
LONG = Criteria(
    walkers=24,
    burn_in=4,
    length=8,
    r_hat=1.1,
    tail_samples=100,
    precision=0.05,
    most_steps=8000,
    every_parameter=False,
)
"""For a toy of a small model, which needs a chain only if it has long tails or many modes."""
_CHAIN_BLOCK = 2**15
"""Coordinates of all the walkers that move together: few enough for the processor's cache."""


class MarginalLimits(NamedTuple):
    """By data set."""

    limit: Floats
    """Infinite where the data exclude no POI value. NaN where the posterior is improper in another
    parameter, or nothing converged."""
    error: Floats
    retried: Flags
    """Where the first method failed, and a long chain was run."""


@dataclass(frozen=True)
class Marginaliser:
    space: Space = field(repr=False)
    prior: Prior
    cl: float
    precision: float
    trusts_importance: bool = True
    """See `checked`."""

    @classmethod
    def of(cls, problem: Problem, prior: Prior) -> Self:
        space = Space(problem.compiled, problem.best.parameters[0], problem.scale)
        return cls(space, prior, problem.settings.cl, problem.settings.precision)

    @property
    def is_small(self) -> bool:
        return self.space.size <= MOST_FOR_IMPORTANCE

    @np.errstate(invalid="ignore")  # The limits may be infinite.
    def checked(self, problem: Problem, chain: Chain | None = None) -> Self:
        """Gives up importance sampling unless it agrees with emcee on the observed data.

        Its own checks cannot see a region that no draw reaches. An ABCD model with few events has
        one, where the signal replaces the background and the transfer factors grow.
        """
        if not self.is_small:
            return self
        copies, best = np.tile(problem.data, (TRIALS, 1)), problem.best.parameters[0]
        rng = generator(problem.settings.seed, "trials")
        found = self.limits(copies, best, rng)
        if chain:
            limit, variance = chain.limit, chain.error**2
        else:
            limits = replace(self, trusts_importance=False).limits(copies, best, rng).limit
            limit, variance = limits.mean(), limits.var(ddof=1) / TRIALS
        noise = np.sqrt(variance + found.limit.var(ddof=1) / TRIALS)
        agrees = abs(found.limit.mean() - limit) < max(3 * noise, self.precision / 2 * limit)
        return replace(self, trusts_importance=bool(agrees and not found.retried.any()))

    def limits(self, data: Floats, start: Floats, rng: np.random.Generator) -> MarginalLimits:
        """`start` is a point near which the data were drawn."""
        space, small = self.space, self.is_small
        first, second = (LONG, LONG) if small else (SHORT, PATIENT)
        unknown = np.full(len(data), np.nan)
        found = MarginalLimits(unknown, unknown.copy(), np.zeros(len(data), bool))
        with np.errstate(all="ignore"):
            barrier = IMPORTANCE_BARRIER if small else CHAIN_BARRIER
            modes = find_modes(space, data, start, SCATTERED_STARTS, barrier, self.cl, rng)
            counts = modes.counts
            level, _ = level_directions(space, data, modes.points[:, 0])
            counts[level >= 0] = 0
            found.limit[level == space.poi] = np.inf
            for count in np.unique(counts[counts > 0]):
                rows = np.flatnonzero(counts == count)
                own = modes.first(rows, count)
                laplace = approximate(space, data[rows], own.points)
                if small and self.trusts_importance and count <= FEW_MODES:
                    values = self._by_importance(data[rows], own, laplace, rng)
                else:
                    values = self._by_chains(data[rows], laplace, first, rng)
                found.limit[rows], found.error[rows] = values
                if len(left := np.flatnonzero(np.isnan(values[0]))):
                    values = self._by_chains(data[rows[left]], laplace.take(left), second, rng)
                    found.limit[rows[left]], found.error[rows[left]] = values
                    found.retried[rows[left]] = True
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
                widths.ravel() * FIRST_REACH * rise,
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

    def _by_chains(
        self, data: Floats, laplace: Laplace, criteria: Criteria, rng: np.random.Generator
    ) -> Floats:
        """The limits and their errors. A limit whose chain did not converge is NaN."""
        space, finer = self.space, max(0.01 / self.precision, 1)
        criteria = replace(
            criteria,
            tail_samples=criteria.tail_samples * finer,
            precision=criteria.precision / finer,
            most_steps=criteria.most_steps * finer**2,
        )
        values = np.full((2, len(data)), np.nan)
        blocks = -(-len(data) * criteria.walkers * space.size // _CHAIN_BLOCK)
        for rows in np.array_split(np.arange(len(data)), min(blocks, len(data))):
            posterior, gaussians = Posterior.around(
                space, data[rows], laplace.take(rows), self.prior, space.engine
            )
            walkers = Walkers.start(posterior, gaussians, criteria.walkers, rng)
            for row, chain in ChainRunner(self.cl, criteria).run(walkers).items():
                values[:, rows[row]] = chain.limit, chain.error
        return values
