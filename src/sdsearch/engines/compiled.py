"""The default engine: the Numba kernels, with retries and a search for lower minima."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdsearch.engines.base import NOTHING, Engine, Fits, Held
from sdsearch.engines.lowering import lower
from sdsearch.kernels.evaluate import evaluate
from sdsearch.kernels.layout import allocate
from sdsearch.kernels.minimise import CONVERGED, VALUE, Strategy, minimise
from sdsearch.kernels.probe import probe
from sdsearch.workspace.model import Floats, Model

Rows = NDArray[np.intp]

TOY = Strategy(tolerance=2e-6, passes=200, memory=4)
SMALL_TOY = TOY._replace(passes=30, memory=0)
"""On small models remembering steps costs more than it saves; a slow fit is just retried."""
PATIENT = TOY._replace(passes=2000, memory=8)
THOROUGH = PATIENT._replace(tolerance=1e-9)

PILOT, SAFE_MARGIN = 256, 0.3
"""If this many rows all keep this margin (see `kernels.probe`), the rest need no probe."""
REFITS, ROUNDS = 3, 4
"""How many of a fit's suspect parameters get a refit, and how often that is repeated."""


class Evaluation(NamedTuple):
    nll: Floats
    gradient: Floats
    rates: Floats
    cells: Floats
    """Yields by channel, then sample, then bin."""


class CompiledEngine(Engine):
    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.layout = layout = lower(model)
        terms = len(layout.normsys_slot) + len(layout.histosys_slot) + len(layout.factor_slot)
        algebra = (np.diff(layout.outer_start) ** 2.0).sum() / 8 + len(layout.core) ** 3 / 24
        self.cost = terms + len(model.data) + algebra
        """Roughly the nanoseconds of one evaluation."""
        self.chunk = 2 ** int(np.clip(np.log2(2**23 / self.cost), 3, 15))

    def evaluate(self, points: Floats, data: Floats, *wanted: str) -> Evaluation:
        """The NLL, and the other fields named in `wanted`. The rest have no columns."""
        layout = self.layout
        sizes = Evaluation(1, layout.n_parameters, layout.n_bins, len(layout.cell_bin))  # type: ignore[arg-type]
        outputs = [
            np.empty((len(points), size if name in ("nll", *wanted) else 0))
            for name, size in sizes._asdict().items()
        ]
        if len(points):
            evaluate(
                layout, allocate(layout, 0), self.bounds, _plain(data), _plain(points), *outputs
            )
        return Evaluation(outputs[0][:, 0], *outputs[1:])

    def nll(self, points: Floats, data: Floats) -> Floats:
        return self.evaluate(points, data).nll

    def rates(self, points: Floats) -> Floats:
        return self.evaluate(points, self.model.data, "rates").rates

    def fit(
        self, data: Floats, start: Floats, held: Held = NOTHING, *, thorough: bool = False
    ) -> Fits:
        data = _plain(data)
        jobs = np.empty((len(data), 2), np.int64)
        jobs[:, 0], jobs[:, 1] = np.arange(len(data)), held
        start = np.broadcast_to(start, (len(data), len(self.bounds)))
        strategy = THOROUGH if thorough else SMALL_TOY if self.cost < 200 else TOY
        fits = self._minimise(data, jobs, start.copy(), strategy)
        fits.retried = ~fits.converged
        strategy = THOROUGH if thorough else PATIENT
        self._retry(data, jobs, fits, strategy)
        suspect = self._is_rough(data[:PILOT], fits.parameters[:PILOT])
        if suspect and thorough:
            self._scatter(data, jobs, fits, np.arange(len(data)), 7, 1.0, strategy)
        if suspect or len(data) < PILOT:
            self._deepen(data, jobs, fits, strategy if thorough else TOY)
        return fits

    def _minimise(
        self, data: Floats, jobs: NDArray[np.int64], points: Floats, strategy: Strategy
    ) -> Fits:
        outcome = np.empty((len(points), 2))
        scratch = allocate(self.layout, strategy.memory)
        minimise(self.layout, scratch, strategy, self.bounds, data, jobs, points, outcome)
        return Fits(points, outcome[:, VALUE], outcome[:, CONVERGED] > 0, np.zeros(len(jobs), bool))

    def _refit(
        self,
        data: Floats,
        jobs: NDArray[np.int64],
        fits: Fits,
        rows: Rows,
        starts: Floats,
        strategy: Strategy,
    ) -> Rows:
        """Fit `rows` from other starts, keep what is better, and return the rows that gained."""
        starts = starts.clip(*self.bounds.T)
        holding = np.flatnonzero(jobs[rows, 1] != NOTHING)
        held = jobs[rows[holding], 1]
        starts[holding, held] = fits.parameters[rows[holding], held]
        return fits.improve(rows, self._minimise(data, jobs[rows], starts, strategy))

    def _retry(self, data: Floats, jobs: NDArray[np.int64], fits: Fits, strategy: Strategy) -> None:
        """Failed fits go on with more patience, then start at the defaults, then anywhere."""
        if len(rows := np.flatnonzero(~fits.converged)):
            self._refit(data, jobs, fits, rows, fits.parameters[rows], strategy)
        if len(rows := np.flatnonzero(~fits.converged)):
            self._refit(data, jobs, fits, rows, np.tile(self.model.init, (len(rows), 1)), strategy)
        for spread in (0.3, 1.0, 2.0):
            if len(rows := np.flatnonzero(~fits.converged)):
                self._scatter(data, jobs, fits, rows, 16, spread, strategy)

    def _scatter(
        self,
        data: Floats,
        jobs: NDArray[np.int64],
        fits: Fits,
        rows: Rows,
        count: int,
        spread: float,
        strategy: Strategy,
    ) -> None:
        """Refit from `count` scattered starts, which are the same for every row."""
        model = self.model
        noise = spread * np.random.default_rng(count).standard_normal((count, len(model.init)))
        factors = np.where(model.init == 0, 1, model.init) * np.exp(noise * model.width.clip(0, 1))
        starts = np.where(
            np.isin(model.types, ("histosys", "normsys")), model.init + noise, factors
        )
        self._refit(data, jobs, fits, rows.repeat(count), np.tile(starts, (len(rows), 1)), strategy)

    def _probe(self, data: Floats, points: Floats) -> tuple[Floats, Floats]:
        margins, places = np.empty((2, len(points), len(self.layout.interpolated)))
        probe(self.layout, allocate(self.layout, 0), data, points, margins, places)
        margins[:, ~self.free[self.layout.interpolated]] = 1
        return margins, places

    def _is_rough(self, data: Floats, points: Floats) -> bool:
        return bool((self._probe(data, points)[0] < SAFE_MARGIN).any())

    def _deepen(
        self, data: Floats, jobs: NDArray[np.int64], fits: Fits, strategy: Strategy
    ) -> None:
        """Refit from wherever the probe finds that a lower minimum is possible."""
        rows = np.arange(len(data))
        for _ in range(ROUNDS):
            margins, places = self._probe(data[rows], fits.parameters[rows])
            suspects = np.flatnonzero((margins < 0).any(axis=1))
            worst = np.argsort(margins[suspects], axis=1)[:, :REFITS]
            which, rank = np.nonzero(np.take_along_axis(margins[suspects], worst, axis=1) < 0)
            if not len(which):
                return
            column, which = worst[which, rank], suspects[which]
            starts = fits.parameters[rows[which]]
            starts[np.arange(len(which)), self.layout.interpolated[column]] = places[which, column]
            rows = self._refit(data, jobs, fits, rows[which], starts, strategy)


def _plain(rows: Floats) -> Floats:
    """The one array type that the kernels are compiled for."""
    return np.require(np.atleast_2d(rows), np.float64, ["C", "W", "A"])
