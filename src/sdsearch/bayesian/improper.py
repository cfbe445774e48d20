"""Recognises a posterior that only a bound could end, and names the parameter to bound."""

import numpy as np

from sdsearch.arrays import Flags, Floats, Integers
from sdsearch.bayesian.laplace import log_masses
from sdsearch.bayesian.space import Space

FALLEN = 10.0
"""The likelihood counts as having died away once the profiled NLL has risen by this much."""
RUNGS = 4.0 ** np.arange(1, 12)
"""How far a parameter is taken from its best fit to see that, in its typical changes."""
RUNAWAY, RUNAWAY_SHARE = 1e7, 0.1
"""A parameter has run away when this share of the walkers is that many typical changes out."""
LONG_TAIL = 1e3
"""A walker this many times as far out as any mode is in a tail that may stall the chain."""
LEVEL = 0.2
"""A power of a parameter that is closer than this to zero counts as neither rising nor falling."""


def level_directions(space: Space, data: Floats, best_fits: Floats) -> tuple[Integers, Floats]:
    """For each data set, a parameter along which the likelihood never dies away, or else -1.

    Also returns the profiled point far out along it.
    """
    found, far = np.full(len(data), -1), best_fits.copy()
    for index, sign in _open_directions(space):
        rows = np.flatnonzero(found < 0)
        points = best_fits[rows]
        ceiling = space.engine.nll(points, data[rows]) + FALLEN
        for rung in RUNGS:
            if not len(rows):
                break
            points[:, index] = best_fits[rows, index] + sign * rung * space.typical[index]
            fits = space.engine.fit(data[rows], points, index)
            level = fits.nll < ceiling
            rows, points, ceiling = rows[level], fits.parameters[level], ceiling[level]
        found[rows], far[rows] = index, points
    return found, far


def _open_directions(space: Space) -> list[tuple[int, int]]:
    """Each parameter with a flat prior and no bound, and the sign of that side. The POI leads."""
    bounds = np.column_stack([space.low, space.high])
    places = np.argwhere(np.isinf(bounds) & _has_flat_prior(space)[:, None])[::-1]
    return [(space.indices[place], 2 * side - 1) for place, side in places]


def _outgrown_by_volume(space: Space, data: Floats, best_fit: Floats) -> int | None:
    """A parameter along which the likelihood falls as a power, and the volume grows as fast.

    That needs factors that multiply each other: as one shrinks, the others gain room. The sign is
    that an octave of the parameter far out holds no less of the posterior than a nearer one.
    """
    if not len(space.products):
        return None
    rows, engine, most_growth = data[None], space.engine, space.multiplied.sum() + 1
    lowest = engine.nll(best_fit[None], rows)[0]
    # A free factor is the better one to bound, so the POI comes last.
    for index, sign in reversed(_open_directions(space)):
        point, path = best_fit[None].copy(), []
        for rung in RUNGS:
            point[0, index] = best_fit[index] + sign * rung * space.typical[index]
            fit = engine.fit(rows, point, index)
            if not fit.nll[0] < lowest + FALLEN + most_growth * np.log(rung):
                break
            path.append((fit.parameters[0].copy(), fit.nll[0]))
            point = fit.parameters.copy()
        else:
            (near, near_nll), (far, far_nll) = path[-5], path[-1]
            level = LEVEL * np.log(far[index] / near[index])
            nearer, further = (_octave(space, rows, each, index) for each in (near, far))
            bulk = log_masses(space, rows, best_fit[None])[0]
            if far_nll - near_nll > level and further > max(nearer - level, bulk - FALLEN):
                return index
    return None


def _octave(space: Space, data: Floats, point: Floats, index: int) -> float:
    """The logarithm of the posterior's mass with one parameter within an octave of this point."""
    own = Space(space.engine, point, space.typical[space.poi])
    if own.size != space.size:
        return np.nan
    place = own.indices == index
    own.low[place], own.high[place] = sorted(point[index] * np.sqrt([0.5, 2]))
    return float(log_masses(own, data, point[None])[0])


def long_tail_remedy(space: Space, x: Floats, modes: Floats) -> str:
    """What to add to the message of a chain that takes too long, given its walkers and modes."""
    reach = np.abs(x).max(axis=0) / np.maximum(space.typical[space.indices], np.abs(modes).max(0))
    reach *= space.unconstrained[space.indices] & np.isinf(space.high - space.low)
    if not reach.max() > LONG_TAIL:
        return ""
    name = space.engine.model.names[space.indices[reach.argmax()]]
    return (
        f" The posterior has a very long tail in {name}, and may have no end. Give {name} bounds."
    )


def has_run_away(space: Space, x: Floats) -> Flags:
    """By data set and parameter, given the walkers.

    This catches what the profile cannot: a likelihood that falls more slowly than the volume grows.
    """
    far = np.abs(x) > RUNAWAY * space.typical[space.indices]
    return (far.mean(axis=1) > RUNAWAY_SHARE) & _has_flat_prior(space)


def _has_flat_prior(space: Space) -> Flags:
    return space.unconstrained[space.indices] | (space.indices == space.poi)


@np.errstate(all="ignore")
def why_improper(space: Space, data: Floats, best_fit: Floats) -> str | None:
    """What to tell the user if the posterior of this row of data is improper."""
    (index,), (far,) = level_directions(space, data[None], best_fit[None])
    if index < 0:
        growing = _outgrown_by_volume(space, data, best_fit)
        return None if growing is None else unbounded_message(space, growing)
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
    start = f"the posterior is improper: it does not fall off at large {names[index]}"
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
