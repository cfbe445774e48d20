"""The posterior of the observed data, sampled by emcee."""

import time

import numpy as np

from sdsearch.bayesian.chain import Chain, ChainRunner, Criteria
from sdsearch.bayesian.improper import (
    has_run_away,
    long_tail_remedy,
    unbounded_message,
    why_improper,
)
from sdsearch.bayesian.laplace import approximate
from sdsearch.bayesian.marginal import CHAIN_BARRIER, Marginaliser
from sdsearch.bayesian.modes import find_modes
from sdsearch.bayesian.posterior import Posterior
from sdsearch.bayesian.walkers import Walkers
from sdsearch.engines.problem import Problem
from sdsearch.execution.jobs import generator
from sdsearch.execution.progress import Progress, duration

BURN_IN, LENGTH, R_HAT, TAIL_SAMPLES, USUAL_TAU = 4, 15, 1.01, 150, 1.2
"""See `Criteria`."""
ALGEBRA = 3e-9
"""Seconds per cubed number of parameters that fitting the metric takes at least."""
SCATTERED_STARTS = 48
FEWEST_WALKERS, MOST_WALKERS, COORDINATES = 32, 96, 2048
"""A small model gets more walkers, up to this many coordinates in all, as they cost it little."""


def sample_observed(
    problem: Problem, marginaliser: Marginaliser, progress: Progress, seconds: float
) -> Chain:
    """Raises `NoResultError` if the posterior is improper, or needs more CPU time than allowed."""
    space, data, best = marginaliser.space, problem.data[None], problem.best.parameters[0]
    rng = generator(problem.settings.seed, "chain")
    watch = _Watch(problem, space.size, progress, seconds)
    with np.errstate(all="ignore"):
        if reason := why_improper(space, problem.data, best):
            raise problem.error(reason)
        modes = find_modes(space, data, best, SCATTERED_STARTS, CHAIN_BARRIER, marginaliser.cl, rng)
        laplace = approximate(space, data, modes.points)
        likelihood = problem.engine.within(space.engine.bounds)
        posterior, laplace = Posterior.around(space, data, laplace, marginaliser.prior, likelihood)
        count = int(np.clip(COORDINATES // space.size, FEWEST_WALKERS, MOST_WALKERS))
        walkers, precision = Walkers.start(posterior, laplace, count, rng), marginaliser.precision
        tail_samples = TAIL_SAMPLES * min(0.01 / precision, 1) ** 2
        criteria = Criteria(count, BURN_IN, LENGTH, R_HAT, tail_samples, precision, USUAL_TAU)
        chains = ChainRunner(marginaliser.cl, criteria, watch.announce, watch.count).run(walkers)
        if chains:
            return chains[0]
        last = watch.walkers
        escaped = space.indices[has_run_away(space, last.posterior.values(last.u))[0]]
    if len(escaped):
        raise problem.error(unbounded_message(space, escaped[0]))
    raise problem.error("the walkers could not move. Use CLs (sdsearch limits).")


class _Watch:
    """Shows a chain's progress, and stops it as soon as it is known to need too long."""

    def __init__(self, problem: Problem, size: int, progress: Progress, seconds: float) -> None:
        self._problem, self._size, self._progress, self._seconds = problem, size, progress, seconds
        self._started, self._steps = time.thread_time(), 0
        self._afford(ALGEBRA * size**3)

    def _afford(self, seconds: float) -> None:
        if seconds > self._seconds:
            remedy = ""
            if self._steps:
                posterior, walkers = self.walkers.posterior, self.walkers
                (x,), (modes,) = map(posterior.values, (walkers.u, walkers.modes.centre))
                remedy = long_tail_remedy(posterior.space, x, modes)
            raise self._problem.error(
                f"emcee would need at least {duration(seconds)} to converge on these {self._size} "
                "parameters. Allow it with --max-minutes, raise --precision, or use CLs "
                f"(sdsearch limits).{remedy}"
            )

    def announce(self, walkers: Walkers, steps: int, needed: float) -> None:
        self.walkers = walkers
        if self._steps:
            self._afford((time.thread_time() - self._started) * (1 + needed / self._steps))
        self._progress.begin(self._problem.workspace.name, steps, "steps of emcee")

    def count(self) -> None:
        self._steps += 1
        self._progress.advance(1)
