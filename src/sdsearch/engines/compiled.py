"""The default engine: the Numba kernels, with retries and a search for lower minima."""

from copy import copy
from itertools import islice
from typing import NamedTuple, Self

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.engines.base import NOTHING, Engine, Fits, Held
from sdsearch.engines.covariance import invert
from sdsearch.engines.lowering import lower
from sdsearch.engines.minima import OTHER_STARTS, PILOT, Batch
from sdsearch.engines.starts import Effort, LinearStarts, Starts
from sdsearch.kernels.evaluate import evaluate
from sdsearch.kernels.layout import count_terms
from sdsearch.kernels.minimise import Strategy
from sdsearch.kernels.scratch import allocate
from sdsearch.model.model import Model

SMALL = 200
"""The greatest `CompiledEngine.cost` of a small model."""
TOY = Strategy(tolerance=2e-6, passes=200, memory=4)
SMALL_TOY = TOY._replace(passes=30, memory=0)
"""On small models remembering steps costs more than it saves; a slow fit is just retried."""
PATIENT = TOY._replace(passes=2000, memory=8)
TIGHT = PATIENT._replace(tolerance=1e-11)

TRIAL_TOYS, MISSED = 256, 0.006
"""The share of trial fits that may miss a lower minimum before other starts are used."""

# Freeing one large block raises glibc's threshold for returning memory to the system. Without
# that, every batch's arrays are paged in afresh, which costs a small model a fifth of its speed.
np.empty(2**21)


class Evaluation(NamedTuple):
    nll: Floats
    gradient: Floats
    rates: Floats
    cells: Floats
    """Yields by channel, then sample, then bin."""


class CompiledEngine(Engine):
    def __init__(self, model: Model, poi: int = NOTHING) -> None:
        super().__init__(model, poi)
        self.layout = layout = lower(model)
        algebra = (np.diff(layout.system.outer_start) ** 2.0).sum() / 8 + len(
            layout.system.core
        ) ** 3 / 24
        self.cost = count_terms(layout) + len(model.data) + algebra
        """Roughly the nanoseconds of one evaluation."""
        self.chunk = 2 ** int(np.clip(np.log2(2**23 / self.cost), 3, 15))
        self._other_starts = 0

    def evaluate(self, points: Floats, data: Floats, *wanted: str) -> Evaluation:
        """The NLL, and the other fields named in `wanted`. The rest have no columns."""
        layout = self.layout
        sizes = (1, layout.n_parameters, layout.n_bins, len(layout.cell_bin))
        outputs = [
            np.empty((len(points), size if name in ("nll", *wanted) else 0))
            for name, size in zip(Evaluation._fields, sizes, strict=True)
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
        self, data: Floats, start: Floats, held: Held = NOTHING, *, effort: Effort = "toy"
    ) -> Fits:
        strategy = TOY if effort in ("warm", "toy") else TIGHT
        batch = self._batch(data, start, held, effort)
        rough = batch.is_rough()
        if rough and effort == "thorough":
            batch.scatter(7, 1.0, strategy)
        for starts in islice(batch.other_starts(), self._other_starts):
            batch.refit(starts, strategy)
        if rough or self._other_starts or len(batch.fits.nll) < PILOT:
            batch.deepen(strategy)
        return batch.fits

    def _batch(self, data: Floats, start: Floats, held: Held, effort: Effort = "toy") -> Batch:
        first = second = TIGHT
        if effort in ("warm", "toy"):
            first = (SMALL_TOY if self.cost < SMALL else TOY)._replace(warm=effort == "warm")
            second = PATIENT
        batch = Batch(self.model, self.layout, self.bounds, _plain(data), start, held, first)
        batch.retry(second)
        return batch

    def hessian(self, data: Floats, point: Floats, poi_scale: float) -> Floats:
        """Central differences of the analytic gradient."""
        sizes = np.minimum(self.model.widths, np.maximum(np.abs(point), 0.1))
        if self.has_poi:
            sizes[self.poi] = max(poi_scale, abs(point[self.poi]))
        steps = np.diag(1e-5 * sizes)
        up, down = (self.evaluate(point + s * steps, data, "gradient").gradient for s in (1, -1))
        matrix = (up - down) / (2e-5 * sizes[:, None])
        return (matrix + matrix.T) / 2

    def starts(self, point: Floats) -> Starts:
        """Linear forecasts suit small models with a few events or more in every bin."""
        poi, free = self.poi, self.free
        if self.cost >= SMALL or (mean := self.expected(point))[: self.model.n_bins].min() < 1:
            return super().starts(point)
        covariance = invert(self.hessian(mean, point, 1e-3), free, np.zeros_like(free))
        if not (covariance.diagonal()[free] > 0).all():
            return super().starts(point)
        # The gradient is linear in the data, and zero at their mean.
        pulls = self.evaluate(np.tile(point, (len(mean), 1)), mean + np.eye(len(mean)), "gradient")
        drift = covariance[poi] / covariance[poi, poi]
        return LinearStarts(point, poi, mean, -pulls.gradient @ covariance, drift)

    def for_toys(self, point: Floats, mu: float) -> Self:
        """Fits trial toys from every other start, and keeps as many starts as mattered."""
        data = self.sample(point, min(TRIAL_TOYS, 2 * self.chunk), np.random.default_rng(0))
        start, histories = point, []
        for held in (NOTHING, self.poi):
            batch = self._batch(data, start, held)
            if batch.is_rough():
                batch.deepen(TOY)
                histories.append([batch.fits.nll.copy()])
                for starts in batch.other_starts():
                    batch.refit(starts, TOY)
                    histories[-1].append(batch.fits.nll.copy())
            start = batch.fits.parameters.copy()
            start[:, self.poi] = mu
        engine = copy(self)
        if histories:
            nll = np.concatenate(histories, axis=1)
            missed = (nll > nll[-1] + 1e-3).sum(axis=1) / (2 * len(data))
            needed = int(np.argmax(missed <= MISSED))
            engine._other_starts = needed if needed < 2 else OTHER_STARTS
        return engine


def _plain(rows: Floats) -> Floats:
    """The one array type that the kernels are compiled for."""
    return np.require(np.atleast_2d(rows), np.float64, ["C", "W", "A"])
