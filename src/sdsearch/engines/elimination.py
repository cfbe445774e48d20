"""Chooses the elimination order of `kernels.newton`."""

import numpy as np

from sdsearch.arrays import Integers
from sdsearch.kernels.layout import System

SMALL_CORE = 64
"""Up to this many rows, the core is simply dense."""


def order_system(
    bins: Integers, parameters: Integers, n_bins: int, n_parameters: int, n_slots: int
) -> tuple[System, Integers]:
    """Given the bin and parameter of each non-zero slope, returns which of them each slot holds."""
    degree = np.bincount(parameters, minlength=n_parameters)
    shared = degree[parameters] > 1
    bin_degree = np.bincount(bins[shared], minlength=n_bins)
    bin_nodes = n_parameters + np.arange(n_bins)
    keep_bins = (degree**2).sum() + n_bins**3 / 3
    ordered, first = _skyline(bins[shared], parameters[shared], n_bins, n_parameters)
    keep_parameters = (bin_degree**2).sum() + factorisation_cost(first)
    if keep_bins <= keep_parameters:
        outer, core, by_bin = np.arange(n_parameters), bin_nodes, np.zeros_like(shared)
        first = np.zeros(n_bins, np.intp)
    else:
        outer = np.concatenate([np.flatnonzero(degree <= 1), bin_nodes])
        core, by_bin = ordered, shared
    place = np.zeros(n_parameters + n_bins, np.int64)
    place[outer], place[core] = np.arange(len(outer)), np.arange(len(core))
    owner = place[np.where(by_bin, bin_nodes[bins], parameters)]
    other = np.where(by_bin, parameters, bin_nodes[bins])
    order = np.lexsort((place[other], owner))
    outer_start = np.searchsorted(owner[order], np.arange(len(outer) + 1))
    system = _blocks(outer, outer_start, place[other[order]], n_slots) | {
        "outer": outer,
        "outer_start": outer_start,
        "slot_node": other[order],
        "core": core,
        "row_start": np.cumsum([0, *(np.arange(len(core)) + 1 - first)]),
    }
    return System(
        **{name: table.astype(np.uint32, order="C") for name, table in system.items()}
    ), order


def _blocks(outer: Integers, start: Integers, rows: Integers, zero: int) -> dict[str, Integers]:
    """Group the outer nodes, wherever their joint rows make fewer pairs than their own ones do."""
    reached = [
        (node, dict(zip(rows[first:end].tolist(), range(first, end), strict=True)))
        for node, first, end in zip(outer.tolist(), start[:-1], start[1:], strict=True)
        if end - first > 1
    ]
    blocks, joint = list[list[tuple[int, dict[int, int]]]](), set[int]()
    for node, slots in sorted(reached, key=lambda item: list(item[1])):
        is_alike = len(joint | slots.keys()) ** 2 <= len(joint) ** 2 + len(slots) ** 2
        if not blocks or len(blocks[-1]) == 4 or not is_alike:
            blocks.append([])
            joint = set()
        blocks[-1].append((node, slots))
        joint |= slots.keys()
    nodes, sizes, table = [], [0], []
    for block in blocks:
        members, all_slots = zip(*block, *[(block[0][0], {})] * (4 - len(block)), strict=True)
        block_rows = sorted(set().union(*all_slots))
        table += [(row, *(slots.get(row, zero) for slots in all_slots)) for row in block_rows]
        nodes.append(members)
        sizes.append(len(block_rows))
    entries = np.reshape(table, (-1, 5))
    return {
        "block_nodes": np.reshape(nodes, (-1, 4)),
        "block_start": np.cumsum(sizes),
        "block_row": entries[:, 0],
        "block_slots": entries[:, 1:],
    }


def _skyline(
    bins: Integers, parameters: Integers, n_bins: int, n_parameters: int
) -> tuple[Integers, Integers]:
    """An order for these parameters, and for each the first one that shares a bin with it.

    In the order of their last bins, the parameters of one channel stay together and those of all
    channels come last. So the rows of a model with many channels are mostly leading zeros.
    """
    core = np.unique(parameters)
    if len(core) <= SMALL_CORE:
        return core, np.zeros(len(core), np.intp)
    last_bin = np.zeros(n_parameters, np.intp)
    np.maximum.at(last_bin, parameters, bins)
    core = core[np.lexsort((np.bincount(parameters)[core], last_bin[core]))]
    place = np.zeros(n_parameters, np.intp)
    place[core] = np.arange(len(core))
    first_of_bin, first = np.full(n_bins, len(core)), np.arange(len(core))
    np.minimum.at(first_of_bin, bins, place[parameters])
    np.minimum.at(first, place[parameters], first_of_bin[bins])
    return core, first


def factorisation_cost(first: Integers) -> float:
    """The sum of the squared lengths of the columns, which is n**3 / 3 for a dense matrix."""
    reaching = np.bincount(first, minlength=len(first)).cumsum() - np.arange(len(first))
    return float(((reaching - 0.5) ** 2).sum())
