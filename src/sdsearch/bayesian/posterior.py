"""The posteriors of several data sets, in coordinates in which bounds are no walls."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sdsearch.arrays import Floats, Integers
from sdsearch.bayesian.laplace import Laplace
from sdsearch.bayesian.priors import Prior
from sdsearch.bayesian.space import Space
from sdsearch.engines.base import Engine

NEAR = 5.0
"""A bound within this many standard deviations of a mode is transformed away."""
BEND = 0.5
"""The transformation bends over this many standard deviations, and is linear further in."""
LOGARITHMIC = 1e12
"""Bending over this many times a parameter's value makes the coordinate its logarithm."""


@dataclass(frozen=True)
class Posterior:
    """The density exp(-energy) over coordinates u, which are by data set, then anything, then x.

    A parameter near a bound is x = bound + c [softplus(u) - softplus(u - range / c)], where
    softplus(u) = ln(1 + exp(u)). That is linear in u further than c from both bounds, which keeps
    a sum of yields straight. For factors that multiply each other c is so large that u is the
    logarithm, which makes their product straight. The POI's coordinate is the variable in which
    its prior is flat, and keeps its one wall.
    """

    space: Space
    data: Floats
    prior: Prior
    likelihood: Engine
    """The engine that gives the energy. Gradients only guide, and are always the compiled ones."""
    bent: Integers
    """The places in x of the transformed parameters."""
    bound: Floats
    bend: Floats
    """c by data set and transformed parameter. It is negative if the only bound is an upper one."""

    @classmethod
    def around(
        cls, space: Space, data: Floats, laplace: Laplace, prior: Prior, likelihood: Engine
    ) -> tuple[Self, Laplace]:
        """The posterior in coordinates that suit these Gaussians, and the Gaussians in those."""
        x, widths = laplace.centre.copy(), laplace.widths
        x[..., -1] = np.maximum(x[..., -1], 2 * prior.minimum)
        logarithmic = space.multiplied & (space.low >= 0)
        near = (np.minimum(x - space.low, space.high - x) < NEAR * widths).any(axis=(0, 1))
        bent = np.flatnonzero((near | logarithmic)[:-1])
        low, high = space.low[bent], space.high[bent]
        bend = np.where(logarithmic, LOGARITHMIC * x[:, 0], BEND * widths[:, 0])[:, bent]
        bend = np.minimum(bend, high - low) * np.where(np.isfinite(low), 1, -1)
        bound = np.where(np.isfinite(low), low, high)
        posterior = cls(space, data, prior, likelihood, bent, bound, bend)

        u, (bend, span) = posterior.coordinates(x), posterior._bends(x)
        inside = (x[..., bent] - bound) / bend
        slopes = np.ones_like(u)
        slopes[..., bent] = np.abs(bend) * np.expm1(-inside) * np.expm1(inside - span)
        slopes[..., bent] /= -np.expm1(-span)
        slopes[..., -1] = prior.slope(x[..., -1])
        signs = np.ones_like(u)
        signs[..., bent] = np.sign(bend)
        root = signs[..., None] * laplace.root * (signs / slopes)[..., None, :]
        return posterior, Laplace(u, root)

    def take(self, rows: Integers) -> Self:
        return replace(self, data=self.data[rows], bend=self.bend[rows])

    @property
    def _is_plain(self) -> bool:
        """Whether u is x itself."""
        return self.prior.name == "flat" and not len(self.bent)

    def _bends(self, u: Floats) -> tuple[Floats, Floats]:
        """c and range / c, shaped to go with `u`."""
        bend = self.bend.reshape(len(u), *[1] * (u.ndim - 2), -1)
        return bend, (self.space.high - self.space.low)[self.bent] / np.abs(bend)

    def _transform(self, u: Floats) -> tuple[Floats, Floats, Floats]:
        """x, and for the bent coordinates softplus(u) and softplus(u - range / c)."""
        x, own, (bend, span) = u.copy(), u.take(self.bent, axis=-1), self._bends(u)
        lower = _softplus(own)
        upper = _softplus(own - span) if np.isfinite(span).any() else np.zeros(1)
        x[..., self.bent] = self.bound + bend * (lower - upper)
        x[..., -1] = self.prior.poi(u[..., -1])
        return x, lower, upper

    def values(self, u: Floats) -> Floats:
        """The parameters x at these coordinates."""
        return self._transform(u)[0]

    def coordinates(self, x: Floats) -> Floats:
        """The inverse of `values`. It is NaN beyond a bound."""
        u, (bend, span) = x.copy(), self._bends(x)
        inside = (x[..., self.bent] - self.bound) / bend
        u[..., self.bent] = inside + np.log(np.expm1(-inside) / np.expm1(inside - span))
        u[..., -1] = self.prior.flatten(x[..., -1])
        return u

    def log_jacobian(self, u: Floats) -> Floats:
        """ln |dx / du| of the nuisance parameters, up to a constant."""
        _, lower, upper = self._transform(u)
        return (u.take(self.bent, axis=-1) - lower - upper).sum(axis=-1)

    def energy(self, u: Floats) -> Floats:
        """The NLL less the logarithm of the Jacobian. It is infinite where the density is zero."""
        if self._is_plain:
            energy = self._nll(u)
        else:
            x, lower, upper = self._transform(u)
            energy = self._nll(x) + (lower + upper - u.take(self.bent, axis=-1)).sum(axis=-1)
        return np.where((u[..., -1] >= self.prior.edge) & np.isfinite(energy), energy, np.inf)

    def _nll(self, x: Floats) -> Floats:
        return self.likelihood.nll(self.space.points(x), self.data).reshape(x.shape[:-1])

    def gradient(self, u: Floats) -> Floats:
        if self._is_plain:
            return self.space.gradient(u, self.data)
        x, lower, upper = self._transform(u)
        gradient = self.space.gradient(x, self.data)
        # The slope of softplus is the logistic function, which is 1 - exp(-softplus).
        rising, falling = -np.expm1(-lower), -np.expm1(-upper)
        slopes = self._bends(u)[0] * (rising - falling)
        gradient[..., self.bent] = gradient.take(self.bent, -1) * slopes + rising + falling - 1
        gradient[..., -1] *= self.prior.slope(x[..., -1])
        return gradient


def _softplus(u: Floats) -> Floats:
    """Several times faster than `np.logaddexp(0, u)`."""
    return np.maximum(u, 0) + np.log1p(np.exp(-np.abs(u)))
