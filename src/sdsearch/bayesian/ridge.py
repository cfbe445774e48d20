"""The curve along which the nuisance parameters make up for a change of the POI."""

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.bayesian.posterior import Posterior

NEWTON_STEPS = 4
FAR_STAGES = 2
"""The far nodes are reached in this many stages, each continuing the one before."""
BEND = 2.0
"""A signal's systematic follows the logarithm of the POI. So the first guess may also be a ridge
that turns logarithmic this many standard deviations from the centre."""
LOST = 100.0
"""The most that one shifted sample counts against a shift, as it may land at zero density."""


def follow_ridge(
    posterior: Posterior, samples: Floats, root: Floats, nodes: Floats, far: int = 0
) -> Floats:
    """Where the `samples` lie on average if they are moved to each of the POI's `nodes`.

    All arrays are by data set. The ridge starts as that of the Gaussian with this `root`. The last
    `far` nodes lie too far out for that, and continue the others in the logarithm of the POI, as
    an efficiency does that falls while the POI grows.
    """
    slope, centre = root[:, -1:] / root[:, -1:, -1:], samples.mean(axis=1, keepdims=True)
    offsets = (samples - centre - (samples - centre)[..., -1:] * slope)[:, None]
    # Over the whole posterior the gradient averages to zero, so this is the samples' own noise.
    noise = posterior.gradient(samples)[:, None] * (samples.shape[1] > 1)

    near, beyond = np.split(nodes, [nodes.shape[1] - far], axis=1)
    distance, bend = (near - centre[..., -1])[..., None], BEND * root[:, -1:, -1:]
    ridge, bent = (centre + d * slope for d in (distance, bend * np.arcsinh(distance / bend)))
    ridge[..., -1] = bent[..., -1] = near
    ridge = np.where((posterior.energy(bent) < posterior.energy(ridge))[..., None], bent, ridge)
    ridge = _settle(posterior, ridge, offsets, noise, root)
    for some in np.array_split(beyond, FAR_STAGES, axis=1) if far else ():
        first, last = ridge[:, -3:-2], ridge[:, -1:]
        start, end, wanted = (
            np.log(t - nodes[:, :1]) for t in (first[..., -1], last[..., -1], some)
        )
        guess = last + (last - first) * ((wanted - end) / (end - start))[..., None]
        guess[..., -1] = some
        ridge = np.concatenate([ridge, _settle(posterior, guess, offsets, noise, root)], axis=1)
    return ridge


def _settle(
    posterior: Posterior, ridge: Floats, offsets: Floats, noise: Floats, root: Floats
) -> Floats:
    """Newton steps that shift the samples at each node, as a whole, to their lowest mean energy."""
    across, lengths = root[:, :-1], np.ones((*ridge.shape[:2], 1))
    energy = posterior.energy(ridge[:, :, None] + offsets)
    for _ in range(NEWTON_STEPS):
        gradient = posterior.gradient(ridge[:, :, None] + offsets) - noise
        gradient = np.where(np.isfinite(energy)[..., None], gradient, 0).mean(axis=2)
        shift = -lengths * (gradient @ across.transpose(0, 2, 1) @ across)
        new_energy = posterior.energy((ridge + shift)[:, :, None] + offsets)
        change = np.nan_to_num((new_energy - energy).clip(-LOST, LOST)).mean(axis=2)
        # A wild shift loses every sample, and its product with the noise must not make up for that.
        is_wild = new_energy.min(axis=2) >= energy.min(axis=2) + LOST
        better = ((change < (shift * noise.mean(axis=2)).sum(axis=2)) & ~is_wild)[..., None]
        ridge, energy = np.where(better, ridge + shift, ridge), np.where(better, new_energy, energy)
        lengths = np.where(better, lengths, 0.4 * lengths)
    return ridge
