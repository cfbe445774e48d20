"""Other minima that fit the data nearly as well as the best one.

A systematic whose up and down variations go the same way often gives one on each side of zero.
Each search shuts the best fit out with a bound, so that the minimiser cannot return to it.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.diagnostics.bestfit import ALL_REFITTED, BestFit
from sdsearch.diagnostics.minos import LOWER, SIDES, LowerMinimum, profile_errors
from sdsearch.engines.fits import Effort
from sdsearch.model.parameters import Kind

HIGHEST = 2.0
"""A minimum counts if its NLL is less than this above the best, which is two standard errors."""
POI_GAPS = (1, 3)
"""The POI is kept this many errors away. The first finds each minimum within 1/2 of the best."""
MOST_MIRRORED, FEW_MIRRORED = 30, 3
"""How many of the most pulled systematics are tried with the other sign, and in a large model."""
CLEAR = 0.05
"""A fit that ends within this share of an error of the added bound has found no minimum."""


class OtherMinimum(NamedTuple):
    rise: float
    """Of the NLL, above the best fit's."""
    point: Floats
    errors_away: Floats
    """For each parameter, its distance from the best fit in units of its error on that side."""


def other_minima(fit: BestFit) -> list[OtherMinimum]:
    """The lowest first. Each lies outside the errors of the best fit."""
    found: list[OtherMinimum] = []
    candidates = filter(None, [*_with_other_signs(fit), *_with_other_poi(fit)])
    for other in sorted(candidates, key=lambda other: other.rise):
        is_new = all((np.abs(other.point - seen.point) > fit.guesses).any() for seen in found)
        if is_new and other.errors_away.max() > 1:
            found.append(other)
    return found


def outermost_sides(fit: BestFit, others: list[OtherMinimum]) -> Floats:
    """`fit.sides`, with the POI's reaching every value whose profile is within 1/2 of the best."""
    sides, poi = fit.sides.copy(), fit.poi
    for other in others:
        if poi is not None and other.rise < 0.5 and other.errors_away[poi] > 1:
            there = replace(fit.minimum, point=other.point)  # Rises still count from the best fit.
            (beyond,), _ = profile_errors(there, fit.parabola, fit.guesses, np.array([poi]), poi)
            sides[poi] = np.maximum(sides[poi], beyond + SIDES * (other.point - fit.point)[poi])
    return sides


def _with_other_signs(fit: BestFit) -> Iterator[OtherMinimum | None]:
    shifts = np.flatnonzero(fit.free & (np.array(fit.model.parameters.kinds) == Kind.SYSTEMATIC))
    pulled = shifts[np.argsort(-np.abs(fit.point / fit.guesses)[shifts], kind="stable")]
    for index in pulled[: MOST_MIRRORED if fit.free.sum() <= ALL_REFITTED else FEW_MIRRORED]:
        if value := fit.point[index]:
            yield _beyond(fit, index, 0.0, [-value], "tight")


def _with_other_poi(fit: BestFit) -> Iterator[OtherMinimum | None]:
    if (poi := fit.poi) is None or fit.minimum.poi_effort != "thorough":
        return
    for move in np.outer(SIDES * fit.sides[poi], POI_GAPS).ravel():
        if abs(move) > 0:
            edge = fit.point[poi] + move
            yield _beyond(fit, poi, edge, [edge + move, 0.0], "thorough")


def _beyond(
    fit: BestFit, index: int, edge: float, values: list[float], effort: Effort
) -> OtherMinimum | None:
    """The lowest minimum with one parameter on the far side of `edge`, starting at `values`."""
    minimum, bounds = fit.minimum, fit.engine.bounds.copy()
    if not bounds[index, 0] < edge < bounds[index, 1]:
        return None
    bounds[index, int(edge < fit.point[index])] = edge
    starts = np.tile(fit.point, (len(values), 1))
    starts[:, index] = values
    data = np.tile(minimum.data, (len(values), 1))
    fits = fit.engine.within(bounds).fit(data, starts.clip(*bounds.T), effort=effort)
    rises = np.where(fits.converged, fits.nll - minimum.nll, np.inf)
    rise, point = float(rises.min()), fits.parameters[rises.argmin()]
    if rise < -LOWER:
        raise LowerMinimum(point)
    if not rise < HIGHEST or abs(point[index] - edge) < CLEAR * fit.guesses[index]:
        return None
    errors = np.where(point > fit.point, fit.sides[:, 0], fit.sides[:, 1])
    away = np.divide(np.abs(point - fit.point), errors, out=np.zeros(len(point)), where=errors > 0)
    return OtherMinimum(max(rise, 0.0), point, away)
