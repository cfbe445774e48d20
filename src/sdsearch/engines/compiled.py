"""The default engine: the Numba kernels, with retries and a search for lower minima."""

from collections.abc import Callable, Sequence
from copy import copy
from functools import cached_property
from typing import Self

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.engines.audit import audit
from sdsearch.engines.base import Engine
from sdsearch.engines.batch import SMALL_TOY, TOY, Batch
from sdsearch.engines.covariance import invert
from sdsearch.engines.elimination import factorisation_cost
from sdsearch.engines.evaluation import Evaluation, Evaluator
from sdsearch.engines.fits import NOTHING, Effort, Fits, Held, as_rows
from sdsearch.engines.lowering import lower
from sdsearch.engines.minima import DIPS_ONLY, NO_SEARCH, restart_outliers, search
from sdsearch.engines.objective import Objective
from sdsearch.engines.pilot import run_pilot
from sdsearch.engines.sampling import distinct_rows
from sdsearch.engines.starts import PREDICTOR_TOYS, EmptiedStarts, LinearStarts, Starts
from sdsearch.engines.statistics import Statistic, Statistics
from sdsearch.engines.thorough import AnchoredProfile, search_thoroughly
from sdsearch.kernels.layout import PlainLayout, count_terms
from sdsearch.kernels.minimise import Strategy
from sdsearch.model.model import Model

SMALL = 200
"""The greatest `CompiledEngine.cost` of a small model."""
FROZEN = TOY._replace(passes=40, memory=8, frozen=True)
FREEZING = 3
"""Where the Newton matrix costs this many times the NLL, all fits share one, which L-BFGS mends."""
EXPLOSIVE = TOY._replace(passes=80, memory=0, corrections=1, growth=4.0)
EXPLOSION = 1e6
"""A model is explosive if some sample typically grows so many times within the priors' widths."""
CHEAP = 600
"""The greatest cost of a cheap model: see `Objective.is_cheap`."""
NO_EVENTS = 1e-7
"""An Asimov count below this is zero but for rounding. As a count, it would wall off its bin."""

# Freeing one large block raises glibc's threshold for returning memory to the system. Without
# that, every batch's arrays are paged in afresh, which costs a small model a fifth of its speed.
np.empty(2**21)


class CompiledEngine(Engine):
    def __init__(self, model: Model, poi: int = NOTHING) -> None:
        super().__init__(model, poi)
        self.layout = layout = lower(model)
        self._evaluator, system = Evaluator(layout), layout.system
        first = np.arange(1, len(system.core) + 1) - np.diff(system.row_start)
        algebra = ((np.diff(system.outer_start) ** 2.0).sum() + factorisation_cost(first)) / 8
        self.cost = count_terms(layout) + len(model.data) + algebra
        """Roughly the nanoseconds of one evaluation with its Newton step."""
        parameters_in_core = (system.core < len(self.bounds)).all()
        self._algebra_dominates = parameters_in_core and algebra > max(
            FREEZING * count_terms(layout), CHEAP
        )
        self.is_cheap = self.cost < CHEAP
        self.chunk = 2 ** int(np.clip(np.log2(2**23 / self.cost), 3, 15))
        self.search = DIPS_ONLY
        """How far the fit of a toy looks for other minima."""
        self.toy_cost = self.cost
        """After `for_toys`: roughly the nanoseconds of a toy's two fits, with their search."""

    def evaluate(self, points: Floats, data: Floats, *wanted: str) -> Evaluation:
        """The NLL, and the other fields named in `wanted`. The rest have no columns."""
        return self._evaluator(self.bounds, points, data, *wanted)

    def nll(self, points: Floats, data: Floats) -> Floats:
        return self.evaluate(points, data).nll

    def gradient(self, points: Floats, data: Floats) -> Floats:
        return self.evaluate(points, data, "gradient").gradient

    def rates(self, points: Floats) -> Floats:
        return self.evaluate(points, self.model.data, "rates").rates

    def fit(
        self,
        data: Floats,
        start: Floats,
        held: Held = NOTHING,
        *,
        effort: Effort = "toy",
        home: Floats | None = None,
    ) -> Fits:
        batch = self.batch(data, start, held, effort)
        if home is not None:
            batch.home = home
        batch.rescue()
        if effort == "thorough":
            if not self._has_one_minimum:
                search_thoroughly(batch, self.cost)
            return batch.polished()
        search(batch, self.search)
        if not self.is_convex:
            restart_outliers(batch, self.search)
            audit(batch, self.search)
        return batch.polished() if effort == "tight" else batch.fits

    def profiler(self, data: Floats, start: Floats) -> Callable[[Floats], Fits]:
        if self._has_one_minimum:
            return super().profiler(data, start)
        return AnchoredProfile(self, data, start)

    def statistics(
        self,
        statistic: Statistic,
        mus: Sequence[float],
        data: Floats,
        start: Floats,
        *,
        chained: bool = False,
    ) -> list[Statistics]:
        if not self.search.rounds or self.model.data_widths.any():
            return super().statistics(statistic, mus, data, start, chained=chained)
        # Toys that are only counts often repeat, and the search makes each fit slow.
        rows, which = distinct_rows(data)
        return [
            Statistics(result.values[which], result.retried, result.mu_hat[which])
            for result in super().statistics(statistic, mus, data[rows], start, chained=chained)
        ]

    def local_fit(self, data: Floats, start: Floats, held: Held = NOTHING) -> Fits:
        """The minimum that each start leads down to, with no search for a lower one."""
        return Batch(self.objective, data, start, held, TOY).fits

    def batch(self, data: Floats, start: Floats, held: Held, effort: Effort = "toy") -> Batch:
        """A first attempt at each fit."""
        strategy = self.strategy._replace(warm=effort == "warm")
        if effort in ("tight", "thorough"):
            data = as_rows(data, len(self.model.data), "data").copy()
            counts = data[:, : self.model.n_bins]
            counts[counts < NO_EVENTS] = 0
        return Batch(self.objective, data, start, held, strategy)

    @cached_property
    def objective(self) -> Objective:
        typical = self.model.nominal.copy()
        if self.has_poi:
            typical[self.poi] = 3 * self.poi_scale
        return Objective(
            self.model, self.layout, self._evaluator, self.bounds, self.poi, typical, self.is_cheap
        )

    @cached_property
    def strategy(self) -> Strategy:
        """How the first attempt at a fit is made."""
        if self.cost < SMALL:
            return SMALL_TOY
        objective = self.objective
        if self._algebra_dominates:
            # The shared matrix is that at the typical point, so the data must not be far from it.
            counts, rates = self.model.data[: self.model.n_bins], self.rates(objective.typical)[0]
            if np.allclose(counts, rates, rtol=0.7, atol=10):
                return FROZEN
        points = np.where(objective.factors, objective.typical, objective.scattered(8))
        cells = np.abs(
            self.evaluate(np.vstack([objective.typical, points]), self.model.data, "cells").cells
        )
        return EXPLOSIVE if (cells > EXPLOSION * (cells[0] + 1)).any(axis=1).mean() > 0.5 else TOY

    @cached_property
    def is_convex(self) -> bool:
        """The NLL is convex, and so has one minimum, if the rates are linear in the parameters."""
        a, b = np.split(self.objective.scattered(8).clip(*self.bounds.T), 2)
        at_a, at_b, halfway = np.split(self.rates(np.concatenate([a, b, (a + b) / 2])), 3)
        return np.allclose(halfway, (at_a + at_b) / 2, rtol=1e-7, atol=0)

    @property
    def _has_one_minimum(self) -> bool:
        """Even for data far from any toy, where a floor or a formula could bend the rates."""
        return self.is_convex and isinstance(self._evaluator.tables, PlainLayout)

    def within(self, bounds: Floats) -> Self:
        engine = super().within(bounds)
        for name in ("objective", "is_convex"):
            vars(engine).pop(name, None)
        return engine

    def hessian(self, data: Floats, point: Floats, poi_scale: float) -> Floats:
        """Central differences of the analytic gradient."""
        sizes = np.minimum(self.model.widths, np.maximum(np.abs(point), 0.1))
        if self.has_poi:
            sizes[self.poi] = max(poi_scale, abs(point[self.poi]))
        steps = np.diag(1e-5 * sizes)
        up, down = (self.gradient(point + s * steps, data) for s in (1, -1))
        matrix = (up - down) / (2e-5 * sizes[:, None])
        return (matrix + matrix.T) / 2

    def starts(self, point: Floats, count: int) -> Starts:
        """A linear predictor suits small models with one minimum, and events in every bin."""
        poi, free, search = self.poi, self.free, self.search
        plain = Starts(point, poi) if self.is_cheap else EmptiedStarts(point, poi, self.model)
        is_mostly_safe = search == NO_SEARCH or search.safe_nll > 0
        if count < PREDICTOR_TOYS or self.cost >= SMALL or not is_mostly_safe:
            return plain
        if not free[poi] or (mean := self.expected(point))[: self.model.n_bins].min() < 1:
            return plain
        covariance = invert(self.hessian(mean, point, 1e-3), free, np.zeros_like(free))
        if not (covariance.diagonal()[free] > 0).all():
            return plain
        # The gradient is linear in the data, and zero at their mean.
        pulls = self.gradient(np.tile(point, (len(mean), 1)), mean + np.eye(len(mean)))
        drift = covariance[poi] / covariance[poi, poi]
        return LinearStarts(point, poi, self.bounds[poi], mean, -pulls @ covariance, drift)

    def for_toys(self, point: Floats, mu: float, null: Floats | None = None) -> Self:
        """Searches only as far as pilot toys show to be needed. See `engines.pilot`."""
        engine = copy(self)
        engine.search = NO_SEARCH
        engine.search, passes = run_pilot(engine, point, mu, null)
        engine.toy_cost = passes * self.cost
        return engine
