"""Frequentist figures about one workspace."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from sdsearch.errors import UsageError
from sdsearch.present import wording
from sdsearch.present.figures import canvas, style
from sdsearch.present.figures.canvas import styled
from sdsearch.present.figures.style import BLUE, RED, Entries, line
from sdsearch.present.series import toy_points
from sdsearch.present.tables.detail import METHODS
from sdsearch.results.diagnostics import CoverageResult
from sdsearch.results.frequentist import CLsResult, IntervalResult, LimitResult, ScanPoint

MOST_PANELS = 20
_Q_LABEL = "Test statistic q̃"


@styled
def plot_scan(result: LimitResult) -> Figure:
    """CLs, CLs+b and CLb against the POI, with the expected bands.

    Example:
        >>> result = sdsearch.limits("workspaces/mass_1000.json", calctype="asymptotics")
        >>> figure = sdsearch.plots.plot_scan(result)
    """
    if not result.scan:
        raise UsageError(f"{result.name}: the result holds no scan to draw.")
    poi, alpha = style.poi_label([result]), 1 - result.provenance.settings.cl
    figure, axes = style.result_panel(result, poi, "p-value")
    scan = sorted(result.scan, key=lambda point: point.mu)
    mu = [point.mu for point in scan]
    observed = np.array([point.CLs_obs for point in scan], dtype=float)
    expected = style.bands(axes, mu, np.array([point.CLs_exp for point in scan]).T)
    entries = {f"{wording.data_label(result)} CLs": line(axes, mu, observed, **style.SOLID)}
    if any(errors := [point.CLs_obs_error or 0 for point in scan]):
        axes.errorbar(mu, observed, errors, **style.POINTS)
    entries["CLs+b"] = line(axes, mu, [p.CLsb for p in scan], color=BLUE, linestyle="-.", lw=1.5)
    entries["CLb"] = line(axes, mu, [p.CLb for p in scan], color=style.PURPLE, ls=":", lw=1.8)
    verdict = f"{wording.level(result)}: {poi} < {result.observed:#.3g}".rstrip(".")
    entries[verdict] = axes.axhline(alpha, **style.THRESHOLD)
    floor = alpha / 5
    axes.plot([result.observed] * 2, [floor, alpha], **style.THRESHOLD)
    reach = 1.3 * max(limit or 0 for limit in [result.observed, *result.expected])
    axes.set(yscale="log", ylim=(floor, floor**-0.38))
    if mu[0] < min(reach, mu[-1]):
        axes.set_xlim(mu[0], min(reach, mu[-1]))
    decades = 10.0 ** np.arange(math.floor(math.log10(floor)), 1)
    steps = (1, 2, 5) if floor > 1e-3 else (1,)
    ticks = [tick for tick in np.outer(decades, steps).flat if 0.999 * floor < tick <= 1]
    axes.set_yticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.yaxis.set_minor_locator(NullLocator())
    style.legend(axes, entries | expected, "upper center", ncols=2)
    return figure


@styled
def plot_test_statistics(result: LimitResult | CLsResult) -> Figure:
    """The test statistic in s+b and background toys, at each tested value of the POI.

    Example:
        >>> result = sdsearch.cls("workspaces/mass_1000.json", toys=1000)
        >>> figure = sdsearch.plots.plot_test_statistics(result)
    """
    points, poi = toy_points(result), style.poi_label([result])
    if not points:
        raise UsageError(f"{result.name}: no toys to draw. Use --calctype toybased.")
    if len(points) == 1:
        figure, axes = style.result_panel(result, _Q_LABEL, "Fraction of toys per bin")
        style.legend(axes, _distributions(axes, points[0], wording.data_label(result)))
        return figure
    title = style.heading(result)
    if len(points) > MOST_PANELS:
        title += f", {MOST_PANELS} of {len(points)} points"
        points = [points[i] for i in np.linspace(0, len(points) - 1, MOST_PANELS, dtype=int)]
    columns = min(4, math.ceil(math.sqrt(len(points))))
    rows = math.ceil(len(points) / columns)
    width, height = max(9, 1.2 + 2.7 * columns), 1.6 + 2.2 * rows
    figure = canvas.new_figure(result, figsize=(width, height))
    margins = {"left": 1 / width, "right": 0.98, "bottom": 0.8 / height}
    grid = figure.add_gridspec(rows, columns, wspace=0.06, hspace=0.2, **margins)
    for index, point in enumerate(points):
        axes = figure.add_subplot(grid[index], sharey=figure.axes[0] if index else None)
        entries = _distributions(axes, point, wording.data_label(result))
        assert isinstance(point, ScanPoint)
        label = f"{poi} = {point.mu:.3g}"
        axes.text(0.94, 0.92, label, transform=axes.transAxes, ha="right", va="top")
        axes.tick_params(labelsize=11, length=5, labelleft=index % columns == 0)
        axes.xaxis.set_minor_locator(NullLocator())
        axes.locator_params("x", nbins=5, prune="upper")
    axes.yaxis.set_minor_locator(NullLocator())
    canvas.entitle_figure(figure, title)
    figure.headroom = 0.35
    above = {"bbox_to_anchor": (1, 1), "bbox_transform": figure.axes[columns - 1].transAxes}
    figure.legend(entries.values(), entries, loc="lower right", ncols=3, borderpad=0, **above)
    figure.supxlabel(_Q_LABEL, x=0.98, ha="right", fontsize=16)
    figure.supylabel("Fraction of toys per bin", x=0.01, fontsize=16)
    return figure


def _distributions(axes: Axes, point: ScanPoint | CLsResult, observed: str) -> Entries:
    entries: Entries = {}
    least, reach = axes.get_ylim()[0] if axes.get_yscale() == "log" else 1.0, 1.05 * point.q_obs
    kinds = {"Signal + background": (point.q_sb, RED), "Background only": (point.q_b, BLUE)}
    for label, (histogram, colour) in kinds.items():
        assert histogram is not None
        total = max(sum(histogram.values), 1)
        fractions = np.array(histogram.values) / total
        entries[label] = axes.stairs(fractions, histogram.edges, color=colour, linewidth=1.5)
        least, reach = min(least, 0.5 / total), max(reach, histogram.edges[-1])
    entries[observed] = axes.axvline(point.q_obs, ymax=0.75, linewidth=1.5, **style.SOLID)
    if axes.get_yscale() != "log":
        axes.set_yscale("log")
    axes.set(xlim=(0, reach), ylim=(least, 8))
    return entries


@styled
def plot_interval(result: IntervalResult) -> Figure:
    """The Feldman-Cousins p-value against the POI, and the interval that it accepts.

    Example:
        >>> result = sdsearch.interval("workspaces/mass_1000.json", toys=1000)
        >>> figure = sdsearch.plots.plot_interval(result)
    """
    figure, axes = style.result_panel(result, style.poi_label([result]), "p-value")
    mu, p = np.array(sorted(zip(result.scan_mu, result.scan_p, strict=True))).T
    label = f"{wording.level(result)}: [{result.lower:.3g}, {result.upper:.3g}]"
    entries = {
        wording.data_label(result): line(axes, mu, p, marker="o", markersize=4, **style.SOLID),
        label: axes.axvspan(result.lower, result.upper, ymax=1 / 1.3, color=BLUE, alpha=0.3, lw=0),
        "1 − CL": axes.axhline(1 - result.provenance.settings.cl, **style.THRESHOLD),
    }
    axes.set(ylim=(0, 1.3), yticks=np.linspace(0, 1, 6))
    style.legend(axes, entries)
    return figure


@styled
def plot_coverage(result: CoverageResult) -> Figure:
    """How often each method's limit covers the true POI.

    Example:
        >>> result = sdsearch.coverage("workspaces/mass_1000.json", toys=20, true_poi=[1])
        >>> figure = sdsearch.plots.plot_coverage(result)
    """
    xlabel = f"True {style.poi_label([result])}"
    figure, axes = style.result_panel(result, xlabel, "Coverage")
    entries: Entries = {}
    for (method, label), colour, form in zip(
        METHODS.items(), ("k", BLUE), ("o-", "s-"), strict=True
    ):
        rows = sorted((p.mu, p.coverage, p.error) for p in result.points if p.method == method)
        if rows:
            mu, coverage, error = np.array(rows).T
            entries[label] = axes.errorbar(mu, coverage, error, fmt=form, color=colour, ms=6)
    cl = result.provenance.settings.cl
    entries[f"Nominal, {cl:.10g}"] = axes.axhline(cl, **style.THRESHOLD)
    lowest = min([cl, *(point.coverage - point.error for point in result.points)])
    axes.margins(x=0.05)
    axes.set_ylim(lowest - 0.6 * (1 - lowest), 1 + 0.1 * (1 - lowest))
    style.legend(axes, entries, "lower left")
    return figure
