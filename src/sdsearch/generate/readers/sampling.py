"""Drawing events from a lineshape, in chunks, with one random stream per process."""

from collections.abc import Callable

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.files import sha256
from sdsearch.generate.lineshapes import Density

CHUNK = 2**17


def stream(seed: int, *labels: str) -> np.random.Generator:
    """Depends on nothing but the seed and the labels, so other processes do not disturb it."""
    key = int(sha256(repr(labels).encode()), 16)
    return np.random.Generator(np.random.PCG64([seed, key]))


def sample(
    density: Density,
    events: int,
    rng: np.random.Generator,
    edges: Floats,
    advance: Callable[[int], None] = lambda events: None,
) -> Floats:
    """Draw events by inverting the distribution. The counts include both flows."""
    below = np.zeros(len(edges), dtype=np.int64)
    for start in range(0, events, CHUNK):
        quantiles = rng.random(min(CHUNK, events - start))
        # Sorted, both the inversion and the binning are single passes.
        quantiles.sort()
        below += np.searchsorted(np.interp(quantiles, density.cdf, density.x), edges)
        advance(len(quantiles))
    return np.diff(below, prepend=0, append=events).astype(float)
