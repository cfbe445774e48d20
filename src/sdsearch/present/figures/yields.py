"""Data and model before and after the fit: bin by bin, and summed over each region."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator, NullLocator

from sdsearch.errors import UsageError
from sdsearch.manifest import BinnedAxis
from sdsearch.present import wording
from sdsearch.present.built import built
from sdsearch.present.figures import canvas, style
from sdsearch.present.figures.canvas import styled
from sdsearch.present.figures.style import BLUE, GREY, PALETTE, RED, Entries
from sdsearch.present.regions import (
    bin_ranges,
    edges_of,
    flow_note,
    physical_axes,
    regions_of,
    sample_order,
    shares,
)
from sdsearch.results.diagnostics import ChannelYields, FitResult, Yields
from sdsearch.spelling import suggest

MOST_REGION_LABELS, MOST_BIN_LABELS = 60, 40
LOG_RANGE = 30
"""The ratio of the largest yield to the smallest, above which the axis is logarithmic."""
_OTHERS = "Other samples"
_HATCHING: dict[str, Any] = {"fill": False, "hatch": "////", "edgecolor": "#404040", "linewidth": 0}


@dataclass(frozen=True)
class _Row:
    """What one figure draws, with a value for each bin along its axis."""

    data: np.ndarray
    """NaN where the counts are hidden."""
    samples: dict[str, np.ndarray]
    """The backgrounds, from the bottom of the stack up."""
    background: np.ndarray
    error: np.ndarray
    signal: np.ndarray
    """Zero if there is none to draw."""


@styled
def plot_yields(result: FitResult, postfit: bool = True, channel: str | None = None) -> Figure:
    """The data over the stacked backgrounds, with the signal as a line, and their ratio.

    Args:
        result: From `sdsearch.fit`.
        postfit: False draws the model as it was before the fit.
        channel: One region, which is drawn on its physical axis if it was built with one. The
            default is the bins of all regions in a row.

    Example:
        >>> fit = sdsearch.fit("workspaces/mass_1000.json", toys=0)
        >>> sdsearch.plots.plot_yields(fit, channel="CR").axes[1].get_xlabel()
        'Dilepton mass [GeV]'
    """
    regions = [region for region in regions_of(result) if channel in (None, region.name)]
    if not regions:
        hint = suggest(str(channel), (region.name for region in regions_of(result)))
        raise UsageError(f"{result.name} has no channel called {channel!r}. {hint}")
    row, known = _row(result, regions, postfit, summed=False), built(result)
    physical = edges_of(regions[0], known) if len(regions) == 1 else None
    edges = np.array(physical) if physical else np.arange(len(row.data) + 1.0) - 0.5
    width = 8 if len(regions) == 1 else 0.22 * len(row.data)
    figure, top, ratio = _panels(result, postfit, width, regions[0].name if channel else None)
    _draw_events(top, result, row, edges, postfit)
    top.set_ylabel("Events per bin")
    _draw_ratio(ratio, result, row, edges, postfit)
    if physical:
        axis = known.axis_of(regions[0].name)
        ratio.set_xlabel(style.axis_label(axis) if axis else "Observable")
        if flow := flow_note([regions[0].name], known):
            canvas.entitle(top, f"{style.heading(result)}. {flow}")
    elif len(regions) == 1 and (flattened := physical_axes(regions[0], known)):
        _name_bins(ratio, flattened)
    elif len(regions) == 1:
        ratio.xaxis.set_minor_locator(NullLocator())
        ratio.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        ratio.set_xlabel(f"Bin of {style.label_of(regions[0].name, known.presentation, 60)}")
    else:
        _name_regions(top, ratio, result, {r.name: len(r.prefit.total) for r in regions})
    return figure


@styled
def plot_regions(result: FitResult, postfit: bool = True) -> Figure:
    """Every region summed over its bins, with the significance of the data over the background.

    Args:
        result: From `sdsearch.fit`, usually with `background_only=True`.
        postfit: False draws the model as it was before the fit.

    Example:
        >>> fit = sdsearch.fit("workspaces/mass_1000.json", background_only=True, toys=0)
        >>> sdsearch.plots.plot_regions(fit).axes[1].get_ylabel()
        'Significance'
    """
    regions = regions_of(result)
    sums = [yields.summed for region in regions if (yields := _stage(region, postfit)).summed]
    if len(sums) < len(regions):
        raise UsageError(f"{result.name}: release 0.1.0 stored no sums. Run the fit again.")
    row, edges = _row(result, regions, postfit, summed=True), np.arange(len(regions) + 1.0) - 0.5
    figure, top, bottom = _panels(result, postfit, 0.6 * len(regions), None)
    _draw_events(top, result, row, edges, postfit)
    top.set_ylabel("Events")
    sigmas = np.array([each.significance if each else None for each in sums], dtype=np.float64)
    bottom.stairs(np.nan_to_num(sigmas), edges, fill=True, color=BLUE, linewidth=0)
    bottom.axhline(0, color="black", linewidth=1)
    reach = max(2.6, 1.2 * np.nanmax(np.abs(sigmas), initial=0))
    bottom.set_ylim(-reach, reach)
    bottom.set_ylabel("Significance", fontsize=13, loc="center")
    _name_regions(top, bottom, result, {region.name: 1 for region in regions})
    return figure


def _stage(region: ChannelYields, postfit: bool) -> Yields:
    return region.postfit if postfit else region.prefit


def _row(result: FitResult, regions: Sequence[ChannelYields], postfit: bool, summed: bool) -> _Row:
    def joined(parts: Sequence[Any]) -> np.ndarray:
        return np.array([np.sum(p) for p in parts]) if summed else np.concatenate(parts)

    def samples(names: set[str], signal: bool, postfit: bool) -> np.ndarray:
        parts = []
        for region in regions:
            own = _stage(region, postfit).samples
            chosen = [own[n] for n in own if n in names and (n in region.signal_samples) == signal]
            parts.append(np.reshape(chosen, (-1, len(region.prefit.total))).sum(axis=0))
        return joined(parts)

    stages, everything = [_stage(region, postfit) for region in regions], set(sample_order(result))
    present, named = _backgrounds_in(regions), _named_backgrounds(result)
    groups = {_OTHERS: present - set(named)} | {name: {name} & present for name in named}
    if summed:
        totals = [yields.summed.background for yields in stages if yields.summed]
        background, error = np.array([[total.value, total.error] for total in totals]).T
    else:
        background = joined([yields.background or yields.total for yields in stages])
        error = joined([yields.background_error or yields.error for yields in stages])
    return _Row(
        joined([r.data or np.full(len(r.prefit.total), np.nan) for r in regions]),
        {name: samples(names, False, postfit) for name, names in groups.items() if names},
        background,
        error,
        samples(everything, True, _has_fitted_signal(result, postfit)),
    )


def _backgrounds_in(regions: Sequence[ChannelYields]) -> set[str]:
    return {name for r in regions for name in r.prefit.samples if name not in r.signal_samples}


def _named_backgrounds(result: FitResult) -> list[str]:
    """The backgrounds that get a legend entry: those with a colour, and the largest others."""
    backgrounds, size = _backgrounds_in(regions_of(result)), shares(result)
    ordered = [name for name in sample_order(result) if name in backgrounds]
    others = [name for name in ordered if name not in built(result).presentation.colours]
    small = sorted(others, key=lambda name: -size[name])[len(PALETTE) - 1 :]
    return [name for name in ordered if name not in small or len(small) == 1]


def _panels(
    result: FitResult, postfit: bool, width: float, region: str | None
) -> tuple[Figure, Axes, Axes]:
    figure = canvas.new_figure(result, figsize=(min(16, max(8, width)), 7.5), layout="constrained")
    top, bottom = figure.subplots(2, sharex=True, height_ratios=[3, 1])
    canvas.entitle(top, style.heading(result))
    stage = "Post-fit" if postfit else "Pre-fit"
    if region:
        predicted = postfit and not result.channels[region].fitted
        name = style.label_of(region, figure.presentation, 24)
        stage = f"{name}\n{'Predicted by the fit' if predicted else stage}"
    top.text(0.03, 0.96, stage, transform=top.transAxes, va="top", fontsize=13)
    return figure, top, bottom


def _draw_events(
    axes: Axes, result: FitResult, row: _Row, edges: np.ndarray, postfit: bool
) -> None:
    look, seen = built(result).presentation, ~np.isnan(row.data)
    colours = style.colours([*reversed(_named_backgrounds(result)), _OTHERS], look)
    samples = style.stack(axes, edges, row.samples, colours, look)
    entries: Entries = {}
    bars = style.poisson_errors(row.data[seen])
    if seen.any():
        centres = (edges[1:] + edges[:-1])[seen] / 2
        points = axes.errorbar(centres, row.data[seen], bars, zorder=5, **style.POINTS)
        entries[wording.points_label(result)] = points
    if not seen.all():
        entries["No point: blinded"] = style.line(axes, [], [], linestyle="")
    low, high = (row.background - row.error).clip(min=0), row.background + row.error
    total = axes.stairs(row.background, edges, baseline=None, color="black", linewidth=1.2)
    band = axes.stairs(high, edges, baseline=low, **_HATCHING)
    entries["Background" if _knows_signal(result) else "Model, with signal"] = (band, total)
    heights = [high, row.data[seen] + bars[1], sum(v.clip(min=0) for v in row.samples.values())]
    if row.signal.any():
        fitted = _has_fitted_signal(result, postfit)
        line = (row.background + row.signal).clip(min=0) if fitted else row.signal
        drawn = axes.stairs(line, edges, baseline=None, color=RED, lw=2, ls="--", zorder=4)
        drawn.set_path_effects([withStroke(linewidth=3.5, foreground="white")])
        entries[_signal_label(result, fitted)] = drawn
        heights.append(line)
    entries |= samples
    style.legend(axes, entries, ncols=2, fontsize=11, columnspacing=1.2)
    negative = sum((values.clip(max=0) for values in row.samples.values()), 0 * row.background)
    share = 0.92 - style.LEGEND_ROW * max(math.ceil(len(entries) / 2), 3)
    lowest = min(negative.min(), 0 if postfit else row.signal.min())
    _scale(axes, row, np.hstack(heights), lowest, share)
    axes.set_xlim(edges[0], edges[-1])


def _scale(axes: Axes, row: _Row, heights: np.ndarray, lowest: float, share: float) -> None:
    """Leave the top for the legend. A wide range is logarithmic, but near zero if it has to be."""
    least = max(min(row.background.min(), row.data[row.data > 0].min(initial=np.inf)), 1e-2)
    wide = heights.max() > LOG_RANGE * least
    if wide and lowest > -least / 100:
        style.make_room(axes, [least / 10, heights.max()], share=share, log=True)
        return
    if wide:
        axes.set_yscale("symlog", linthresh=10 ** math.floor(math.log10(least)))
    scale = axes.yaxis.get_transform()
    low, high = scale.transform(np.array([1.15 * lowest, heights.max() or 1]))
    axes.set_ylim(*scale.inverted().transform(np.array([low, low + (high - low) / share])))
    if lowest < 0:
        axes.axhline(0, color="black", linewidth=0.8)


def _knows_signal(result: FitResult) -> bool:
    """Whether the result says which samples are the signal. One of release 0.1.0 does not."""
    return all(channel.prefit.background is not None for channel in result.channels)


def _has_fitted_signal(result: FitResult, postfit: bool) -> bool:
    return postfit and not result.background_only


def _signal_label(result: FitResult, fitted: bool) -> str:
    name = result.signal_factor or result.poi
    label = style.parameter_label(name)
    if fitted:
        return f"With signal, {label} = {result.parameters[name].value:z.3g}".replace("-", "−")
    is_nominal = result.background_only or result.signal_factor
    return "Nominal signal" if is_nominal else f"Signal, {label} = {result.prefit_poi:g}"


def _draw_ratio(axes: Axes, result: FitResult, row: _Row, edges: np.ndarray, postfit: bool) -> None:
    background = np.where(row.background > 0, row.background, np.nan)
    spread = np.nan_to_num(row.error / background)
    axes.stairs(1 + spread, edges, baseline=1 - spread, **_HATCHING)
    axes.axhline(1, color=GREY, linewidth=1)
    if row.signal.any() and _has_fitted_signal(result, postfit):
        with_signal = np.nan_to_num(1 + row.signal / background, nan=1).clip(min=0)
        axes.stairs(with_signal, edges, baseline=None, color=RED, linewidth=1.5, linestyle="--")
    ratio, bars = row.data / background, style.poisson_errors(np.nan_to_num(row.data)) / background
    axes.errorbar((edges[1:] + edges[:-1]) / 2, ratio, bars, **style.POINTS)
    reach = 1.2 * np.nanmax(np.r_[np.abs(ratio - 1) + bars[0], spread], initial=0.05)
    axes.set_ylim(max(-0.1, 1 - reach), 1 + min(reach, 4))
    label = "Data / bkg." if _knows_signal(result) else "Data / model"
    axes.set_ylabel(label, fontsize=13, loc="center")


def _name_bins(bottom: Axes, axes: list[BinnedAxis]) -> None:
    """Label each bin of a flattened region with its range along each axis."""
    ranges = bin_ranges(axes)
    step = math.ceil(len(ranges) / MOST_BIN_LABELS)
    crowded = len(ranges) * (2 + max(len(span) for spans in ranges for span in spans)) > 70
    labels = [(", " if crowded else "\n").join(spans) for spans in ranges[::step]]
    turned: Any = {"rotation": 90, "fontsize": 10} if crowded else {"fontsize": 12}
    bottom.xaxis.set_minor_locator(NullLocator())
    bottom.set_xticks(range(0, len(ranges), step), labels, **turned)
    bottom.set_xlabel(", ".join(map(style.axis_label, axes)))


def _name_regions(top: Axes, bottom: Axes, result: FitResult, sizes: dict[str, int]) -> None:
    """Label each region under its bins, and mark those that were not fitted."""
    bottom.xaxis.set_minor_locator(NullLocator())
    counts, look = np.array(list(sizes.values())), built(result).presentation
    ends, step = np.cumsum(counts) - 0.5, math.ceil(len(sizes) / MOST_REGION_LABELS)
    for axes, height in ((top, 0.6), (bottom, 1)):
        place = axes.get_xaxis_transform()
        axes.vlines(ends[:-1:step], 0, height, GREY, ":", lw=1, transform=place)
        axes.tick_params(axis="x", length=0)
    predicted = {channel.name for channel in result.channels if not channel.fitted}
    names = list(sizes)[::step]
    labels = [style.label_of(name, look, 30) + "*" * (name in predicted) for name in names]
    crowded = max(map(len, labels)) > 70 * counts.min() / counts.sum()
    turned: Any = {"rotation": 40, "ha": "right", "rotation_mode": "anchor", "fontsize": 11}
    bottom.set_xticks((ends - counts / 2)[::step], labels, **(turned if crowded else {}))
    if predicted:
        bottom.set_xlabel("* Not in the fit", fontsize=11)
