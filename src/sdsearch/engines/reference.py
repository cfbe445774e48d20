"""The reference engine: pyhf's own model, fits and ToyCalculator."""

import logging
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np
import pyhf
from scipy.special import gammaln, xlogy

from sdsearch.arrays import Flags, Floats
from sdsearch.engines.base import Engine
from sdsearch.engines.fits import NOTHING, Effort, Fits, Held, held_mask
from sdsearch.engines.statistics import Statistic, Statistics
from sdsearch.formats.workspace.reading import Spec, modifier_settings
from sdsearch.model.model import Model

_pyhf_state = threading.RLock()


class _Retrying(pyhf.optimize.scipy_optimizer):
    """pyhf's optimiser, made tight. A failed fit is retried, and then gives NaN.

    pyhf would abort the whole run on it.
    """

    def __init__(self, model: Model) -> None:
        super().__init__(tolerance=1e-10, maxiter=1000)
        self.scatter = 0.2 * model.widths.clip(0, 1)
        self.retries = 0

    def minimize(
        self, objective: Any, data: Any, pdf: Any, init: Any, bounds: Any, *args: Any, **kwargs: Any
    ) -> Any:
        start, rng = np.array(init, float), np.random.default_rng(0)
        for attempt in range(5):
            try:
                fit = super().minimize(objective, data, pdf, list(start), bounds, *args, **kwargs)
                if np.isfinite(fit[1] if kwargs.get("return_fitted_val") else fit).all():
                    return fit
            except pyhf.exceptions.FailedMinimization:
                pass
            self.retries += attempt == 0
            start = rng.normal(init, self.scatter).clip(*np.transpose(bounds))
        return (start, np.nan) if kwargs.get("return_fitted_val") else start * np.nan


class _OneHypothesis:
    """A model that has no toys at any POI value but one. The ToyCalculator would fit two sets."""

    def __init__(self, pdf: Any, mu: float) -> None:
        self._pdf, self._mu = pdf, mu

    def __getattr__(self, name: str) -> Any:
        return getattr(self._pdf, name)

    def make_pdf(self, point: Floats) -> Any:
        if np.isclose(point[self._pdf.config.poi_index], self._mu, rtol=1e-9, atol=1e-11):
            return self._pdf.make_pdf(point)
        return SimpleNamespace(sample=lambda shape: [])


class PyhfEngine(Engine):
    chunk = 16
    threadsafe = False

    def __init__(self, model: Model, poi: int, spec: Spec) -> None:
        super().__init__(model, poi)
        self._spec = spec

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "pdf"}

    @contextmanager
    def _session(self) -> Iterator[_Retrying]:
        """pyhf's backend, random state and logging are global: borrow them and give them back."""
        logger, optimizer = logging.getLogger("pyhf"), _Retrying(self.model)
        with _pyhf_state, np.errstate(all="ignore"):
            backend, level = pyhf.get_backend(), logger.level
            state = np.random.get_state()  # noqa: NPY002
            logger.setLevel(logging.CRITICAL)
            pyhf.set_backend("numpy", optimizer)
            try:
                yield optimizer
            finally:
                pyhf.set_backend(*backend)
                logger.setLevel(level)
                np.random.set_state(state)  # noqa: NPY002

    @cached_property
    def pdf(self) -> Any:
        with self._session():
            workspace = pyhf.Workspace(self._spec, validate=False)
            return workspace.model(
                clip_bin_data=0.0, validate=False, modifier_settings=modifier_settings(self.model)
            )

    def _saturated(self, data: Floats) -> float:
        """The log-likelihood of a model that predicts each datum exactly."""
        widths = self.model.data_widths
        counts = data[widths == 0]
        normal = -np.log(widths[widths > 0] * np.sqrt(2 * np.pi)).sum()
        return float(normal + (xlogy(counts, counts) - counts - gammaln(counts + 1)).sum())

    def nll(self, points: Floats, data: Floats) -> Floats:
        rows = np.atleast_2d(data)
        rows = rows.repeat(len(points) // len(rows), axis=0)
        values = np.full(len(points), np.inf)
        with self._session():
            for i in np.flatnonzero((points == points.clip(*self.bounds.T)).all(axis=1)):
                values[i] = self._saturated(rows[i]) - self.pdf.logpdf(points[i], rows[i])[0]
        return values

    def gradient(self, points: Floats, data: Floats) -> Floats:
        """By central differences."""
        unbounded = self.within(np.tile([-np.inf, np.inf], (points.shape[1], 1)))
        steps = 1e-6 * np.maximum(np.abs(points), 1)
        shifts = steps[:, :, None] * np.eye(points.shape[1])
        up, down = (
            unbounded.nll(np.concatenate(points[:, None] + sign * shifts), data) for sign in (1, -1)
        )
        return (up - down).reshape(points.shape) / (2 * steps)

    def rates(self, points: Floats) -> Floats:
        with self._session():
            return np.array([self.pdf.expected_actualdata(point) for point in points])

    def _arguments(self, start: Floats, held: Flags | bool = False) -> tuple[Any, ...]:
        """The starts, bounds and fixed flags, as pyhf takes them."""
        fixed = ~self.free | held
        # pyhf fixes a parameter by an equation, which equal bounds would repeat. SLSQP then fails.
        bounds = self.bounds + np.outer(~self.free, [-1, 1])
        return start.clip(*self.bounds.T).tolist(), bounds.tolist(), fixed.tolist()

    def fit(
        self,
        data: Floats,
        start: Floats,
        held: Held = NOTHING,
        *,
        effort: Effort = "toy",
        home: Floats | None = None,
    ) -> Fits:
        data = np.atleast_2d(data)
        points = np.array(np.broadcast_to(start, (len(data), len(self.bounds))))
        nll, retried = np.empty(len(data)), np.zeros(len(data), bool)
        for i, mask in enumerate(np.broadcast_to(held_mask(held, *points.shape), points.shape)):
            with self._session() as optimizer:
                points[i], twice = pyhf.infer.mle.fit(
                    data[i], self.pdf, *self._arguments(points[i], mask), return_fitted_val=True
                )
            nll[i], retried[i] = twice / 2 + self._saturated(data[i]), optimizer.retries
        return Fits(points, nll, np.isfinite(nll), retried)

    def toys(
        self,
        statistic: Statistic,
        mus: Sequence[float],
        point: Floats,
        observed: Floats,
        count: int,
        rng: np.random.Generator,
    ) -> list[Statistics]:
        if statistic == "two-sided":
            return super().toys(statistic, mus, point, observed, count, rng)
        seed, results = rng.integers(2**32, size=4), []
        pdf = _OneHypothesis(self.pdf, point[self.poi])
        for mu in mus:
            with self._session() as optimizer:
                np.random.seed(seed)  # noqa: NPY002
                calculator = pyhf.infer.calculators.ToyCalculator(
                    observed, pdf, *self._arguments(point), statistic, count, False
                )
                at_mu, other = calculator.distributions(mu)
            kept = at_mu if point[self.poi] == mu else other
            # There are none if the calculator's own fit to the data failed.
            values = np.array(kept.samples) if len(kept.samples) else np.full(count, np.nan)
            results.append(
                Statistics(values, min(optimizer.retries, count), np.full(count, np.nan))
            )
        return results
