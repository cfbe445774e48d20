"""Solves (D + J' W J) d = r, the Gauss-Newton system, using its sparsity.

With y = W J d it is the quasi-definite system [[D, J'], [J, -1/W]] [d, y] = [r, 0], which has an
LDL' factorisation in any order (Vanderbei, SIAM J. Optim. 5 (1995) 100).
Parameters of a single bin go first, then whichever of the parameters and the bins is cheaper to
remove. The rest, the core, is factorised in one piece. An infinite pivot takes a held parameter, or
a bin without weight, out of the system.
"""

import numpy as np

from sdsearch.kernels.jit import extra, inlined
from sdsearch.kernels.lanes import Lanes, larger, splat, where
from sdsearch.kernels.layout import Layout
from sdsearch.kernels.scratch import Work

RIDGE = 1e-10
"""Relative to a parameter's information: keeps degenerate free parameters solvable."""


@inlined
def solve(m: Layout, w: Work, least: Lanes, correcting: Lanes, frozen: bool) -> None:
    """Replace r by d in the first rows of `w.solution`; d is zero where `w.held` is set.

    A concave interpolation may lower a constraint's curvature only to the share `least`.
    A correction goes without the ridge, which would share it out equally among huge factors.
    If `frozen`, the core's factors in `w.matrix` are those of another point, and d is approximate.
    """
    for p in range(m.n_parameters):
        diagonal = larger(w.prior[p] + w.curvature[p], least * w.prior[p])
        diagonal += where(correcting & (w.prior[p] > 0.0), 0.0, RIDGE) * w.information[p] + 1e-30
        w.pivot[p] = where(w.held[p] > 0.0, np.inf, diagonal)
    for b in range(m.n_bins):
        w.pivot[m.n_parameters + b] = -1.0 / w.weight[b]
        w.solution[m.n_parameters + b] = w.shortfall[b]
    _eliminate(m, w)
    if frozen:
        _substitute_forward(m, w)
    else:
        _couple(m, w)
        _solve_core(m, w)
    _substitute_back(m, w)


@extra()
def solve_again(m: Layout, w: Work) -> None:
    """After `solve`: the same for another r, with the factors that it left."""
    for b in range(m.n_bins):
        w.solution[m.n_parameters + b] = 0.0
    for e in range(len(m.system.outer)):
        value = w.solution[m.system.outer[e]] * w.pivot[m.system.outer[e]]
        for s in range(m.system.outer_start[e], m.system.outer_start[e + 1]):
            w.solution[m.system.slot_node[s]] -= w.jacobian[s] * value
    _substitute_forward(m, w)
    _substitute_back(m, w)


@inlined
def _substitute_forward(m: Layout, w: Work) -> None:
    for i in range(len(m.system.core)):
        row, value = _row(m, i), w.solution[m.system.core[i]]
        for j in range(_first(m, i), i):
            value -= w.matrix[row + j] * w.solution[m.system.core[j]]
        w.solution[m.system.core[i]] = value


@inlined
def _substitute_back(m: Layout, w: Work) -> None:
    size = len(m.system.core)
    for i in range(size):
        w.scaled[i] = w.solution[m.system.core[i]] * w.matrix[_row(m, i) + i]
    for i in range(size - 1, -1, -1):
        row, value = _row(m, i), w.scaled[i]
        w.solution[m.system.core[i]] = value
        for j in range(_first(m, i), i):
            w.scaled[j] -= w.matrix[row + j] * value
    for e in range(len(m.system.outer) - 1, -1, -1):
        node = m.system.outer[e]
        value = w.solution[node]
        for s in range(m.system.outer_start[e], m.system.outer_start[e + 1]):
            value -= w.jacobian[s] * w.solution[m.system.slot_node[s]]
        w.solution[node] = value * w.pivot[node]


@inlined
def _eliminate(m: Layout, w: Work) -> None:
    """Fold the outer nodes into the core's diagonal and right side. Their pivots are inverted."""
    for e in range(len(m.system.outer)):
        node = m.system.outer[e]
        inverse = 1.0 / w.pivot[node]
        w.pivot[node] = inverse
        value = w.solution[node]
        for s in range(m.system.outer_start[e], m.system.outer_start[e + 1]):
            factor = w.jacobian[s] * inverse
            w.pivot[m.system.slot_node[s]] -= factor * w.jacobian[s]
            w.solution[m.system.slot_node[s]] -= factor * value


@inlined
def _couple(m: Layout, w: Work) -> None:
    """The rest of the core: each outer node couples every pair of the rows that it reaches.

    Taking four nodes at a time, each entry is read and written a quarter as often.
    """
    nodes, start, rows, slots = (
        m.system.block_nodes, m.system.block_start, m.system.block_row, m.system.block_slots
    )  # fmt: skip
    for i in range(m.system.row_start[len(m.system.core)]):
        w.matrix[i] = 0.0
    for block in range(len(nodes)):
        first = np.int64(start[block])
        for i in range(np.int64(start[block + 1]) - first):
            here, row = first + i, _row(m, rows[first + i])
            a = w.panel[4 * i] = w.jacobian[slots[here, 0]]
            b = w.panel[4 * i + 1] = w.jacobian[slots[here, 1]]
            c = w.panel[4 * i + 2] = w.jacobian[slots[here, 2]]
            d = w.panel[4 * i + 3] = w.jacobian[slots[here, 3]]
            a, b = a * w.pivot[nodes[block, 0]], b * w.pivot[nodes[block, 1]]
            c, d = c * w.pivot[nodes[block, 2]], d * w.pivot[nodes[block, 3]]
            for j in range(i):
                entry = row + rows[np.uint64(first + j)]
                value = w.matrix[entry] - a * w.panel[4 * j] - b * w.panel[4 * j + 1]
                w.matrix[entry] = value - c * w.panel[4 * j + 2] - d * w.panel[4 * j + 3]


@inlined
def _row(m: Layout, i: int) -> np.int64:
    """Entry (i, j) of the core is stored at this plus j."""
    return np.int64(m.system.row_start[np.int64(i) + 1]) - 1 - np.int64(i)


@inlined
def _first(m: Layout, i: int) -> np.int64:
    """The first stored column of row i. The factorisation leaves the zeros before it alone."""
    return np.int64(m.system.row_start[i]) - _row(m, i)


@inlined
def _solve_core(m: Layout, w: Work) -> None:
    """LDL' row by row, with the inverse of D on the diagonal, and forward substitution."""
    size = len(m.system.core)
    for i in range(size):
        row, first = _row(m, i), _first(m, i)
        pivot, value = w.pivot[m.system.core[i]], w.solution[m.system.core[i]]
        for j in range(first, i):
            other, common = _row(m, j), max(first, _first(m, j))
            entry, spare = w.matrix[row + j], splat(0.0)
            for k in range(common, j - 1, 2):
                entry -= w.scaled[k] * w.matrix[other + k]
                spare -= w.scaled[k + 1] * w.matrix[other + k + 1]
            if (j - common) & 1:
                spare -= w.scaled[j - 1] * w.matrix[other + j - 1]
            entry += spare
            factor = entry * w.matrix[other + j]
            w.scaled[j] = entry
            w.matrix[row + j] = factor
            pivot -= factor * entry
            value -= factor * w.solution[m.system.core[j]]
        w.matrix[row + i] = 1.0 / pivot
        w.solution[m.system.core[i]] = value
