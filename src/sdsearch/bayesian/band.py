"""Quantiles of the Bayesian limit over toys: the expected band, and the median with a signal."""

from dataclasses import dataclass, replace

import numpy as np

from sdsearch.arrays import Floats, Integers
from sdsearch.bayesian.improper import why_improper
from sdsearch.bayesian.marginal import Marginaliser
from sdsearch.bayesian.pool import MOST_VALUES, draw_pool
from sdsearch.bayesian.strata import Strata
from sdsearch.bayesian.toy_quantiles import IntegratedToys
from sdsearch.bayesian.toys import ChosenLimits, DrawnLimits, limits_runner, unpack
from sdsearch.engines.problem import Problem
from sdsearch.errors import NoResultError
from sdsearch.execution.jobs import generator
from sdsearch.execution.progress import duration
from sdsearch.execution.runner import Request, Session
from sdsearch.quantiles import BAND_LEVELS, BAND_LOOSENESS

POOL_SHARE_SMALL, POOL_SHARE_LARGE = 0.7, 0.45
"""Of the allowed error, for the size of the pool. On a large model a toy's chain costs as much as
a hundred rough limits, so a larger pool pays."""
FIRST_SMALL, FIRST_LARGE = 8, 6
"""Toys integrated in each stratum before any error is trusted. With fewer, the rare toy that the
rough limit misplaces may not have shown up."""
GROWTH = 1.2, 1.7
"""The least and the most by which the toys for one quantile grow from one round to the next. The
errors that ask for more are noisy themselves, so a longer stride would often overshoot."""
STEP_OR_FAILURES = (
    "That happens where it lies on the step between two counts, or beside toys that have no limit."
)


@dataclass(frozen=True)
class ToyQuantiles:
    values: Floats
    """NaN where the toys do not settle the quantile. `notes` then says why."""
    errors: Floats
    toys: IntegratedToys
    notes: list[str]


class ToysAtSignal:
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
        (chunk,) = self._runner.run([Request(DrawnLimits(self.mu, self.point), 0.0, count)])
        limits, errors, _ = unpack(chunk)
        toys = IntegratedToys(limits, errors, np.ones(count), chunk.retried, self.levels)
        errors = np.hypot(toys.sampling_errors(), toys.integration_errors(self._rng))
        found = self._summary(toys, errors)
        # With less than one toy expected beyond an edge, its quantile is only the extreme toy.
        if (unknown := count * np.minimum(self.levels, 1 - self.levels) < 1).any():
            found.values[unknown] = np.nan
            found.notes.append("The toys are too few for the whole band.")
        return found

    @np.errstate(invalid="ignore")  # A quantile may be infinite.
    def to_precision(self, seconds: float) -> ToyQuantiles:
        """Orders a pool of toys by a rough limit, and integrates as few as the precision needs.

        Raises `NoResultError` if the first round would take more CPU time than `seconds`. If a
        later one would, it is left out, and the errors stay larger.
        """
        small = self.marginaliser.is_small
        share, first = (POOL_SHARE_SMALL, FIRST_SMALL) if small else (POOL_SHARE_LARGE, FIRST_LARGE)
        pool = draw_pool(self._whole, self.point, self.levels, share * self._allowed, self._rng)
        strata, known = Strata.by(pool.rough, self._rng), np.full((3, len(pool.data)), np.nan)
        counts, efforts = np.minimum(strata.sizes, first), np.zeros(len(self.levels))
        # Of a large model a few toys go first, to show at once if the rest would be too slow.
        trial = np.sort(strata.chosen(counts))[: None if small else first]
        retried = self._integrate(pool.data, trial, known)
        times, cause = known[2], STEP_OR_FAILURES
        if (needed := counts.sum() * np.nanmean(times)) > seconds:
            raise NoResultError(
                f"integrating the toys would take at least {duration(needed)} of CPU time. Allow "
                "it with --max-minutes, or raise --precision."
            )
        while True:
            chosen = strata.chosen(counts)
            if len(new := chosen[np.isnan(times[chosen])]):
                retried += self._integrate(pool.data, new, known)
            limits, errors = known[:2, chosen]
            toys = IntegratedToys(limits, errors, strata.weights(counts), retried, self.levels)
            integration = toys.integration_errors(self._rng)
            sampling = toys.sampling_errors(strata.replicas(counts, self._rng))
            # Each variance over what is left for it. An infinite quantile needs no more toys.
            allowed = (self._allowed * toys.quantiles()) ** 2
            excess = sampling**2 / np.fmax(allowed - integration**2, allowed / 2)

            shares = strata.allocation(counts, limits, self.levels)
            # The toys so far are worth this many that are placed best for each quantile. More
            # toys reduce only that part of the variance which is not the pool's own.
            efforts = np.maximum(efforts, 1 / (shares**2 / counts).sum(axis=1))
            growth = np.clip((excess - share**2) / (1 - share**2), *GROWTH)
            efforts *= np.where(excess > 1, growth, 1)
            wanted = np.ceil((efforts * (excess > 1))[:, None] * shares).max(axis=0).astype(int)
            if ((wanted := np.clip(wanted, counts, strata.sizes)) == counts).all():
                break
            if wanted.sum() * np.nanmean(times) > seconds:
                cause = "More toys would take longer than --max-minutes allows."
                break
            counts = wanted
        found = self._summary(toys, np.hypot(sampling, integration), pool.data[chosen])
        if (found.errors > 1.2 * self._allowed * found.values).any():
            found.notes.append(f"The error of a quantile over toys is above --precision. {cause}")
        return found

    def _integrate(self, data: Floats, toys: Integers, known: Floats) -> int:
        """Enters these toys' limits, errors and CPU times in `known`. Returns the retries."""
        parts = np.array_split(toys, -(-len(toys) // self._runner.chunk))
        jobs = [ChosenLimits(f"toy {p[0]} at {self.mu!r}", data[p], self.point) for p in parts]
        chunks = self._whole.run([Request(job, 0.0, len(job.data)) for job in jobs])
        known[:, toys] = unpack(*chunks)
        return sum(chunk.retried for chunk in chunks)

    def _summary(
        self, toys: IntegratedToys, errors: Floats, data: Floats | None = None
    ) -> ToyQuantiles:
        values, errors = toys.settled(errors, self._allowed)
        notes = [self._failure_note(toys.limits, data)] if np.isnan(values).any() else []
        return ToyQuantiles(values, errors, toys, notes)

    def _failure_note(self, limits: Floats, data: Floats | None) -> str:
        """Looks for the cause in the failed toys' `data`, or else in some fresh toys."""
        space, failed = self.marginaliser.space, ~np.isfinite(limits)
        note = f"{failed.sum():,} of {len(failed):,} toys have no limit, so a quantile is open."
        data = space.engine.sample(self.point, 64, self._rng) if data is None else data[failed]
        for row, fit in zip(data, space.engine.fit(data, self.point).parameters, strict=True):
            if reason := why_improper(space, row, fit):
                return f"{note} In such toys {reason}"
        return f"{note} Use --toys 0 for the observed limit alone."
