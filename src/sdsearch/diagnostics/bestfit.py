"""The fit that the diagnostics describe: its minimum, its errors and its covariance."""

from collections.abc import Callable
from functools import cached_property
from typing import TypeVar

import numpy as np

from sdsearch.arrays import Flags, Floats, Integers
from sdsearch.diagnostics import minos
from sdsearch.diagnostics.built_terms import poisson_terms
from sdsearch.diagnostics.covariance import Covariance
from sdsearch.diagnostics.curvature import Curvature
from sdsearch.diagnostics.minos import LowerMinimum, Minimum
from sdsearch.diagnostics.sparsity import SHARED, Dependence
from sdsearch.engines.compiled import CompiledEngine
from sdsearch.errors import NoResultError

AGREEMENT = 0.05
"""The Hessian's error stands for both sides if it is this close to the mean of the profile's."""
MISLEADING = 1.25
"""The covariance is corrected where its error and the profile's differ by this factor."""
FLAT = 1e3
"""An error that is this many times the profile's cannot be corrected without losing its digits."""
MOST_CORRECTIONS = 100
ALL_REFITTED, LEADING = 500, 50
"""Up to this many free parameters, each gets refits of its own. Of more, the leading ones do."""
LEAST_TOGETHER, MOST_SHARED = 16, 0.2
"""Parameters are profiled together if there are this many in different blocks, and the shared
parameters cause at most this share of the variance of each."""
ON_BOUND = 1e-4
"""A parameter is on a bound if it is closer than this share of its error."""
RESTARTS = 5

T = TypeVar("T")


def lowest_fit(engine: CompiledEngine, data: Floats, starts: Floats, label: str) -> Minimum:
    """The lowest of the thorough fits from these starts."""
    starts = np.atleast_2d(starts).clip(*engine.bounds.T)
    fits = engine.fit(np.tile(data, (len(starts), 1)), starts, effort="thorough")
    if not fits.converged.any():
        raise NoResultError(
            f"{label}: the fit to the data did not converge from any start. Check that every bin "
            "with events can have a positive rate within the bounds (sdsearch check)."
        )
    nll = np.where(fits.converged, fits.nll, np.inf)
    best = int(np.argmax(nll <= nll.min() + 1e-9))  # Of equally good fits, the first.
    polished = engine.fit(data, fits.parameters[best], effort="tight")  # For a few more digits.
    found = polished if polished.converged[0] else fits[best : best + 1]
    return Minimum(engine, data, found.parameters[0], float(found.nll[0]))


def at_lowest_minimum(describe: Callable[[Minimum], T], minimum: Minimum, label: str) -> T:
    """Describe a minimum, and start again whenever a refit on the way finds a lower one."""
    for _ in range(RESTARTS):
        try:
            return describe(minimum)
        except LowerMinimum as lower:
            minimum = lowest_fit(minimum.engine, minimum.data, lower.point, label)
    raise NoResultError(
        f"{label}: the likelihood has so many minima that refits keep finding lower ones. Look for "
        "systematics whose up and down variations go the same way (sdsearch check)."
    )


class BestFit:
    """A minimum with its errors. `poi` is the index of the POI if that is free, and else None."""

    def __init__(self, minimum: Minimum, poi: int | None) -> None:
        self.minimum, self.poi = minimum, poi
        self.engine, self.model, self.point = minimum.engine, minimum.engine.model, minimum.point
        self.free = self.engine.free
        self.dependence = Dependence(self.engine, self.free)
        self.curvature = Curvature(self.dependence, minimum.data, self.point)
        self.parabola = self.curvature.covariance(self.free)
        """The covariance that the curvature gives, before the profiles correct it."""
        self._room = minimum.room(np.arange(len(self.point)))
        self.at_bound: Flags = self.free & (
            self._room.min(axis=1) <= ON_BOUND * self.curvature.sizes
        )
        self.sides, self.poi_shifts = np.zeros((2, len(self.point), 2))
        """The errors up and down, and the POI's shifts there. They are NaN on an open side."""
        self.is_refitted = np.zeros(len(self.point), bool)
        """Which parameters had refits of their own, so that their `poi_shifts` are known."""
        self._find_errors()

    @cached_property
    def guesses(self) -> Floats:
        """Where the search for each error begins."""
        return np.where(self.parabola.errors > 0, self.parabola.errors, self.curvature.sizes)

    def _find_errors(self) -> None:
        waiting = self.free.copy()
        if self.poi is not None:
            self._refit(np.array([self.poi]))
            waiting[self.poi] = False
        if waiting.sum() > ALL_REFITTED:
            quick = waiting.copy()
            if self.poi is not None:
                moves_poi = np.abs(self.parabola.rows(np.array([self.poi]))[0]) / self.guesses
                quick[np.argsort(-moves_poi * waiting)[:LEADING]] = False
            done = self._profile_together(quick)
            rest = np.flatnonzero(quick & ~done)
            parabolic = rest[minos.is_parabolic(self.minimum, self.parabola, rest)]
            self.sides[parabolic], done[parabolic] = self.parabola.errors[parabolic, None], True
            waiting &= ~done
        self._refit(np.flatnonzero(waiting))

    def _refit(self, indices: Integers) -> None:
        self.sides[indices], self.poi_shifts[indices] = minos.profile_errors(
            self.minimum, self.parabola, self.guesses, indices, self.poi
        )
        self.is_refitted[indices] = True

    def _profile_together(self, wanted: Flags) -> Flags:
        """Profile parameters of different blocks in the same fits. Returns those that it could.

        The small part of an error that is due to the shared parameters is added in quadrature.
        """
        dependence, done = self.dependence, np.zeros(len(wanted), bool)
        local = self.free & (dependence.blocks.block != SHARED)
        variances = self.parabola.errors**2
        from_shared = (variances - self.curvature.covariance(local).errors ** 2).clip(0)
        suited = wanted & local & ~(from_shared > MOST_SHARED * variances)
        turns, counts = np.unique(dependence.turn[suited], return_counts=True)
        for turn in turns[counts >= LEAST_TOGETHER]:
            indices = np.flatnonzero(suited & (dependence.turn == turn))
            alone = minos.block_errors(self.minimum, dependence, self.guesses, indices)
            whole = np.sqrt(alone**2 + np.nan_to_num(from_shared[indices, None]))
            self.sides[indices] = np.minimum(whole, self._room[indices])
            done[indices] = np.isfinite(alone).all(axis=1)
        return done

    @cached_property
    def _profiled(self) -> Floats:
        return one_error(self.sides, self._room)

    @cached_property
    def errors(self) -> Floats:
        """One error for both sides: zero for a fixed parameter, and NaN for an open one."""
        parabolic = self.parabola.errors
        return np.where(agree(parabolic, self._profiled), parabolic, self._profiled)

    @cached_property
    def covariance(self) -> Covariance:
        """The parabola's, with the errors of the profiles wherever it misleads.

        Each correction changes only one diagonal element of the inverse, so a combination of
        parameters that the data measure well stays well measured. Repeating them is iterative
        proportional fitting (Speed and Kiiveri, Ann. Statist. 14 (1986) 138).
        """
        covariance, wanted = self.parabola, self._profiled
        is_flat = covariance.is_flat | (covariance.errors > FLAT * wanted)
        # A slope or a bound can give a parameter an error where the NLL has no curvature.
        if (closed := is_flat & (wanted > 0)).any():
            extra = np.divide(1, wanted**2, out=np.zeros(len(wanted)), where=closed)
            covariance = self.curvature.covariance(self.free, extra)
        known = np.flatnonzero((wanted > 0) & (covariance.errors > 0) & self.dependence.is_seen)
        for _ in range(MOST_CORRECTIONS if len(known) else 0):
            mismatch = np.abs(np.log(covariance.errors[known] / wanted[known]))
            if mismatch.max() < np.log(MISLEADING):
                break
            worst = known[mismatch.argmax()]
            covariance = covariance.with_error(worst, wanted[worst])
        return covariance

    @cached_property
    def prefit_errors(self) -> Floats:
        """The widths of the constraints, and zero for fixed and unconstrained parameters."""
        width = self.model.widths.copy()
        for parameter, _, tau in poisson_terms(self.model):
            width[parameter] = tau**-0.5
        return np.where(self.free & np.isfinite(width), width, 0)


def one_error(sides: Floats, room: Floats) -> Floats:
    """The mean of the errors up and down, or the larger one if a bound cut the other short."""
    is_cut = (sides >= room).any(axis=1)
    return np.where(is_cut, sides.max(axis=1), sides.mean(axis=1))


def agree(parabolic: Floats, profiled: Floats) -> Flags:
    return np.abs(parabolic - profiled) <= AGREEMENT * profiled


def finite(values: Floats) -> list[float | None]:
    """The values as a result holds them, with None in place of NaN and infinity."""
    return np.where(np.isfinite(values), values, None).tolist()  # type: ignore[call-overload, no-any-return]
