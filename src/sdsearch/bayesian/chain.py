"""Samples one posterior with emcee: starts it, burns it in, and runs it to a precision."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import emcee
import numpy as np

from sdsearch.arrays import Floats
from sdsearch.bayesian.guide import Guide
from sdsearch.bayesian.priors import Prior
from sdsearch.bayesian.proposal import CrankNicolson
from sdsearch.engines.base import Engine
from sdsearch.errors import NoResultError
from sdsearch.execution.progress import duration
from sdsearch.results.bayes import ChainSummary

BURN_IN, LENGTH = 12, 50
"""The least lengths of the last stage of burn-in and of the chain, in autocorrelation times."""
KEPT = 200
"""Steps kept from each stage. The rest would add little but memory."""


@dataclass(frozen=True)
class Budget:
    seconds: float = np.inf
    steps: float = np.inf


@dataclass(frozen=True)
class Chain:
    samples: Floats
    """By kept step, walker and free parameter."""
    limit: float
    error: float
    summary: ChainSummary


def sample_posterior(
    engine: Engine,
    guide: Guide,
    data: Floats,
    start: Floats,
    prior: Prior,
    cl: float,
    precision: float,
    rng: np.random.Generator,
    budget: Budget,
    on_steps: Callable[[int, int], None] = lambda done, total: None,
) -> Chain:
    """Raises `NoResultError` if the posterior has no finite limit or the budget is too small."""
    size = int(engine.free.sum())
    walkers = max(256, 2 * size + 2)
    run = _Run(engine, data, prior, budget, on_steps)
    run.afford(size, (BURN_IN + LENGTH) * size / 4, walkers * run.time_one_point(start))
    run.begin(_first_walkers(engine, guide, data, start, prior, walkers, rng), rng)

    steps, tau = 32, np.inf
    while True:
        samples = run.advance(steps, tuning=True)
        tau = _autocorrelation_times(samples[len(samples) // 2 :], steps / 2).max()
        run.proposal.learn(samples[len(samples) // 2 :].reshape(-1, size))
        if steps >= max(64, BURN_IN * tau):
            break
        steps *= 2
        run.afford(size, steps + LENGTH * tau)

    burn_in, poi = run.steps, int(engine.free[: engine.poi].sum())
    thin = max(1, int(tau / 4))
    samples, steps = samples[:0], 0
    wanted = 1.2 * LENGTH * tau
    while True:
        more = thin * int(np.ceil((wanted - steps) / thin))
        run.afford(size, more)
        samples, steps = np.concatenate([samples, run.advance(more, thin=thin)]), steps + more
        taus = _autocorrelation_times(samples, steps)
        limit, error = _quantile(prior.poi(samples[..., poi]), cl)
        excess = max(LENGTH * taus.max() / steps, (error / (precision * limit)) ** 2)
        if excess <= 1:
            break
        wanted = steps * min(1.2 * excess, 4)
        run.afford(size, steps * (excess - 1))
        if samples.size > 2**23:
            samples, thin = samples[::2], 2 * thin
    samples[..., poi] = prior.poi(samples[..., poi])
    summary = ChainSummary(
        walkers=walkers,
        steps=steps,
        burn_in=burn_in,
        autocorrelation_time=taus[poi],
        effective_samples=walkers * steps / taus[poi],
        acceptance=run.acceptance,
    )
    return Chain(samples, limit, error, summary)


def _first_walkers(
    engine: Engine,
    guide: Guide,
    data: Floats,
    start: Floats,
    prior: Prior,
    walkers: int,
    rng: np.random.Generator,
) -> Floats:
    """Spread along the POI's profile, and around the nuisances' modes there."""
    rows = guide.extend(data[None])
    best = guide.engine.fit(rows, start, effort="thorough")
    (far,), (near,) = guide.reach(rows, best, 10.0), guide.reach(rows, best, 1.0)
    if not (best.converged[0] and far < 1000 * near):
        raise NoResultError(
            "the likelihood does not fall off at large POI, so a bound and not the data would set "
            "the limit. Look for a signal uncertainty that reaches zero signal (such as a large "
            "staterror), or a free factor that mimics the signal; or use CLs (sdsearch limits)."
        )
    mode = max(best.parameters[0, guide.poi], prior.minimum)
    mus = rng.uniform(max(mode - near, prior.minimum), mode + near, (1, walkers))
    centres = guide.along(rows, best.parameters, mus).parameters
    (root,) = guide.cholesky(rows, centres[:1])
    points, waiting = centres.copy(), np.arange(walkers)
    for spread in 0.9 ** np.arange(200):
        points[waiting] = centres[waiting]
        offsets = spread * rng.standard_normal((len(waiting), len(root))) @ root
        points[waiting[:, None], guide.nuisances] += offsets
        low, high = engine.bounds.T  # Reflect, or a mode on a bound would leave no room.
        points = np.maximum(np.minimum(points, 2 * high - points), 2 * low - points)
        points[:, ~engine.free] = low[~engine.free]
        if not len(waiting := waiting[~np.isfinite(engine.nll(points[waiting], data))]):
            points[:, guide.poi] = prior.flatten(points[:, guide.poi])
            return points[:, engine.free]
    raise NoResultError("the walkers found no start with a likelihood above zero.")


def _autocorrelation_times(samples: Floats, steps: float) -> Floats:
    """From the scatter of the walkers' means, which also shows up any walker that is stuck."""
    return np.maximum(steps * samples.mean(axis=0).var(axis=0) / samples.var(axis=(0, 1)), 1)


def _quantile(mus: Floats, cl: float) -> tuple[float, float]:
    """The limit, and its error from how the walkers differ in their share below it."""
    limit = np.quantile(mus, cl)
    spread = (mus < limit).mean(axis=0).std(ddof=1) / np.sqrt(mus.shape[1])
    low, high = np.quantile(mus, np.clip([cl - 2 * spread, cl + 2 * spread], 0, 1))
    return float(limit), float(high - low) / 4


class _Run:
    """An emcee sampler, with its clock."""

    def __init__(
        self,
        engine: Engine,
        data: Floats,
        prior: Prior,
        budget: Budget,
        on_steps: Callable[[int, int], None],
    ) -> None:
        self._engine, self._data, self._prior = engine, data, prior
        self._budget, self._on_steps = budget, on_steps
        self._free = np.flatnonzero(engine.free)
        self.steps, self._seconds, self.acceptance = 0, 0.0, 0.0

    def _log_posterior(self, coordinates: Floats) -> Floats:
        points, poi = (
            np.tile(self._engine.bounds[:, 0], (len(coordinates), 1)),
            self._engine.poi,
        )
        points[:, self._free] = coordinates
        points[:, poi] = self._prior.poi(points[:, poi])
        return -self._engine.nll(points, self._data)

    def time_one_point(self, point: Floats) -> float:
        self._engine.nll(point[None], self._data)
        started = time.thread_time()
        self._engine.nll(np.tile(point, (64, 1)), self._data)
        return (time.thread_time() - started) / 64

    def afford(self, size: int, steps: float, step_seconds: float | None = None) -> None:
        seconds = self._seconds + steps * (step_seconds or self._seconds / max(self.steps, 1))
        if seconds > self._budget.seconds or self.steps + steps > self._budget.steps:
            raise NoResultError(
                f"emcee would need at least {duration(seconds)} to converge on these {size} "
                "parameters. Allow it with --max-minutes, raise --precision, or use CLs "
                "(sdsearch limits)."
            )

    def begin(self, coordinates: Floats, rng: np.random.Generator) -> None:
        self.proposal = CrankNicolson(coordinates)
        moves = [(emcee.moves.MHMove(self.proposal), 0.95), (emcee.moves.DEMove(), 0.05)]
        self._sampler = emcee.EnsembleSampler(
            *coordinates.shape, self._log_posterior, moves=moves, vectorize=True
        )
        seeded = np.random.RandomState(rng.integers(2**32, size=4))
        self._state = emcee.State(coordinates, random_state=seeded.get_state())

    def advance(self, steps: int, *, thin: int | None = None, tuning: bool = False) -> Floats:
        """Take `steps` steps and return every `thin`-th."""
        thin, started = thin or max(1, steps // KEPT), time.thread_time()
        kept, moved, last = [], 0.0, self._state.coords[:, 0].copy()
        states = self._sampler.sample(
            self._state, iterations=steps, store=False, skip_initial_state_check=True
        )
        with np.errstate(invalid="ignore"):
            for step, self._state in enumerate(states, 1):
                acceptance = (self._state.coords[:, 0] != last).mean()
                last, moved = self._state.coords[:, 0].copy(), moved + acceptance
                if tuning:
                    self.proposal.tune(acceptance)
                if step % thin == 0:
                    kept.append(self._state.coords.copy())
                self._on_steps(step, steps)
        self.steps, self.acceptance = self.steps + steps, moved / steps
        self._seconds += time.thread_time() - started
        return np.array(kept)
