"""Quantiles of the Bayesian limit over toys: the expected band, and the median with a signal."""

from dataclasses import dataclass, replace

import numpy as np

from sdsearch.arrays import Floats, Integers
from sdsearch.bayesian.improper import why_improper
from sdsearch.bayesian.marginal import Marginaliser
from sdsearch.bayesian.pool import MOST_VALUES, draw_pool
from sdsearch.bayesian.strata import Strata, weighted_quantiles
from sdsearch.bayesian.toys import ERROR, LIMIT, SECONDS, ChosenLimits, ToyLimits, limits_runner
from sdsearch.engines.problem import Problem
from sdsearch.errors import NoResultError
from sdsearch.execution.jobs import generator
from sdsearch.execution.progress import duration
from sdsearch.execution.runner import Request, Session
from sdsearch.quantiles import BAND_LEVELS, BAND_LOOSENESS, failures_matter, quantile_spread

INTEGRATION = 0.001
"""The relative error that all toys share, from the nodes and the spline."""
SHARED_NOISE = 0.1
"""The share of the toys' own errors that is taken as common to all, because a short chain more
often misses a long tail than overstays in it."""
SAMPLING_SHARE = 0.9
"""Of the allowed error, for the choice of the toys. The rest is for their integration."""
POOL_SHARE_SMALL, POOL_SHARE_LARGE = 0.65, 0.4
"""Of the allowed error, for the size of the pool. On a large model a toy's chain costs as much as
a hundred rough limits, so a larger pool pays."""
FIRST_SMALL, FIRST_LARGE = 12, 6
"""Toys integrated in each stratum before any error is trusted. With fewer, the rare toy that the
rough limit misplaces may not have shown up."""
GROWTH = 1.3, 3.0
"""The least and the most by which the toys for one quantile grow from one round to the next."""


@dataclass(frozen=True)
class Toys:
    """The toys that were integrated."""

    limits: Floats
    """Not finite for those that have none."""
    errors: Floats
    weights: Floats
    """How many of the drawn toys each stands for."""
    retried: int


@dataclass(frozen=True)
class ToyQuantiles:
    values: Floats
    """NaN where the toys do not settle the quantile. `notes` then says why."""
    errors: Floats
    toys: Toys
    notes: list[str]

    def noting(self, note: str) -> "ToyQuantiles":
        return replace(self, notes=[*self.notes, note])


class ToyEnsemble:
    """The toys drawn at the conditional fit at `mu`, and their quantiles at `levels`."""

    def __init__(
        self,
        problem: Problem,
        session: Session,
        marginaliser: Marginaliser,
        mu: float,
        levels: Floats,
    ) -> None:
        self.marginaliser, self.mu, self.levels = marginaliser, mu, levels
        self.point = problem.generating_point(mu)
        self._allowed = marginaliser.precision * np.interp(levels, BAND_LEVELS, BAND_LOOSENESS)
        """The relative error that each quantile may have."""
        self._runner = limits_runner(problem, session, marginaliser)
        self._whole = replace(self._runner, chunk=8 * MOST_VALUES)
        """Leaves each request in one chunk."""
        self._rng = generator(problem.settings.seed, f"pool at {mu!r}")

    def from_every_toy(self, count: int) -> ToyQuantiles:
        """Draws `count` toys and integrates them all."""
        job, levels = ToyLimits(self.mu, self.point), self.levels
        limits, errors = self._runner.run([Request(job, v, count) for v in (LIMIT, ERROR)])
        values, noise = np.array([limits.values, errors.values], float)
        toys = Toys(values, noise, np.ones(count), limits.retried)
        ordered = np.sort(_capped(toys.limits))
        spreads = [
            quantile_spread(ordered, level, count) if len(ordered) else 0 for level in levels
        ]
        found = self._summary(toys, np.array(spreads))
        # With less than one toy expected beyond an edge, its quantile is only the extreme toy.
        if (known := count * np.minimum(levels, 1 - levels) >= 1).all():
            return found
        found = replace(found, values=np.where(known, found.values, np.nan))
        return found.noting("The toys are too few for the whole band.")

    def to_precision(self, seconds: float) -> ToyQuantiles:
        """Orders a pool of toys by a rough limit, and integrates as few as the precision needs.

        Raises `NoResultError` as soon as that is known to take more CPU time than `seconds`.
        """
        small = self.marginaliser.is_small
        share, first = (POOL_SHARE_SMALL, FIRST_SMALL) if small else (POOL_SHARE_LARGE, FIRST_LARGE)
        pool = draw_pool(self._whole, self.point, self.levels, share * self._allowed, self._rng)
        strata, known = Strata.by(pool.rough), np.full((3, len(pool.data)), np.nan)
        counts, efforts = np.minimum(strata.sizes, first), np.zeros(len(self.levels))
        # Of a large model a few toys go first, to show at once if the rest would be too slow.
        trial = np.sort(strata.chosen(counts))[: None if small else first]
        retried = self._integrate(pool.data, trial, known)
        while True:
            chosen, times = strata.chosen(counts), known[2]
            _afford(len(chosen) * np.nanmean(times), seconds)
            if len(new := chosen[np.isnan(times[chosen])]):
                retried += self._integrate(pool.data, new, known)
            limits, errors = known[:2, chosen]
            toys = Toys(limits, errors, strata.weights(counts) * len(pool.data), retried)
            spreads, excess = self._sampling_errors(toys, strata.replicas(counts, self._rng))

            shares = strata.allocation(counts, limits, self.levels)
            # The toys so far are worth this many that are placed best for each quantile.
            efforts = np.maximum(efforts, 1 / (shares**2 / counts).sum(axis=1))
            efforts *= np.where(
                excess > 1, np.clip((excess - share**2) / (1 - share**2), *GROWTH), 1
            )
            needed = np.ceil((efforts * (excess > 1))[:, None] * shares).max(axis=0).astype(int)
            if ((wanted := np.clip(needed, counts, strata.sizes)) == counts).all():
                break
            counts = wanted
        found = self._summary(toys, spreads, pool.data[chosen])
        if (found.errors > 1.2 * self._allowed * found.values).any():
            return found.noting(
                "The error of a quantile over toys is above --precision. That happens where it "
                "lies on the step between two counts, or beside toys that have no limit."
            )
        return found

    def _integrate(self, data: Floats, toys: Integers, known: Floats) -> int:
        """Enters these toys' limits, errors and CPU times in `known`. Returns the retries."""
        parts = np.array_split(toys, -(-len(toys) // self._runner.chunk))
        jobs = [ChosenLimits(f"toy {p[0]} at {self.mu!r}", data[p], self.point) for p in parts]
        requests = [Request(job, v, len(job.data)) for v in (LIMIT, ERROR, SECONDS) for job in jobs]
        chunks = self._whole.run(requests)
        known[:, toys] = np.concatenate([chunk.values for chunk in chunks]).reshape(len(known), -1)
        return sum(chunk.retried for chunk in chunks[: len(jobs)])

    def _sampling_errors(self, toys: Toys, replicas: Floats) -> tuple[Floats, Floats]:
        """The error of each quantile, and its variance over the one allowed."""
        if not len(limits := _capped(toys.limits)):
            return np.zeros(len(self.levels)), np.zeros(len(self.levels))
        weights = np.vstack([toys.weights, replicas])[:, ~np.isnan(toys.limits)]
        quantiles = weighted_quantiles(limits, weights, self.levels)
        spreads = quantiles[1:].std(axis=0)
        # More toys cannot close a quantile that lies among those with no limit.
        is_open = np.isinf(toys.limits).any() & (quantiles[0] == limits.max())
        return spreads, (spreads / (SAMPLING_SHARE * self._allowed * quantiles[0])) ** 2 * ~is_open

    @np.errstate(invalid="ignore")
    def _summary(self, toys: Toys, spreads: Floats, data: Floats | None = None) -> ToyQuantiles:
        """Adds to the sampling errors what the integration and the failed toys may do."""
        limits, noise, failed = toys.limits, np.nan_to_num(toys.errors), np.isnan(toys.limits)

        def quantiles(limits: Floats, failures: float) -> Floats:
            filled = np.where(failed, failures, limits)
            return weighted_quantiles(filled, toys.weights, self.levels)[0]

        low, high = quantiles(limits, 0), quantiles(limits, np.inf)
        values = weighted_quantiles(limits, toys.weights * ~failed, self.levels)[0]
        # Noise in the toys' limits widens their distribution. Adding it again shows by how much.
        again = limits + noise * self._rng.standard_normal((16, len(limits)))
        widening = np.mean([quantiles(noisy, 0) for noisy in again], axis=0) - low
        shared = max(INTEGRATION, SHARED_NOISE * np.mean(np.nan_to_num(noise / limits)))
        errors = np.sqrt(spreads**2 + widening**2 + (shared * values) ** 2)

        shifts = np.maximum(high - values, values - low)
        tolerated = np.maximum(errors, self._allowed * values)
        settled = np.isfinite(shifts + errors)
        settled &= [not failures_matter(*pair) for pair in zip(shifts, tolerated, strict=True)]
        found = ToyQuantiles(np.where(settled, values, np.nan), np.hypot(errors, shifts), toys, [])
        return found if settled.all() else found.noting(self._failure_note(limits, data))

    def _failure_note(self, limits: Floats, data: Floats | None) -> str:
        """Looks for the cause in the failed toys' `data`, or else in some fresh toys."""
        space, failed = self.marginaliser.space, ~np.isfinite(limits)
        note = f"{failed.sum():,} of {len(failed):,} toys have no limit, so a quantile is open."
        data = space.engine.sample(self.point, 64, self._rng) if data is None else data[failed]
        for row, fit in zip(data, space.engine.fit(data, self.point).parameters, strict=True):
            if reason := why_improper(space, row, fit):
                return f"{note} In such toys {reason}"
        return f"{note} Use --toys 0 for the observed limit alone."


def _capped(limits: Floats) -> Floats:
    """Without the failed toys, and with each infinite limit at the highest finite one."""
    finite = limits[np.isfinite(limits)]
    return limits[~np.isnan(limits)].clip(max=finite.max()) if len(finite) else finite


def _afford(needed: float, seconds: float) -> None:
    if needed > seconds:
        raise NoResultError(
            f"integrating the toys would take at least {duration(needed)} of CPU time. Allow it "
            "with --max-minutes, or raise --precision."
        )
