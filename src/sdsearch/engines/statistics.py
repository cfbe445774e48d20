"""Profile likelihood ratios of many data sets (Cowan et al., arXiv:1007.1727, section 2)."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Literal

import numpy as np

from sdsearch.arrays import Flags, Floats, Integers
from sdsearch.engines.fits import SAME_MINIMUM, Fits
from sdsearch.engines.starts import Starts

Statistic = Literal["qtilde", "q0", "two-sided"]
"""Each is 2 [NLL(mu) - NLL(mu_hat)] where `is_tested`, with mu_hat in the engine's range."""

RESCANS = 3
"""The most times that a row is scanned, if its conditional fits keep improving its free one."""
REACH = 3.0
"""A toy's fits are extrapolated in the POI by at most this many times their last step."""


@dataclass(frozen=True)
class Statistics:
    values: Floats
    """One per data set: infinite if it is impossible at the tested value, NaN if a fit failed."""
    retried: int
    mu_hat: Floats
    """The POI in each free fit. It is NaN for toys that pyhf's ToyCalculator made."""


def is_tested(statistic: Statistic, mu_hat: Floats, mu: float | Floats) -> Flags:
    """Where a statistic is the likelihood ratio. Elsewhere it is zero by definition."""
    if statistic == "two-sided":
        return mu_hat != mu
    return mu_hat < mu if statistic == "qtilde" else mu_hat > mu


def profile_ratios(
    fit: Callable[..., Fits],
    starts: Starts,
    poi_range: Floats,
    data: Floats,
    statistic: Statistic,
    chains: Sequence[Sequence[float]],
) -> list[Statistics]:
    """The statistic at each POI value of each chain. Chains share the free fit and nothing else."""
    free = fit(data, starts.free(data), effort=starts.effort)
    scans = (_Scan(fit, starts, poi_range, data, free) for _ in chains)
    return [s for scan, mus in zip(scans, chains, strict=True) for s in scan.run(statistic, mus)]


@dataclass
class _Scan:
    """The conditional fits of each row of data along a chain. They start from one another."""

    _fit: Callable[..., Fits]
    _starts: Starts
    _range: Floats
    _data: Floats
    free: Fits

    def run(self, statistic: Statistic, mus: Sequence[float]) -> list[Statistics]:
        order = sorted(set(mus), reverse=statistic == "q0")
        values, retried = np.zeros((len(order), len(self._data))), self.free.retried.copy()
        rows: Integers | None = None
        for _ in range(RESCANS):
            rows = self._scan(statistic, order, rows, values, retried)
            if not len(rows):
                break
        if not self.free.converged.all():
            values[:, ~self.free.converged] = np.nan
        mu_hat = self.free.parameters[:, self._starts.poi].copy()
        count = np.count_nonzero(retried)
        return [Statistics(values[order.index(mu)], int(count), mu_hat) for mu in mus]

    def _scan(
        self,
        statistic: Statistic,
        mus: list[float],
        only: Integers | None,
        values: Floats,
        retried: Flags,
    ) -> Integers:
        """Fill in `values`, of all rows or of some. Returns those whose free fit has changed."""
        free, poi = self.free, self._starts.poi
        path = _Path(self._starts, free.parameters, len(mus) > 1)
        changed = [np.empty(0, np.intp)]
        for mu, statistics in zip(mus, values, strict=True):
            wanted = is_tested(statistic, free.parameters[:, poi], mu) | ~free.converged
            if only is None:
                rows = np.flatnonzero(wanted)
            else:
                statistics[only], rows = 0, only[wanted[only]]
            if not self._range[0] <= mu <= self._range[1]:
                statistics[rows] = np.inf
                continue
            data = self._data.take(rows, axis=0)
            fixed = self._fit(
                data, path.predict(rows, mu), poi, effort=path.effort, home=self._starts.point
            )
            path.extend(rows, fixed)
            rise = fixed.nll - free.nll[rows]
            statistics[rows] = 2 * np.maximum(rise, 0)
            if fixed.retried.any() or not fixed.converged.all():
                statistics[rows[fixed.failed]] = np.nan
                retried[rows[fixed.retried & ~fixed.impossible]] = True
            # Where a conditional fit is the lower one, the free fit has missed a minimum.
            lower = np.flatnonzero((rise < -SAME_MINIMUM) | ~free.converged[rows])
            if len(lower):
                again = self._fit(data[lower], fixed.parameters[lower])
                self.free = free = deepcopy(free)
                changed.append(free.improve(rows[lower], again))
        return np.unique(np.concatenate(changed))


class _Path:
    """Each toy's latest fit, and the direction in which its fits move with the POI."""

    def __init__(self, starts: Starts, free: Floats, is_long: bool) -> None:
        self._starts, self._is_long, self.effort = starts, is_long, starts.effort
        self._latest = free.copy() if is_long else free
        self._step: Floats | None = None

    def predict(self, rows: Integers, mu: float) -> Floats:
        poi, points = self._starts.poi, self._latest.take(rows, axis=0)
        if self._step is not None:
            step, distance = self._step.take(rows, axis=0), mu - points[:, poi]
            near = np.abs(distance) < REACH * np.abs(step[:, poi])
            step *= np.divide(distance, step[:, poi], np.zeros(len(rows)), where=near)[:, None]
            points += step
        return self._starts.conditional(points, mu)

    def extend(self, rows: Integers, fits: Fits) -> None:
        if not self._is_long:
            return
        if self._step is None:
            self._step = np.zeros_like(self._latest)
        rows, points = rows[fits.converged], fits.parameters[fits.converged]
        self._step[rows] = points - self._latest[rows]
        self._latest[rows] = points
