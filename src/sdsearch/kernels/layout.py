"""What the likelihood's kernels read (a model as flat tables) and write (rows of lanes)."""

from collections import namedtuple
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdsearch.arrays import Floats
from sdsearch.kernels.lanes import Lanes

Indices = NDArray[np.uint32]


class System(NamedTuple):
    """The order in which `kernels.newton` eliminates the unknowns of its linear system."""

    outer: Indices
    """The nodes (parameters, then bins) that the Newton system eliminates one by one."""
    outer_start: Indices
    """Slots are in this order: each belongs to one outer node."""
    slot_node: Indices
    """The node at the slot's other end."""
    core: Indices
    """The nodes left for a factorisation in one piece."""
    row_start: Indices
    """Where each row of the core's lower triangle is stored. It omits the row's leading zeros."""
    block_nodes: Indices
    """The outer nodes that reach several rows of the core, in fours that reach nearly the same."""
    block_start: Indices
    block_row: Indices
    """The rows that any node of a block reaches."""
    block_slots: Indices
    """For each such row, the slot of each node. One that has none there gets `Layout.n_slots`."""


class Layout(NamedTuple):
    """A model, sparse throughout. A `*_start` table gives each owner's range of entries.

    A *cell* is one bin of one sample. Its yield is a scale times a base. The scale is the product
    of the sample's normalisations and the cell's factors, and the base is the nominal yield plus
    the shifts of the morphing. A *slot* holds a non-zero slope of a bin's rate by a parameter.
    `kernels.interpolation` says what a *curve* is.
    """

    n_parameters: int
    n_bins: int
    is_adjusted: bool
    """Whether there is more to the rates than scale times base: see `kernels.adjustments`."""
    interpolated: Indices
    """The parameters that have a curve."""
    curve_start: Indices
    """By parameter."""
    curve_parameter: Indices
    curve_kind: Indices
    curve_join: Floats
    """The join and its inverse."""
    sample_start: Indices
    norm_start: Indices
    """By sample."""
    plain_norm_start: Indices
    """A sample's entries with a polynomial come first, and the others begin here."""
    norm_curve: Indices
    norm_terms: Floats
    """Six coefficients of the polynomial, then the odd and the even one of the exponent."""
    norm_slot: Indices
    """By sample, then entry, then cell."""
    cell_bin: Indices
    cell_nominal: Floats
    cell_origin: Floats
    """What the shifts are added to: the nominal yield, or 0 if they are logarithms."""
    factor_start: Indices
    """By cell."""
    factor_value: Indices
    """A row of `Terms.x`."""
    factor_slot: Indices
    morph_start: Indices
    """By cell."""
    morph_curve: Indices
    morph_terms: Floats
    """The odd and the even coefficient."""
    morph_slot: Indices

    # See `kernels.adjustments`.
    reshaped: Indices
    """The sample, and 1 if its shifts are logarithms."""
    reshaped_terms: Floats
    """The first floor, the total to renormalise to or else 0, and the last floor."""
    own: Indices
    """For a cell with an MC-statistics parameter of its own: the cell, parameter and slot."""
    own_terms: Floats
    """The base b becomes b * (terms[0] + terms[1] * x) + terms[2] * x."""
    pooled: Indices
    """For a bin with a pooled error: the parameter, the slot, and a range of `pooled_cell`."""
    pooled_cell: Indices
    pooled_error: Floats
    floored_bin: Indices
    bin_floor: Floats
    n_fit_floors: int
    """How many of those bins, which come first, have no additive term."""

    # See `kernels.barlow_beeston`.
    additive: Indices
    """The parameter, its auxiliary datum, and its row of `Terms.own_slope`."""
    additive_bins: Indices
    """The bin, and its range of `additive`."""

    # See `kernels.kinks`.
    kinks: Indices
    """A cell that may reach its floor, and its sample. Or for a curve with a kink, the number of
    cells plus the curve, and the curve."""
    kink_reach: Floats
    """A step of length 1 changes the kink's excess by at most the root of this."""
    kinked_curves: Indices
    most_listed: int
    """How many kinks one step can heed."""

    # See `kernels.formulae`.
    steps: Indices
    """The operation, and the rows of `Terms.x` that are its two operands."""
    step_constant: Floats
    chain: Indices
    """The chain rule, in order: a slot gains another slot times a row of `Terms.partial`."""
    n_slots: int
    """Those of `slot_bin`, and after them the slopes by the steps of formulae."""

    normal: Indices
    """Per normal constraint: the parameter and the index of its auxiliary datum."""
    normal_weight: Floats
    two_sided: Indices
    """Those of `normal` that are narrower on one side."""
    two_sided_weight: Floats
    """The weight that they gain below the datum, and above it."""
    poisson: Indices
    poisson_tau: Floats
    slot_bin: Indices
    slot_parameter: Indices
    system: System


_FIELDS: tuple[str, ...] = Layout._fields
_EXTRAS = _FIELDS[_FIELDS.index("reshaped") : _FIELDS.index("n_slots")]
_PLAIN = [name for name in _FIELDS if name not in _EXTRAS]
PlainLayout = namedtuple("PlainLayout", _PLAIN)  # type: ignore[misc]
"""A layout with no adjustments, kinks or formulae, as that of a pyhf workspace is. Its kernels
leave those out, and so compile and run faster."""


def trimmed(layout: Layout) -> Layout | PlainLayout:
    """What to hand to a kernel."""
    if layout.is_adjusted or len(layout.kinks) or len(layout.steps):
        return layout
    return PlainLayout(*(getattr(layout, name) for name in _PLAIN))


PerParameter = Annotated[Lanes, "parameters"]
PerCurve = Annotated[Lanes, "curves"]
PerBin = Annotated[Lanes, "bins"]
PerCell = Annotated[Lanes, "cells"]
PerKink = Annotated[Lanes, "kinks"]
PerCellOrCurve = Annotated[Lanes, "cells and curves"]
PerCount = Annotated[Lanes, "counts"]
"""The Poisson terms: the bins, then the Poisson constraints."""


class Terms:
    """Pointers to rows of lanes. Each annotation names the number of rows."""

    x: Annotated[Lanes, "values"]
    """The point being evaluated, and after it the value of each step of the formulae."""
    data: Annotated[Lanes, "data"]
    odd: PerCurve
    even: PerCurve
    even_slope: PerCurve
    even_curvature: PerCurve
    inner: PerCurve
    """The argument of a normalisation's polynomial."""
    even_pull: PerCurve
    """The slope of the NLL by `even`."""
    norm_curvature: PerCurve
    """The rest of the curvature that normalisations give the NLL."""
    prefix: Annotated[Lanes, "factors"]
    """The scale of a cell before each of its factors."""
    cell_scale: PerCell
    """After the adjustments, it is the slope of the cell's yield by the sum of its shifts."""
    cell_base: PerCell
    cell_rate: PerCell
    cell_gain: PerCell
    """The slope of the yield by the floored sum of the shifts, at a fixed renormalisation."""
    cell_share: PerCell
    """The slope of the logarithm of the renormalised sum by the sum of the cell's shifts."""
    cell_renormalised: PerCell
    """The part of the cell's yield that the renormalisation scales."""
    inverse_content: Annotated[Lanes, "samples"]
    """1 over the sum of a sample's cells before its renormalisation."""
    displaced: Annotated[Lanes, "samples"]
    """How much the NLL falls, through the renormalisation, as that sum grows."""
    own_slope: Annotated[Lanes, "own"]
    """The slope of a rate by each parameter of `own`, and then by each of `pooled`."""
    is_solved: Annotated[Lanes, "additive"]
    solved_variance: PerBin
    solved_slope: PerBin
    partial: Annotated[Lanes, "partials"]
    """The slope of each step of the formulae by each of its two operands."""
    rate: PerBin
    ratio: PerCount
    """count / rate."""
    inverse: PerCount
    """1 / rate."""
    dual: PerCount
    weight: PerCount
    jacobian: Annotated[Lanes, "slots"]
    """Its last row is always zero."""
    gradient: PerParameter
    prior: PerParameter
    curvature: PerParameter
    information: PerParameter
    powers: Annotated[Lanes, "powers"]
    """See `kernels.bends`."""

    # See `kernels.kinks`.
    excess: PerCellOrCurve
    """z, which is 0 on the kink."""
    kink_slope: PerCellOrCurve
    """The slope of max(z, 0) that the gradient uses: any kept multiplier, or else 0 or 1."""
    kept_multiplier: PerCellOrCurve
    kink_pull: PerKink
    unlisted_pull: PerKink
    kinked_step: PerParameter
    listed: Annotated[Lanes, "listed fields"]
    force_change: Annotated[Lanes, "listed"]
    normals: Annotated[Lanes, "listed vectors"]
    """a, for each listed kink."""
    responses: Annotated[Lanes, "listed vectors"]
    """The inverse Hessian times a."""
    coupling: Annotated[Lanes, "listed pairs"]
    """Each normal times each response."""


def term_sizes(layout: Layout) -> dict[str, int]:
    """The numbers of rows that the annotations of `Terms` name."""
    listed = layout.most_listed
    return {
        "samples": len(layout.sample_start) - 1,
        "cells and curves": len(layout.cell_bin) + len(layout.curve_kind),
        "kinks": len(layout.kinks),
        "listed": listed,
        "listed fields": 7 * listed,
        "listed vectors": listed * layout.n_parameters,
        "listed pairs": listed**2,
        "parameters": layout.n_parameters,
        "values": layout.n_parameters + len(layout.steps),
        "curves": len(layout.curve_kind),
        "bins": layout.n_bins,
        "counts": layout.n_bins + len(layout.poisson),
        "data": layout.n_bins + len(layout.normal) + len(layout.poisson),
        "factors": len(layout.factor_value),
        "cells": len(layout.cell_bin),
        "own": len(layout.own) + len(layout.pooled),
        "additive": len(layout.additive),
        "partials": 2 * len(layout.steps),
        "slots": layout.n_slots + 1,
        "powers": 5 * layout.n_parameters,
    }


def count_terms(layout: Layout) -> int:
    """How many products of a parameter and a cell one evaluation takes."""
    plain = layout.norm_slot, layout.morph_slot, layout.factor_slot
    return sum(map(len, (*plain, layout.own, layout.pooled_cell, layout.steps, layout.chain)))
