"""The walkers of one or more posteriors, and how their moves are tuned."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any, Self

import emcee
import numpy as np

from sdsearch.arrays import Flags, Floats, Integers
from sdsearch.bayesian.histogram import FAR_CELLS, PoiHistogram
from sdsearch.bayesian.improper import has_run_away
from sdsearch.bayesian.laplace import Laplace
from sdsearch.bayesian.metric import improved_root
from sdsearch.bayesian.moments import Moments
from sdsearch.bayesian.moves import (
    Cycle,
    ExchangeMove,
    HamiltonianMove,
    ModeJump,
    Move,
    RidgeMove,
    SingleParameterMove,
)
from sdsearch.bayesian.posterior import Posterior
from sdsearch.bayesian.ridge import follow_ridge

PATH, LONGEST_PATH = 1.4, 4.0
"""The length of a trajectory in standard deviations of the widest parameter, and at most in those
of the metric. On a Gaussian, a length of pi / 2 forgets the start."""
SLOW, SLOW_PARAMETERS = 12, 6
"""Once an autocorrelation time is this long, so many of the slowest get steps of their own."""
FIRST_STEP = 0.7
"""The first leap, over the fourth root of the number of parameters."""
STUCK = 0.3
"""A walker is stuck if it takes less than this share of the steps that the liveliest takes."""
RIDGE_SAMPLES = 32
"""The most walkers to which the ridge is fitted."""
SETTLING_STEPS = 4
"""The ridge move reaches tails that burn-in may have left thin, so it first runs uncounted."""


@dataclass
class Walkers:
    posterior: Posterior
    modes: Laplace
    rng: np.random.Generator
    u: Floats
    """By data set and walker. Walker i starts in mode i % the number of modes."""
    energy: Floats
    root: Floats
    """The metric of the Hamiltonian steps: a `Laplace.root` for each data set."""
    step: Floats
    widths: Floats
    """The standard deviation of each coordinate, by data set."""
    slowness: Floats
    """The longest autocorrelation time that each coordinate has shown."""
    ridge: Floats = field(default_factory=lambda: np.empty(0))
    """Set by `open_histogram`."""

    @classmethod
    def start(
        cls, posterior: Posterior, modes: Laplace, walkers: int, rng: np.random.Generator
    ) -> Self:
        """Draws walkers from the Gaussians, and pulls in any that lands on a steep slope."""
        count, size = modes.centre.shape[1:]
        walkers = count * max(walkers // count, 2)
        centres = modes.centre[:, np.arange(walkers) % count]
        offsets = rng.standard_normal(centres.shape)
        for k in range(count):
            offsets[:, k::count] = offsets[:, k::count] @ modes.root[:, k]
        # On a Gaussian the energy lies size / 2 above the mode's, give or take sqrt(size / 2).
        ceiling = posterior.energy(centres) + size / 2 + 4 * np.sqrt(size / 2)
        while True:
            energy = posterior.energy(centres + offsets)
            if not (high := (energy > ceiling) & offsets.any(axis=2)).any():
                break
            offsets[high] *= 0.7
        step = np.full(len(centres), FIRST_STEP * size**-0.25)
        root, widths = modes.root[:, 0].copy(), modes.widths[:, 0]
        return cls(posterior, modes, rng, centres + offsets, energy, root, step, widths, 0 * widths)

    def take(self, rows: Integers) -> Self:
        arrays: dict[str, Any] = {
            name: v[rows] for name, v in vars(self).items() if isinstance(v, np.ndarray) and len(v)
        }
        posterior, modes = self.posterior.take(rows), self.modes.take(rows)
        return replace(self, posterior=posterior, modes=modes, **arrays)

    @property
    def count(self) -> int:
        """On each data set."""
        return self.u.shape[1]

    @property
    def has_run_away(self) -> Flags:
        """By data set."""
        return has_run_away(self.posterior.space, self.posterior.values(self.u)).sum(axis=1) > 0

    def moments(self) -> Moments:
        """Empty ones, to which the next steps can be added."""
        return Moments.about(self.u, self.energy)

    def run(self, steps: int, histogram: PoiHistogram | None = None) -> Iterator[Flags]:
        """Lets emcee take steps. After each, yields whose Hamiltonian step was accepted.

        Without a `histogram` to fill, this is burn-in, and the length of the leaps is tuned.
        """
        posterior, rng, size = self.posterior, self.rng, self.u.shape[2]
        widest = (self.widths / np.linalg.norm(self.root, axis=1)).max(axis=1)
        path = np.clip(PATH * widest, PATH, LONGEST_PATH)
        hamiltonian = HamiltonianMove(posterior, rng, self.root, self.step, path)
        moves: list[Move] = [hamiltonian]
        if self.slowness.max() > SLOW:
            slowest = np.argsort(-self.slowness, axis=1)[:, :SLOW_PARAMETERS]
            moves.append(SingleParameterMove(posterior, rng, slowest, self.widths))
        if len(posterior.space.products):
            moves.append(ExchangeMove(posterior, rng))
        if self.modes.centre.shape[1] > 1:
            moves.append(ModeJump(posterior, rng, self.modes))
        if histogram is not None:
            moves.append(RidgeMove(posterior, rng, self.ridge, histogram))
        sampler = emcee.EnsembleSampler(
            self.energy.size, size, self._log_posterior, moves=Cycle(*moves), vectorize=True
        )
        first = emcee.State(self.u.reshape(-1, size), -self.energy.ravel())
        states = sampler.sample(first, iterations=steps, store=False, skip_initial_state_check=True)
        for taken, state in enumerate(states):
            self.u = state.coords.reshape(self.u.shape)
            self.energy = -state.log_prob.reshape(self.energy.shape)
            if histogram is None:
                hamiltonian.adapt(gain=6 / (taken + 4))  # It falls, so that the step settles.
            yield hamiltonian.accepted

    def open_histogram(self, samples: Floats, cl: float) -> PoiHistogram:
        """Ends burn-in: lays a histogram and a ridge over the POI values of these samples."""
        histogram = PoiHistogram.spanning(
            samples[..., -1], self.posterior.prior.edge, cl, self.count
        )
        some = self.u[:, :RIDGE_SAMPLES]
        self.ridge = follow_ridge(self.posterior, some, self.root, histogram.edges(), FAR_CELLS)
        for _ in self.run(SETTLING_STEPS, deepcopy(histogram)):
            pass
        return histogram

    def _log_posterior(self, coordinates: Floats) -> Floats:
        return -self.posterior.energy(coordinates.reshape(self.u.shape)).ravel()

    def replace_stuck(self, accepted: Floats) -> None:
        """Moves each walker that has hardly moved onto a lively one that began in the same mode.

        `accepted` counts their steps. This is only a new start, so it belongs in burn-in.
        """
        modes = self.modes.centre.shape[1]
        for row, mode in np.ndindex(len(accepted), modes):
            group = np.arange(mode, self.count, modes)
            is_stuck = accepted[row, group] < STUCK * accepted[row, group].max()
            stuck, lively = group[is_stuck], self.rng.choice(group[~is_stuck], is_stuck.sum())
            self.u[row, stuck], self.energy[row, stuck] = (
                self.u[row, lively],
                self.energy[row, lively],
            )

    def learn(self, samples: Floats, autocorrelation_times: Floats) -> None:
        """Tunes the moves to the samples of a stage of burn-in, which are given by data set."""
        self.widths = samples.std(axis=1)
        self.slowness = np.maximum(self.slowness, autocorrelation_times)
        self.root = improved_root(self.root, samples, self.posterior.gradient(samples))
