"""The curvature of the NLL at a minimum, as a sparse matrix, and the covariance that it gives.

It is the Hessian wherever that means something. On a kink, such as an empty bin whose yield is
clipped at zero, a numerical Hessian only measures its own step, and on a bound it need not be
positive. There the Gauss-Newton matrix P + J' W J takes its place: P is the curvature of the
constraint terms, J holds the slopes of the yields, and W = n / yield**2 in each bin.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from sdsearch.arrays import Flags, Floats
from sdsearch.diagnostics.covariance import Covariance, block_inverse
from sdsearch.diagnostics.sparsity import SHARED, Dependence, Sparse

MOST_NUMBERS = 6_000_000
"""The largest `Blocks.cost` at which a matrix of parameters by parameters is formed."""
STEP = 1e-4
"""Of the differences of the gradient, in units of each parameter's `Curvature.sizes`."""
KINK = 1e-2
"""In those units, the most that the curvatures on the two sides of a smooth point differ."""
HESSIAN_NOISE, ROUNDING = 1e-6, 1e-12
"""The least eigenvalues that count in the Hessian and in the Gauss-Newton matrix, each scaled to a
unit diagonal."""
RIDGE = 1e-8
"""Added to that diagonal where J' W J is not formed, so that every block can be inverted alone."""
UNMEASURED = 1e3
"""A parameter whose error would be this many times its whole range has no curvature to speak of,
such as one that scales a signal which the fit has put at zero."""


class Curvature:
    def __init__(self, dependence: Dependence, data: Floats, point: Floats) -> None:
        self._dependence, self._data, self._point = dependence, data, point
        model = dependence.engine.model
        self.slopes = dependence.slopes(point)
        self._rates = dependence.yields(point[None])[0, : model.n_bins]
        self._rate_slopes = self.slopes[: model.n_bins]
        information = self._rate_slopes.power(2).T @ (1 / (np.abs(self._rates) + 1))
        information += model.widths**-2.0
        ranges = np.where(dependence.free, np.ptp(dependence.engine.bounds, axis=1), np.inf)
        information[information < (UNMEASURED * ranges) ** -2.0] = 0
        self._is_idle = dependence.free & (information == 0)
        self.sizes = np.minimum(np.where(information > 0, information, 1) ** -0.5, ranges)
        """A rough error for each parameter with all the others held, which is never zero."""
        self._is_wide = dependence.blocks.cost > MOST_NUMBERS
        self._hessian = None if self._is_wide else self._smooth_hessian()

    def covariance(self, free: Flags, extra: Floats | float = 0.0) -> Covariance:
        """The covariance with only these parameters free. `extra` is added to the diagonal."""
        extra = np.broadcast_to(extra, len(free))
        idle = free & self._is_idle & (extra == 0)
        covariance = None
        if self._hessian is not None:
            covariance = _inverse(self._hessian, extra, free & ~idle, HESSIAN_NOISE)
        if covariance is None or covariance.is_flat.any():
            covariance = self._gauss_newton(free & ~idle, extra)
        covariance.is_flat[idle] = True
        return covariance

    def _smooth_hessian(self) -> Sparse | None:
        """Central differences of the analytic gradient, or None if they straddle a kink."""
        dependence, free = self._dependence, self._dependence.free
        block = dependence.blocks.block
        local, shared = free & (block != SHARED), free & (block == SHARED)
        members = sparse.csr_array(
            (np.ones(local.sum()), (np.flatnonzero(local), block[local])),
            shape=(len(free), len(dependence.blocks.sizes)),
        )
        all_by_shared = sparse.csr_array(free[:, None]) @ sparse.csr_array(shared[None])
        pattern, steps = members @ members.T + all_by_shared, STEP * self.sizes

        def gradient(points: Floats) -> Floats:
            return dependence.engine.evaluate(points, self._data, "gradient").gradient

        up, down = (
            dependence.changes(gradient, pattern, self._point, sign * steps * free)
            for sign in (1, -1)
        )
        if not (np.abs((up + down).diagonal()) * self.sizes < KINK * STEP).all():
            return None
        columns = (up - down) @ sparse.diags_array(0.5 / steps)
        # A shared parameter's row was not measured against the blocks, so it mirrors its column.
        between = sparse.diags_array(1.0 * local) @ columns @ sparse.diags_array(1.0 * shared)
        return (columns + between + (columns + between).T) / 2

    def _gauss_newton(self, free: Flags, extra: Floats) -> Covariance:
        model = self._dependence.engine.model
        constraints, counts = model.constraints, self._data[: model.n_bins]
        prior, poisson = model.widths**-2.0, constraints.parameters[constraints.is_poisson]
        auxiliary = self._data[model.n_bins :][constraints.is_poisson]
        prior[poisson] = _root_weights(auxiliary, self._point[poisson]) ** 2
        weighted = sparse.diags_array(_root_weights(counts, self._rates)) @ self._rate_slopes
        if not self._is_wide:
            return _inverse(weighted.T @ weighted, prior + extra, free, ROUNDING)
        # Thousands of parameters share bins, so J' W J is dense. Its inverse is a corner of the
        # inverse of [[P, J' sqrt(W)], [sqrt(W) J, -1]], which is as sparse as J.
        diagonal = prior + extra + weighted.power(2).sum(axis=0)
        units = np.where(diagonal > 0, diagonal, 1) ** -0.5
        weighted = weighted @ sparse.diags_array(units)
        corner = sparse.diags_array((prior + extra) * units**2 + RIDGE)
        matrix = sparse.block_array(
            [[corner, weighted.T], [weighted, -sparse.eye_array(len(counts))]]
        )
        covariance = block_inverse(matrix, units, free, ROUNDING, signed=True)
        # An error within a factor of ten of 1 / sqrt(RIDGE) comes from the ridge, not the data.
        return replace(covariance, is_flat=covariance.errors**2 * RIDGE > 0.01 * units**2)


def _root_weights(counts: Floats, means: Floats) -> Floats:
    """The square root of a Poisson term's curvature, n / mean**2."""
    return np.divide(np.sqrt(counts), means, out=np.zeros(len(counts)), where=means > 0)


def _inverse(matrix: Sparse, diagonal: Floats, free: Flags, least: float) -> Covariance:
    """The inverse of matrix + diag(diagonal), in the rows and columns that are `free`."""
    matrix = matrix + sparse.diags_array(diagonal)
    units = np.where(matrix.diagonal() > 0, matrix.diagonal(), 1) ** -0.5
    scaling = sparse.diags_array(units)
    return block_inverse(scaling @ matrix @ scaling, units, free, least, signed=False)
