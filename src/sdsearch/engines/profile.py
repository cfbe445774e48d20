"""The profile likelihood of one data set: the fits that every test starts from."""

from collections.abc import Callable, Iterable
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from sdsearch.arrays import Floats
from sdsearch.engines.base import Engine, Fits, Statistic, is_tested
from sdsearch.errors import NoResultError


class ProfileLikelihood:
    """Thorough fits to one row of data, each made once. `label` names the input in messages."""

    def __init__(self, engine: Engine, data: Floats, label: str) -> None:
        self.engine, self.model, self.data, self.label = engine, engine.model, data, label
        self._conditional: dict[float, Fits] = {}
        self._profilers: dict[bytes, Callable[[Floats], Fits]] = {}

    @property
    def poi(self) -> int:
        return self.engine.poi

    @property
    def poi_name(self) -> str:
        return self.model.names[self.poi]

    def error(self, message: str) -> NoResultError:
        return NoResultError(f"{self.label}: {message}")

    def at(self, point: Floats, mu: ArrayLike) -> Floats:
        """A copy of `point` for each POI value."""
        points = np.tile(point, (*np.shape(mu), 1))
        points[..., self.poi] = mu
        return points

    def checked(self, fits: Fits, what: str) -> Fits:
        if not fits.converged.all():
            raise self.error(
                f"the fit to {what} did not converge from any start. Check that every bin with "
                "events can have a positive rate within the bounds (sdsearch check)."
            )
        return fits

    @property
    def scale(self) -> float:
        """Roughly the POI's statistical error."""
        return self.engine.poi_scale

    @cached_property
    def best(self) -> Fits:
        """The free fit to the data, with the POI in the engine's range."""
        start = self.at(self.model.nominal, self.scale)
        fit = self.checked(self.engine.fit(self.data, start, effort="thorough"), "the data")
        # Another minimum may be lower at no signal, so the POI is released from there too.
        start = self.at(fit.parameters[0], 0)
        null = self.engine.fit(self.data, start, self.poi, effort="thorough")
        if null.converged[0]:
            self._conditional[float(null.parameters[0, self.poi])] = null
            if null.nll[0] < fit.nll[0] - 1e-5:
                released = self.engine.fit(self.data, null.parameters, effort="thorough")
                fit.improve(np.arange(1), released)
        return fit

    @property
    def mu_hat(self) -> float:
        return float(self.best.parameters[0, self.poi])

    def profile(self, mus: ArrayLike) -> list[Fits]:
        """The conditional fit to the data at each POI value."""
        start, wanted = self.best.parameters[0], np.atleast_1d(np.asarray(mus, float)).tolist()
        if new := sorted(set(wanted) - self._conditional.keys()):
            fits = self.conditional(self.data, start, np.array(new))
            self._conditional |= {mu: fits[i : i + 1] for i, mu in enumerate(new)}
        return [self._conditional[mu] for mu in wanted]

    def conditional(self, data: Floats, start: Floats, mus: Floats) -> Fits:
        """Thorough fits to one data set.

        The NLL is infinite where the data are impossible, and outside the POI's range.
        """
        if (key := data.tobytes() + start.tobytes()) not in self._profilers:
            self._profilers[key] = self.engine.profiler(data, start)
        fits = self._profilers[key](mus)
        low, high = self.engine.bounds[self.poi]
        excluded = np.isnan(fits.nll) | (mus < low) | (mus > high)
        fits.nll[excluded], fits.converged[excluded] = np.inf, False
        if len(failed := np.flatnonzero(fits.failed)):
            self.checked(fits[failed], f"the data at {self.poi_name} = {mus[failed[0]]:.4g}")
        return fits

    def generating_point(self, mu: float) -> Floats:
        """Where toys for a POI value are drawn: the conditional fit, or its limit from above."""
        (fit,) = self.profile(mu)
        if mu == 0 and not fit.converged[0]:
            (fit,) = self.profile(1e-7 * self.scale)
        self.checked(fit, f"the data at {self.poi_name} = {mu:.4g}")
        return self.at(fit.parameters[0], mu)

    @cached_property
    def toy_engine(self) -> Engine:
        best, null = self.best, self._conditional.get(0.0)
        point = null.parameters[0] if null and null.converged[0] else None
        return self.engine.for_toys(best.parameters[0], self.mu_hat + 2 * self.scale, point)

    def statistic(self, statistic: Statistic, mus: ArrayLike) -> Floats:
        """The observed test statistic at each POI value."""
        mus = np.atleast_1d(np.asarray(mus, float))
        nll = np.array([fit.nll[0] for fit in self.profile(mus)])
        tested = is_tested(statistic, np.array(self.mu_hat), mus)
        return np.where(tested, np.maximum(2 * (nll - self.best.nll[0]), 0), 0)

    def signal_only_bin(self) -> str | None:
        """A bin whose events are impossible without signal."""
        rates = self.engine.rates(self.generating_point(0)[None])[0]
        bins = np.flatnonzero((rates <= 0) & (self.data[: len(rates)] > 0))
        return self.model.bin_name(bins[0]) if len(bins) else None

    def fitted_points(self, mus: Iterable[float]) -> list[Floats]:
        """The free fit, and the conditional fits at those of `mus` that the data allow."""
        fits = [self.best, *self.profile(list(mus))]
        return [fit.parameters[0] for fit in fits if fit.converged[0]]
