"""What the kernels read (a model as flat tables) and write (rows of scratch lanes)."""

from typing import Annotated, NamedTuple, get_args, get_type_hints

import numpy as np
from numpy.typing import NDArray

from sdsearch.kernels.lanes import ALIGNMENT, Lanes, carver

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


PerParameter = Annotated[Lanes, "parameters"]
PerBin = Annotated[Lanes, "bins"]
PerCell = Annotated[Lanes, "cells"]
PerCount = Annotated[Lanes, "counts"]
"""The Poisson terms: the bins, then the Poisson constraints."""
PerNode = Annotated[Lanes, "nodes"]


class Work(NamedTuple):
    """Pointers to rows of lanes. Each annotation names the number of rows."""

    # The point being evaluated, and the pieces of the likelihood there.
    x: PerParameter
    data: Annotated[Lanes, "data"]
    inner: PerParameter
    above: PerParameter
    below: PerParameter
    even: PerParameter
    even_slope: PerParameter
    even_curve: PerParameter
    prefix: Annotated[Lanes, "factors"]
    cell_scale: PerCell
    cell_base: PerCell
    cell_rate: PerCell
    rate: PerBin
    ratio: PerCount
    inverse: PerCount
    dual: PerCount
    weight: PerCount
    jacobian: Annotated[Lanes, "slots"]
    gradient: PerParameter
    prior: PerParameter
    curvature: PerParameter
    information: PerParameter
    # The Newton system.
    held: PerParameter
    pivot: PerNode
    solution: PerNode
    matrix: Annotated[Lanes, "triangle"]
    scaled: PerNode
    # The last accepted point, the direction from it, and the history of steps.
    base: PerParameter
    base_gradient: PerParameter
    base_dual: PerCount
    direction: PerParameter
    floor: PerParameter
    multiplier: PerBin
    steps: Annotated[Lanes, "history"]
    changes: Annotated[Lanes, "history"]
    rho: Annotated[Lanes, "memory"]
    alpha: Annotated[Lanes, "memory"]
    state: Annotated[Lanes, "state"]
    # The probe's polynomials.
    powers: Annotated[Lanes, "powers"]


carve = carver(Work)
_ROWS = [
    get_args(annotation)[1] for annotation in get_type_hints(Work, include_extras=True).values()
]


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
    offsets = ALIGNMENT * np.cumsum([len(_ROWS), *(sizes[size] for size in _ROWS)])
    scratch = np.zeros(offsets[-1] // 8, np.uintp)
    scratch[: len(_ROWS)] = scratch.ctypes.data // ALIGNMENT * ALIGNMENT + offsets[:-1]
    return scratch
