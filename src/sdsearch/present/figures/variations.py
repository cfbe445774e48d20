"""The up and down templates of a systematic."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from sdsearch.errors import UsageError
from sdsearch.present.built import Built, built
from sdsearch.present.figures import canvas, style
from sdsearch.present.figures.canvas import styled
from sdsearch.present.figures.style import BLUE, RED, Entries
from sdsearch.present.regions import edges_of, regions_of
from sdsearch.results.diagnostics import ChannelYields, FitResult, Variation
from sdsearch.spelling import suggest

MOST_PANELS, COLUMNS = 12, 4


@styled
def plot_systematic(
    result: FitResult, name: str, channel: str | None = None, sample: str | None = None
) -> Figure:
    """A systematic's pre-fit templates at +1σ and −1σ, over the nominal ones, in each region.

    Args:
        result: From `sdsearch.fit`.
        name: The systematic.
        channel: One region. The default is the 12 that it changes most.
        sample: One sample. The default is the sum of the backgrounds, or the signal in a region
            where only that changes.

    Example:
        >>> fit = sdsearch.fit("workspaces/mass_1000.json", toys=0)
        >>> name = fit.channels["SR"].variations[0].name
        >>> len(sdsearch.plots.plot_systematic(fit, name, channel="SR").axes)
        2
    """
    panels = [
        (region, *_templates(region, region.variations[name], sample))
        for region in regions_of(result)
        if channel in (None, region.name) and name in region.variations
        if sample is None or sample in region.variations[name].up
    ]
    if not panels:
        names = {each.name for region in regions_of(result) for each in region.variations}
        hint = "Try another channel or sample." if name in names else suggest(name, names)
        raise UsageError(f"{result.name}: {name!r} has no templates there. {hint}".strip())
    known, total = built(result), len(panels)
    changes = [
        np.abs(rows[1:] - rows[0]).sum() / (np.abs(rows[0]).sum() or 1) for *_, rows in panels
    ]
    panels = [panels[i] for i in sorted(np.argsort(changes)[-MOST_PANELS:])]
    columns = min(COLUMNS, len(panels))
    lines = math.ceil(len(panels) / columns)
    width, height = max(7.5, 3.7 * columns), 1.3 + (3.5 if lines > 1 else 4.4) * lines
    figure = canvas.new_figure(result, figsize=(width, height))
    figure.subplots_adjust(left=0.95 / width, right=0.98, bottom=0.65 / height)
    grid = figure.add_gridspec(lines, columns, wspace=0.3, hspace=0.27)
    for index, (region, what, rows) in enumerate(panels):
        pair: Any = (
            grid[index].subgridspec(2, 1, height_ratios=[2, 1], hspace=0.12).subplots(sharex=True)
        )
        top, bottom = pair
        entries = _draw(top, bottom, region, what, rows, known)
        if index % columns == 0:
            top.set_ylabel("Events per bin", fontsize=12)
            bottom.set_ylabel("Change [%]", fontsize=12, loc="center")
    shown = f", {len(panels)} of {total} regions" if len(panels) < total else ""
    canvas.entitle_figure(figure, style.heading(result) + shown)
    figure.headroom = 0.4
    first, label = figure.axes[0], style.label_of(name, known.presentation, 40)
    first.text(0, 1.04, label, transform=first.transAxes, fontsize=15, va="bottom")
    above = {"bbox_to_anchor": (1, 1), "bbox_transform": figure.axes[2 * columns - 2].transAxes}
    figure.legend(entries.values(), entries, loc="lower right", ncols=3, borderpad=0, **above)
    return figure


def _templates(
    region: ChannelYields, variation: Variation, sample: str | None
) -> tuple[str | None, np.ndarray]:
    """Which sample is drawn, or None for the background, and its nominal, up and down yields."""
    nominal = region.prefit.samples
    names = [name for name in nominal if name not in region.signal_samples]
    if sample is None and not variation.up.keys() & set(names):
        sample = next(iter(variation.up), None)
    rows = [
        np.sum(
            [varied.get(name, nominal[name]) for name in ([sample] if sample else names)], axis=0
        )
        for varied in ({}, variation.up, variation.down)
    ]
    return sample, np.array(rows)


def _draw(
    top: Axes,
    bottom: Axes,
    region: ChannelYields,
    sample: str | None,
    rows: np.ndarray,
    known: Built,
) -> Entries:
    physical = edges_of(region, known)
    edges = physical or np.arange(rows.shape[1] + 1) - 0.5
    changes = 100 * (rows - rows[0]) / np.where(rows[0] != 0, np.abs(rows[0]), np.nan)
    entries = {}
    looks = {"Nominal": ("black", "-"), "+1σ": (RED, "--"), "−1σ": (BLUE, "-.")}
    for (label, (colour, dashes)), row, change in zip(looks.items(), rows, changes, strict=True):
        entries[label] = top.stairs(row, edges, baseline=None, color=colour, ls=dashes, lw=1.5)
        bottom.stairs(change, edges, baseline=None, color=colour, ls=dashes, lw=1.5)
    style.make_room(top, rows, log=rows.min() > 0 and rows.max() > 30 * rows.min())
    reach = 1.35 * np.nanmax(np.abs(changes), initial=0.1)
    bottom.set(xlim=(edges[0], edges[-1]), ylim=(-reach, reach))
    look = known.presentation
    what = "Background" if sample is None else style.label_of(sample, look)
    text = f"{style.label_of(region.name, look)}\n{what}"
    top.text(0.05, 0.94, text, transform=top.transAxes, va="top", fontsize=11)
    axis = known.axis_of(region.name) if physical else None
    bottom.set_xlabel(style.axis_label(axis) if axis else "Bin", fontsize=12)
    bottom.xaxis.set_major_locator(MaxNLocator(4, integer=not physical, min_n_ticks=1))
    for axes in (top, bottom):
        axes.minorticks_off()
        axes.tick_params(labelsize=11, length=4)
    return entries
