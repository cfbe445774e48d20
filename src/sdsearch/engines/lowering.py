"""Turns a model into the flat tables that the kernels read."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sdsearch.arrays import Floats
from sdsearch.kernels.layout import Indices, Layout
from sdsearch.model.effects import Factors, Morphing, Normalisation
from sdsearch.model.interpolation import joining_polynomial
from sdsearch.model.model import Model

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
        span = model.bins[channel.name]
        for sample in channel.samples:
            cells = np.arange(len(nominal), len(nominal) + len(sample.nominal))[:, None]
            for effect in sample.effects:
                match effect:
                    case Normalisation(parameters, up, down):
                        normsys.add(len(group_start) - 1, parameters, up, down)
                    case Morphing(parameters, up, down):
                        histosys.add(cells, parameters, up.T, -down.T)
                    case Factors(parameters):
                        factors.add(cells, parameters.T)
            cell_bin += range(span.start, span.stop)
            nominal += sample.nominal.tolist()
            group_start.append(len(nominal))
    return _assemble(
        model, np.array(group_start), np.array(cell_bin), np.array(nominal, float),
        normsys.table(), histosys.table(), factors.table(),
    )  # fmt: skip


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
    constraints, is_poisson = model.constraints, model.constraints.is_poisson
    datum = np.column_stack([constraints.parameters, np.arange(model.n_bins, len(model.data))])
    normal, poisson = datum[~is_poisson], datum[is_poisson]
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
        normsys_terms=np.hstack([joining_polynomial(*normsys[:, 2:].T), np.log(normsys[:, 2:])]),
        cell_nominal=nominal,
        histosys_terms=np.column_stack([(up + down) / 2, (up - down) / 16]),
        normal_weight=constraints.scale[~is_poisson] ** -2,
        poisson_tau=constraints.scale[is_poisson],
        **{name: _indices(table) for name, table in indices.items()},
    )


def _indices(table: ArrayLike) -> Indices:
    return np.ascontiguousarray(table, np.uint32)


def _starts(owner: Integers, owners: int) -> Integers:
    return np.searchsorted(owner, np.arange(owners + 1))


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
