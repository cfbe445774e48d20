"""emcee moves for walkers on several posteriors at once.

emcee sees one flat list of walkers. Each move views it by data set and walker.
"""

from abc import ABC, abstractmethod
from typing import Any

import emcee
import numpy as np

from sdsearch.arrays import Flags, Floats, Integers
from sdsearch.bayesian.histogram import CELLS, PoiHistogram
from sdsearch.bayesian.laplace import Laplace
from sdsearch.bayesian.posterior import Posterior

LONGEST_LEAP, MOST_LEAPS = 0.8, 18
FINE_STEP, FINE_LEAPS = 0.4, 8
"""A third of the trajectories take leaps this much shorter, and up to this many to make up for it.
Leaps that suit the bulk of a posterior can fail in a narrow tail, and leave it unvisited."""
ACCURATE, ACCURATE_SHARE = 0.7, 0.58
"""Leaps are tuned so that this share of the trajectories conserves energy to within that much.
On a smooth posterior three in four are then accepted. Aiming at the acceptance itself would let a
few walkers beside a wall shorten the leaps of all."""
EXCHANGES, EXCHANGE_STEP = 24, 2.0
"""The most pairs of factors tried in a step, and the spread of the logarithm that they exchange."""


class Move(emcee.moves.Move, ABC):
    def __init__(self, posterior: Posterior, rng: np.random.Generator) -> None:
        self.posterior, self.rng = posterior, rng

    def propose(self, model: Any, state: emcee.State) -> tuple[emcee.State, Flags]:
        shape = (len(self.posterior.data), -1)
        u, energy = state.coords.reshape(*shape, state.coords.shape[1]), -state.log_prob
        moved = self.move(u, energy.reshape(shape))
        return emcee.State(u.reshape(state.coords.shape), -energy), moved.ravel()

    @abstractmethod
    def move(self, u: Floats, energy: Floats) -> Flags:
        """Updates the walkers and their energies in place, and returns which of them moved."""

    def metropolis(
        self, u: Floats, energy: Floats, new: Floats, new_energy: Floats, log_ratio: Floats
    ) -> Flags:
        """Accepts each of `new` with the probability exp(log_ratio)."""
        accepted = self.rng.standard_exponential(energy.shape) > -log_ratio
        u[accepted], energy[accepted] = new[accepted], new_energy[accepted]
        return accepted


class Cycle(Move):
    """Several moves in turn. The first says whether a walker counts as having moved."""

    def __init__(self, *moves: Move) -> None:
        super().__init__(moves[0].posterior, moves[0].rng)
        self.moves = moves

    def move(self, u: Floats, energy: Floats) -> Flags:
        moved, *_ = (move.move(u, energy) for move in self.moves)
        return moved


class HamiltonianMove(Move):
    """Hamiltonian Monte Carlo (Neal, arXiv:1206.1901), which bounces off the POI's lower edge.

    The momenta belong to the variables z of `Laplace`, in which `root` makes the posterior round.
    """

    def __init__(
        self,
        posterior: Posterior,
        rng: np.random.Generator,
        root: Floats,
        step: Floats,
        path: Floats,
    ) -> None:
        """The lengths of a leap and of a trajectory are by data set. `adapt` changes `step`."""
        super().__init__(posterior, rng)
        self.root, self.step, self.path, self.is_fine = root, step, path, False

    def move(self, u: Floats, energy: Floats) -> Flags:
        self.is_fine = not self.is_fine and self.rng.random() < 0.5
        leaps = min(float(np.mean(self.path / self.step)), MOST_LEAPS)
        if self.is_fine:
            leaps = max(min(leaps / FINE_STEP, FINE_LEAPS), leaps)
        # The lengths vary, so that no trajectory keeps returning to its start. A tenth of the
        # walkers take far shorter leaps, which free them from a narrow corner.
        leaps = int(np.ceil(leaps * self.rng.uniform(0.6, 1.2)))
        step = self.step[:, None, None] * self.rng.uniform(0.8, 1.2, (*energy.shape, 1))
        step *= np.minimum(1, 10 * self.rng.random(step.shape)) ** 2 * FINE_STEP**self.is_fine
        momentum = self.rng.standard_normal(u.shape)
        before, new = (momentum**2).sum(axis=2), u.copy()
        self._drift(new, momentum, step / 2)
        for leap in range(1, leaps + 1):
            momentum -= step * (self.posterior.gradient(new) @ self.root.transpose(0, 2, 1))
            self._drift(new, momentum, step if leap < leaps else step / 2)
        new_energy = self.posterior.energy(new)
        self.energy_error = new_energy - energy + ((momentum**2).sum(axis=2) - before) / 2
        self.accepted = self.metropolis(u, energy, new, new_energy, -self.energy_error)
        return self.accepted

    def _drift(self, u: Floats, momentum: Floats, step: Floats) -> None:
        motion = step * momentum
        distance = (u[..., -1] - self.posterior.prior.edge) / self.root[:, -1:, -1]
        beyond = distance + motion[..., -1]
        motion[..., -1] = np.abs(beyond) - distance
        momentum[..., -1] *= np.where(beyond < 0, -1, 1)
        u += motion @ self.root

    def adapt(self, gain: float) -> None:
        """Lengthens or shortens the leaps, by how the last move fared."""
        if self.is_fine:
            return
        share = (np.abs(self.energy_error) < ACCURATE).mean(axis=1)
        self.step *= np.exp(gain * (share - ACCURATE_SHARE))
        self.step.clip(max=LONGEST_LEAP, out=self.step)


class RidgeMove(Move):
    """Redraws the POI from one value in each cell, with the walker carried along the ridge.

    This is a Gibbs step over a group of shifts (Liu and Sabatti, Biometrika 87 (2000) 353). The
    probabilities of all the values go into the histogram, and not just the one drawn. That has the
    same mean and far less variance (Rao-Blackwellisation), however the ridge is chosen.
    """

    def __init__(
        self, posterior: Posterior, rng: np.random.Generator, ridge: Floats, histogram: PoiHistogram
    ) -> None:
        """`ridge` has a point for each of the histogram's `edges`."""
        super().__init__(posterior, rng)
        self.ridge, self.chords, self.histogram = ridge[:, :-1], np.diff(ridge, axis=1), histogram

    def move(self, u: Floats, energy: Floats) -> Flags:
        place = self.histogram.place(u[..., -1])
        inside, (rows, walkers) = (place >= 0) & (place < len(CELLS)), np.indices(energy.shape)
        line = self.chords[:, None] * (place % 1)[..., None, None]
        line += self.ridge[:, None]
        line += (u - line[rows, walkers, np.where(inside, place, 0).astype(int)])[:, :, None]
        line[~inside] = u[~inside][:, None]
        energies = self.posterior.energy(line)
        weights = np.exp(energies.min(axis=2, keepdims=True) - energies) * CELLS
        weights /= weights.sum(axis=2, keepdims=True)
        self.histogram.add(place, inside, weights)
        drawn = (weights.cumsum(axis=2) > self.rng.random((*energy.shape, 1))).argmax(axis=2)
        u[:], energy[:] = line[rows, walkers, drawn], energies[rows, walkers, drawn]
        return inside


class SingleParameterMove(Move):
    """Random-walk Metropolis steps of one parameter at a time, with lengths on many scales.

    Where huge systematics multiply, a parameter has narrow gaps that no trajectory gets across.
    """

    def __init__(
        self, posterior: Posterior, rng: np.random.Generator, places: Integers, widths: Floats
    ) -> None:
        """Both are by data set: the places in u of the parameters, and the widths of all of u."""
        super().__init__(posterior, rng)
        self.places, self.widths = places, widths

    def move(self, u: Floats, energy: Floats) -> Flags:
        moved, rows = np.zeros(energy.shape, bool), np.arange(len(u))
        for places in self.places.T:
            lengths = self.widths[rows, places, None] * self.rng.choice([0.3, 1, 2], energy.shape)
            new = u.copy()
            new[rows, :, places] += lengths * self.rng.standard_normal(energy.shape)
            new_energy = self.posterior.energy(new)
            moved |= self.metropolis(u, energy, new, new_energy, energy - new_energy)
        return moved


class ExchangeMove(Move):
    """Multiplies one free factor by some number, and divides another by it.

    Where the signal replaces the background of a region, only the product of two factors is
    measured. That opens a long, thin funnel, which trajectories enter and leave too rarely.
    """

    def move(self, u: Floats, energy: Floats) -> Flags:
        posterior, moved = self.posterior, np.zeros(energy.shape, bool)
        for pair in self.rng.permutation(posterior.space.products)[:EXCHANGES]:
            new, x = u.copy(), posterior.values(u)
            x[..., pair] *= self.rng.lognormal(0, EXCHANGE_STEP, (*energy.shape, 1)) ** [1, -1]
            new[..., pair] = posterior.coordinates(x)[..., pair]
            new_energy = posterior.energy(new)
            # The exchange keeps volumes in x, so only the likelihood counts.
            jacobians = posterior.log_jacobian(u) - posterior.log_jacobian(new)
            moved |= self.metropolis(u, energy, new, new_energy, energy - new_energy + jacobians)
        return moved


class ModeJump(Move):
    """Tries, for each other mode, the map that takes the first mode's Gaussian to that one's.

    The map or its inverse is chosen at random, and accepted with its Jacobian, so each mode gets
    its true weight (Green, Biometrika 82 (1995) 711). A map leaves alone the parameters in which
    its two modes agree. So jumps combine, and reach modes that the search never listed.
    """

    def __init__(self, posterior: Posterior, rng: np.random.Generator, modes: Laplace) -> None:
        super().__init__(posterior, rng)
        self.centres = modes.centre[:, :, None]
        self.forward = np.linalg.solve(modes.root[:, :1], modes.root[:, 1:])
        self.backward = np.linalg.inv(self.forward)
        self.log_jacobian = modes.log_volume[:, 1:] - modes.log_volume[:, :1]

    def move(self, u: Floats, energy: Floats) -> Flags:
        moved, first = np.zeros(energy.shape, bool), self.centres[:, 0]
        for k in range(self.forward.shape[1]):
            other, sign = self.centres[:, k + 1], self.rng.choice([-1, 1], energy.shape)
            there = other + (u - first) @ self.forward[:, k]
            back = first + (u - other) @ self.backward[:, k]
            new = np.where(sign[..., None] > 0, there, back)
            new_energy = self.posterior.energy(new)
            log_ratio = energy - new_energy + sign * self.log_jacobian[:, k, None]
            moved |= self.metropolis(u, energy, new, new_energy, log_ratio)
        return moved
