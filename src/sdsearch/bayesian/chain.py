"""Runs emcee on posteriors until each limit has converged, or is known not to."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from sdsearch.arrays import Floats, Integers
from sdsearch.bayesian.histogram import PoiHistogram
from sdsearch.bayesian.moments import Moments
from sdsearch.bayesian.walkers import Walkers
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
    """When a chain has converged. Lengths are in the longest autocorrelation time."""

    walkers: int
    burn_in: float
    """The least length of the last stage of burn-in."""
    length: float
    r_hat: float
    tail_samples: float
    """The fewest independent samples expected beyond the limit. With fewer, a chain that has not
    yet met a long tail would find a small error, and stop too low."""
    precision: float
    """The greatest relative error of the limit."""
    usual_tau: float = 1.6
    """Of the POI, in steps. It sets the first length tried."""
    most_steps: float = np.inf
    """A chain that needs more has failed."""
    every_parameter: bool = True
    """Otherwise only the POI and the energy are judged."""
    replaces_stuck: bool = False
    """Whether burn-in gives a stuck walker a new start. A toy's best fit often lies where a yield
    vanishes, and a walker left in that corner would keep the chain from ever converging."""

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
class ChainRunner:
    """Takes each data set through burn-in and sampling, at its own pace."""

    cl: float
    criteria: Criteria
    announce: Callable[[Walkers, int, float], None] = lambda walkers, steps, needed: None
    """Called before some steps, with their number and how many at least are still needed."""
    on_step: Callable[[], None] = lambda: None
    chains: dict[int, Chain] = field(default_factory=dict)
    """The data sets that have converged."""

    def run(self, walkers: Walkers) -> dict[int, Chain]:
        """After each stage of burn-in, the data sets that are ready go on to be sampled."""
        criteria, rows = self.criteria, np.arange(len(walkers.u))
        steps, taken, tau = FIRST_STAGE, 0, np.ones(1)
        while len(rows) and taken + steps <= criteria.most_steps:
            self.announce(walkers, steps, steps + criteria.length * tau.min())
            moments, samples = self._burn_in(walkers, steps)
            tau = criteria.judged(moments).slowest()
            alive = np.isfinite(tau) & ~walkers.has_run_away
            ready = alive & (steps >= criteria.burn_in * tau) & (taken > 0)
            taken += steps
            if len(done := np.flatnonzero(ready)):
                own = walkers.take(done)
                histogram = own.open_histogram(samples[done], self.cl)
                run = _Run(rows[done], own, histogram, own.moments(), np.zeros(len(done)))
                self._sample(run, taken, tau[done].min())
            left = np.flatnonzero(alive & ~ready)
            if len(rows := rows[left]):
                walkers, tau = walkers.take(left), tau[left]
                walkers.learn(samples[left], moments.autocorrelation_times()[left, 1:])
            steps += steps // 2
        return self.chains

    def _burn_in(self, walkers: Walkers, steps: int) -> tuple[Moments, Floats]:
        """Runs one stage. Returns its moments, and samples from its last two thirds."""
        moments, kept = walkers.moments(), []
        accepted = np.zeros(walkers.energy.shape)
        for step, moved in enumerate(walkers.run(steps)):
            accepted += moved
            moments.add(walkers.u, walkers.energy)
            if step >= steps // 3 and step % (steps // KEPT + 1) == 0:
                kept.append(walkers.u.copy())
            self.on_step()
        if self.criteria.replaces_stuck:
            walkers.replace_stuck(accepted)
        return moments, np.concatenate(kept, axis=1)

    def _sample(self, run: "_Run", burn_in: int, tau: float) -> None:
        """With the moves frozen, goes on until every criterion is met."""
        criteria, needed = self.criteria, 0.0
        independent_steps = self._least_samples / run.walkers.count
        steps = int(np.ceil(max(criteria.length * tau, criteria.usual_tau * independent_steps)))
        while burn_in + run.moments.steps + steps <= criteria.most_steps:
            self.announce(run.walkers, steps, max(steps, needed))
            run.advance(steps, self.on_step)
            prior = run.walkers.posterior.prior
            quantile, spread = run.histogram.quantile(self.cl)
            limit = prior.poi(quantile)
            error = spread * prior.slope(limit)
            excess = self._excess(run, error / limit)
            alive = ~run.walkers.has_run_away & np.isfinite(excess)
            for i in np.flatnonzero(alive & (excess <= 1)):
                own = run.take(np.array([i]))
                self.chains[run.rows[i]] = own.chain(limit[i], error[i], burn_in)
            if not len(left := np.flatnonzero(alive & (excess > 1))):
                return
            run, taken = run.take(left), run.moments.steps
            needed = taken * (excess[left].min() - 1)
            # The estimate is noisy, so aim a little beyond it, and judge again before too long.
            steps = int(np.clip(1.2 * needed, taken / 4, 2 * taken)) + 1
            if np.isnan(quantile[left]).any():  # A limit lies beyond its histogram.
                samples = np.concatenate(run.kept, axis=1)
                run.histogram = run.walkers.open_histogram(samples, self.cl)

    @property
    def _least_samples(self) -> float:
        return min(self.criteria.tail_samples / (1 - self.cl), ENOUGH_SAMPLES)

    def _excess(self, run: "_Run", relative_error: Floats) -> Floats:
        """How many times its present length each chain needs. Where the error is unknown, twice."""
        criteria, moments = self.criteria, self.criteria.judged(run.moments)
        samples = run.walkers.count * moments.steps / moments.autocorrelation_times()[:, -1]
        each = (
            criteria.length * moments.slowest() / moments.steps,
            self._least_samples / samples,
            (moments.r_hat(run.groups) ** 2 - 1) / (criteria.r_hat**2 - 1),
            np.where(np.isfinite(relative_error), (relative_error / criteria.precision) ** 2, 2),
        )
        return np.max(each, axis=0)


@dataclass
class _Run:
    """The chains of some data sets after burn-in, with all that is kept of them."""

    rows: Integers
    walkers: Walkers
    histogram: PoiHistogram
    moments: Moments
    accepted: Floats
    kept: list[Floats] = field(default_factory=list)
    thin: int = 1

    @property
    def groups(self) -> int:
        """For R-hat. The walkers of a group all started in one mode."""
        modes = self.walkers.modes.centre.shape[1]
        return modes * -(-FEWEST_GROUPS // modes)

    def take(self, some: Integers) -> "_Run":
        parts = self.walkers.take(some), self.histogram.take(some), self.moments.take(some)
        kept = [u[some] for u in self.kept]
        return _Run(self.rows[some], *parts, self.accepted[some], kept, self.thin)

    def advance(self, steps: int, on_step: Callable[[], None]) -> None:
        for accepted in self.walkers.run(steps, self.histogram):
            self.moments.add(self.walkers.u, self.walkers.energy)
            self.accepted += accepted.mean(axis=1)
            if self.moments.steps % self.thin == 0:
                self.kept.append(self.walkers.u.copy())
            if len(self.kept) == 2 * KEPT:
                self.kept, self.thin = self.kept[1::2], 2 * self.thin
            on_step()

    def chain(self, limit: float, error: float, burn_in: int) -> Chain:
        """That of the first data set."""
        count, steps = self.walkers.count, self.moments.steps
        tau = self.moments.autocorrelation_times()[0, -1]
        summary = ChainSummary(
            walkers=count,
            steps=steps,
            burn_in=burn_in,
            autocorrelation_time=tau,
            effective_samples=count * steps / tau,
            acceptance=self.accepted[0] / steps,
            modes=self.walkers.modes.centre.shape[1],
            r_hat=self.moments.r_hat(self.groups)[0],
        )
        samples = self.walkers.posterior.values(np.stack(self.kept, axis=1))[0]
        return Chain(limit, error, summary, samples, self.histogram)
