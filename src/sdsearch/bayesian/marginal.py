"""The Bayesian limits of many data sets, each in a fraction of a millisecond.

At a dozen POI values the likelihood is integrated over the nuisances by quasi-Monte Carlo
importance sampling around their conditional modes. All values use the same offsets, so most of
the noise cancels. A spline through the logarithms is then integrated over the POI. A data set
that fails the checks is done again with more of everything.
"""

import threading
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.special import chdtri, ndtr, ndtri
from scipy.stats import qmc

from sdsearch.arrays import Floats
from sdsearch.bayesian.guide import Guide
from sdsearch.bayesian.priors import Prior
from sdsearch.engines.compiled import CompiledEngine


class Effort(NamedTuple):
    samples: int
    """In each of `GROUPS` independent sets."""
    nodes: int
    rise: float
    """Of the profile NLL at the last node."""
    error: float
    """The most that the scatter between groups, or the spacing of nodes, may add to a limit."""


class Shape(NamedTuple):
    """Where each row's samples go."""

    centres: Floats
    """By row, node and parameter."""
    anchors: Floats
    """The centre at which the covariance was taken."""
    roots: Floats
    least_nll: Floats


EFFORTS = (Effort(16, 13, 7.0, 0.005), Effort(128, 17, 9.0, 0.005), Effort(1024, 25, 11.0, 0.008))
GROUPS = 8
LEAST_EFFECTIVE, TAIL = 40, 2e-3
"""The fewest effective samples, and the most density at an open end relative to the peak."""
_sobol_tables = threading.Lock()
"""SciPy loads them on first use, and a second thread can read them half filled."""
_GRID = np.linspace(0, 1, 161)
_BLOCK = 2**18
"""Numbers per call of the kernel: few enough to stay in the processor's cache."""


@dataclass(frozen=True)
class Marginaliser:
    engine: CompiledEngine
    guide: Guide
    prior: Prior
    cl: float

    def limits(
        self, data: Floats, start: Floats, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """Each row's limit, NaN if it failed the checks, and the evaluations spent on it."""
        limits, spent = np.full(len(data), np.nan), np.zeros(len(data))
        for effort in EFFORTS:
            if len(rows := np.flatnonzero(np.isnan(limits))):
                with np.errstate(all="ignore"):
                    limits[rows] = self._attempt(data[rows], start, effort, rng)
                spent[rows] += GROUPS * effort.samples * effort.nodes
        return limits, spent

    def _attempt(
        self, data: Floats, start: Floats, effort: Effort, rng: np.random.Generator
    ) -> Floats:
        guide, rows = self.guide, self.guide.extend(data)
        depth = max(np.log(0.05 / (1 - self.cl)), 0)  # A higher level lies further out.
        effort = effort._replace(rise=effort.rise + depth)
        best = guide.engine.fit(rows, start)
        mode = np.maximum(best.parameters[:, guide.poi], self.prior.minimum)
        span = guide.reach(rows, best, effort.rise)
        usable = best.converged & np.isfinite(span)
        span = np.where(usable, span, 1)
        low, high = np.maximum(mode - 1.3 * span, self.prior.minimum), mode + span
        modes = guide.along(
            rows, best.parameters, _spaced(low, high, np.linspace(0, 1, effort.nodes))
        )
        centres = modes.parameters.reshape(len(data), effort.nodes, -1)
        rises = modes.nll.reshape(len(data), -1) - best.nll[:, None]
        # The shape is taken where the limit will be: the last node with a rise below 2.
        middle = effort.nodes - 1 - np.argmax(rises[:, ::-1] < 2, axis=1)
        anchors = centres[np.arange(len(data)), middle]
        shape = Shape(centres, anchors, guide.cholesky(rows, anchors), best.nll)
        sums, effective = self._integrate(data, shape, effort, rng)

        total = sums.sum(axis=1, keepdims=True)
        curves = np.log(np.concatenate([total, total - sums], axis=1).clip(1e-300))
        curves = np.maximum(curves - curves.max(axis=2, keepdims=True), -2 * effort.rise)
        estimates = self._quantiles(curves, low, high)
        limits, coarse = estimates[:, 0], self._quantiles(curves[:, :1, ::2], low, high)[:, 0]
        jackknife = np.sqrt((GROUPS - 1) * estimates[:, 1:].var(axis=1))
        density = np.exp(curves[:, 0])
        usable &= np.maximum(jackknife, np.abs(coarse - limits) / 4) < effort.error * limits
        usable &= np.where(density > 0.02, effective, np.inf).min(axis=1) > LEAST_EFFECTIVE
        usable &= (density[:, -1] < TAIL * np.exp(-depth)) & (
            (density[:, 0] < TAIL) | (low == self.prior.minimum)
        )
        return np.where(usable, limits, np.nan)

    def _integrate(
        self, data: Floats, shape: Shape, effort: Effort, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """Summed weights by row, group and node, and effective samples by row and node."""
        nuisances, size = self.guide.nuisances, shape.centres.shape[2]
        z, log_density = _base_points(len(nuisances), effort.samples, rng)
        roots = np.zeros((len(data), len(nuisances), size))
        roots[:, :, nuisances] = shape.roots
        # A free factor that fills its range is squeezed into it, so that no sample is lost.
        flat, widths = self.guide.flat, self.guide.model.widths
        flat = flat[np.isfinite(self.engine.bounds[flat]).all(axis=1)]
        loose = flat[(roots[:, :, flat] ** 2).sum(axis=1).mean(axis=0) > 0.4 * widths[flat] ** 2]
        (low, high), centres = self.engine.bounds[loose].T, shape.centres.copy()
        centres[:, :, loose] = 0
        sums = np.empty((len(data), effort.nodes, GROUPS))
        squares = np.empty((len(data), effort.nodes))
        nodes = int(np.clip(_BLOCK // (len(z) * size), 1, effort.nodes))
        step = max(_BLOCK // (len(z) * size * effort.nodes), 1)
        for first in range(0, len(data), step):
            rows = slice(first, first + step)
            offsets = (z @ roots[rows])[:, None]
            pulls = offsets[..., loose] + shape.anchors[rows, None, None, loose]
            pulls = (pulls - (low + high) / 2) / widths[loose]
            offsets[..., loose] = low + (high - low) * ndtr(pulls)
            base = shape.least_nll[rows, None, None] - log_density - 0.5 * (pulls**2).sum(axis=3)
            for node in range(0, effort.nodes, nodes):
                part = (rows, slice(node, node + nodes))
                points = centres[part][:, :, None] + offsets
                nll = self.engine.nll(points.reshape(-1, size), data[rows])
                weights = np.exp(base - nll.reshape(points.shape[:3]))
                sums[part] = weights.reshape(*weights.shape[:2], GROUPS, -1).sum(axis=3)
                squares[part] = np.einsum("ijk,ijk->ij", weights, weights)
        return sums.transpose(0, 2, 1), np.nan_to_num(sums.sum(axis=2) ** 2 / squares)

    def _quantiles(self, curves: Floats, low: Floats, high: Floats) -> Floats:
        """The limit of each log-density, given by row, version and node."""
        density = np.exp(curves @ _spline(curves.shape[2]))
        flat = self.prior.flatten(_spaced(low, high, _GRID))[:, None]
        mass = (density[..., 1:] + density[..., :-1]) * np.diff(flat)
        cumulative = mass.cumsum(axis=2)
        # Beyond the last node, the cells are taken to go on shrinking as the last ones do.
        decay = np.nan_to_num(mass[..., -1:] / mass[..., -2:-1]).clip(max=0.98)
        excess = cumulative - self.cl * (
            cumulative[..., -1:] + mass[..., -1:] * decay / (1 - decay)
        )
        cell = np.argmax(excess >= 0, axis=2)[..., None]
        excess, mass, end, width = (
            np.take_along_axis(values, cell, axis=2)
            for values in (excess, mass, flat[..., 1:], np.diff(flat))
        )
        return self.prior.poi(end - width * excess / mass)[..., 0]


def _spaced(low: Floats, high: Floats, places: Floats) -> Floats:
    """Denser at the low end, where a small background bends the likelihood."""
    return low[:, None] + (high - low)[:, None] * places**2


@cache
def _spline(nodes: int) -> Floats:
    """The matrix that interpolates from the nodes to the grid."""
    return CubicSpline(np.linspace(0, 1, nodes), np.eye(nodes))(_GRID).T.copy()


def _base_points(size: int, samples: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Mirrored pairs from Student's t, by scrambled Sobol' sets, and their log-density."""
    freedom = 8 + 2 * size
    with _sobol_tables:
        sets = [qmc.Sobol(size + 1, seed=rng).random(samples // 2) for _ in range(GROUPS)]
    uniform = np.clip(sets, 1e-12, 1 - 1e-12)
    z = ndtri(uniform[..., 1:]) * np.sqrt(freedom / chdtri(freedom, uniform[..., :1]))
    z = np.concatenate([z, -z], axis=1).reshape(GROUPS * samples, size)
    return z, -0.5 * (freedom + size) * np.log1p((z**2).sum(axis=1) / freedom)
