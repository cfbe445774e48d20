"""The quantiles of the limits of integrated toys, and their errors."""

from dataclasses import dataclass

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.bayesian.strata import weighted_quantiles
from sdsearch.quantiles import BAND_LEVELS, failures_matter, quantile_spread

INTEGRATION = 0.001
"""The relative error that all toys share, from the nodes and the spline."""
SHARED_NOISE = 0.1
"""The share of the toys' own errors that is taken as common to all, because a short chain more
often misses a long tail than overstays in it."""
NOISE_REPEATS = 16


@dataclass(frozen=True)
class IntegratedToys:
    """Some toys, and the `levels` of the quantiles that are wanted of their limits."""

    limits: Floats
    """Infinite for a toy that excludes nothing, and NaN for one that failed."""
    errors: Floats
    weights: Floats
    """How many of the drawn toys each stands for."""
    retried: int
    levels: Floats

    def quantiles(self, failed: float = np.nan, noise: Floats | float = 0) -> Floats:
        """With `noise` added, and each failed toy given the limit `failed`, or else left out."""
        limits = np.where(np.isnan(self.limits), failed, self.limits + noise)
        if not (kept := ~np.isnan(limits)).any():
            return np.full(len(self.levels), np.nan)
        return weighted_quantiles(limits[kept], self.weights[kept], self.levels)[0]

    def sampling_errors(self, replicas: Floats | None = None) -> Floats:
        """From the choice of toys. Unless every toy is here, that takes `Strata.replicas`."""
        if not (finite := np.isfinite(self.limits)).any():
            return np.zeros(len(self.levels))
        kept = ~np.isnan(self.limits)
        limits = self.limits[kept].clip(max=self.limits[finite].max())
        if replicas is None:
            return np.array([quantile_spread(np.sort(limits), p, len(kept)) for p in self.levels])
        weights = np.vstack([self.weights, replicas])[:, kept]
        values, *repeated = weighted_quantiles(limits, weights, self.levels)
        # The replicas are lopsided where the limits bunch, and their standard deviation is then
        # too small on one side. So the error is half of the longer side of their 2 sigma interval.
        sides = np.quantile(repeated, BAND_LEVELS[[0, -1]], axis=0) - values
        return np.abs(sides).max(axis=0) / 2

    @np.errstate(invalid="ignore")
    def integration_errors(self, rng: np.random.Generator) -> Floats:
        """From the errors of the toys' own limits."""
        values, errors = self.quantiles(), np.nan_to_num(self.errors)
        # Noise in the limits widens their distribution. Adding it again shows by how much.
        noises = errors * rng.standard_normal((NOISE_REPEATS, len(errors)))
        widened = np.mean([self.quantiles(noise=noise) for noise in noises], axis=0)
        shared = max(INTEGRATION, SHARED_NOISE * np.mean(np.nan_to_num(errors / self.limits)))
        return np.hypot(widened - values, shared * values)

    @np.errstate(invalid="ignore")
    def settled(self, errors: Floats, allowed: Floats) -> tuple[Floats, Floats]:
        """The quantiles, and the `errors` with what the failed toys may add to them.

        A quantile is NaN if those toys could move it by much of its `allowed` relative error.
        """
        values = self.quantiles()
        shifts = np.maximum(self.quantiles(np.inf) - values, values - self.quantiles(0))
        tolerated = np.maximum(errors, allowed * values)
        settled = np.isfinite(shifts + errors)
        settled &= [not failures_matter(*pair) for pair in zip(shifts, tolerated, strict=True)]
        return np.where(settled, values, np.nan), np.hypot(errors, shifts)
