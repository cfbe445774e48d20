"""Draws rows of Poisson and normal data."""

import numpy as np

from sdsearch.workspace.model import Floats


def draw(means: Floats, widths: Floats, count: int, rng: np.random.Generator) -> Floats:
    """`count` rows. A column is normal where its width is positive, and Poisson elsewhere."""
    data = np.empty((len(means), count))
    normal = np.flatnonzero(widths > 0)
    if count < 512:
        data[normal] = rng.normal(means[normal], widths[normal], (count, len(normal))).T
        data[widths == 0] = rng.poisson(means[widths == 0], (count, len(means) - len(normal))).T
        return data.T.copy()
    for column, mean, width in zip(data, means, widths, strict=True):
        if width:
            rng.standard_normal(out=column)
            column *= width
            column += mean
        else:
            column[:] = _poisson(mean, count, rng)
    return data.T.copy()


def _poisson(mean: float, count: int, rng: np.random.Generator) -> Floats:
    """Where values repeat, it is three times faster to draw how often each occurs and shuffle."""
    reach = 9 * mean**0.5 + 20  # Leaves out a probability below 1e-18.
    if mean <= 0 or 20 * reach > count:
        return rng.poisson(mean, count).astype(float)
    values = np.arange(max(int(mean - reach), 0), int(mean + reach), dtype=float)
    pmf = np.cumprod(np.concatenate([[1], mean / values[1:]]))
    # NumPy gives the last value whatever rounding leaves over, so make that the likeliest.
    order = np.argsort(pmf)
    drawn = np.repeat(values[order], rng.multinomial(count, pmf[order] / pmf.sum()))
    rng.shuffle(drawn)
    return drawn
