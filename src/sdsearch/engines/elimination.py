"""Chooses the elimination order of `kernels.newton`."""

import numpy as np

from sdsearch.arrays import Integers
from sdsearch.kernels.system import System


def order_system(
    bins: Integers, parameters: Integers, n_bins: int, n_parameters: int
) -> tuple[System, Integers]:
    """Given the bin and parameter of each non-zero slope, returns which of them each slot holds."""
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
        "outer": outer,
        "outer_start": np.searchsorted(owner[order], np.arange(len(outer) + 1)),
        "slot_node": other[order],
        "slot_row": place[other[order]],
        "core": core,
    }
    return System(**{name: table.astype(np.uint32) for name, table in system.items()}), order
