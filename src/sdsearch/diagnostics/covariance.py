"""A covariance matrix that is never written out, so that 20,000 parameters fit in memory."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from sdsearch.arrays import Flags, Floats, Integers
from sdsearch.diagnostics.sparsity import SHARED, Blocks, Sparse, batches, find_blocks

FLAT_SHARE = 1e-6
"""A parameter lies in a flat direction if it makes up more than this share of one."""


@dataclass(frozen=True)
class Covariance:
    """C = local + directions @ diag(weights) @ directions.T, with `local` block diagonal."""

    local: Sparse
    directions: Floats
    weights: Floats
    is_flat: Flags
    """The parameters in directions without curvature. C leaves those directions out."""

    @cached_property
    def errors(self) -> Floats:
        """The square roots of the diagonal: zero for a held parameter, and NaN for a flat one."""
        shared = np.einsum("ik,ik,k->i", self.directions, self.directions, self.weights)
        return np.where(self.is_flat, np.nan, np.sqrt((self.local.diagonal() + shared).clip(0)))

    def rows(self, indices: Integers) -> Floats:
        shared = (self.directions[indices] * self.weights) @ self.directions.T
        rows: Floats = self.local[indices].toarray() + shared
        return rows

    def propagate(self, slopes: Sparse) -> Floats:
        """The error sqrt(j C j') of each quantity, given its derivatives j as a row of `slopes`."""
        variances = np.asarray((slopes @ self.local).multiply(slopes).sum(axis=1)).ravel()
        for batch in batches(len(variances), len(self.weights)):
            variances[batch] += (slopes[batch] @ self.directions) ** 2 @ self.weights
        return np.sqrt(variances.clip(0))

    def with_error(self, index: int, error: float) -> Self:
        """Give one parameter another error, and keep how the others depend on that parameter."""
        variance = self.errors[index] ** 2
        response = self.rows(np.array([index]))[0] / variance
        return replace(
            self,
            directions=np.column_stack([self.directions, response]),
            weights=np.append(self.weights, error**2 - variance),
        )


def block_inverse(
    matrix: Sparse, units: Floats, used: Flags, least: float, signed: bool
) -> Covariance:
    """Invert the `used` rows and columns of a symmetric matrix, block by block.

    With the blocks A, the shared part D and their links B, the inverse is A^-1 + E S^-1 E', where
    S = D - B' A^-1 B is the Schur complement and E = [-A^-1 B, 1].

    Args:
        matrix: With each parameter in its `units`. Rows after the parameters are always used.
        units: The unit of each parameter.
        used: The parameters that are not held.
        least: An eigenvalue below this belongs to a flat direction.
        signed: Whether negative eigenvalues are to be expected, so that only their size counts.
    """
    nodes = np.concatenate([np.flatnonzero(used), np.arange(len(used), matrix.shape[0])])
    matrix = sparse.csr_array(matrix)[nodes][:, nodes]
    blocks = find_blocks(matrix, len(nodes))
    local, flatness = _invert_blocks(matrix, blocks, least, signed)
    shared = blocks.shared
    links = matrix[:, shared].toarray()
    extension = -(local @ links)
    extension[shared, np.arange(len(shared))] = 1
    values, vectors = np.linalg.eigh(links.T @ extension)
    directions, weights = extension @ vectors, _reciprocals(values, least, signed)
    flatness += (directions[:, weights == 0] ** 2).sum(axis=1)
    # This takes the used nodes back to the parameters, and to their own units.
    count = int(used.sum())
    back = sparse.csr_array(
        (units[used], (nodes[:count], np.arange(count))), shape=(len(used), len(nodes))
    )
    is_flat = np.zeros(len(used), bool)
    is_flat[used] = flatness[:count] > FLAT_SHARE
    return Covariance(sparse.csr_array(back @ local @ back.T), back @ directions, weights, is_flat)


def _invert_blocks(
    matrix: Sparse, blocks: Blocks, least: float, signed: bool
) -> tuple[Sparse, Floats]:
    """The inverse of each block, and each node's share in the flat directions of its block."""
    inverse, flatness = sparse.csr_array(matrix.shape), np.zeros(len(blocks.block))
    ordered = np.argsort(blocks.block, kind="stable")
    ordered = ordered[blocks.block[ordered] != SHARED]
    sizes = blocks.sizes[blocks.block[ordered]]
    for size in np.unique(sizes).tolist():
        members = ordered[sizes == size].reshape(-1, size)
        rows, columns = members.repeat(size, axis=1).ravel(), np.tile(members, size).ravel()
        values, vectors = np.linalg.eigh(matrix[rows, columns].reshape(-1, size, size))
        weights = _reciprocals(values, least, signed)[:, None, :]
        inverses = (vectors * weights) @ vectors.transpose(0, 2, 1)
        inverse += sparse.csr_array((inverses.ravel(), (rows, columns)), shape=matrix.shape)
        flatness[members] = (vectors**2 * (weights == 0)).sum(axis=2)
    return inverse, flatness


def _reciprocals(eigenvalues: Floats, least: float, signed: bool) -> Floats:
    curved = (np.abs(eigenvalues) if signed else eigenvalues) > least
    return np.divide(1, eigenvalues, out=np.zeros_like(eigenvalues), where=curved)
