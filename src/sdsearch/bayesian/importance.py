"""The limits of many data sets by importance sampling, each in a fraction of a millisecond.

At a dozen values of the POI, the likelihood is integrated over the nuisance parameters with
stratified draws from a Student's t around each mode. All values use the same draws, so most of
the noise cancels. A spline through the logarithms is then integrated with the prior.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, ndtri

from sdsearch.arrays import Floats
from sdsearch.bayesian.laplace import Laplace
from sdsearch.bayesian.posterior import Posterior
from sdsearch.bayesian.priors import Prior
from sdsearch.bayesian.quadrature import limits_of, poi_nodes
from sdsearch.bayesian.ridge import follow_ridge

GROUPS = 8
"""Independent sets of draws. Their scatter gives the error."""
VERSIONS = 8
"""The data sets take turns with this many versions of the draws, and each mirrors them its own way.
So they do not all share one error."""
LEAST_EFFECTIVE, RELEVANT = 40, 0.02
"""The fewest effective draws at any node whose density is above that share of the peak's."""
TAIL = 0.04
"""The most density at an open end, relative to the peak, as a share of 1 - CL."""
FLOOR = 2.5
"""Log-densities are cut at this many times that of `TAIL`, or a zero would swing the spline."""
COARSE_ERROR = 4
"""A spline through every other node errs by at least this many times as much as one through all."""
_BLOCK = 2**17
"""Numbers per call of the kernel: few enough to stay in the processor's cache."""


class ImportanceLimits(NamedTuple):
    """By data set."""

    limit: Floats
    """NaN where the draws are too few, or the posterior goes on beyond the nodes."""
    error: Floats
    efficiency: Floats
    """The least share of the draws that is effective."""


def importance_limits(
    posterior: Posterior,
    modes: Laplace,
    poi_range: tuple[Floats, Floats],
    prior: Prior,
    cl: float,
    nodes: int,
    draws: int,
    rng: np.random.Generator,
) -> ImportanceLimits:
    """`posterior` has the flat prior, and `prior` is applied afterwards. `draws` is per mode."""
    low, high = poi_range
    mus = poi_nodes(low, high, nodes)
    ridges = [
        follow_ridge(posterior, modes.centre[:, k, None], modes.root[:, k], mus)
        for k in range(modes.centre.shape[1])
    ]
    centres = np.stack(ridges, axis=1)
    sums, effective = _sum_weights(posterior, modes, centres, draws, rng)

    # The first curve uses all groups. Each of the others leaves one out, for the jackknife.
    total = sums.sum(axis=1, keepdims=True)
    curves = np.log(np.concatenate([total, total - sums], axis=1).clip(1e-300))
    curves = np.maximum(curves - curves.max(axis=2, keepdims=True), FLOOR * np.log(TAIL * (1 - cl)))
    limits = limits_of(curves, low, high, prior, cl)
    limit, coarse = limits[:, 0], limits_of(curves[:, :1, ::2], low, high, prior, cl)[:, 0]
    jackknife = np.sqrt((GROUPS - 1) * limits[:, 1:].var(axis=1))
    error = np.maximum(jackknife, np.abs(coarse - limit) / COARSE_ERROR)

    density = np.exp(curves[:, 0])
    effective = np.where(density > min(RELEVANT, 1 - cl), effective, np.inf).min(axis=1)
    ends = density[:, [0, -1]] < TAIL * (1 - cl)
    usable = (effective > LEAST_EFFECTIVE) & ends[:, 1] & (ends[:, 0] | (low == prior.minimum))
    return ImportanceLimits(np.where(usable, limit, np.nan), error, effective / draws)


def _sum_weights(
    posterior: Posterior, modes: Laplace, centres: Floats, draws: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Summed weights by data set, group and node, and effective draws by data set and node.

    A weight is the posterior over the sum of all modes' proposals (Veach's balance heuristic), so
    modes that overlap are not counted twice.
    """
    sets, count, nodes, size = centres.shape
    z = _student_draws(min(sets, VERSIONS), draws, size - 1, rng)
    densities = _student_density(z)
    across = modes.root[:, :, :-1] * rng.choice([-1, 1], (sets, count, size - 1, 1))
    log_volumes = modes.log_volume - np.log(modes.root[..., -1, -1])
    lowest = posterior.energy(centres).min(axis=(1, 2))
    sums, squares = np.zeros((sets, nodes, GROUPS)), np.zeros((sets, nodes))
    some_nodes = int(np.clip(_BLOCK // (count * draws * size), 1, nodes))
    some_sets = max(_BLOCK // (count * draws * size * nodes), 1)
    for first in range(0, sets, some_sets):
        rows = np.arange(first, min(first + some_sets, sets))
        own, offsets = posterior.take(rows), (z[rows % VERSIONS, None] @ across[rows])[:, :, None]
        proposal = densities[rows % VERSIONS, None, None]
        for node in range(0, nodes, some_nodes):
            part = slice(node, node + some_nodes)
            here = centres[rows, :, part, None]
            u = here + offsets
            if count > 1:
                proposal = _summed_proposals(u, here, across[rows], log_volumes[rows])
            weights = np.exp(lowest[rows, None, None, None] - own.energy(u)) / proposal
            sums[rows, part] = weights.reshape(*weights.shape[:3], GROUPS, -1).sum(axis=(1, 4))
            squares[rows, part] = np.einsum("ijkl,ijkl->ik", weights, weights)
    return sums.transpose(0, 2, 1), np.nan_to_num(sums.sum(axis=2) ** 2 / squares)


def _summed_proposals(u: Floats, centres: Floats, across: Floats, log_volumes: Floats) -> Floats:
    """The sum of all modes' proposal densities at `u`, up to a factor for each data set."""
    inverses = np.linalg.inv(across[..., :-1])[:, :, None, None]
    heights = np.exp(log_volumes[:, :1] - log_volumes)[..., None, None, None]
    total = np.zeros(u.shape[:-1])
    for k in range(u.shape[1]):
        z = (u - centres[:, k, None])[..., :-1] @ inverses[:, k]
        total += heights[:, k] * _student_density(z)
    return total


def _freedom(size: int) -> int:
    """Of the Student's t. In many dimensions heavy tails would waste most of the draws."""
    return 8 + 2 * size


def _student_density(z: Floats) -> Floats:
    freedom = _freedom(size := z.shape[-1])
    return (1 + np.einsum("...i,...i->...", z, z) / freedom) ** (-(freedom + size) / 2)


def _student_draws(versions: int, draws: int, size: int, rng: np.random.Generator) -> Floats:
    """Each version has `GROUPS` runs of mirrored pairs, each from a Latin hypercube of its own."""
    count = draws // GROUPS // 2
    slices = np.tile(np.arange(count)[:, None], (versions * GROUPS, 1, size + 1))
    uniform = (rng.permuted(slices, axis=1) + rng.random(slices.shape)) / count
    freedom = _freedom(size)
    z = ndtri(uniform[..., 1:]) * np.sqrt(freedom / chdtri(freedom, uniform[..., :1]))
    return np.concatenate([z, -z], axis=1).reshape(versions, draws, size)
