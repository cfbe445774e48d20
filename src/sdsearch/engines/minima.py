"""One batch of fits, and the ways to rescue those that failed or stopped in a higher minimum."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from sdsearch.arrays import Floats
from sdsearch.engines.base import NOTHING, Fits, Held
from sdsearch.kernels.layout import Layout
from sdsearch.kernels.minimise import CONVERGED, VALUE, Strategy, minimise
from sdsearch.kernels.probe import probe
from sdsearch.kernels.scratch import allocate
from sdsearch.model.model import Model

Rows = NDArray[np.intp]

PILOT, SAFE_MARGIN = 128, 0.4
"""If this many rows all keep this margin (see `kernels.probe`), the model counts as convex."""
REFITS, ROUNDS = 3, 4
"""How many of a fit's suspect parameters get a refit, and how often that is repeated."""
OTHER_STARTS = 8


class Batch:
    def __init__(
        self,
        model: Model,
        layout: Layout,
        bounds: Floats,
        data: Floats,
        start: Floats,
        held: Held,
        strategy: Strategy,
    ) -> None:
        self._model, self._layout, self._bounds, self._data = model, layout, bounds, data
        self._rows = np.arange(len(data))
        self._jobs = np.empty((len(data), 2), np.int64)
        self._jobs[:, 0], self._jobs[:, 1] = self._rows, held
        self._start = np.broadcast_to(start, (len(data), len(bounds)))
        self.fits = self._minimise(self._jobs, self._start.copy(), strategy)
        self.fits.retried = ~self.fits.converged

    def _minimise(self, jobs: NDArray[np.int64], points: Floats, strategy: Strategy) -> Fits:
        outcome, scratch = np.empty((len(points), 2)), allocate(self._layout, strategy.memory)
        minimise(self._layout, scratch, strategy, self._bounds, self._data, jobs, points, outcome)
        return Fits(points, outcome[:, VALUE], outcome[:, CONVERGED] > 0, np.zeros(len(jobs), bool))

    def refit(self, starts: Floats, strategy: Strategy, rows: Rows | None = None) -> Rows:
        """Fit from other starts, keep what is better, and return the rows that gained."""
        rows = self._rows if rows is None else rows
        starts, jobs = starts.clip(*self._bounds.T), self._jobs[rows]
        holding = np.flatnonzero(jobs[:, 1] != NOTHING)
        starts[holding, jobs[holding, 1]] = self._start[rows[holding], jobs[holding, 1]]
        return self.fits.improve(rows, self._minimise(jobs, starts, strategy))

    def retry(self, strategy: Strategy) -> None:
        """Failed fits go on with more patience, then start at the defaults, then anywhere."""
        if len(rows := np.flatnonzero(~self.fits.converged)):
            self.refit(self.fits.parameters[rows], strategy, rows)
        # Where large yields cancel in an empty bin, its corner needs smoothing on their scale.
        largest = np.abs(self._layout.cell_nominal).max(initial=1)
        strategy = strategy._replace(softness=strategy.softness * float(largest) ** 2)
        if len(rows := np.flatnonzero(~self.fits.converged)):
            self.refit(np.tile(self._model.nominal, (len(rows), 1)), strategy, rows)
        for spread in (0.3, 1.0, 2.0):
            if len(rows := np.flatnonzero(~self.fits.converged)):
                self.scatter(16, spread, strategy, rows)

    def scatter(
        self, count: int, spread: float, strategy: Strategy, rows: Rows | None = None
    ) -> None:
        """Refit from `count` scattered starts, which are the same for every row."""
        model, rows = self._model, self._rows if rows is None else rows
        noise = spread * np.random.default_rng(count).standard_normal((count, len(model.nominal)))
        starts = np.where(model.nominal == 0, 1, model.nominal) * np.exp(
            noise * model.widths.clip(0, 1)
        )
        shifted = self._layout.interpolated
        starts[:, shifted] = (model.nominal + noise)[:, shifted]
        for part in np.array_split(rows, len(rows) * count // 4096 + 1):
            self.refit(np.tile(starts, (len(part), 1)), strategy, part.repeat(count))

    def _probe(self, rows: Rows) -> tuple[Floats, Floats]:
        layout = self._layout
        margins, places = np.empty((2, len(rows), len(layout.interpolated)))
        points = self.fits.parameters[rows]
        probe(layout, allocate(layout, 0), self._data[rows], points, margins, places)
        margins[:, np.equal(*self._bounds[layout.interpolated].T)] = 1
        return margins, places

    def is_rough(self) -> bool:
        return bool((self._probe(self._rows[:PILOT])[0] < SAFE_MARGIN).any())

    def deepen(self, strategy: Strategy) -> None:
        """Refit from wherever the probe finds that a lower minimum is possible."""
        rows = self._rows
        for _ in range(ROUNDS):
            margins, places = self._probe(rows)
            suspects = np.flatnonzero((margins < 0).any(axis=1))
            worst = np.argsort(margins[suspects], axis=1)[:, :REFITS]
            which, rank = np.nonzero(np.take_along_axis(margins[suspects], worst, axis=1) < 0)
            if not len(which):
                return
            column, which = worst[which, rank], suspects[which]
            starts = self.fits.parameters[rows[which]]
            starts[np.arange(len(which)), self._layout.interpolated[column]] = places[which, column]
            rows = self.refit(starts, strategy, rows[which])

    def other_starts(self) -> Iterator[Floats]:
        """`OTHER_STARTS` sets of starts, the most fruitful first.

        They reach minima that need several parameters to move at once, which the probe misses.
        """
        model, shifted = self._model, self._layout.interpolated
        measured = self._start.copy()
        measured[:, model.constraints.parameters] = (
            self._data[:, model.n_bins :] / model.constraints.factors
        )
        yield (measured + self._start) / 2
        yield measured
        yield np.tile(model.nominal, (len(measured), 1))
        loose, per_bin = self._probe(self._rows)[0] < 0.85, model.parameters.per_bin
        noise = 0.7 * np.random.default_rng(0).standard_normal((3, len(shifted)))
        for values in (-self.fits.parameters[:, shifted], *noise):
            starts = np.where(per_bin, model.nominal, self.fits.parameters)
            starts[:, shifted] = np.where(loose, values, starts[:, shifted])
            yield starts
        yield 2 * self.fits.parameters - self._start
