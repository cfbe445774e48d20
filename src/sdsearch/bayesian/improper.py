"""Recognises a posterior that only a bound could end, and names the parameter to bound."""

import numpy as np

from sdsearch.arrays import Flags, Floats, Integers
from sdsearch.bayesian.space import Space

FALLEN = 10.0
"""The likelihood counts as having died away once the profiled NLL has risen by this much."""
RUNGS = 4.0 ** np.arange(1, 12)
"""How far a parameter is taken from its best fit to see that, in its typical changes."""
RUNAWAY, RUNAWAY_SHARE = 1e7, 0.1
"""A parameter has run away when this share of the walkers is that many typical changes out."""


def level_directions(space: Space, data: Floats, best_fits: Floats) -> tuple[Integers, Floats]:
    """For each data set, a parameter along which the likelihood never dies away, or else -1.

    Also returns the profiled point far out along it.
    """
    found, far = np.full(len(data), -1), best_fits.copy()
    bounds = np.column_stack([space.low, space.high])
    # The POI is last in the space, and is tried first.
    for place, side in np.argwhere(np.isinf(bounds) & _has_flat_prior(space)[:, None])[::-1]:
        index, rows = space.indices[place], np.flatnonzero(found < 0)
        points = best_fits[rows]
        ceiling = space.engine.nll(points, data[rows]) + FALLEN
        for rung in RUNGS:
            if not len(rows):
                break
            points[:, index] = best_fits[rows, index] + (2 * side - 1) * rung * space.typical[index]
            fits = space.engine.fit(data[rows], points, index)
            level = fits.nll < ceiling
            rows, points, ceiling = rows[level], fits.parameters[level], ceiling[level]
        found[rows], far[rows] = index, points
    return found, far


def has_run_away(space: Space, x: Floats) -> Flags:
    """By data set and parameter, given the walkers.

    This catches what the profile cannot: a likelihood that falls more slowly than the volume grows.
    """
    far = np.abs(x) > RUNAWAY * space.typical[space.indices]
    return (far.mean(axis=1) > RUNAWAY_SHARE) & _has_flat_prior(space)


def _has_flat_prior(space: Space) -> Flags:
    return space.unconstrained[space.indices] | (space.indices == space.poi)


def why_improper(space: Space, data: Floats, best_fit: Floats) -> str | None:
    """What to tell the user if the posterior of this row of data is improper."""
    (index,), (far,) = level_directions(space, data[None], best_fit[None])
    if index < 0:
        return None
    return unbounded_message(space, index, _absorber(space, best_fit, far))


def _absorber(space: Space, best_fit: Floats, far: Floats) -> int | None:
    """The nuisance parameter that does most to cancel the signal at the point `far`."""
    nuisances = space.indices[:-1]
    if not len(nuisances):
        return None
    undone = np.tile(far, (len(nuisances), 1))
    undone[np.arange(len(nuisances)), nuisances] = best_fit[nuisances]
    changes = np.abs(space.engine.rates(undone) - space.engine.rates(far[None])).sum(axis=1)
    return int(nuisances[changes.argmax()])


def unbounded_message(space: Space, index: int, absorber: int | None = None) -> str:
    names = space.engine.model.names
    start = f"the posterior is improper: the likelihood does not fall off at large {names[index]}"
    if index != space.poi:
        return (
            f"{start}, whose prior is flat. Give {names[index]} bounds, which then shape the "
            "limit; or hold it with --fix; or use CLs (sdsearch limits)."
        )
    if absorber is None:
        return f"{start}. Look for a parameter that can cancel the signal, and give it bounds."
    return (
        f"{start}, because {names[absorber]} can cancel the signal. Give {names[absorber]} bounds "
        "that prevent this; or hold it with --fix; or use CLs (sdsearch limits)."
    )
