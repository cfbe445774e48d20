"""Errors from the profile likelihood, as MINOS defines them.

An error is the distance from the best fit at which the NLL, minimised over all other parameters,
has risen by 1/2 (James and Roos, Comput. Phys. Commun. 10 (1975) 343). The search follows
z = sqrt(2 * rise), which is proportional to the distance for a parabola.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from sdsearch.arrays import Flags, Floats, Integers
from sdsearch.diagnostics.covariance import Covariance
from sdsearch.diagnostics.sparsity import Dependence, batches
from sdsearch.engines.compiled import CompiledEngine
from sdsearch.engines.fits import Effort

SIDES = np.array([1.0, -1.0])
"""Up, then down: the two columns of every table of errors."""
TOLERANCE, POI_TOLERANCE = 1e-2, 1e-5
"""How close to 1 the last z must be. The error is then interpolated, so it is closer still."""
GROWTH = 10
"""The most that one round changes a distance by, until the crossing is bracketed."""
SHOULDER = 0.1
"""Where z grows more slowly than this power of the distance, the profile counts as level."""
SLOW = 0.7
"""A step has gained little if |ln z| is still above this share of what it was."""
FARTHEST = 1e5
"""A profile that has not risen by 1/2 at this many times the first guess never does."""
NARROWEST = 1e-4
"""A bracket of this relative width holds a jump, such as the edge of what the data allow."""
ROUNDS = 60
MOST_THOROUGH = 500
"""With up to this many parameters, each point of the POI's profile is fitted from many starts."""
LOWER = 1e-3
"""A refit that lowers the NLL by this much shows that the best fit was only a local minimum."""


class LowerMinimum(Exception):
    """A refit has found a lower minimum than the best fit, so the diagnostics start again."""

    def __init__(self, point: Floats) -> None:
        self.point = point


@dataclass(frozen=True)
class Minimum:
    """The best fit of one row of data, within an engine's bounds."""

    engine: CompiledEngine
    data: Floats
    point: Floats
    nll: float

    @property
    def poi_effort(self) -> Effort:
        return "thorough" if self.engine.free.sum() <= MOST_THOROUGH else "tight"

    def room(self, indices: Integers) -> Floats:
        """How far each parameter is from its upper and its lower bound."""
        return np.abs(self.engine.bounds[indices, ::-1] - self.point[indices, None])

    def refit(
        self, held: Integers, moves: Floats, paths: Floats, effort: Effort = "tight"
    ) -> tuple[Floats, Floats]:
        """The rise of the NLL and the fitted point, with one parameter moved and held in each row.

        `paths` predict how far all parameters go per unit of the move. The rise is infinite where
        the data are impossible, and NaN where the fit failed.
        """
        engine, rows = self.engine, np.arange(len(held))
        alone = np.tile(self.point, (len(held), 1))
        along = alone + moves[:, None] * paths
        alone[rows, held] = along[rows, held] = self.point[held] + moves
        alone, along = alone.clip(*engine.bounds.T), along.clip(*engine.bounds.T)
        is_better = engine.nll(along, self.data) <= engine.nll(alone, self.data)
        starts = np.where(is_better[:, None], along, alone)
        fits = engine.fit(np.tile(self.data, (len(held), 1)), starts, held, effort=effort)
        rise = np.where(fits.converged, fits.nll - self.nll, np.nan)
        if (rise < -LOWER).any():
            raise LowerMinimum(fits.parameters[np.nanargmin(rise)])
        return np.where(np.isfinite(fits.nll), rise.clip(0), np.inf), fits.parameters


def linear_paths(covariance: Covariance, indices: Integers) -> Floats:
    """How all parameters follow each of these along a parabolic profile: C_ij / C_ii."""
    errors = covariance.errors[indices]
    inverse = np.divide(1, errors**2, out=np.zeros(len(errors)), where=errors > 0)
    return covariance.rows(indices) * inverse[:, None]


def profile_errors(
    minimum: Minimum, covariance: Covariance, guesses: Floats, indices: Integers, poi: int | None
) -> tuple[Floats, Floats]:
    """The errors of these parameters, and how far the POI has moved at each end."""
    errors, shifts = np.zeros((2, len(indices), 2))
    for batch in batches(len(indices), 16 * (len(minimum.point) + len(minimum.data))):
        errors[batch], shifts[batch] = _search(minimum, covariance, guesses, indices[batch], poi)
    return errors, shifts


def _search(
    minimum: Minimum, covariance: Covariance, guesses: Floats, indices: Integers, poi: int | None
) -> tuple[Floats, Floats]:
    held, signs = indices.repeat(2), np.tile(SIDES, len(indices))
    paths = linear_paths(covariance, held)
    only_poi = indices.tolist() == [poi]

    def rises(rows: Integers, distances: Floats) -> Floats:
        moves = signs[rows] * distances
        effort = minimum.poi_effort if only_poi else "tight"
        rise, points = minimum.refit(held[rows], moves, paths[rows], effort)
        good = np.isfinite(rise)
        paths[rows[good]] = (points[good] - minimum.point) / moves[good, None]
        return rise

    tolerance = POI_TOLERANCE if only_poi else TOLERANCE
    errors = crossings(rises, guesses[held], minimum.room(indices).ravel(), tolerance)
    shifts = signs * errors * (0 if poi is None else paths[:, poi])
    return errors.reshape(-1, 2), shifts.reshape(-1, 2)


def crossings(
    rises: Callable[[Integers, Floats], Floats], guesses: Floats, room: Floats, tolerance: float
) -> Floats:
    """For many profiles at once, the distance at which each has risen by 1/2.

    It is the whole `room` if a bound comes first, and NaN if there is no crossing or the fits near
    it fail. Each step takes z as a power of the distance, through the last two points. A step that
    would leave the bracket, or that follows one that gained little, halves the bracket instead.
    With no bracket yet, such a step at least doubles or halves the distance.
    """
    found = np.where(room > 0, np.nan, 0.0)
    rows = np.flatnonzero(room > 0)
    distance = np.minimum(guesses, room)[rows]
    low, high = np.zeros(len(rows)), np.full(len(rows), np.inf)
    last_distance, last_z, high_z = np.full((3, len(rows)), np.nan)
    for _ in range(ROUNDS):
        if not len(rows):
            break
        z = np.sqrt(2 * rises(rows, distance))
        inside = z < 1
        low, high = np.where(inside, distance, low), np.where(inside, high, distance)
        high_z = np.where(inside, high_z, z)
        with np.errstate(all="ignore"):
            power = np.log(z / last_z) / np.log(distance / last_distance)
            # On a shoulder z hardly changes, so it has to be closer to 1 to fix the distance.
            allowed = tolerance * np.where(np.abs(power) < SHOULDER, np.abs(power) + 0.01, 1)
            power = np.where(np.isfinite(power) & (power > SHOULDER), power, 1)
            step = np.nan_to_num(z ** (-1 / power), nan=0.5).clip(1 / GROWTH, GROWTH)
            is_slow = ~(np.abs(np.log(z)) < SLOW * np.abs(np.log(last_z)))
        proposal = distance * step
        is_close, is_bound = np.abs(z - 1) < allowed, inside & (distance >= room[rows])
        is_jump = (high - low < NARROWEST * low) & ~is_close
        found[rows[is_jump]] = np.where(np.isnan(high_z), np.nan, low)[is_jump]
        found[rows[is_close | is_bound]] = np.minimum(proposal, room[rows])[is_close | is_bound]
        halve = (low > 0) & np.isfinite(high) & (is_slow | (proposal <= low) | (proposal >= high))
        proposal[halve] = np.sqrt(low[halve] * high[halve])
        stalled = is_slow & np.isfinite(last_z) & ((low == 0) | np.isinf(high))
        doubled = np.where(inside, np.maximum(proposal, 2 * low), np.minimum(proposal, high / 2))
        proposal[stalled] = doubled[stalled]
        is_open = np.isinf(room[rows]) & (low > FARTHEST * guesses[rows])
        going = ~(is_close | is_bound | is_jump | is_open)
        last_distance, last_z = distance[going], z[going]
        distance = np.minimum(proposal, room[rows])[going]
        rows, low, high, high_z = rows[going], low[going], high[going], high_z[going]
    return found


def is_parabolic(minimum: Minimum, covariance: Covariance, indices: Integers) -> Flags:
    """Whether the NLL rises by 1/2 at both ends of the path that the covariance predicts.

    This takes no fit. A kink, a bound or a skew within one error spoils the rise on one side.
    """
    agrees = covariance.errors[indices] > 0
    for batch in batches(len(indices), len(minimum.point)):
        own = indices[batch]
        moves = linear_paths(covariance, own) * np.nan_to_num(covariance.errors[own, None])
        for points in (minimum.point + moves, minimum.point - moves):
            rise = minimum.engine.nll(points, minimum.data) - minimum.nll
            agrees[batch] &= np.abs(np.sqrt(2 * rise.clip(0)) - 1) < TOLERANCE
    return agrees


def block_errors(
    minimum: Minimum, dependence: Dependence, guesses: Floats, indices: Integers
) -> Floats:
    """The errors of parameters in different blocks, with the shared parameters held.

    The NLL is then a sum over the blocks, so one fit gives a point on every profile.
    """
    engine, model, block = minimum.engine, minimum.engine.model, dependence.blocks.block
    links = dependence.links.tocoo()
    datum_block = np.full(len(minimum.data), -1)
    np.maximum.at(datum_block, links.row, block[links.col])
    datum_block[model.n_bins :] = block[model.constraints.parameters]
    owned = np.flatnonzero(datum_block >= 0)
    sums = sparse.csr_array(
        (np.ones(len(owned)), (datum_block[owned], owned)),
        shape=(len(dependence.blocks.sizes), len(datum_block)),
    )[block[indices]]
    at_minimum = model.nll_terms(engine.expected(minimum.point), minimum.data)

    def side(sign: float, room: Floats) -> Floats:
        def rises(rows: Integers, distances: Floats) -> Floats:
            moved, start = indices[rows], minimum.point.copy()
            # A factor that reached zero could make the data impossible, for all blocks at once.
            start[moved] += sign * distances * (1 - 1e-9)
            is_free = np.isin(block, block[moved])
            is_free[moved] = False
            bounds = np.where(is_free[:, None], engine.bounds, start[:, None])
            fit = engine.within(bounds).fit(minimum.data, start, effort="tight")
            terms = model.nll_terms(engine.expected(fit.parameters[0]), minimum.data)
            rise: Floats = (sums[rows] @ (terms - at_minimum)).clip(0)
            return rise if fit.converged[0] else np.where(np.isinf(rise), np.inf, np.nan)

        return crossings(rises, guesses[indices], room, TOLERANCE)

    return np.column_stack(list(map(side, SIDES, minimum.room(indices).T)))
