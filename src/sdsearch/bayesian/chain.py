"""Runs emcee on posteriors until each limit has converged, or is known not to."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from sdsearch.arrays import Floats, Integers
from sdsearch.bayesian.ensemble import Ensemble
from sdsearch.bayesian.tally import Moments, PoiHistogram
from sdsearch.results.bayes import ChainSummary

FIRST_STAGE = 6
"""Steps. Burn-in is done in stages, each followed by a new metric and half as long again."""
FEWEST_GROUPS = 4
ENOUGH_SAMPLES = 200_000
"""At extreme levels `Criteria.tail_samples` asks for no more than this in all."""
KEPT = 64
"""About how many steps are kept, of a stage of burn-in or of the whole chain."""


@dataclass(frozen=True)
class Criteria:
    """When a chain counts as converged. Lengths are in the longest autocorrelation time."""

    burn_in: float
    """The least length of the last stage of burn-in."""
    length: float
    r_hat: float
    tail_samples: float
    """The fewest independent samples expected beyond the limit. With fewer, a chain that has not
    yet met a long tail would find a small error, and stop too low."""
    precision: float
    """The greatest relative error of the limit."""
    most_steps: float = np.inf
    """A chain that needs more has failed."""
    every_parameter: bool = True
    """Otherwise only the POI and the energy are judged."""

    def judged(self, moments: Moments) -> Moments:
        return moments if self.every_parameter else moments.of_poi()


@dataclass(frozen=True)
class Chain:
    limit: float
    error: float
    summary: ChainSummary
    samples: Floats
    """Values x, by kept step and walker."""
    histogram: PoiHistogram


@dataclass
class Sampler:
    """Takes each data set of an ensemble through burn-in and sampling, at its own pace."""

    cl: float
    criteria: Criteria
    announce: Callable[[Ensemble, int, float], None] = lambda ensemble, steps, needed: None
    """Called before some steps, with their number and how many at least are still needed."""
    on_step: Callable[[], None] = lambda: None
    chains: dict[int, Chain] = field(default_factory=dict)
    """The data sets that have converged."""

    def run(self, ensemble: Ensemble) -> dict[int, Chain]:
        criteria, rows = self.criteria, np.arange(len(ensemble.u))
        steps, taken, slowest = FIRST_STAGE, 0, np.ones(1)
        while len(rows) and taken + steps <= criteria.most_steps:
            self.announce(ensemble, steps, steps + criteria.length * slowest.min())
            moments, kept = Moments.about(ensemble.u, ensemble.energy), []
            for step, _ in enumerate(ensemble.run(steps)):
                moments.add(ensemble.u, ensemble.energy)
                if step >= steps // 3 and step % (steps // KEPT + 1) == 0:
                    kept.append(ensemble.u.copy())
                self.on_step()
            samples, slowest = np.concatenate(kept, axis=1), criteria.judged(moments).slowest()
            alive = np.isfinite(slowest) & ~ensemble.has_run_away
            ready = alive & (steps >= criteria.burn_in * slowest) & (taken > 0)
            taken += steps
            if len(done := np.flatnonzero(ready)):
                own = ensemble.take(done)
                histogram = own.open_histogram(samples[done], self.cl)
                self._sample(own, rows[done], histogram, taken, slowest[done].min())
            if len(rows := rows[left := np.flatnonzero(alive & ~ready)]):
                ensemble, slowest = ensemble.take(left), slowest[left]
                ensemble.learn(samples[left], moments.autocorrelation_times()[left, 1:])
            steps += steps // 2
        return self.chains

    def _sample(
        self, ensemble: Ensemble, rows: Integers, histogram: PoiHistogram, burn_in: int, tau: float
    ) -> None:
        """With the moves frozen, goes on until every criterion is met."""
        criteria, prior = self.criteria, ensemble.posterior.prior
        walkers, modes = ensemble.u.shape[1], ensemble.modes.centre.shape[1]
        groups = modes * -(-FEWEST_GROUPS // modes)
        moments, accepted = Moments.about(ensemble.u, ensemble.energy), np.zeros(len(rows))
        kept: list[Floats] = []
        least_samples = min(criteria.tail_samples / (1 - self.cl), ENOUGH_SAMPLES)
        thin, needed = 1, 0.0
        steps = int(np.ceil(max(criteria.length * tau, least_samples / walkers)))
        while burn_in + moments.steps + steps <= criteria.most_steps:
            self.announce(ensemble, steps, max(steps, needed))
            for moved in ensemble.run(steps, histogram):
                moments.add(ensemble.u, ensemble.energy)
                accepted += moved.mean(axis=1)
                if moments.steps % thin == 0:
                    kept.append(ensemble.u.copy())
                if len(kept) == 2 * KEPT:
                    kept, thin = kept[1::2], 2 * thin
                self.on_step()

            judged = criteria.judged(moments)
            tau_poi, r_hat = judged.autocorrelation_times()[:, -1], judged.r_hat(groups)
            quantile, spread = histogram.quantile(self.cl)
            limit = prior.poi(quantile)
            error = spread * prior.slope(limit)
            # Each of these falls as one over the number of steps, and must reach 1.
            excess = np.max(
                [
                    criteria.length * judged.slowest() / moments.steps,
                    least_samples * tau_poi / (walkers * moments.steps),
                    (r_hat**2 - 1) / (criteria.r_hat**2 - 1),
                    np.where(np.isfinite(error), (error / limit / criteria.precision) ** 2, 2),
                ],
                axis=0,
            )
            alive = ~ensemble.has_run_away & np.isfinite(excess)
            samples = np.stack(kept, axis=1)
            for i in np.flatnonzero(alive & (excess <= 1)):
                summary = ChainSummary(
                    walkers=walkers,
                    steps=moments.steps,
                    burn_in=burn_in,
                    autocorrelation_time=tau_poi[i],
                    effective_samples=walkers * moments.steps / tau_poi[i],
                    acceptance=accepted[i] / moments.steps,
                    modes=modes,
                    r_hat=r_hat[i],
                )
                row = np.array([i])
                x = ensemble.posterior.take(row).values(samples[row])[0]
                self.chains[rows[i]] = Chain(limit[i], error[i], summary, x, histogram.take(row))
            if not len(left := np.flatnonzero(alive & (excess > 1))):
                return
            ensemble, histogram = ensemble.take(left), histogram.take(left)
            moments, kept = moments.take(left), [u[left] for u in kept]
            rows, accepted = rows[left], accepted[left]
            needed = moments.steps * (excess[left].min() - 1)
            steps = int(np.clip(1.2 * needed, moments.steps / 4, 2 * moments.steps)) + 1
            if np.isnan(quantile[left]).any():
                # A limit lies beyond its histogram, so a wider one is begun.
                histogram = ensemble.open_histogram(np.concatenate(kept, axis=1), self.cl)
