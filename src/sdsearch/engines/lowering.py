"""Turns a model into the flat tables that the kernels read."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sdsearch.arrays import Floats
from sdsearch.engines.elimination import order_system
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
    system, order = order_system(distinct // size, distinct % size, model.n_bins, size)
    slot = np.argsort(order)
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
        "slot_bin": distinct[order] // size,
        "slot_parameter": distinct[order] % size,
    }
    return Layout(
        n_parameters=size,
        n_bins=model.n_bins,
        system=system,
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
