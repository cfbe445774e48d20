"""Turns noise into toys. Counts come from inverting a table, several times faster than NumPy's."""

from sdsearch.arrays import Floats, Integers
from sdsearch.kernels.jit import inlined, kernel

SIGMAS, MARGIN = 9, 20
"""A table reaches so many sigma and events from its mean. The rest is less likely than 1e-18."""


@kernel
def shape_noise(
    noise: Floats, means: Floats, widths: Floats, ends: Integers, cdf: Floats, guide: Integers
) -> None:
    """Replace `noise`, which is by datum and toy. `means` and `widths` are by component and datum.

    The toys of component k end at `ends[k]`. Where the width is positive, the noise is standard
    normal. Elsewhere it is uniform in [0, 1), and becomes a Poisson count. `cdf` and `guide` are
    room for the longest table.
    """
    for datum in range(len(noise)):
        begin = 0
        for k in range(len(ends)):
            row, mean, width = noise[datum, begin : ends[k]], means[k, datum], widths[k, datum]
            begin = ends[k]
            if width > 0:
                for i in range(len(row)):
                    row[i] = mean + width * row[i]
            elif len(row):
                _invert(row, mean, cdf, guide)


@inlined
def _invert(uniforms: Floats, mean: float, cdf: Floats, guide: Integers) -> None:
    """Replace each u by the first count at which the Poisson distribution function exceeds it."""
    reach = SIGMAS * mean**0.5 + MARGIN
    first = max(int(mean - reach), 0)
    size, term, total = int(mean + reach) - first, 1.0, 0.0
    for j in range(size):
        total += term
        cdf[j] = total
        term *= mean / (first + j + 1)
    # The search for u begins at the answer for the lower edge of its cell.
    cells, place = min(len(uniforms), len(guide)), 0
    for cell in range(cells):
        while cdf[place] <= cell * (total / cells):
            place += 1
        guide[cell] = place
    for i in range(len(uniforms)):
        place, level = guide[int(uniforms[i] * cells)], uniforms[i] * total
        while cdf[place] <= level and place < size - 1:
            place += 1
        uniforms[i] = first + place
