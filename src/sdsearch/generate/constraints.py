"""Two likelihood terms that pyhf has no modifier for, written with those that it has."""

from typing import NamedTuple

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.formats.workspace.poisson_terms import POISSON_SAMPLE
from sdsearch.formats.workspace.spec import Spec, modifier
from sdsearch.generate.binned import ratio, rounded

PINNED_TAU = 1e8
"""Holds a factor at 1 to within 1e-4 in a bin without an MC error; pyhf cannot fix just one."""


class UniformShift(NamedTuple):
    """What a uniform systematic adds to each bin of a sample at theta = 1."""

    relative: Floats
    absolute: Floats
    """Only for bins that the nominal template leaves empty."""


def companion(parent: Spec, systematic: str, relative: Floats, absolute: Floats) -> Spec:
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


def auxiliary_channel(name: str, relative_errors: Floats) -> Spec:
    """Pois(tau | gamma * tau) per bin, for a shapefactor of the same name, given tau as data."""
    tau = np.where(
        relative_errors > 0, ratio(np.ones_like(relative_errors), relative_errors**2), PINNED_TAU
    )
    sample = {
        "name": POISSON_SAMPLE,
        "data": rounded(tau),
        "modifiers": [modifier(name, "shapefactor")],
    }
    return {"name": name, "samples": [sample]}
