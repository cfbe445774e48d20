"""Finite differences that use the sparsity of a large model.

Most parameters of a large model act on one bin or one channel. Once the few shared ones are set
aside, the rest fall into blocks that have no bin in common. One parameter of every block can then
be moved in the same evaluation (Curtis, Powell and Reid, IMA J. Appl. Math. 13 (1974) 117).
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from sdsearch.arrays import Flags, Floats, Integers
from sdsearch.engines.compiled import CompiledEngine

Sparse = Any
"""One of SciPy's sparse arrays."""
SHARED = -1
"""The block number of a node that is in no block."""
SPARSE_OVERHEAD = 3
"""Roughly what a number costs in a sparse matrix, if it costs 1 in a dense one."""
BATCH_NUMBERS = 2**21
"""How many numbers a batch of points may hold."""


def batches(count: int, width: int) -> Iterator[slice]:
    """Split `count` rows of `width` numbers into batches that take little memory."""
    size = max(BATCH_NUMBERS // max(width, 1), 8)
    return (slice(first, min(first + size, count)) for first in range(0, count, size))


@dataclass(frozen=True)
class Blocks:
    """A split of a graph's nodes into shared ones, and blocks with no link between them."""

    block: Integers
    """Each node's block, or `SHARED`."""

    @cached_property
    def sizes(self) -> Integers:
        return np.bincount(self.block[self.block != SHARED])

    @property
    def shared(self) -> Integers:
        return np.flatnonzero(self.block == SHARED)

    @property
    def cost(self) -> int:
        """About how many numbers a symmetric matrix with this structure takes."""
        return len(self.shared) * len(self.block) + SPARSE_OVERHEAD * int((self.sizes**2).sum())

    @cached_property
    def position(self) -> Integers:
        """Each node's place within its block, or among the shared nodes."""
        order = np.argsort(self.block, kind="stable")
        position = np.empty(len(order), np.intp)
        ordered = self.block[order]
        position[order] = np.arange(len(order)) - np.searchsorted(ordered, ordered)
        return position


def find_blocks(graph: Sparse, count: int) -> Blocks:
    """The cheapest split of the first `count` nodes in which the best linked ones are shared."""
    graph = sparse.csr_array(graph)
    links, splits = np.diff(graph.indptr)[:count], []
    for most in (0, *2 ** np.arange(int(links.max(initial=0)).bit_length() + 1)):
        kept = np.concatenate([np.flatnonzero(links <= most), np.arange(count, graph.shape[0])])
        labels = connected_components(graph[kept][:, kept], directed=False)[1]
        block = np.full(count, SHARED)
        block[kept[kept < count]] = labels[kept < count]
        splits.append(Blocks(block))
    return min(splits, key=lambda split: split.cost)


class Dependence:
    """Which free parameters change which bins of an engine's model, and by how much."""

    def __init__(self, engine: CompiledEngine, free: Flags) -> None:
        self.engine, self.free, model = engine, free, engine.model
        bins, parameters = engine.layout.slot_bin, engine.layout.slot_parameter
        places = bins[free[parameters]].astype(int), parameters[free[parameters]].astype(int)
        self.links = sparse.csr_array(
            (np.ones(len(places[0]), bool), places), shape=(model.n_bins, len(free))
        )
        """By bin and parameter: whether the parameter changes the bin."""
        self.is_seen = np.bincount(places[1], minlength=len(free)) > 0
        """Whether each parameter changes any bin."""
        graph = sparse.block_array([[None, self.links.T], [self.links, None]])
        self.blocks = blocks = find_blocks(graph, len(free))
        self.turn = blocks.position + np.where(blocks.block == SHARED, 0, len(blocks.shared))
        """Parameters with the same turn have no bin in common, so they can move together."""
        all_bins = np.arange(model.n_bins)
        self.cell_bin = np.concatenate(
            [np.tile(all_bins[model.bins[c.name]], len(c.samples)) for c in model.channels]
        )
        """The bin of each cell. A cell is one bin of one sample."""

    def yields(self, points: Floats) -> Floats:
        """At each point: the sum of the samples in each bin, followed by the cells."""
        values = self.engine.evaluate(points, self.engine.model.data, "rates", "cells")
        return np.hstack([values.rates, values.cells])

    def yield_changes(self, point: Floats, steps: Floats) -> Sparse:
        """By row of `yields` and parameter: the change when that parameter takes its step."""
        pattern = sparse.vstack([self.links, self.links[self.cell_bin]])
        return self.changes(self.yields, pattern, point, steps)

    def changes(
        self, function: Callable[[Floats], Floats], pattern: Sparse, point: Floats, steps: Floats
    ) -> Sparse:
        """function(point + one parameter's step) - function(point), wherever `pattern` is set."""
        pattern = pattern.tocoo()
        moved = np.flatnonzero(steps)
        turns = np.full(len(point), -1)
        distinct, turns[moved] = np.unique(self.turn[moved], return_inverse=True)
        order = np.argsort(turns[pattern.col], kind="stable")
        rows, columns = pattern.row[order], pattern.col[order]
        entry_turns, values, start = turns[columns], np.zeros(len(rows)), function(point[None])[0]
        for batch in batches(len(distinct), max(pattern.shape)):
            points = np.tile(point, (batch.stop - batch.start, 1))
            own = np.flatnonzero((turns >= batch.start) & (turns < batch.stop))
            points[turns[own] - batch.start, own] += steps[own]
            entries = slice(*np.searchsorted(entry_turns, [batch.start, batch.stop]))
            reached = function(points)[entry_turns[entries] - batch.start, rows[entries]]
            values[entries] = reached - start[rows[entries]]
        changes = sparse.csr_array((values, (rows, columns)), shape=pattern.shape)
        changes.eliminate_zeros()
        return changes

    def slopes(self, point: Floats) -> Sparse:
        """The derivatives of `yields` by the parameters, from central differences."""
        model = self.engine.model
        # Yields are linear in a free factor, so its step can be long, which keeps rounding small.
        size = np.maximum(np.abs(point), np.abs(model.nominal))
        steps = 1e-4 * np.where(np.isfinite(model.widths), model.widths, 10 * size + (size == 0))
        up, down = (self.yield_changes(point, sign * steps * self.free) for sign in (1, -1))
        return (up - down) @ sparse.diags_array(0.5 / steps)
