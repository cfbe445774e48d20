"""A workspace, its engine and its data, with the fits to those data that everything starts from."""

from dataclasses import replace
from functools import cache, cached_property
from importlib import metadata
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sdsearch.engines.base import Engine, Fits, Statistic, is_tested
from sdsearch.engines.compiled import CompiledEngine
from sdsearch.errors import NoResultError
from sdsearch.formats.loaded import Workspace
from sdsearch.formats.workspace.reading import Floats, build_model
from sdsearch.results.base import Provenance
from sdsearch.settings import Settings
from sdsearch.version import __version__


class Problem:
    def __init__(self, workspace: Workspace, settings: Settings) -> None:
        self.workspace, self.settings = workspace, settings
        self.model = build_model(workspace.spec)
        self.poi = self.model.poi
        self.engine: Engine = self.compiled if settings.engine == "compiled" else self._reference()
        self.data = self._asimov_data() if settings.asimov else self.model.data
        self._conditional: dict[float, Fits] = {}

    @cached_property
    def compiled(self) -> CompiledEngine:
        return CompiledEngine(self.model)

    def _reference(self) -> Engine:
        from sdsearch.engines.reference import PyhfEngine  # Importing pyhf takes over a second.

        return PyhfEngine(self.model, self.workspace.spec)

    @property
    def key(self) -> str:
        """Identifies the model, the data and the engine."""
        s = self.settings
        return repr(
            (self.workspace.digest, s.engine, s.asimov, s.inject, sorted(s.control_regions))
        )

    def error(self, message: str) -> NoResultError:
        return NoResultError(f"{self.workspace.label}: {message}")

    def at(self, point: Floats, mu: ArrayLike) -> Floats:
        """A copy of `point` for each POI value."""
        points = np.tile(point, (*np.shape(mu), 1))
        points[..., self.poi] = mu
        return points

    def _asimov_data(self) -> Floats:
        """The expectation at the injected POI, after a fit to the control regions if any."""
        point, regions = (
            self.at(self.model.init, self.settings.inject),
            self.settings.control_regions,
        )
        if regions:
            # The MC-statistics terms belong in this fit too, at their nominal values.
            used, data = {*regions, *self.workspace.auxiliary}, self.model.data.copy()
            nominal = self.engine.expected(point)
            for name in self.model.bins.keys() - regions:
                data[self.model.bins[name]] = nominal[self.model.bins[name]] * (name in used)
            channels = [channel for channel in self.model.channels if channel["name"] in used]
            engine = CompiledEngine(replace(self.model, channels=channels))
            fit = engine.fit(data, point, self.poi, effort="thorough")
            point = self.checked(fit, "the control regions").parameters[0]
        return self.engine.expected(point)

    def checked(self, fits: Fits, what: str) -> Fits:
        if not fits.converged.all():
            raise self.error(
                f"the fit to {what} did not converge from any start. Check that every bin with "
                "events can have a positive rate within the bounds (sdsearch check)."
            )
        return fits

    @cached_property
    def scale(self) -> float:
        """Roughly the POI's statistical error."""
        background, total = self.engine.rates(self.at(self.model.init, [0.0, 1.0]))
        information = ((total - background) ** 2 / (np.abs(background) + 1)).sum()
        return float(information**-0.5) if information > 0 else 1.0

    @cached_property
    def best(self) -> Fits:
        """The free fit to the data, with the POI at or above zero."""
        start = self.at(self.model.init, self.scale)
        fit = self.checked(self.engine.fit(self.data, start, effort="thorough"), "the data")
        # Another basin may be lower at no signal; release the POI from there too.
        null = self.engine.fit(
            self.data, self.at(fit.parameters[0], 0), self.poi, effort="thorough"
        )
        if null.converged[0] and null.nll[0] < fit.nll[0] - 1e-5:
            fit.improve(
                np.arange(1), self.engine.fit(self.data, null.parameters, effort="thorough")
            )
        return fit

    @property
    def mu_hat(self) -> float:
        return float(self.best.parameters[0, self.poi])

    def profile(self, mus: ArrayLike) -> list[Fits]:
        """The conditional fit to the data at each POI value."""
        wanted = np.atleast_1d(np.asarray(mus, float)).tolist()
        if new := sorted(set(wanted) - self._conditional.keys()):
            fits = self.conditional(self.data, self.best.parameters[0], np.array(new))
            self._conditional |= {mu: fits[i : i + 1] for i, mu in enumerate(new)}
        return [self._conditional[mu] for mu in wanted]

    def conditional(self, data: Floats, start: Floats, mus: Floats) -> Fits:
        """Thorough fits to one data set. The NLL is infinite where the data are impossible."""
        rows = np.tile(data, (len(mus), 1))
        fits = self.engine.fit(rows, self.at(start, mus), self.poi, effort="thorough")
        fits.nll[np.isnan(fits.nll)] = np.inf
        failed = np.flatnonzero(~fits.converged & np.isfinite(fits.nll))
        if len(failed):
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
        return self.engine.for_toys(self.best.parameters[0], self.mu_hat + 2 * self.scale)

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

    @property
    def poi_name(self) -> str:
        return self.model.names[self.poi]

    def in_events(self, observed: float, expected: list[float | None] | None) -> dict[str, Any]:
        """The fields that give limits as numbers of signal events."""
        events = self.workspace.signal_yield
        if events is None:
            return {}
        band = expected and [None if value is None else value * events for value in expected]
        return {"observed_events": observed * events, "expected_events": band}

    def identity(self, *notes: str) -> dict[str, Any]:
        """The fields that every result has."""
        workspace = self.workspace
        return {
            "name": workspace.name,
            "mass": workspace.mass,
            "point": workspace.point,
            "poi": self.poi_name,
            "signal_yield": workspace.signal_yield,
            "notes": [*workspace.notes, *notes],
            "provenance": Provenance(
                workspace_digest=workspace.digest,
                inputs=list(workspace.inputs),
                measurement=workspace.spec["measurements"][0]["name"],
                settings=self.settings,
                seed=self.settings.seed,
                versions=_versions(),
            ),
        }


@cache
def _versions() -> dict[str, str]:
    libraries = ("pyhf", "numpy", "scipy", "numba", "emcee")
    return {"sdsearch": __version__} | {name: metadata.version(name) for name in libraries}
