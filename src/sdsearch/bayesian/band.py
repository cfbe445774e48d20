"""Quantiles of the Bayesian limit over toys: the expected band, and the median with a signal."""

from dataclasses import dataclass, replace

import numpy as np

from sdsearch.arrays import Flags, Floats, Integers
from sdsearch.bayesian.improper import why_improper
from sdsearch.bayesian.marginal import CHAIN_BARRIER, SCATTERED_STARTS, Marginaliser
from sdsearch.bayesian.modes import FEW_MODES, find_modes
from sdsearch.bayesian.profile import reach
from sdsearch.bayesian.strata import FIRST, Strata, weighted_quantiles
from sdsearch.bayesian.toys import (
    ERROR,
    LIMIT,
    SECONDS,
    ChosenLimits,
    RoughLimits,
    ToyLimits,
    limits_runner,
)
from sdsearch.engines.problem import Problem
from sdsearch.errors import NoResultError
from sdsearch.execution.jobs import generator
from sdsearch.execution.progress import duration
from sdsearch.execution.runner import Request, Session
from sdsearch.quantiles import quantile_spread

INTEGRATION = 0.001
"""The relative error that all toys share, from the nodes and the spline."""
SHARED_NOISE = 0.2
"""The share of the toys' own errors that is taken as common to all. A short chain more often misses
a long tail than overstays in it, which lowers its limit by about this much."""
SAMPLING_SHARE = 0.9
"""Of the allowed error, for the choice of the toys. The rest is for their integration."""
SMALLEST_POOL, POOL_SHARE = 2000, 0.6
"""The pool grows until its size alone accounts for at most this share of the allowed error."""
LARGEST_POOL = 3.0
"""Times 1 / precision**2. Only a quantile on the step between two counts would need more."""
POOL_VALUES = 2**25
"""The most numbers that the pool may hold."""
MOST_GROWTH = 2.5
"""Of the toys integrated for one quantile, from one round to the next."""


@dataclass(frozen=True)
class ToyQuantiles:
    values: Floats
    """NaN where the toys do not settle the quantile. `notes` then says why."""
    errors: Floats
    limits: Floats
    """Of the toys that were integrated, and not finite for those that have none."""
    weights: Floats
    """How many of the drawn toys each of them stands for."""
    retried: int
    notes: list[str]


class ToyEnsemble:
    """The toys drawn at the conditional fit at one signal strength."""

    def __init__(
        self, problem: Problem, session: Session, marginaliser: Marginaliser, mu: float
    ) -> None:
        self.problem, self.marginaliser, self.mu = problem, marginaliser, mu
        self.point = problem.generating_point(mu)
        self._runner = limits_runner(problem, session, marginaliser)
        self._whole = replace(self._runner, chunk=8 * POOL_VALUES)
        """Leaves each request in one chunk."""
        self._rng = generator(problem.settings.seed, f"pool at {mu!r}")

    def from_every_toy(self, count: int, levels: Floats) -> ToyQuantiles:
        """Draws `count` toys and integrates them all."""
        job = ToyLimits(self.mu, self.point)
        limits, errors = self._runner.run([Request(job, v, count) for v in (LIMIT, ERROR)])
        ordered = np.sort(limits.values[np.isfinite(limits.values)]).astype(float)
        finite = np.minimum(levels * np.count_nonzero(~np.isnan(limits.values)), len(ordered) - 0.5)
        spread = [quantile_spread(ordered, n / len(ordered), count) if n > 0 else 0 for n in finite]
        toys = np.array([limits.values, errors.values], float)
        found = self._summary(toys, np.ones(count), levels, np.array(spread), limits.retried)
        # With less than one toy expected beyond an edge, its quantile is only the extreme toy.
        if (known := count * np.minimum(levels, 1 - levels) >= 1).all():
            return found
        notes = [*found.notes, "The toys are too few for the whole band."]
        return replace(found, values=np.where(known, found.values, np.nan), notes=notes)

    def to_precision(self, levels: Floats, precisions: Floats, seconds: float) -> ToyQuantiles:
        """Orders a pool of toys by a rough limit, and integrates as few as these errors need.

        Raises `NoResultError` as soon as that is known to take more CPU time than `seconds`.
        """
        data, rough = self._pool(levels, precisions)
        strata, retried = Strata.by(rough), 0
        pool = np.full((3, len(data)), np.nan)  # The limit, its error, and the time it took.
        counts, wanted = np.zeros_like(strata.sizes), np.full(len(strata.sizes), FIRST)
        efforts = np.zeros(len(levels))
        while (wanted > counts).any():
            new = np.setdiff1d(strata.chosen(wanted), strata.chosen(counts))
            if not counts.any():  # A few toys first, to learn at once if the rest is too slow.
                new = np.sort(new)
                pool[:, new[:FIRST]], again = self._integrate(data, new[:FIRST])
                new, retried = new[FIRST:], again
            self._afford(pool[2], wanted.sum(), seconds)
            pool[:, new], again = self._integrate(data, new)
            counts, retried = wanted, retried + again
            toys = pool[:2, strata.chosen(counts)]
            limits, weights = toys[0], strata.weights(counts) * len(data)
            fine = ~np.isnan(limits)
            if not np.isfinite(limits).any():
                spread = np.zeros(len(levels))
                break
            replicas = strata.replicas(counts, self._rng)[:, fine]
            capped = limits[fine].clip(max=limits[np.isfinite(limits)].max())
            spread = weighted_quantiles(capped, replicas, levels).std(axis=0)
            values = weighted_quantiles(limits[fine], weights[fine], levels)[0]
            excess = (spread / (SAMPLING_SHARE * precisions * values)) ** 2
            shares = strata.allocation(counts, limits, levels)
            # The toys so far are worth this many that are placed best for each quantile.
            efforts = np.maximum(efforts, 1 / (shares**2 / counts).sum(axis=1))
            growth = (1.2 * (excess - POOL_SHARE**2) / (1 - POOL_SHARE**2)).clip(1.3, MOST_GROWTH)
            efforts = np.where(excess > 1, growth * efforts, efforts)
            needed = np.ceil((efforts * (excess > 1))[:, None] * shares).max(axis=0).astype(int)
            wanted = np.clip(needed, counts, strata.sizes)
        found = self._summary(toys, weights, levels, spread, retried, data[strata.chosen(counts)])
        if not (found.errors > 1.2 * precisions * found.values)[~np.isnan(found.values)].any():
            return found
        note = "The limits of the toys fall in steps or need more toys, so an error of their "
        return replace(found, notes=[*found.notes, note + "quantiles is above --precision."])

    def _pool(self, levels: Floats, precisions: Floats) -> tuple[Floats, Floats]:
        """The toys, and their rough limits."""
        space, rng = self.marginaliser.space, self._rng
        mean = space.engine.expected(self.point)[None]
        with np.errstate(all="ignore"):
            modes = find_modes(space, mean, self.point, SCATTERED_STARTS, CHAIN_BARRIER, rng)
            two_sigma = reach(space, mean, self.point[None], space.typical[[space.poi]], 2.0)
        starts = modes.points[0, :FEW_MODES]
        # Three POI values that span a typical toy's posterior.
        width = np.nan_to_num(two_sigma, nan=space.typical[space.poi]) / 2
        mus = np.maximum(self.mu - width, 0.2 * width) + width * np.array([0, 1.2, 2.4])

        largest = min(LARGEST_POOL / precisions.min() ** 2, POOL_VALUES / mean.size)
        data, rough, size = np.empty((0, mean.size)), np.empty(0), SMALLEST_POOL
        while size > len(data):
            new = space.engine.sample(self.point, size - len(data), rng)
            parts = np.array_split(new, -(-len(new) // space.engine.chunk))
            jobs = [RoughLimits(f"rough {i}", part, starts, mus) for i, part in enumerate(parts)]
            chunks = self._whole.run([Request(job, LIMIT, len(job.data)) for job in jobs])
            data = np.vstack([data, new])
            rough = np.concatenate([rough, *(chunk.values for chunk in chunks)])
            ordered = np.sort(rough)
            errors = [quantile_spread(ordered, level, size) for level in levels]
            excess = ((errors / (POOL_SHARE * precisions * np.quantile(rough, levels))) ** 2).max()
            if excess > 1:
                size = int(min(size * min(1.1 * excess, 4), largest))
        return data, rough

    def _integrate(self, data: Floats, toys: Integers) -> tuple[Floats, int]:
        """The limits of these toys, their errors and their CPU times, and how many were retried."""
        parts = np.array_split(toys, -(-len(toys) // self._runner.chunk))
        jobs = [ChosenLimits(f"toy {p[0]} at {self.mu!r}", data[p], self.point) for p in parts]
        variants = (LIMIT, ERROR, SECONDS)
        chunks = self._whole.run([Request(j, v, len(j.data)) for v in variants for j in jobs])
        values = np.concatenate([chunk.values for chunk in chunks]).reshape(len(variants), -1)
        return values.astype(float), sum(chunk.retried for chunk in chunks[: len(jobs)])

    def _afford(self, times: Floats, toys: int, seconds: float) -> None:
        if (needed := toys * np.nanmean(times)) > seconds:
            raise NoResultError(
                f"integrating the toys would take at least {duration(needed)} of CPU time. Allow "
                "it with --max-minutes, or raise --precision."
            )

    @np.errstate(invalid="ignore")
    def _summary(
        self,
        toys: Floats,
        weights: Floats,
        levels: Floats,
        spread: Floats,
        retried: int,
        data: Floats | None = None,
    ) -> ToyQuantiles:
        """Adds to the sampling error `spread` what the integration and the failed toys may do."""
        limits, noise, failed = toys[0], np.nan_to_num(toys[1]), np.isnan(toys[0])

        def quantiles(limits: Floats, failures: float) -> Floats:
            return weighted_quantiles(np.where(failed, failures, limits), weights, levels)[0]

        low, high = quantiles(limits, 0), quantiles(limits, np.inf)
        values = low
        if not failed.all():
            values = weighted_quantiles(limits[~failed], weights[~failed], levels)[0]
        # Noise in the toys' limits widens their distribution. Adding it again shows by how much.
        again = [limits + noise * self._rng.standard_normal(len(limits)) for _ in range(16)]
        widening = np.mean([quantiles(noisy, 0) for noisy in again], axis=0) - low
        shared = max(INTEGRATION, SHARED_NOISE * np.mean(np.nan_to_num(noise / limits)))
        errors = np.sqrt(spread**2 + widening**2 + (shared * values) ** 2)
        allowed = np.maximum(errors, self.marginaliser.precision * values)
        settled = high - low <= 2 * allowed
        errors = np.hypot(errors, (high - low) / 2)
        notes = [] if settled.all() else [self._failure_note(~np.isfinite(limits), data)]
        values = np.where(settled, values, np.nan)
        return ToyQuantiles(values, errors, limits, weights, retried, notes)

    def _failure_note(self, failed: Flags, data: Floats | None) -> str:
        note = (
            f"{failed.sum():,} of {len(failed):,} toys have no limit, which leaves a quantile open."
        )
        space = self.marginaliser.space
        data = space.engine.sample(self.point, 64, self._rng) if data is None else data[failed]
        for row, fit in zip(data, space.engine.fit(data, self.point).parameters, strict=True):
            if reason := why_improper(space, row, fit):
                return f"{note} In such toys {reason}"
        return f"{note} Their chains did not converge."
