"""Two likelihood terms that pyhf has no modifier for, written with those that it has."""

from typing import Any, NamedTuple

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.generate.binned import ratio, rounded

Json = dict[str, Any]
PINNED_TAU = 1e8
"""Holds a factor at 1 to within 1e-4 in a bin without an MC error; pyhf cannot fix just one."""


def modifier(name: str, kind: str, data: Any = None) -> Json:
    return {"name": name, "type": kind, "data": data}


class UniformShift(NamedTuple):
    """What a uniform systematic adds to each bin of a sample at theta = 1."""

    relative: Floats
    absolute: Floats
    """Only for bins that the nominal template leaves empty."""


def companion(parent: Json, systematic: str, relative: Floats, absolute: Floats) -> Json:
    """A sample that adds theta times a shift to its parent, and follows all its modifiers."""
    modifiers = []
    for inherited in parent["modifiers"]:
        data = inherited["data"]
        if inherited["type"] == "staterror":
            data = [0.0] * len(relative)
        elif inherited["type"] == "histosys":
            # An empty bin has no ratio to vary by.
            factor = np.where(np.equal(parent["data"], 0), 0, relative)
            data = {side: rounded(factor * values + absolute) for side, values in data.items()}
        modifiers.append(inherited | {"data": data})
    return {
        "name": f"{parent['name']}_{systematic}",
        "data": rounded(relative * parent["data"] + absolute),
        "modifiers": [*modifiers, modifier(systematic, "normfactor")],
    }


def auxiliary_channel(name: str, relative_errors: Floats) -> Json:
    """Pois(tau | gamma * tau) per bin, for a shapefactor of the same name, given tau as data."""
    tau = np.where(
        relative_errors > 0, ratio(np.ones_like(relative_errors), relative_errors**2), PINNED_TAU
    )
    sample = {
        "name": "mc_events",
        "data": rounded(tau),
        "modifiers": [modifier(name, "shapefactor")],
    }
    return {"name": name, "samples": [sample]}
