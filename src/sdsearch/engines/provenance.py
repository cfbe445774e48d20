"""What every result records about the question that it answers."""

from collections.abc import Sequence
from functools import cache
from importlib import metadata
from typing import TypedDict

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.engines.problem import Problem
from sdsearch.results.base import Provenance
from sdsearch.spelling import listing
from sdsearch.version import __version__


class Header(TypedDict):
    """The fields that all results have."""

    name: str
    mass: float | None
    point: dict[str, float | str]
    poi: str
    signal_yield: float | None
    cross_section: float | None
    cross_section_uncertainty: float | None
    notes: list[str]
    provenance: Provenance


def header(problem: Problem, *notes: str, fits: Sequence[Floats] = ()) -> Header:
    """`fits` are the fits to the data behind the result. Bounds that they reach are named."""
    workspace = problem.workspace
    return Header(
        name=workspace.name,
        mass=workspace.mass,
        point=workspace.point,
        poi=workspace.poi or "",
        signal_yield=workspace.signal_yield,
        cross_section=workspace.cross_section,
        cross_section_uncertainty=workspace.cross_section_uncertainty,
        notes=[*workspace.notes, *notes, *bound_notes(problem, fits)],
        provenance=Provenance(
            workspace_digest=workspace.digest,
            inputs=list(workspace.inputs),
            measurement=workspace.measurement,
            observations=workspace.observations,
            settings=problem.settings,
            seed=problem.settings.seed,
            versions=_versions(),
        ),
    )


def bound_notes(problem: Problem, fits: Sequence[Floats]) -> list[str]:
    """A note if a nuisance parameter sits on a bound that the file states, in any of the fits."""
    parameters = problem.model.parameters
    points = np.reshape(fits, (-1, len(parameters), 1))
    reached = np.isclose(points, parameters.bounds, rtol=1e-7, atol=0).any(axis=0)
    reached &= parameters.stated & problem.engine.free[:, None]
    places = [
        f"{parameters.names[index]} = {parameters.bounds[index, side]:g}"
        for index, side in np.argwhere(reached)
        if index != problem.poi
    ]
    note = (
        f"A fit to the data sits on a bound that the model states ({listing(places)}), so the "
        "result depends on that bound. Widen it unless it is physical."
    )
    return [note] if places else []


def in_events(problem: Problem, mu: float | None) -> float | None:
    """A POI value as a number of signal events, if the signal's yield is known."""
    events = problem.workspace.signal_yield
    return None if mu is None or events is None else mu * events


def band_in_events(
    problem: Problem, band: Sequence[float | None] | None
) -> list[float | None] | None:
    if band is None or problem.workspace.signal_yield is None:
        return None
    return [in_events(problem, mu) for mu in band]


@cache
def _versions() -> dict[str, str]:
    libraries = ("pyhf", "numpy", "scipy", "numba", "emcee")
    return {"sdsearch": __version__} | {name: metadata.version(name) for name in libraries}
