"""A batch of local fits, and the rescue of those that fail."""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from itertools import islice
from typing import Self

import numpy as np
from numpy.typing import NDArray

from sdsearch.arrays import Flags, Floats, Integers
from sdsearch.engines.fits import UNSETTLED, Fits, Held, as_rows, held_mask
from sdsearch.engines.objective import Objective
from sdsearch.kernels.lanes import WIDTH
from sdsearch.kernels.minimise import CONVERGED, PASSES, VALUE, Jobs, Strategy, minimise
from sdsearch.kernels.scratch import matrix_of

TOY = Strategy(tolerance=2e-6, passes=200, memory=4)
SMALL_TOY = TOY._replace(passes=30, memory=0)
"""On small models remembering steps costs more than it saves; a slow fit is just retried."""
TIGHT_TOLERANCE = 1e-11
"""Makes the parameters right to a few millionths of their errors."""
Method = tuple[Strategy, Flags | None]
"""A strategy, and the parameters to fit in logarithms."""
QUICK_METHODS = 2
"""So many of the other methods are tried before another start is."""
PATIENCE = 100
"""A fit has failed if its NLL still falls after so many turns of all the methods."""
TARGETS = (0.1, 1e-3, 1e-6)
"""The shares of each count that are sought as rates, in turn, before data count as impossible."""
DISTINCT = 1e-3
"""Minima whose NLLs differ by more than this are different ones."""
SMALLEST_FACTOR = 1e-30
"""Stands for zero in a logarithm."""
CLOSENESS, NEAR_HOPE = 0.15, 4.0
"""The restarts of a costly model give up sooner. See `Strategy`."""
JOBS_AT_ONCE = 4096
"""Limits the memory that restarts take."""

_NO_PARAMETERS, _NO_RIVALS = np.empty(0, np.uint32), np.empty(0)


class Batch:
    """Rows of data, each with its held parameters and the lowest fit found so far."""

    def __init__(
        self, objective: Objective, data: Floats, start: Floats, held: Held, strategy: Strategy
    ) -> None:
        """Fit each row from its start with `strategy`."""
        self.objective, model, bounds = objective, objective.model, objective.bounds
        self.data = as_rows(data, len(model.data), "data")
        shape = len(self.data), len(bounds)
        self.start = np.broadcast_to(as_rows(start, len(bounds), "start"), shape)
        self.held = held_mask(held, *shape)
        self.rows = np.arange(len(self.data))
        cold = strategy._replace(warm=False)
        self.strategy = TOY if cold == SMALL_TOY else cold
        """That of the restarts."""
        if not objective.is_cheap:
            self.strategy = self.strategy._replace(closeness=CLOSENESS)
        self.home = objective.typical
        """A second start, for all rows or for each: where they were drawn, if that is known."""
        self.passes = 0.0
        """How many evaluations all fits have taken so far."""
        self.record: list[tuple[Integers, Fits]] | None = None
        """After `keep_record`: the rows and the outcome of each restart."""
        self.fits = self._descend(self.rows, self.start.copy(), strategy)

    @property
    def near_strategy(self) -> Strategy:
        """For a start close to its minimum, whose fit can soon tell whether that is the lower."""
        if self.objective.is_cheap:
            return self.strategy
        if self.strategy.corrections:  # Such a fit creeps along its valley, so it gives up earlier.
            return self.strategy._replace(hope=NEAR_HOPE / 2, closeness=2 * CLOSENESS)
        return self.strategy._replace(hope=NEAR_HOPE)

    def measured(self, rows: Integers) -> Floats:
        """The first starts, with each constrained parameter at its auxiliary measurement."""
        model, points = self.objective.model, self.start[rows]
        auxiliary = self.data[rows, model.n_bins :]
        points[:, model.constraints.parameters] = auxiliary / model.constraints.factors
        return points

    def homes(self, rows: Integers) -> Floats:
        return np.broadcast_to(self.home, self.start.shape)[rows]

    def minima(self, row: int) -> Floats:
        """The different minima of a row that are on `record`, from the lowest up."""
        found = [self.fits[row : row + 1]]
        for rows, fits in self.record or []:
            found.append(fits[np.flatnonzero((rows == row) & fits.converged)])
        nll = np.concatenate([fits.nll for fits in found])
        order = np.argsort(nll, kind="stable")
        distinct = order[np.concatenate([[True], np.diff(nll[order]) > DISTINCT])]
        return np.concatenate([fits.parameters for fits in found])[distinct]

    def has_several_minima(self, rows: Integers) -> Flags:
        """Whether any fit on `record` ended above the row's lowest."""
        several = np.zeros(len(self.rows), bool)
        for which, fits in self.record or []:
            several[which[fits.converged & (fits.nll > self.fits.nll[which] + DISTINCT)]] = True
        return several[rows]

    def keep_record(self) -> None:
        self.record = [(self.rows, self.fits[self.rows])]

    def polished(self) -> Fits:
        """The fits with their parameters made right too, where rounding allows."""
        fits, rows = self.fits, np.flatnonzero(self.fits.converged)
        tight = self.part(rows)
        tight.strategy = self.strategy._replace(tolerance=TIGHT_TOLERANCE, memory=8, warm=True)
        tight.fits = tight._descend(tight.rows, tight.fits.parameters, tight.strategy)
        tight._persist(tight.rows, islice(tight._other_methods(), QUICK_METHODS))
        better = tight.fits.nll < fits.nll[rows] + np.where(tight.fits.converged, UNSETTLED, 0)
        fits.parameters[rows[better]] = tight.fits.parameters[better]
        fits.nll[rows[better]] = tight.fits.nll[better]
        return fits

    def part(self, rows: Integers) -> Self:
        """A copy that has only these rows."""
        part = copy(self)
        part.data, part.start, part.fits = self.data[rows], self.start[rows], self.fits[rows]
        part.held = self.held if len(self.held) == 1 else self.held[rows]
        part.home = self.home if self.home.ndim == 1 else self.home[rows]
        part.rows = np.arange(len(rows))
        return part

    @classmethod
    def joined(cls, batches: Sequence[Self]) -> Self:
        """One batch with the rows of several. On a small model, calls cost more than fits."""
        whole = copy(batches[0])
        whole.held = np.concatenate([each.held[each.rows % len(each.held)] for each in batches])
        whole.home = np.concatenate([each.homes(each.rows) for each in batches])
        arrays = [(each.data, each.start, *vars(each.fits).values()) for each in batches]
        whole.data, whole.start, *fits = map(np.concatenate, zip(*arrays, strict=True))
        whole.rows, whole.fits = np.arange(len(whole.data)), Fits(*fits)
        return whole

    def restart(
        self,
        rows: Integers,
        starts: Floats,
        targets: Iterable[float] = (),
        strategy: Strategy | None = None,
    ) -> Integers:
        """Fit these rows from other starts, keep what is lower, and return the rows that gained.

        A start that makes the data impossible is moved towards each of `targets` in turn.
        """
        if not len(rows):
            return rows
        fits = self.attempt(rows, starts, strategy)
        for target in targets:
            if len(which := np.flatnonzero(fits.impossible)):
                moved = self._descend(
                    rows[which], fits.parameters[which], TOY._replace(target=target)
                )
                fits.improve(which, self.attempt(rows[which], moved.parameters))
        if self.record is not None:
            self.record.append((rows, fits))
        had_minimum = rows[self.fits.converged[rows]]
        gained = self.fits.improve(rows, fits)
        self._persist(gained, islice(self._other_methods(), QUICK_METHODS))
        # A point below a minimum is the better answer, even if no method settles there.
        self.fits.converged[had_minimum] = True
        return gained

    def rescue(self) -> None:
        """Take up the failed fits: by another method, from other starts, then by all in turn."""
        fits, objective = self.fits, self.objective
        if fits.converged.all():
            return
        fits.retried = ~fits.converged
        self._persist(self.rows, islice(self._other_methods(), 1))
        if self.home is not objective.typical and not objective.is_cheap:
            rows = np.flatnonzero(fits.impossible)
            self.restart(rows, self.homes(rows))
        # The way out of impossible rates can lead anywhere, so it is never the only start.
        rows = np.flatnonzero(fits.impossible)
        self.restart(rows, self.start[rows], TARGETS)
        self._restart_from(rows, objective.typical[None])
        # Where fits need corrections, nearly all random starts have absurd rates.
        lost = fits.impossible if self.strategy.corrections else ~fits.converged
        self._restart_from(np.flatnonzero(lost), objective.scattered(7))
        for _ in range(PATIENCE):
            if not len(rows := np.flatnonzero(fits.failed)):
                return
            before = fits.nll[rows]
            self._persist(rows, self._other_methods())
            # Rounding can hide a minimum from the test of convergence, but not from this one.
            fits.converged[rows] |= before - fits.nll[rows] < UNSETTLED

    def _restart_from(self, rows: Integers, starts: Floats) -> None:
        for part in np.array_split(rows, len(rows) * len(starts) // JOBS_AT_ONCE + 1):
            self.restart(part.repeat(len(starts)), np.tile(starts, (len(part), 1)), TARGETS)

    def _logarithmic(self, wanted: Flags) -> Flags | None:
        """Those of the wanted parameters that can be fitted in logarithms, if there are any."""
        usable = wanted & (self.objective.bounds[:, 0] >= 0) & ~self.held.any(axis=0)
        return usable if usable.any() else None

    def attempt(self, rows: Integers, starts: Floats, strategy: Strategy | None = None) -> Fits:
        """Fit these rows from other starts, and keep nothing.

        Unless a `record` is kept, a fit gives up once it is clear that it will not beat its row's.
        Products are fitted in logarithms, since a fit can seem to converge in their curved valley.
        """
        points = self._keeping_held(rows, starts)
        products = self._logarithmic(self.objective.multiplied)
        rivals = _NO_RIVALS
        if self.record is None:
            rivals = np.where(self.fits.converged[rows], self.fits.nll[rows], np.inf)
        return self._descend(rows, points, strategy or self.strategy, products, rivals)

    def attempt_holding(
        self, parameter: int, rows: Integers, starts: Floats, strategy: Strategy, rivals: Floats
    ) -> Fits:
        """The same with one more parameter held at its start, and with these NLLs to beat."""
        holding = copy(self)
        holding.held = self.held | (np.arange(self.held.shape[1]) == parameter)
        fits = holding._descend(rows, self._keeping_held(rows, starts), strategy, rivals=rivals)
        self.passes = holding.passes
        return fits

    def _keeping_held(self, rows: Integers, starts: Floats) -> Floats:
        return np.where(self.held[rows % len(self.held)], self.start[rows], starts)

    def _descend(
        self,
        rows: Integers,
        points: Floats,
        strategy: Strategy,
        factors: Flags | None = None,
        rivals: Floats = _NO_RIVALS,
    ) -> Fits:
        """Run the kernel, which overwrites `points`. It works in the logarithms of `factors`."""
        evaluator, bounds = self.objective.evaluator, self.objective.bounds
        points, logarithmic = as_rows(points, len(bounds), "start"), _NO_PARAMETERS
        if factors is not None:
            logarithmic, bounds = np.flatnonzero(factors).astype(np.uint32), bounds.copy()
            strategy = strategy._replace(tolerance=strategy.tolerance / 4)  # It converges linearly.
            strategy = strategy._replace(closeness=0.0)
            bounds[factors] = np.log(bounds[factors].clip(SMALLEST_FACTOR))
            points[:, factors] = np.log(points[:, factors].clip(SMALLEST_FACTOR))
        outcome = np.empty((len(rows), 3))
        if len(rows):
            held, known = self.held.astype(float), self.fits.parameters if len(rivals) else points
            jobs = Jobs(self.data, rows, held, points, logarithmic, rivals, known)
            scratch = evaluator.scratch(strategy.memory)
            if strategy.frozen:
                matrix_of(scratch)[:] = self._frozen_matrix()
            minimise(evaluator.tables, scratch, strategy, bounds, jobs, outcome)
        self.passes += outcome[:, PASSES].sum()
        if factors is not None:
            points[:, factors] = np.exp(points[:, factors]).clip(*self.objective.bounds[factors].T)
        return Fits(points, outcome[:, VALUE], outcome[:, CONVERGED] > 0, np.zeros(len(rows), bool))

    def _frozen_matrix(self) -> NDArray[np.uintp]:
        """The factorised Newton matrix at the typical point, which all fits of a model share."""
        objective, held = self.objective, np.asarray(self.held.all(axis=0))
        if (key := held.tobytes()) not in objective.matrices:
            # From a cold start the weights are Fisher's, which do not depend on the data.
            points = np.tile(objective.typical, (WIDTH, 1))
            data, rows = objective.model.data[None].copy(), np.zeros(WIDTH, np.intp)
            pinned = held[None].astype(float)
            jobs = Jobs(data, rows, pinned, points, _NO_PARAMETERS, _NO_RIVALS, points)
            unbounded = np.where(
                np.equal(*objective.bounds.T)[:, None], objective.bounds, [-np.inf, np.inf]
            )
            tables, scratch = objective.evaluator.tables, objective.evaluator.scratch()
            outcome = np.empty((WIDTH, 2))
            minimise(tables, scratch, Strategy(0.0, 1, 0), unbounded, jobs, outcome)
            objective.matrices[key] = matrix_of(scratch).copy()
        return objective.matrices[key]

    def _persist(self, rows: Integers, methods: Iterator[Method]) -> None:
        """Take up the failed fits among `rows` again, with one method after another."""
        while len(rows := rows[self.fits[rows].failed]) and (method := next(methods, None)):
            self.fits.improve(rows, self._descend(rows, self.fits.parameters[rows], *method))

    def _other_methods(self) -> Iterator[Method]:
        objective = self.objective
        products, factors = map(self._logarithmic, (objective.multiplied, objective.factors))
        usual = TOY._replace(tolerance=self.strategy.tolerance, warm=self.strategy.warm)
        if self.strategy.corrections:  # Nothing else is of use where it needs those.
            yield self.strategy._replace(corrections=2, memory=4), products
            return
        yield usual._replace(corrections=2), products
        yield usual._replace(memory=64, kinks=True), products
        # Where large yields cancel in an empty bin, its corner needs smoothing on their scale.
        largest = float(np.abs(objective.layout.cell_nominal).max(initial=1))
        yield usual._replace(softness=usual.softness * largest**2), products
        if factors is not None:
            yield usual._replace(corrections=2), factors
