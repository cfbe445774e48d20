"""What an engine must do, and the toys and test statistics that follow from it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from copy import copy
from functools import cached_property, partial
from typing import Self

import numpy as np

from sdsearch.arrays import Flags, Floats
from sdsearch.engines.fits import NOTHING, Effort, Fits, Held
from sdsearch.engines.sampling import draw
from sdsearch.engines.starts import Starts
from sdsearch.engines.statistics import Statistic, Statistics, is_tested, profile_ratios
from sdsearch.model.model import Model

__all__ = ["NOTHING", "POI_CEILING", "Engine", "Fits", "Statistic", "Statistics", "is_tested"]

POI_CEILING = 1e12
"""Unless `Engine.within` changes it, the POI's range is from zero to this."""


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
    def gradient(self, points: Floats, data: Floats) -> Floats:
        """The NLL's derivative by each parameter, at each point."""

    @abstractmethod
    def rates(self, points: Floats) -> Floats:
        """The expected count in each bin at each point. It can be negative."""

    @abstractmethod
    def fit(
        self,
        data: Floats,
        start: Floats,
        held: Held = NOTHING,
        *,
        effort: Effort = "toy",
        home: Floats | None = None,
    ) -> Fits:
        """Minimise the NLL of each row, with the `held` parameters kept at their starts.

        There is one start for all rows, or one for each. It is first clipped to the bounds.
        `home` is where toys were drawn, and so a second start for those that fit badly.
        """

    def profiler(self, data: Floats, start: Floats) -> Callable[[Floats], Fits]:
        """A function that fits one row of data thoroughly, at each of some values of the POI."""
        return partial(self._profile, data, start)

    def _profile(self, data: Floats, start: Floats, mus: Floats) -> Fits:
        rows, starts = np.tile(data, (len(mus), 1)), np.tile(start, (len(mus), 1))
        starts[:, self.poi] = mus
        return self.fit(rows, starts, self.poi, effort="thorough")

    @property
    def free(self) -> Flags:
        return self.bounds[:, 0] < self.bounds[:, 1]

    @cached_property
    def poi_scale(self) -> float:
        """Roughly the POI's statistical error: (sum of s**2 / (b + 1) over the bins)**-0.5."""
        points = np.tile(self.model.nominal, (2, 1))
        points[:, self.poi] = 0, 1
        background, total = self.rates(points)
        information = ((total - background) ** 2 / (np.abs(background) + 1)).sum()
        return float(information**-0.5) if information > 0 else 1.0

    def within(self, bounds: Floats) -> Self:
        """The same engine with other bounds. Equal bounds hold a parameter."""
        engine = copy(self)
        engine.bounds = np.array(bounds, float, order="C")
        if engine.bounds.shape != self.bounds.shape:
            raise ValueError(f"bounds has shape {engine.bounds.shape}, and not {self.bounds.shape}")
        return engine

    def for_toys(self, point: Floats, mu: float, null: Floats | None = None) -> Self:
        """This engine, made ready for toys like those drawn at `point` and tested at `mu`.

        `null` is where toys without signal are drawn, if that is known.
        """
        return self

    def expected(self, point: Floats) -> Floats:
        """The mean of a row of data."""
        auxiliary = self.model.constraints.factors * point[self.model.constraints.parameters]
        return np.concatenate([np.maximum(self.rates(point[None])[0], 0), auxiliary])

    def sample(self, point: Floats, count: int, rng: np.random.Generator) -> Floats:
        """Unconditional toys: both the counts and the auxiliary data fluctuate."""
        means = self.expected(point)
        data = draw(means, self.model.data_widths, count, rng)
        return self.model.constraints.two_sided.skew(data, means)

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

    def starts(self, point: Floats, count: int) -> Starts:
        """Where to begin the fits of `count` toys drawn at or near `point`."""
        return Starts(point, self.poi)

    def statistics(
        self,
        statistic: Statistic,
        mus: Sequence[float],
        data: Floats,
        start: Floats,
        *,
        chained: bool = False,
    ) -> list[Statistics]:
        """The test statistic of each row of data at each of `mus`, which share the free fit.

        If `chained`, each conditional fit starts from that at the neighbouring value. This halves
        the work, but a value's last digits then depend on the other `mus`.
        """
        starts, chains = self.starts(start, len(data)), [mus] if chained else [[mu] for mu in mus]
        return profile_ratios(self.fit, starts, self.bounds[self.poi], data, statistic, chains)
