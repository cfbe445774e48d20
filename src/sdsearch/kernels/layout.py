"""What the kernels read (a model as flat tables) and write (rows of scratch lanes)."""

from collections import namedtuple
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdsearch.kernels.lanes import ALIGNMENT, carver

Indices = NDArray[np.uint32]
Floats = NDArray[np.float64]


class Layout(NamedTuple):
    """A model, sparse throughout. A `*_start` table gives each owner's range of entries.

    A group is a sample in a channel, and a cell is one bin of a group. A cell's rate is the
    product of its group's normsys factors, its own linear factors, and its nominal yield plus
    its histosys shifts. A slot is a non-zero derivative of a bin's rate by a parameter.
    """

    n_parameters: int
    n_bins: int
    interpolated: Indices
    """The parameters of normsys and histosys modifiers."""
    group_start: Indices
    normsys_start: Indices
    normsys_parameter: Indices
    normsys_terms: Floats
    """Per entry: six polynomial coefficients, log(hi) and log(lo)."""
    normsys_slot: Indices
    """By group, then entry, then cell."""
    cell_bin: Indices
    cell_nominal: Floats
    factor_start: Indices
    factor_parameter: Indices
    factor_slot: Indices
    histosys_start: Indices
    histosys_parameter: Indices
    histosys_terms: Floats
    """Per entry: the odd and the even coefficient."""
    histosys_slot: Indices
    normal: Indices
    """Per normal constraint: the parameter and the index of its auxiliary datum."""
    normal_weight: Floats
    poisson: Indices
    poisson_tau: Floats
    slot_bin: Indices
    slot_parameter: Indices
    outer: Indices
    """The nodes (parameters, then bins) that the Newton system eliminates one by one."""
    outer_start: Indices
    """Slots are in this order: each belongs to one outer node."""
    slot_node: Indices
    """The node at the slot's other end."""
    slot_row: Indices
    """That node's place in `core`."""
    core: Indices
    """The nodes left for a dense factorisation."""


_ROWS = {
    # The point being evaluated, and the pieces of the likelihood there.
    "x": "parameters",
    "data": "data",
    "inner": "parameters",
    "above": "parameters",
    "below": "parameters",
    "even": "parameters",
    "even_slope": "parameters",
    "even_curve": "parameters",
    "prefix": "factors",
    "cell_scale": "cells",
    "cell_base": "cells",
    "cell_rate": "cells",
    "rate": "bins",
    "ratio": "counts",
    "inverse": "counts",
    "dual": "counts",
    "weight": "counts",
    "jacobian": "slots",
    "gradient": "parameters",
    "prior": "parameters",
    "curvature": "parameters",
    "information": "parameters",
    # The Newton system.
    "held": "parameters",
    "pivot": "nodes",
    "solution": "nodes",
    "matrix": "triangle",
    "scaled": "nodes",
    # The last accepted point, the direction from it, and the history of steps.
    "base": "parameters",
    "base_gradient": "parameters",
    "direction": "parameters",
    "floor": "parameters",
    "multiplier": "bins",
    "base_dual": "counts",
    "steps": "history",
    "changes": "history",
    "rho": "memory",
    "alpha": "memory",
    "state": "state",
    # The probe's polynomials.
    "powers": "powers",
}
Work = namedtuple("Work", list(_ROWS))  # type: ignore[misc]
carve = carver(Work)


def allocate(layout: Layout, memory: int) -> NDArray[np.uintp]:
    """Zeroed scratch memory for one kernel call. It begins with the address of each `Work` row."""
    sizes = {
        "parameters": layout.n_parameters,
        "bins": layout.n_bins,
        "counts": layout.n_bins + len(layout.poisson),
        "nodes": layout.n_parameters + layout.n_bins,
        "data": layout.n_bins + len(layout.normal) + len(layout.poisson),
        "factors": len(layout.factor_parameter),
        "cells": len(layout.cell_bin),
        "slots": len(layout.slot_bin),
        "triangle": len(layout.core) * (len(layout.core) + 1) // 2,
        "history": memory * layout.n_parameters,
        "memory": memory,
        "state": 5,
        "powers": 5 * layout.n_parameters,
    }
    offsets = ALIGNMENT * np.cumsum([len(_ROWS), *(sizes[size] for size in _ROWS.values())])
    scratch = np.zeros(offsets[-1] // 8, np.uintp)
    scratch[: len(_ROWS)] = scratch.ctypes.data // ALIGNMENT * ALIGNMENT + offsets[:-1]
    return scratch
