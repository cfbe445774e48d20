"""Fits to the observed data, which get far more effort than those of toys."""

from typing import TYPE_CHECKING

import numpy as np

from sdsearch.arrays import Floats, Integers
from sdsearch.engines import minima
from sdsearch.engines.batch import DISTINCT, TARGETS, Batch
from sdsearch.engines.dips import dips
from sdsearch.engines.fits import Fits
from sdsearch.engines.fitted import Fitted

if TYPE_CHECKING:
    from sdsearch.engines.compiled import CompiledEngine

MODEST = 2000
"""Up to this cost, a fit between two anchors gets a full search if either has several minima."""
LARGE = 100_000
"""Above this cost, a fit searches only as long as there are signs of other minima."""
QUIET_BUDGET, MOST_QUIET = 2**13, 6
"""A search ends after `QUIET_BUDGET / cost` generations with no gain: one, or up to the most."""
MOST_GENERATIONS = 12
KEPT = 4
"""So many of the lowest minima are jumped from, and passed on by an anchor."""


def search_thoroughly(batch: Batch, cost: float) -> None:
    """Restart each row in generations of new starts, for as long as that finds lower minima."""
    batch.keep_record()
    margins, rows = Fitted(batch, batch.rows).probed.least, batch.rows
    minima.take_jumps(batch, rows, [dips])
    if cost > LARGE:
        rows = rows[(margins < minima.SAFE_MARGIN) | batch.objective.multiplied.any()]
        minima.restart_elsewhere(batch, rows, range(minima.SHORT_ROUNDS))
        rows = rows[batch.has_several_minima(rows)]
    quiet, enough = np.zeros(len(batch.rows)), np.clip(QUIET_BUDGET // cost, 1, MOST_QUIET)
    rounds = range(minima.ROUNDS)
    if batch.strategy.corrections:  # Where huge factors multiply, distant starts lead nowhere.
        rounds, enough = range(minima.SHORT_ROUNDS), enough + 1
    for generation in range(MOST_GENERATIONS):
        before = batch.fits.nll.copy()
        minima.restart_elsewhere(batch, rows, rounds, generation)
        _jump_from_higher_minima(batch, rows[batch.has_several_minima(rows)])
        quiet = np.where(batch.fits.nll < before - DISTINCT, 0, quiet + 1)
        if not generation and rounds.stop == minima.ROUNDS:
            # Where every start has led to one minimum, no more are needed.
            rows = rows[batch.has_several_minima(rows)]
        if not len(rows := rows[quiet[rows] < enough]):
            return


def _jump_from_higher_minima(batch: Batch, rows: Integers) -> None:
    """Two jumps can exclude each other, so that the lowest minimum is a jump from a higher one."""
    if len(rows):
        higher = [batch.minima(row)[1:KEPT] for row in rows]
        rows = rows.repeat(list(map(len, higher)))
        held = batch.held[rows % len(batch.held)]
        others = Batch(
            batch.objective, batch.data[rows], np.concatenate(higher), held, batch.strategy
        )
        minima.take_jumps(others, others.rows, batch.objective.jumps)
        batch.restart(rows, others.fits.parameters)


class AnchoredProfile:
    """Conditional fits to one data set, which start from the minima found at anchors.

    The anchors are the POI values 0 and +-2**k times its scale, and each gets the thorough search
    once. A fit starts from the lowest minima of the anchors around it. So the profile follows the
    lowest branch where minima cross, and does not depend on which values are asked for, or in what
    order.
    """

    def __init__(self, engine: "CompiledEngine", data: Floats, start: Floats) -> None:
        self._engine, self._data, self._start = engine, data, start
        self._minima: dict[float, Floats] = {}

    def __call__(self, mus: Floats) -> Fits:
        engine = self._engine
        powers = np.floor(np.log2(np.abs(mus) / engine.poi_scale + (mus == 0)))
        anchors = engine.poi_scale * np.sign(mus)[:, None] * 2 ** (powers[:, None] + [0, 1])
        anchors = anchors.clip(*engine.bounds[engine.poi])
        if new := sorted(set(anchors.ravel().tolist()) - self._minima.keys()):
            batch = self._first_fits(np.array(new))
            search_thoroughly(batch, engine.cost)
            self._minima |= {mu: batch.minima(row)[:KEPT] for row, mu in enumerate(new)}
        starts = [np.concatenate([self._minima[mu] for mu in pair]) for pair in anchors.tolist()]
        batch = self._first_fits(mus, np.array([points[0] for points in starts]))
        others = [points[1:] for points in starts]
        batch.restart(batch.rows.repeat(list(map(len, others))), np.concatenate(others), TARGETS)
        if engine.cost < LARGE:
            # A minimum that exists at neither anchor could hardly be the lowest between them.
            has_branches = np.array([len(points) > 2 for points in starts])
            in_full = (has_branches | engine.objective.multiplied.any()) & (engine.cost < MODEST)
            for plan, wanted in ((minima.FULL_SEARCH, in_full), (minima.DIPS_ONLY, ~in_full)):
                minima.search(batch, plan, batch.rows[wanted])
        return batch.polished()

    def _first_fits(self, mus: Floats, starts: Floats | None = None) -> Batch:
        engine = self._engine
        starts = np.tile(self._start, (len(mus), 1)) if starts is None else starts
        starts[:, engine.poi] = mus
        batch = engine.batch(np.tile(self._data, (len(mus), 1)), starts, engine.poi, "thorough")
        batch.rescue()
        return batch
