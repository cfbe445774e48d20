"""The Laplace approximation: a Gaussian at each mode, which aims the samplers.

A mode often lies on a bound, where it is not typical of the posterior and the curvature says
little. So the density is first multiplied by the distance to each bound. For a gamma distribution
the Gaussian then has the exact mean and variance.
"""

from typing import NamedTuple

import numpy as np

from sdsearch.arrays import Floats, Integers
from sdsearch.bayesian.space import Space

NEWTON_STEPS = 15
SETTLED = 0.05
"""Newton's method ends when it predicts a decrease of less than this."""
_LENGTHS = np.array([0, 0.01, 0.05, 0.2, 0.5, 1, 2.5])
"""The multiples of each Newton step that are tried."""
_INSETS = np.array([0.3, 0.03, 1e-3, 1e-6])
"""The distances from a bound that are tried as a start, in typical changes of the parameter."""


class Laplace(NamedTuple):
    """Gaussians by data set and mode. For standard normal z, `centre + z @ root` follows one."""

    centre: Floats
    root: Floats
    """Lower triangular. So only its last row moves the POI, and that row follows the ridge on
    which the nuisance parameters make up for the signal."""

    def take(self, rows: Integers) -> "Laplace":
        return Laplace(self.centre[rows], self.root[rows])

    @property
    def widths(self) -> Floats:
        return np.sqrt((self.root**2).sum(axis=-2))

    @property
    def log_volume(self) -> Floats:
        return np.log(np.diagonal(self.root, axis1=-2, axis2=-1)).sum(axis=-1)


def root_of(precision: Floats) -> Floats:
    """The lower triangular R for which R.T @ R is the inverse of this matrix."""
    return np.tril(np.linalg.inv(np.linalg.cholesky(precision)))


def approximate(space: Space, data: Floats, modes: Floats) -> Laplace:
    """`modes` are points by data set and mode."""
    rows = data.repeat(modes.shape[1], axis=0)
    x = modes[..., space.indices].reshape(-1, 1, space.size)
    insets = _INSETS[:, None] * np.minimum(space.typical[space.indices], space.high - space.low)
    on_bound = np.minimum(x - space.low, space.high - x) < insets[-2]
    inside = np.where(on_bound, x.clip(space.low + insets, space.high - insets), x)
    x = _lowest(space, rows, inside)
    precision = np.empty((len(x), space.size, space.size))
    active = np.arange(len(x))
    for _ in range(NEWTON_STEPS):
        here, own = x[active], rows[active]
        gradient = space.gradient(here, own) - 1 / (here - space.low) + 1 / (space.high - here)
        precision[active] = _curvature(space, own, here)
        step = -np.linalg.solve(precision[active], gradient[..., None])[..., 0]
        x[active] = _lowest(space, own, here[:, None] + _LENGTHS[:, None] * step[:, None])
        going = (-0.5 * (gradient * step).sum(axis=1) > SETTLED) & (x[active] != here).any(axis=1)
        if not len(active := active[going]):
            break
    shape = (*modes.shape[:2], space.size)
    return Laplace(x.reshape(shape), root_of(precision).reshape(*shape, space.size))


def log_masses(space: Space, data: Floats, minima: Floats) -> Floats:
    """The logarithm of the posterior's mass around a minimum of each data set, up to a constant."""
    gaussians = approximate(space, data, minima[:, None])
    # A centre that slid into a deeper minimum must not count that one's height.
    nll = np.maximum(space.nll(gaussians.centre, data)[:, 0], space.engine.nll(minima, data))
    return gaussians.log_volume[:, 0] - nll


def _lowest(space: Space, data: Floats, trials: Floats) -> Floats:
    """For each data set, the trial with the highest density times distance to the bounds."""
    distances = np.concatenate(
        [
            (trials - space.low)[..., np.isfinite(space.low)],
            (space.high - trials)[..., np.isfinite(space.high)],
        ],
        axis=2,
    )
    values = space.nll(trials, data) - np.log(distances).sum(axis=2)
    return trials[np.arange(len(trials)), np.nan_to_num(values, nan=np.inf).argmin(axis=1)]


def _curvature(space: Space, data: Floats, x: Floats) -> Floats:
    """The Gauss-Newton Hessian J' diag(n / yield**2) J, with the constraints' and the bounds'."""
    model, typical = space.engine.model, space.typical[space.indices]
    steps = np.vstack([np.zeros(space.size), np.diag(1e-6 * typical)])
    rates = space.engine.rates(space.points(x[:, None] + steps)).reshape(len(x), len(steps), -1)
    weights = np.sqrt(data[:, None, : model.n_bins]) / rates[:, :1].clip(min=1e-9)
    jacobian = (rates[:, 1:] - rates[:, :1]) * weights / (1e-6 * typical[:, None])
    matrix = jacobian @ jacobian.transpose(0, 2, 1)

    # A free factor gets a width of a hundred times its value, so that the matrix has an inverse.
    values = np.maximum(space.typical, np.abs(space.points(x)))
    constraints = np.minimum(model.widths, 100 * values) ** -2
    constraints[:, space.poi] = 0
    poisson = np.flatnonzero(model.constraints.is_poisson)
    gammas = model.constraints.parameters[poisson]
    constraints[:, gammas] = data[:, model.n_bins + poisson] / space.points(x)[:, gammas] ** 2
    diagonal = np.einsum("ijj->ij", matrix)
    diagonal *= 1 + 1e-10
    diagonal += constraints[:, space.indices] + (x - space.low) ** -2 + (space.high - x) ** -2
    return matrix
