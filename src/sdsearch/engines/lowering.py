"""Turns a model into the flat tables that the kernels read."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sdsearch.formats.workspace.reading import PER_BIN_TYPES, Constraint, Floats, Model, Spec
from sdsearch.kernels.layout import Indices, Layout

Integers = NDArray[np.int64]


@dataclass
class _Entries:
    """One kind of term, gathered group by group, as (owner, parameter, values...) columns."""

    width: int
    blocks: list[Floats] = field(default_factory=list)

    def add(self, *columns: ArrayLike) -> None:
        self.blocks.append(np.stack(np.broadcast_arrays(*columns), -1).reshape(-1, self.width))

    def table(self) -> Floats:
        return np.concatenate([np.empty((0, self.width)), *self.blocks])


def lower(model: Model) -> Layout:
    """Cells follow the model's channels, each channel's samples, and then the bins."""
    normsys, histosys, factors = _Entries(4), _Entries(4), _Entries(2)
    group_start, cell_bin, nominal = [0], list[int](), list[float]()
    for channel in model.channels:
        span = model.bins[channel["name"]]
        for sample in channel["samples"]:
            cells = np.arange(len(nominal), len(nominal) + len(sample["data"]))[:, None]
            scalar, shifts, linear = _modifiers(model, channel["name"], sample)
            if scalar:
                normsys.add(len(group_start) - 1, *np.array(scalar).T)
            if shifts:
                parameters, high, low = (np.array(column).T for column in zip(*shifts, strict=True))
                centre = np.array(sample["data"])[:, None]
                histosys.add(cells, parameters, high - centre, centre - low)
            if linear:
                first, stride = np.array(linear).T
                factors.add(cells, first + stride * (cells - len(nominal)))
            cell_bin += range(span.start, span.stop)
            nominal += sample["data"]
            group_start.append(len(nominal))
    return _assemble(
        model, np.array(group_start), np.array(cell_bin), np.array(nominal, float),
        normsys.table(), histosys.table(), factors.table(),
    )  # fmt: skip


def _modifiers(model: Model, channel: str, sample: Spec) -> tuple[list[Any], ...]:
    """A sample's normsys, histosys and linear modifiers, less those that do nothing."""
    normsys, histosys, linear = list[Any](), list[Any](), list[Any]()
    for modifier in sample["modifiers"]:
        kind, data, first = modifier["type"], modifier["data"], model.slices[modifier["name"]].start
        if kind == "normsys":
            if data["hi"] != 1 or data["lo"] != 1:
                normsys.append((first, data["hi"], data["lo"]))
        elif kind == "histosys":
            if data["hi_data"] != sample["data"] or data["lo_data"] != sample["data"]:
                histosys.append((first, data["hi_data"], data["lo_data"]))
        elif kind in PER_BIN_TYPES:
            linear.append((model.offsets[modifier["name"], channel], 1))
        else:
            linear.append((first, 0))
    return normsys, histosys, linear


def _assemble(
    model: Model,
    group_start: Integers,
    cell_bin: Integers,
    nominal: Floats,
    normsys: Floats,
    histosys: Floats,
    factors: Floats,
) -> Layout:
    histosys = histosys[histosys[:, 2:].any(axis=1)]
    (group, n_parameter), (h_cell, h_parameter), (f_cell, f_parameter) = (
        table[:, :2].T.astype(np.int64) for table in (normsys, histosys, factors)
    )
    # A normsys entry reaches every cell of its group.
    reach = np.diff(group_start)[group]
    n_cell = np.arange(reach.sum()) + np.repeat(group_start[group] - reach.cumsum() + reach, reach)
    links = [(n_cell, np.repeat(n_parameter, reach)), (h_cell, h_parameter), (f_cell, f_parameter)]
    size = len(model.names)
    keys = np.concatenate([cell_bin[cell] * size + parameter for cell, parameter in links])
    distinct, which = np.unique(keys, return_inverse=True)
    system, slot = _order_system(distinct // size, distinct % size, model.n_bins, size)
    n_slot, h_slot, f_slot = np.split(slot[which], np.cumsum([len(n_cell), len(h_cell)]))
    datum = np.column_stack([model.constrained, np.arange(model.n_bins, len(model.data))])
    normal, poisson = (
        datum[model.constraint[model.constrained] == kind]
        for kind in (Constraint.NORMAL, Constraint.POISSON)
    )
    up, down = histosys[:, 2:].T
    indices = {
        "interpolated": np.union1d(n_parameter, h_parameter),
        "group_start": group_start,
        "normsys_start": _starts(group, len(group_start) - 1),
        "normsys_parameter": n_parameter,
        "normsys_slot": n_slot,
        "cell_bin": cell_bin,
        "factor_start": _starts(f_cell, len(nominal)),
        "factor_parameter": f_parameter,
        "factor_slot": f_slot,
        "histosys_start": _starts(h_cell, len(nominal)),
        "histosys_parameter": h_parameter,
        "histosys_slot": h_slot,
        "normal": normal,
        "poisson": poisson,
        **system,
    }
    return Layout(
        n_parameters=size,
        n_bins=model.n_bins,
        normsys_terms=_code4_terms(normsys[:, 2], normsys[:, 3]),
        cell_nominal=nominal,
        histosys_terms=np.column_stack([(up + down) / 2, (up - down) / 16]),
        normal_weight=model.scale[normal[:, 0]] ** -2,
        poisson_tau=model.scale[poisson[:, 0]],
        **{name: _indices(table) for name, table in indices.items()},
    )


def _indices(table: ArrayLike) -> Indices:
    return np.ascontiguousarray(table, np.uint32)


def _starts(owner: Integers, owners: int) -> Integers:
    return np.searchsorted(owner, np.arange(owners + 1))


def _code4_terms(high: Floats, low: Floats) -> Floats:
    """The polynomial that meets high**x at 1 and low**-x at -1 up to the second derivative."""
    log_high, log_low = np.log(high), np.log(low)
    up = np.array([high - 1, high * log_high, high * log_high**2])
    down = np.array([low - 1, low * log_low, low * log_low**2])
    terms = np.empty((len(high), 8))
    for parity, target in ((1, (up - down) / 2), (2, (up + down) / 2)):
        powers = np.arange(parity, 7, 2)
        at_one = np.array([np.ones(3), powers, powers * (powers - 1)])
        terms[:, powers - 1] = np.einsum("ij,jk->ki", np.linalg.inv(at_one), target)
    terms[:, 6], terms[:, 7] = log_high, log_low
    return terms


def _order_system(
    bins: Integers, parameters: Integers, n_bins: int, n_parameters: int
) -> tuple[dict[str, Integers], Integers]:
    """Choose the elimination order of `kernels.newton`. Also returns each link's slot."""
    degree = np.bincount(parameters, minlength=n_parameters)
    shared = degree[parameters] > 1
    bin_degree = np.bincount(bins[shared], minlength=n_bins)
    bin_nodes = n_parameters + np.arange(n_bins)
    keep_bins = (degree**2).sum() + n_bins**3 / 3
    keep_parameters = (bin_degree**2).sum() + (degree > 1).sum() ** 3 / 3
    if keep_bins <= keep_parameters:
        outer, core, by_bin = np.arange(n_parameters), bin_nodes, np.zeros_like(shared)
    else:
        outer = np.concatenate([np.flatnonzero(degree <= 1), bin_nodes])
        core, by_bin = np.flatnonzero(degree > 1), shared
    place = np.zeros(n_parameters + n_bins, np.int64)
    place[outer], place[core] = np.arange(len(outer)), np.arange(len(core))
    owner = place[np.where(by_bin, bin_nodes[bins], parameters)]
    other = np.where(by_bin, parameters, bin_nodes[bins])
    order = np.lexsort((other, owner))
    system = {
        "slot_bin": bins[order],
        "slot_parameter": parameters[order],
        "outer": outer,
        "outer_start": _starts(owner[order], len(outer)),
        "slot_node": other[order],
        "slot_row": place[other[order]],
        "core": core,
    }
    return system, np.argsort(order)
