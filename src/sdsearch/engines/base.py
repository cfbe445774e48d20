"""What an engine must do, and the toys and test statistics that follow from it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from sdsearch.arrays import Flags, Floats
from sdsearch.engines.sampling import draw
from sdsearch.engines.starts import Effort, Starts
from sdsearch.model.model import Model

Held = int | NDArray[np.int64]
Statistic = Literal["qtilde", "q0", "two-sided"]

NOTHING = -1
"""Stands for no parameter: none is held, or none is of interest."""
FORECAST_TOYS = 4096
"""Fewer toys than this would not repay the work of forecasting their fits."""
POI_CEILING = 1e12
"""The POI's range in every test is from zero to this, whatever bounds the workspace gives it."""


@dataclass
class Fits:
    """One fit per row. The NLL is counted from that of the saturated model."""

    parameters: Floats
    nll: Floats
    converged: Flags
    retried: Flags

    def __getitem__(self, rows: NDArray[np.intp] | slice) -> "Fits":
        return Fits(self.parameters[rows], self.nll[rows], self.converged[rows], self.retried[rows])

    def improve(self, rows: NDArray[np.intp], other: "Fits") -> NDArray[np.intp]:
        """Take each converged fit of `other` that beats its row here. Returns those rows."""
        known = np.where(self.converged[rows], self.nll[rows], np.inf)
        better = np.flatnonzero(other.converged & (other.nll < known - 1e-5))
        better = better[np.argsort(other.nll[better], kind="stable")]
        improved, first = np.unique(rows[better], return_index=True)
        self.parameters[improved] = other.parameters[better[first]]
        self.nll[improved] = other.nll[better[first]]
        self.converged[improved] = True
        return improved


@dataclass(frozen=True)
class Statistics:
    """A test statistic per data set: NaN where a fit failed."""

    values: Floats
    retried: int


class Engine(ABC):
    """Works on many rows at once. A row of data is the bins, then the auxiliary data."""

    chunk: int
    """How many toys take a fraction of a second."""
    threadsafe = True

    def __init__(self, model: Model, poi: int = NOTHING) -> None:
        """`poi` is the parameter of interest. It is free, from zero up, whatever the model says."""
        self.model, self.poi, parameters = model, poi, model.parameters
        self.bounds = np.where(
            parameters.fixed[:, None], parameters.start[:, None], parameters.bounds
        )
        if self.has_poi:
            self.bounds[poi] = 0, POI_CEILING

    @property
    def has_poi(self) -> bool:
        return self.poi != NOTHING

    @abstractmethod
    def nll(self, points: Floats, data: Floats) -> Floats:
        """The NLL at each point, infinite outside the bounds.

        The points divide evenly, in order, among the rows of data.
        """

    @abstractmethod
    def rates(self, points: Floats) -> Floats:
        """The expected count in each bin at each point. It can be negative."""

    @abstractmethod
    def fit(
        self, data: Floats, start: Floats, held: Held = NOTHING, *, effort: Effort = "toy"
    ) -> Fits:
        """Minimise the NLL of each row, with parameter `held` kept at its start."""

    @property
    def free(self) -> Flags:
        return self.bounds[:, 0] < self.bounds[:, 1]

    def within(self, bounds: Floats) -> Self:
        """The same engine with other bounds. Equal bounds hold a parameter."""
        engine = copy(self)
        engine.bounds = np.array(bounds, float)
        return engine

    def for_toys(self, point: Floats, mu: float) -> Self:
        """This engine, made ready for toys like those drawn at `point` and tested at `mu`."""
        return self

    def expected(self, point: Floats) -> Floats:
        """The mean of a row of data."""
        auxiliary = self.model.constraints.factors * point[self.model.constraints.parameters]
        return np.concatenate([np.maximum(self.rates(point[None])[0], 0), auxiliary])

    def sample(self, point: Floats, count: int, rng: np.random.Generator) -> Floats:
        """Unconditional toys: both the counts and the auxiliary data fluctuate."""
        return draw(self.expected(point), self.model.data_widths, count, rng)

    def toys(
        self,
        statistic: Statistic,
        mus: Sequence[float],
        point: Floats,
        observed: Floats,
        count: int,
        rng: np.random.Generator,
    ) -> list[Statistics]:
        """The statistic at each of `mus`, for toys drawn at `point`, a fit to `observed`."""
        return self.statistics(statistic, mus, self.sample(point, count, rng), point)

    def starts(self, point: Floats) -> Starts:
        return Starts(point, self.poi)

    def statistics(
        self, statistic: Statistic, mus: Sequence[float], data: Floats, start: Floats
    ) -> list[Statistics]:
        """Twice the profile likelihood ratio at each of `mus`, which share the free fit."""
        starts = self.starts(start) if len(data) >= FORECAST_TOYS else Starts(start, self.poi)
        free = self.fit(data, starts.free(data), effort=starts.effort)
        return [self._ratio(statistic, mu, data, free, starts) for mu in mus]

    def _ratio(
        self, statistic: Statistic, mu: float, data: Floats, free: Fits, starts: Starts
    ) -> Statistics:
        poi = self.poi
        rows = np.flatnonzero(is_tested(statistic, free.parameters[:, poi], mu) | ~free.converged)
        data, start = data.take(rows, axis=0), free.parameters.take(rows, axis=0)
        fixed = self.fit(data, starts.conditional(start, mu), poi, effort=starts.effort)
        ratio = 2 * (fixed.nll - free.nll[rows])
        ratio[~fixed.converged] = np.nan
        doubtful = np.flatnonzero((ratio < -1e-5) | ~free.converged[rows])
        if len(doubtful):  # The free fit missed a minimum that the conditional one found.
            again = self.fit(data[doubtful], fixed.parameters[doubtful])
            tested = is_tested(statistic, again.parameters[:, poi], mu)
            found = again.converged & fixed.converged[doubtful]
            ratio[doubtful] = np.where(
                found, 2 * (fixed.nll[doubtful] - again.nll) * tested, np.nan
            )
        values, retried = np.zeros(len(free.nll)), free.retried.copy()
        values[rows] = np.maximum(ratio, 0)
        retried[rows[fixed.retried]] = True
        return Statistics(values, int(retried.sum()))


def is_tested(statistic: Statistic, mu_hat: Floats, mu: float | Floats) -> Flags:
    """Where a statistic is the likelihood ratio. Elsewhere it is zero by definition."""
    if statistic == "two-sided":
        return mu_hat != mu
    return mu_hat < mu if statistic == "qtilde" else mu_hat > mu
