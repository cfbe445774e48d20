"""Figures about one Bayesian limit."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sdsearch.errors import UsageError
from sdsearch.present import wording
from sdsearch.present.figures import canvas, style
from sdsearch.present.figures.canvas import styled
from sdsearch.present.figures.style import BLUE, GREEN, YELLOW
from sdsearch.results.base import Histogram
from sdsearch.results.bayes import BayesResult

MOST_CORNER_PARAMETERS = 6


def _fill(axes: Axes, histogram: Histogram, low: float, high: float, colour: str) -> object:
    """The area under a histogram between two values, which need not be bin edges."""
    edges = np.clip(histogram.edges, low, high)
    return axes.stairs(histogram.values, edges, fill=True, color=colour, linewidth=0)


@styled
def plot_posterior(result: BayesResult) -> Figure:
    """The POI's marginal posterior, with its credible interval.

    Example:
        >>> result = sdsearch.bayes("workspaces/mass_1000.json", toys=0, precision=0.05)
        >>> figure = sdsearch.plots.plot_posterior(result)
    """
    poi, posterior = style.poi_label([result]), result.posterior
    figure, axes = style.result_panel(result, poi, f"Posterior density per unit {poi}")
    interval = _fill(axes, posterior, 0, result.observed, "#a9cdef")
    outline = axes.stairs(posterior.values, posterior.edges, color="black", linewidth=1.8)
    axes.axvline(result.observed, ymax=0.5, **style.THRESHOLD)
    style.make_room(axes, posterior.values, share=0.8)
    verdict = f"{wording.level(result)}: {poi} < {result.observed:#.3g}".rstrip(".")
    name = "Posterior"
    if wording.is_median(result):
        name, verdict = "Posterior for the expected counts", f"Median limit at {verdict}"
    style.legend(axes, {name: outline, verdict: interval})
    return figure


@styled
def plot_toy_limits(result: BayesResult) -> Figure:
    """The distribution of the Bayesian limit over background toys.

    Example:
        >>> result = sdsearch.bayes("workspaces/mass_1000.json", toys=200, precision=0.05)
        >>> figure = sdsearch.plots.plot_toy_limits(result)
    """
    limits = result.toy_limits
    if limits is None or result.expected is None:
        raise UsageError(f"{result.name}: the expected band was skipped. Run without --toys 0.")
    xlabel = f"Upper limit on {style.poi_label([result])} at {wording.level(result)}"
    figure, axes = style.result_panel(result, xlabel, "Background toys per bin")
    for sigma, colour in ((2, YELLOW), (1, GREEN)):
        low, high = result.expected[2 - sigma], result.expected[2 + sigma]
        if low is not None and high is not None:
            _fill(axes, limits, low, high, colour)
    axes.stairs(limits.values, limits.edges, color="black", linewidth=1.2)
    if result.expected[2] is not None:
        axes.axvline(result.expected[2], ymax=0.75, **style.DASHED)
    observed = axes.axvline(result.observed, ymax=0.75, **style.SOLID)
    axes.margins(x=0.03)
    style.make_room(axes, limits.values)
    style.legend(axes, {wording.data_label(result): observed} | style.band_entries())
    return figure


@styled
def plot_corner(result: BayesResult) -> Figure:
    """Marginal posteriors, and for each pair the regions that hold 68% and 95% of the draws.

    Example:
        >>> result = sdsearch.bayes("workspaces/mass_1000.json", toys=0, precision=0.05)
        >>> figure = sdsearch.plots.plot_corner(result)
    """
    names = result.corner.names[:MOST_CORNER_PARAMETERS]
    draws = np.array(result.corner.samples).T
    edges = [np.histogram_bin_edges(row, 24) for row in draws]
    size = max(6.5, 1.4 + 1.7 * len(names))
    figure = canvas.new_figure(result, figsize=(size, size))
    margins = {"left": 1.05 / size, "bottom": 0.9 / size, "right": 0.98}
    grid = figure.add_gridspec(len(names), len(names), wspace=0.07, hspace=0.07, **margins)
    labels = [style.poi_label([result]) if n == result.poi else style.plain(n, 22) for n in names]
    for row, column in np.argwhere(np.tri(len(names))).tolist():
        axes = figure.add_subplot(grid[row, column])
        axes.minorticks_off()
        axes.locator_params(nbins=3, prune="both")
        if row == column:
            axes.stairs(*np.histogram(draws[row], edges[row]), color="black", linewidth=1.5)
            axes.set_yticks([])
        else:
            _regions(axes, draws[column], draws[row], [edges[column], edges[row]])
        bottom, left = row == len(names) - 1, column == 0 and row > 0
        axes.set_xlim(edges[column][0], edges[column][-1])
        axes.tick_params(labelsize=11, length=4, labelbottom=bottom, labelleft=left)
        axes.set_xlabel(labels[column] if bottom else "", fontsize=12, loc="center")
        axes.set_ylabel(labels[row] if left else "", fontsize=12, loc="center")
    canvas.entitle_figure(figure, style.heading(result))
    if len(names) > 1:
        figure.text(0.97, 0.86, "Regions hold 68% and 95%", ha="right", va="top")
    figure.align_ylabels()
    return figure


def _regions(axes: Axes, x: np.ndarray, y: np.ndarray, edges: list[np.ndarray]) -> None:
    from scipy.ndimage import gaussian_filter

    counts = np.histogram2d(x, y, edges)[0].T
    density = gaussian_filter(counts, 0.9)
    order = np.argsort(density, axis=None)
    outside = np.cumsum(counts.flat[order]) / counts.sum()
    levels = density.flat[order[np.searchsorted(outside, [0.05, 0.32])]]
    x, y = (np.r_[e[0], (e[1:] + e[:-1]) / 2, e[-1]] for e in edges)
    for level, colour in zip(levels, ("#c5def5", BLUE), strict=True):
        axes.contourf(x, y, np.pad(density, 1, "edge"), [level, 2 * density.max()], colors=[colour])
