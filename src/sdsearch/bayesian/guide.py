"""A Gaussian sketch of each posterior, to start chains and to aim importance samples."""

from dataclasses import astuple, replace
from typing import Any

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.engines.base import Fits
from sdsearch.engines.compiled import CompiledEngine
from sdsearch.model.model import Model
from sdsearch.model.parameters import Constraints

RANGE_STEPS = 24


class Guide:
    """The model with each free factor's flat prior replaced by a Gaussian of the same width.

    A factor that the data leave undetermined then has a mode inside its range, and a curvature.
    """

    def __init__(self, engine: CompiledEngine, scale: float) -> None:
        model, self.scale, self.poi = engine.model, scale, engine.poi
        self.nuisances = np.flatnonzero(engine.free & (np.arange(len(model.names)) != self.poi))
        self.flat = flat = self.nuisances[np.isinf(model.widths[self.nuisances])]
        fitted = engine.fit(model.data, model.nominal, effort="thorough").parameters[0, flat]
        reach = 10 * np.maximum(np.abs(fitted), 1)
        low, high = np.nan_to_num(engine.bounds[flat], posinf=np.nan, neginf=np.nan).T
        low, high = np.where(np.isnan(low), -reach, low), np.where(np.isnan(high), reach, high)
        own = model.constraints
        order = np.argsort(np.concatenate([own.parameters, flat]))
        added = (flat, np.zeros(len(flat), bool), (high - low) / np.sqrt(12), (high + low) / 2)
        terms: list[Any] = [
            np.concatenate(pair)[order] for pair in zip(astuple(own), added, strict=True)
        ]
        self.model: Model = replace(model, constraints=Constraints(*terms))
        places = model.n_bins + np.argsort(order)[: len(own)]
        self._columns = np.concatenate([np.arange(model.n_bins), places])
        self.engine = CompiledEngine(self.model, self.poi).within(engine.bounds)

    def extend(self, data: Floats) -> Floats:
        """Rows of data for this model: every other method takes these."""
        rows = np.tile(self.model.data, (len(data), 1))
        rows[:, self._columns] = data
        return rows

    def along(self, rows: Floats, start: Floats, mus: Floats) -> Fits:
        """The conditional modes at a row of POI values for each row of data, flattened."""
        starts = start.repeat(mus.shape[1], axis=0)
        starts[:, self.poi] = mus.ravel()
        return self.engine.fit(rows.repeat(mus.shape[1], axis=0), starts, self.poi)

    def reach(self, rows: Floats, best: Fits, rise: float) -> Floats:
        """How far above its mode the POI goes before the NLL rises by `rise`; NaN if never."""
        mode = best.parameters[:, self.poi]
        span = np.full(len(rows), self.scale * np.sqrt(2 * rise))
        short, long = np.zeros(len(rows)), np.full(len(rows), np.inf)
        open_ = np.arange(len(rows))
        for _ in range(RANGE_STEPS):
            fits = self.along(rows[open_], best.parameters[open_], (mode + span)[open_, None])
            ratio = (fits.nll - best.nll[open_]) / rise
            short[open_] = np.where(ratio < 1, span[open_], short[open_])
            long[open_] = np.where(ratio < 1, long[open_], span[open_])
            going = (ratio < 1) | ((ratio > 1.6) & (long[open_] > 1.05 * short[open_]))
            if not len(open_ := open_[going]):
                break
            guess = span[open_] * ((1.25 / ratio[going].clip(1e-9)) ** 0.7).clip(0.25, 2)
            inside = (short[open_] < guess) & (guess < long[open_])
            span[open_] = np.where(inside, guess, (short[open_] + long[open_]) / 2)
        span[open_] = np.nan
        return span

    def cholesky(self, rows: Floats, points: Floats) -> Floats:
        """For each row, a matrix C such that z @ C has the nuisances' covariance at that point."""
        model, nuisances = self.model, self.nuisances
        widths = model.widths[nuisances]
        steps = np.zeros((len(nuisances) + 1, len(model.nominal)))
        steps[np.arange(len(nuisances)) + 1, nuisances] = step = 1e-6 * widths.clip(max=1)
        rates = self.engine.rates((points[:, None] + steps).reshape(-1, len(model.nominal)))
        rates = rates.reshape(len(points), len(steps), -1)
        root_weight = np.sqrt(rows[:, None, : model.n_bins]) / rates[:, :1].clip(1e-9)
        jacobian = (rates[:, 1:] - rates[:, :1]) * root_weight / step[:, None]
        curvature = np.tile(widths**-2, (len(points), 1))
        # A Poisson constraint with m counts makes a gamma distribution of variance (m + 1)/tau**2.
        terms = np.flatnonzero(
            model.constraints.is_poisson & np.isin(model.constraints.parameters, nuisances)
        )
        gammas = np.searchsorted(nuisances, model.constraints.parameters[terms])
        curvature[:, gammas] = model.constraints.scale[terms] ** 2 / (
            rows[:, model.n_bins + terms] + 1
        )
        hessian = jacobian @ jacobian.transpose(0, 2, 1)
        diagonal = np.arange(len(nuisances))
        hessian[:, diagonal, diagonal] = hessian[:, diagonal, diagonal] * (1 + 1e-12) + curvature
        return np.linalg.inv(np.linalg.cholesky(hessian))
