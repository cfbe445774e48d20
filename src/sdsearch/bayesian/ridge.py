"""The curve along which the nuisance parameters make up for a change of the POI."""

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.bayesian.posterior import Posterior

NEWTON_STEPS = 4
BEND = 2.0
"""A signal's systematic follows the logarithm of the POI. So the first guess may also be a ridge
that turns logarithmic this many standard deviations from the centre."""
LOST = 100.0
"""The most that one shifted sample counts against a shift, as it may land at zero density."""


def follow_ridge(posterior: Posterior, samples: Floats, root: Floats, nodes: Floats) -> Floats:
    """Where the `samples` lie on average if they are moved to each of the POI's `nodes`.

    All arrays are by data set. The ridge starts as the straight one of the Gaussian with this
    `root`. Newton steps then shift the samples, as a whole, to their lowest mean energy.
    """
    slope, across = root[:, -1:] / root[:, -1:, -1:], root[:, :-1]
    centre = samples.mean(axis=1, keepdims=True)
    distance, bend = (nodes - centre[..., -1])[..., None], BEND * root[:, -1:, -1:]
    ridge, bent = (centre + d * slope for d in (distance, bend * np.arcsinh(distance / bend)))
    ridge[..., -1] = bent[..., -1] = nodes
    ridge = np.where((posterior.energy(bent) < posterior.energy(ridge))[..., None], bent, ridge)
    offsets = (samples - centre - (samples - centre)[..., -1:] * slope)[:, None]
    # Over the whole posterior the gradient averages to zero, so this is the samples' own noise.
    noise = posterior.gradient(samples)[:, None] * (samples.shape[1] > 1)
    energy, lengths = posterior.energy(ridge[:, :, None] + offsets), np.ones((*nodes.shape, 1))
    for _ in range(NEWTON_STEPS):
        gradient = posterior.gradient(ridge[:, :, None] + offsets) - noise
        gradient = np.where(np.isfinite(energy)[..., None], gradient, 0).mean(axis=2)
        shift = -lengths * (gradient @ across.transpose(0, 2, 1) @ across)
        new_energy = posterior.energy((ridge + shift)[:, :, None] + offsets)
        change = np.nan_to_num((new_energy - energy).clip(-LOST, LOST)).mean(axis=2)
        better = (change < (shift * noise.mean(axis=2)).sum(axis=2))[..., None]
        ridge, energy = np.where(better, ridge + shift, ridge), np.where(better, new_energy, energy)
        lengths = np.where(better, lengths, 0.4 * lengths)
    return ridge
