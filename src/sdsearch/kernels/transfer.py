"""Copies between NumPy's rows and the kernels' lanes."""

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.kernels.jit import inlined
from sdsearch.kernels.lanes import WIDTH, Lanes, scalars


@inlined
def scatter(source: Floats, row: int, rows: Lanes, lane: int) -> None:
    for i in range(source.shape[1]):
        scalars(rows)[i * WIDTH + lane] = source[np.uint64(row), i]


@inlined
def gather(rows: Lanes, lane: int, target: Floats, row: int) -> None:
    for i in range(target.shape[1]):
        target[np.uint64(row), i] = scalars(rows)[i * WIDTH + lane]
