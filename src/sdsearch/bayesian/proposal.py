"""An emcee move that makes use of the posterior's rough shape."""

from typing import Any

import numpy as np

from sdsearch.arrays import Floats

FREEDOM = 6.0
ACCEPTANCE = 0.35


class CrankNicolson:
    """Proposals that leave a Student's t around the posterior unchanged (t-preconditioned CN).

    With a `step` of 1 they are independent draws, and on a near-Gaussian posterior the chain
    forgets its past in a few steps. Smaller steps suit harder posteriors.
    """

    def __init__(self, samples: Floats) -> None:
        self.step = min(1.0, 4 / samples.shape[1] ** 0.5)
        self.learn(samples)

    def learn(self, samples: Floats) -> None:
        self._centre = samples.mean(axis=0)
        covariance = np.atleast_2d(np.cov(samples.T))
        self._root = np.linalg.cholesky(covariance + 1e-10 * np.diag(covariance.diagonal())).T
        self._inverse = np.linalg.inv(self._root)

    def tune(self, acceptance: float) -> None:
        self.step = min(1.0, self.step * np.exp(acceptance - ACCEPTANCE))

    def __call__(self, coordinates: Floats, random: Any) -> tuple[Floats, Floats]:
        """New coordinates and their log Hastings factors, as `emcee.moves.MHMove` asks."""
        rng = np.random.Generator(np.random.SFC64(random.randint(2**31, size=4)))
        old = (coordinates - self._centre) @ self._inverse
        shape = (FREEDOM + old.shape[1]) / 2
        before = FREEDOM + np.einsum("ij,ij->i", old, old)
        # Some short steps free a walker from a spot that the sketch underrates.
        step = self.step * np.minimum(1, 5 * rng.random(len(old)))
        spread = step * np.sqrt(before / (2 * rng.standard_gamma(shape, len(old))))
        new = np.sqrt(1 - step**2)[:, None] * old + spread[:, None] * rng.standard_normal(old.shape)
        after = FREEDOM + np.einsum("ij,ij->i", new, new)
        return self._centre + new @ self._root, shape * np.log(after / before)
