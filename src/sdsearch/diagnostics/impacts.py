"""How much each nuisance parameter, and each group of them, moves the POI."""

from dataclasses import replace

import numpy as np

from sdsearch.arrays import Floats, Integers
from sdsearch.diagnostics.bestfit import BestFit, agree, finite, one_error
from sdsearch.diagnostics.groups import Members
from sdsearch.diagnostics.minos import SIDES, linear_paths, profile_errors
from sdsearch.diagnostics.sparsity import batches
from sdsearch.results.base import ByName
from sdsearch.results.diagnostics import GroupImpact, Impact


def rank(fit: BestFit, poi: int) -> ByName[Impact]:
    """The POI's shift with each parameter held at its post-fit errors, and a pre-fit width away.

    Where a large model spares a parameter its refits, the shift is C[poi, i] / C[i, i] times the
    move.
    """
    indices = _nuisances(fit, poi)
    widths = np.where(fit.prefit_errors > 0, fit.prefit_errors, np.nan)[indices, None]
    moves = SIDES * np.minimum(widths, fit.minimum.room(indices))
    slopes = fit.parabola.rows(np.array([poi]))[0, indices, None] / fit.guesses[indices, None] ** 2
    is_refitted = fit.is_refitted[indices, None]
    postfit = np.where(is_refitted, fit.poi_shifts[indices], slopes * SIDES * fit.sides[indices])
    prefit = slopes * moves
    rows, sides = np.nonzero(is_refitted & (np.abs(moves) > 0))
    prefit[rows, sides] = _shifts(fit, poi, indices[rows], moves[rows, sides])
    order = np.argsort(-np.nan_to_num(np.abs(postfit)).max(axis=1), kind="stable")
    impacts = ByName[Impact]()
    for row in order:
        (pre_up, pre_down), (up, down) = finite(prefit[row]), finite(postfit[row])
        name = fit.model.names[indices[row]]
        impacts.append(
            Impact(
                name=name, prefit_up=pre_up, prefit_down=pre_down, postfit_up=up, postfit_down=down
            )
        )
    return impacts


def _nuisances(fit: BestFit, poi: int) -> Integers:
    return np.setdiff1d(np.flatnonzero(fit.free), [poi])


def _shifts(fit: BestFit, poi: int, held: Integers, moves: Floats) -> Floats:
    shifts = np.empty(len(held))
    for batch in batches(len(held), 8 * (len(fit.point) + len(fit.minimum.data))):
        paths = linear_paths(fit.parabola, held[batch])
        rise, points = fit.minimum.refit(held[batch], moves[batch], paths)
        shifts[batch] = np.where(np.isfinite(rise), points[:, poi] - fit.point[poi], np.nan)
    return shifts


def group_impacts(fit: BestFit, poi: int, groups: Members) -> ByName[GroupImpact]:
    """sqrt(error**2 - error with the group held**2), and the error that is left with all held."""
    if not fit.errors[poi] > 0:
        return ByName()
    groups = {name: own[own != poi] for name, own in groups.items() if (own != poi).any()}
    held = [np.empty(0, np.intp), *groups.values(), _nuisances(fit, poi)]
    parabolic, profiled = np.transpose([_errors_holding(fit, poi, indices) for indices in held])
    # The errors are subtracted from one another, so they must all be of one kind.
    total, *without, statistics = parabolic if agree(parabolic, profiled).all() else profiled
    impacts = [
        GroupImpact(
            name=name,
            parameters=[fit.model.names[index] for index in indices],
            impact=max(total**2 - error**2, 0) ** 0.5,
        )
        for (name, indices), error in zip(groups.items(), without, strict=True)
        if np.isfinite(error)
    ]
    if np.isfinite(statistics):
        impacts.append(GroupImpact(name="Data statistics", parameters=[], impact=statistics))
    return ByName(sorted(impacts, key=lambda group: -group.impact))


def _errors_holding(fit: BestFit, poi: int, held: Integers) -> tuple[float, float]:
    """The POI's error by the curvature and by its profile, with these at their best fit."""
    covariance, index, sides = fit.parabola, np.array([poi]), fit.sides[[poi]]
    if len(held):
        bounds = fit.engine.bounds.copy()
        bounds[held] = fit.point[held, None]
        minimum = replace(fit.minimum, engine=fit.engine.within(bounds))
        covariance = fit.curvature.covariance(minimum.engine.free)
        guesses = np.where(covariance.errors > 0, covariance.errors, fit.guesses)
        sides, _ = profile_errors(minimum, covariance, guesses, index, poi)
    return covariance.errors[poi], one_error(sides, fit.minimum.room(index))[0]
