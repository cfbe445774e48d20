"""The yields of every region, fitted or extrapolated to, as a result holds them."""

from collections.abc import Mapping, Sequence

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.diagnostics.bestfit import BestFit
from sdsearch.diagnostics.built_terms import uniform_widths
from sdsearch.diagnostics.groups import Members, family_members
from sdsearch.diagnostics.sparsity import Dependence
from sdsearch.diagnostics.yields import (
    Cells,
    Prediction,
    Quantities,
    in_quadrature,
    uncertainties,
    variations,
)
from sdsearch.engines.compiled import CompiledEngine
from sdsearch.manifest import Companion
from sdsearch.model.model import Model
from sdsearch.results.diagnostics import ChannelYields

NEGLIGIBLE = 1e-9
"""A source with less than this share of a region's yield is rounding error."""


def region_yields(
    fit: BestFit,
    model: Model,
    signal: int | None,
    counts: Mapping[str, Floats],
    groups: Members,
    companions: Sequence[Companion] = (),
) -> list[ChannelYields]:
    """The yields of each channel of `model`, which may have more channels than the fit.

    `signal` is the factor on the signal samples, and `counts` are the data that may be shown.
    """
    dependence, slopes = fit.dependence, fit.curvature.slopes
    if model.bins != fit.model.bins:
        dependence = Dependence(CompiledEngine(model), fit.free)
        slopes = dependence.slopes(fit.point)
    cells = Cells(dependence, signal, companions)
    nominal, fitted = dependence.yields(np.array([model.nominal, fit.point]))
    widths = fit.prefit_errors + fit.free * uniform_widths(model, companions)
    up, down = (dependence.yield_changes(model.nominal, sign * widths) for sign in (1, -1))
    if cells.parents:
        merging = cells.merging()
        nominal, fitted = merging @ nominal, merging @ fitted
        up, down, slopes = merging @ up, merging @ down, merging @ slopes
    background = cells.background @ nominal
    prefit = Prediction(cells, Quantities(nominal, (up - down) / 2, in_quadrature), background)
    postfit = Prediction(cells, Quantities(fitted, slopes, fit.covariance.propagate), background)
    nuisances = fit.free & (np.arange(len(fit.free)) != signal)
    least = NEGLIGIBLE * (prefit.summed_background.values + postfit.summed_background.values)
    by_family = uncertainties(prefit, postfit, family_members(model, nuisances), least)
    by_group = uncertainties(prefit, postfit, groups, least)
    templates = variations(cells, nominal, up, down)
    regions = []
    for index, channel in enumerate(model.channels):
        data, samples = counts.get(channel.name), cells.shown_in(index)
        regions.append(
            ChannelYields(
                name=channel.name,
                data=None if data is None else data.tolist(),
                prefit=prefit.of(index, channel, data),
                postfit=postfit.of(index, channel, data),
                fitted=channel.name in fit.model.bins,
                role=channel.role,
                label=channel.label,
                edges=None if channel.edges is None else list(channel.edges),
                signal_samples=[name for name, i in samples.items() if cells.is_signal[i]],
                systematics=by_family[index],
                groups=by_group[index],
                variations=templates[channel.name],
            )
        )
    return regions
