"""Finds the modes of a posterior, by local fits from many starts."""

from dataclasses import dataclass

import numpy as np

from sdsearch.arrays import Flags, Floats, Integers
from sdsearch.bayesian.laplace import log_masses
from sdsearch.bayesian.space import Space

NEAR = 14.0
"""A minimum whose NLL is less than this above the lowest is a mode. A higher one needs the mass."""
NEGLIGIBLE = 1e-3
"""The mass below which such a minimum is ignored, as a share of the mass beyond the limit."""
WIDEST = 10.0
"""The most that one parameter is taken to add to the logarithm of the ratio of two volumes."""
MOST_MODES = 24
FEW_MODES = 8
"""Up to this many modes, the search goes on from each of them, and so finds their combinations."""
ROUNDS = 5
_BETWEEN = np.array([0.1, 0.3, 0.5, 0.75])
"""Where the NLL is looked at on the line from one minimum to a lower one."""


@dataclass(frozen=True)
class Modes:
    """By data set and mode, the lowest first. A data set with fewer modes has infinite NLLs."""

    points: Floats
    nll: Floats

    @property
    def counts(self) -> Integers:
        return np.isfinite(self.nll).sum(axis=1)

    def first(self, rows: Integers, count: int) -> "Modes":
        return Modes(self.points[rows, :count], self.nll[rows, :count])


def find_modes(
    space: Space,
    data: Floats,
    start: Floats,
    scattered: int,
    barrier: float,
    cl: float,
    rng: np.random.Generator,
) -> Modes:
    """The minima of each data set's NLL that a rise of at least `barrier` separates.

    The fits begin at `start`, at `scattered` random points, and then at the modes found so far
    with one parameter moved to either side of where its effect turns round. A mode is
    left out only if it holds too little of the posterior to move a limit at the level `cl`.
    """
    best = space.engine.fit(data, start)
    modes = Modes(best.parameters[:, None], np.where(best.converged, best.nll, np.inf)[:, None])
    starts = _scatter(space, best.parameters, scattered, rng)
    fresh = np.ones(modes.nll.shape, bool)
    for _ in range(ROUNDS):
        starts = np.concatenate([starts, _flips(space, modes.points, fresh)], axis=1)
        found = _descend(space, data, starts)
        joined = Modes(np.hstack([modes.points, found.points]), np.hstack([modes.nll, found.nll]))
        previous, modes = modes, _distinct(space, data, _weighty(space, data, joined, cl), barrier)
        fresh = np.isfinite(modes.nll) & ~_is_among(space, modes.points, previous.points)
        fresh[modes.counts > FEW_MODES, 1:] = False
        starts = starts[:, :0]
        if not (fresh.any() and len(space.turning_trials[0])):
            break
    return modes


def _scatter(space: Space, points: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Constrained parameters are drawn about as their constraints allow, and factors rescaled."""
    model = space.engine.model
    noise = rng.standard_normal((len(points), count, points.shape[1]))
    signs = np.where(space.engine.bounds[:, 0] < 0, rng.choice([-1, 1], noise.shape), 1)
    factors = signs * space.typical * np.exp(noise)
    starts = np.where(np.isinf(model.widths), factors, model.nominal + space.typical * noise)
    # The parameters of single bins follow the others, and make no modes of their own.
    return np.where(model.parameters.per_bin, points[:, None], starts)


def _flips(space: Space, modes: Floats, fresh: Flags) -> Floats:
    """The starts that differ from a `fresh` mode in one parameter. The others are NaN."""
    parameters, values = space.turning_trials
    origins = np.where(fresh[..., None], modes, np.nan)[:, fresh.any(axis=0)]
    starts = origins[:, :, None].repeat(len(parameters), axis=2)
    starts[:, :, np.arange(len(parameters)), parameters] = values
    return starts.reshape(len(modes), -1, modes.shape[2])


def _descend(space: Space, data: Floats, starts: Floats) -> Modes:
    points, nll = starts.clip(*space.engine.bounds.T), np.full(starts.shape[:2], np.inf)
    wanted = ~np.isnan(starts).any(axis=2)
    if wanted.any():
        fits = space.engine.local_fit(data[np.nonzero(wanted)[0]], points[wanted])
        points[wanted], nll[wanted] = fits.parameters, np.where(fits.converged, fits.nll, np.inf)
    return Modes(points, nll)


def _is_among(space: Space, points: Floats, others: Floats) -> Flags:
    """Whether each point is one of its data set's `others`, within the accuracy of a fit."""
    differences = np.abs(points[:, :, None] - others[:, None]) / space.typical
    return differences.max(axis=3).min(axis=2) < 0.02


def _weighty(space: Space, data: Floats, minima: Modes, cl: float) -> Modes:
    """Drops the minima that lie far above the lowest, unless their width makes up for it."""
    best, nll = minima.nll.argmin(axis=1), minima.nll
    rise = nll - nll.min(axis=1, keepdims=True)
    kept = rise <= NEAR
    row, other = np.nonzero(~kept & (rise < NEAR + WIDEST * space.size))
    if len(row):
        # Many fits end in one minimum, which is weighed once.
        values = np.column_stack([row, rise[row, other].round(2)])
        _, first, copies = np.unique(values, axis=0, return_index=True, return_inverse=True)
        sets, own = np.unique(row[first], return_inverse=True)
        rows, places = np.append(row[first], sets), np.append(other[first], best[sets])
        masses = log_masses(space, data[rows], minima.points[rows, places])
        shares = masses[: len(first)] - masses[len(first) :][own]
        kept[row, other] = shares[copies.ravel()] > np.log(NEGLIGIBLE * (1 - cl))
    return Modes(minima.points, np.where(kept, nll, np.inf))


def _distinct(space: Space, data: Floats, minima: Modes, barrier: float) -> Modes:
    """Takes the lowest minimum, drops those that are joined to it, and repeats with the rest."""
    rows, nll = np.arange(len(data)), minima.nll.copy()
    points: list[Floats] = []
    values = []
    for _ in range(MOST_MODES):
        lowest = _next_mode(space, minima.points, nll, points)
        points.append(minima.points[rows, lowest])
        values.append(nll[rows, lowest])
        nll[rows, lowest] = np.inf
        row, other = np.nonzero(np.isfinite(nll))
        if len(row):
            higher = minima.points[row, other][:, None]
            line = higher + _BETWEEN[:, None] * (points[-1][row, None] - higher)
            ridge = space.engine.nll(line.reshape(-1, line.shape[2]), data[row])
            joined = ridge.reshape(len(row), -1).max(axis=1) < nll[row, other] + barrier
            # Walkers do not climb from a deep peak to a wide plateau, even with no barrier between.
            joined &= nll[row, other] <= values[-1][row] + NEAR
            nll[row[joined], other[joined]] = np.inf
        if np.isinf(nll).all():
            break
    return Modes(np.stack(points, axis=1), np.stack(values, axis=1))


def _next_mode(space: Space, minima: Floats, nll: Floats, taken: list[Floats]) -> Integers:
    """The lowest minimum, or once there are many, the nearest to the first.

    The chain's jumps combine, so among many modes those that differ least are the ones it needs.
    """
    if len(taken) <= FEW_MODES:
        return nll.argmin(axis=1)
    differing = (np.abs(minima - taken[0][:, None]) > 0.5 * space.typical).sum(axis=2)
    return np.where(np.isfinite(nll), nll + NEAR * differing, np.inf).argmin(axis=1)
