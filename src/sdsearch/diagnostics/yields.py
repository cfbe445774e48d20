"""Yields by channel and sample, before and after the fit, with the errors of their totals."""

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.diagnostics.bestfit import BestFit
from sdsearch.results.diagnostics import ChannelYields, Yields


def channel_yields(fit: BestFit) -> list[ChannelYields]:
    prefit = _yields(fit, fit.model.nominal, fit.prefit_errors, None)
    postfit = _yields(fit, fit.point, np.nan_to_num(fit.errors), fit.correlation)
    return [
        ChannelYields(
            name=name,
            data=fit.problem.data[span].tolist(),
            prefit=prefit[name],
            postfit=postfit[name],
        )
        for name, span in fit.model.bins.items()
    ]


def _yields(
    fit: BestFit, point: Floats, errors: Floats, correlation: Floats | None
) -> dict[str, Yields]:
    """Each parameter varies the yields by half the difference between its two errors.

    After a fit, large variations cancel one another, which they do only to first order. So there
    the slope at the fit is used in place of that difference.
    """
    engine, share = fit.engine, 1.0 if correlation is None else 1e-3
    steps = share * np.diag(errors)
    variations = (engine.rates(point + steps) - engine.rates(point - steps)) / (2 * share)
    correlated = variations if correlation is None else correlation @ variations
    error = np.sqrt((variations * correlated).sum(axis=0).clip(0))
    values = engine.evaluate(point[None], fit.problem.data, "rates", "cells")
    cells, yields = values.cells[0], {}
    for channel in fit.model.channels:
        span, names = fit.model.bins[channel.name], [s.name for s in channel.samples]
        own, cells = np.split(cells, [len(names) * (span.stop - span.start)])
        yields[channel.name] = Yields(
            samples=dict(zip(names, own.reshape(len(names), -1).tolist(), strict=True)),
            total=values.rates[0, span].tolist(),
            error=error[span].tolist(),
        )
    return yields
