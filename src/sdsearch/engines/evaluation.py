"""The NLL, its gradient and the yields at many points, by the compiled kernel."""

from typing import NamedTuple

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.engines.fits import as_rows
from sdsearch.kernels.evaluate import evaluate
from sdsearch.kernels.layout import Layout, trimmed
from sdsearch.kernels.scratch import Scratch


class Evaluation(NamedTuple):
    nll: Floats
    gradient: Floats
    rates: Floats
    cells: Floats
    """Yields by channel, then sample, then bin."""


class Evaluator:
    """A model's tables as the kernels take them, and the memory that those work in."""

    def __init__(self, layout: Layout) -> None:
        self.tables, self.scratch = trimmed(layout), Scratch(layout)
        self._columns = 1, layout.n_parameters, layout.n_bins, len(layout.cell_bin)
        self._data_columns = layout.n_bins + len(layout.normal) + len(layout.poisson)

    def __call__(self, bounds: Floats, points: Floats, data: Floats, *wanted: str) -> Evaluation:
        """The NLL, and the other fields named in `wanted`. The rest have no columns."""
        points = as_rows(points, len(bounds), "points")
        data = as_rows(data, self._data_columns, "data")
        if len(points) and (not len(data) or len(points) % len(data)):
            raise ValueError(f"{len(points)} points do not divide among {len(data)} rows of data")
        outputs = [
            np.empty((len(points), size if name in ("nll", *wanted) else 0))
            for name, size in zip(Evaluation._fields, self._columns, strict=True)
        ]
        if len(points):
            evaluate(self.tables, self.scratch(), bounds, data, points, *outputs)
        return Evaluation(outputs[0][:, 0], *outputs[1:])
