"""The likelihood, its gradient and the expected yields at many points."""

import numpy as np
from numpy.typing import NDArray

from sdsearch.arrays import Floats
from sdsearch.kernels.jit import kernel
from sdsearch.kernels.lanes import WIDTH, where
from sdsearch.kernels.layout import Layout
from sdsearch.kernels.likelihood import differentiate, nll
from sdsearch.kernels.scratch import carve
from sdsearch.kernels.transfer import gather, scatter


@kernel
def evaluate(
    m: Layout,
    scratch: NDArray[np.uintp],
    bounds: Floats,
    data: Floats,
    points: Floats,
    values: Floats,
    gradients: Floats,
    rates: Floats,
    cells: Floats,
) -> None:
    """Fill a row of each output per point; an output without columns costs nothing.

    The points divide evenly, in order, among the rows of `data`. The NLL is infinite outside the
    bounds.
    """
    w = carve(scratch.ctypes.data)
    share = len(points) // len(data)
    loaded = -1
    for first in range(0, len(points), WIDTH):
        count = min(WIDTH, len(points) - first)
        low, high = first // share, (first + count - 1) // share
        for lane in range(count):
            scatter(points, first + lane, w.x, lane)
            if low != loaded or high != loaded:
                scatter(data, (first + lane) // share, w.data, lane)
        loaded = low if low == high else -1
        value = nll(m, w, False, False)
        for p in range(m.n_parameters):
            value = where((w.x[p] < bounds[p, 0]) | (w.x[p] > bounds[p, 1]), np.inf, value)
        w.state[0] = value
        if gradients.shape[1]:
            for b in range(m.n_bins):
                w.ratio[b] = where(w.rate[b] < 0.0, 1.0, w.ratio[b])
            differentiate(m, w)
        for lane in range(count):
            gather(w.state, lane, values, first + lane)
            gather(w.gradient, lane, gradients, first + lane)
            gather(w.rate, lane, rates, first + lane)
            gather(w.cell_rate, lane, cells, first + lane)
