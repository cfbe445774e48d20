"""How much each nuisance parameter, and each group of them, moves the POI."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

import numpy as np

from sdsearch.diagnostics.bestfit import BestFit, finite
from sdsearch.engines.covariance import invert
from sdsearch.errors import InputError
from sdsearch.model.parameters import Kind
from sdsearch.results.diagnostics import GroupImpact, Impact

Groups = Mapping[str, Sequence[str]]
"""Patterns of parameter names, with * and ? as in a shell, by the name of their group."""
BATCH = 1024


def nuisances(fit: BestFit) -> list[int]:
    return [int(index) for index in np.flatnonzero(fit.engine.free) if index != fit.problem.poi]


def rank(fit: BestFit) -> list[Impact]:
    """Refit with each parameter held one prefit and one postfit error above and below its fit."""
    indices, poi = np.array(nuisances(fit), np.int64), fit.problem.poi
    prefit, postfit = fit.prefit_errors[indices], fit.errors[indices]
    moves = np.column_stack([prefit, -prefit, postfit, -postfit]).ravel()
    shifts = np.full(len(moves), np.nan)
    wanted = np.flatnonzero(np.abs(moves) > 0)
    for rows in np.array_split(wanted, len(wanted) // BATCH + 1):
        held, starts = indices[rows // 4], np.tile(fit.point, (len(rows), 1))
        starts[np.arange(len(rows)), held] += moves[rows]
        data = np.tile(fit.problem.data, (len(rows), 1))
        fits = fit.engine.fit(data, starts.clip(*fit.engine.bounds.T), held, effort="tight")
        shifts[rows] = np.where(fits.converged, fits.parameters[:, poi] - fit.point[poi], np.nan)
    table = shifts.reshape(-1, 4)
    order = np.argsort(-np.nan_to_num(np.abs(table[:, 2:])).max(axis=1), kind="stable")
    fields = ("prefit_up", "prefit_down", "postfit_up", "postfit_down")
    return [
        Impact(name=fit.model.names[indices[i]], **dict(zip(fields, finite(table[i]), strict=True)))
        for i in order
    ]


def group_impacts(fit: BestFit, groups: Groups | None) -> list[GroupImpact]:
    """What the POI's error loses, in quadrature, when a group is held; and what all leave."""
    model, poi, indices = fit.model, fit.problem.poi, nuisances(fit)
    if groups is None:
        members = {
            str(kind): [i for i in indices if model.parameters.kinds[i] == kind] for kind in Kind
        }
    else:
        members = {name: _matching(fit, name, patterns) for name, patterns in groups.items()}
    if not fit.errors[poi] > 0:
        return []

    def variance_without(group: list[int]) -> float:
        free = fit.errors > 0
        free[group] = False
        return float(invert(fit.hessian, free, fit.at_bound)[poi, poi])

    total = variance_without([])
    impacts = [
        GroupImpact(
            name=name,
            parameters=[model.names[i] for i in group],
            impact=max(total - variance_without(group), 0) ** 0.5,
        )
        for name, group in members.items()
        if group
    ]
    statistics = variance_without(indices) ** 0.5
    impacts.append(GroupImpact(name="Data statistics", parameters=[], impact=statistics))
    return sorted(impacts, key=lambda group: -group.impact)


def _matching(fit: BestFit, group: str, patterns: Sequence[str]) -> list[int]:
    names, found = fit.model.names, set[int]()
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        matches = {
            i
            for i in nuisances(fit)
            if names[i] == pattern or fnmatchcase(names[i].partition("[")[0], pattern)
        }
        if not matches:
            raise InputError(
                f"{fit.problem.workspace.label}: group {group!r}: no free nuisance parameter "
                f"matches {pattern!r}. sdsearch check --all lists their names."
            )
        found |= matches
    return sorted(found)
