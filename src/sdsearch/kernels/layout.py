"""What the kernels read (a model as flat tables) and write (rows of scratch lanes)."""

from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdsearch.kernels.lanes import Lanes
from sdsearch.kernels.system import System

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
    system: System


PerParameter = Annotated[Lanes, "parameters"]
PerBin = Annotated[Lanes, "bins"]
PerCell = Annotated[Lanes, "cells"]
PerCount = Annotated[Lanes, "counts"]
"""The Poisson terms: the bins, then the Poisson constraints."""


class Terms:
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
    powers: Annotated[Lanes, "powers"]


def term_sizes(layout: Layout) -> dict[str, int]:
    """The numbers of rows that the annotations of `Terms` name."""
    return {
        "parameters": layout.n_parameters,
        "bins": layout.n_bins,
        "counts": layout.n_bins + len(layout.poisson),
        "data": layout.n_bins + len(layout.normal) + len(layout.poisson),
        "factors": len(layout.factor_parameter),
        "cells": len(layout.cell_bin),
        "slots": len(layout.slot_bin),
        "powers": 5 * layout.n_parameters,
    }


def count_terms(layout: Layout) -> int:
    """How many products of a parameter and a cell one evaluation takes."""
    return len(layout.normsys_slot) + len(layout.histosys_slot) + len(layout.factor_slot)
