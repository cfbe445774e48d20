"""Discrete random numbers by inverting a table, several times faster than NumPy's Poisson."""

import numpy as np
from numpy.typing import NDArray

from sdsearch.arrays import Floats
from sdsearch.kernels.jit import kernel


@kernel
def look_up(cdf: Floats, guide: NDArray[np.int32], first: float, uniforms: Floats) -> None:
    """Replace each u in [0, 1) by `first` plus the first index at which `cdf` exceeds it.

    `guide[j]` is that index for u = j / len(guide), and the last entry of `cdf` is 1.
    """
    for i in range(len(uniforms)):
        index = np.uint32(guide[np.uint32(uniforms[i] * len(guide))])
        while cdf[index] <= uniforms[i]:
            index = np.uint32(index + 1)
        uniforms[i] = first + index
