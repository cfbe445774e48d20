"""Data and model, before and after the fit."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

from sdsearch.errors import UsageError
from sdsearch.present import wording
from sdsearch.present.figures import style
from sdsearch.present.figures.spectra import stack
from sdsearch.present.figures.style import GREY, PALETTE, plain, styled
from sdsearch.results.diagnostics import FitResult, Yields

MOST_CHANNEL_LABELS = 60
_OTHERS = "Other samples"


@styled
def plot_yields(result: FitResult, postfit: bool = True, channel: str | None = None) -> Figure:
    """The data over the stacked model, with their ratio: all bins in a row, or one channel's."""
    channels = [c for c in result.channels if channel in (None, c.name)]
    if not channels:
        raise UsageError(f"{result.name} has no channel called {channel!r}.")
    parts = [c.postfit if postfit else c.prefit for c in channels]
    data = np.concatenate([c.data for c in channels])
    total, error = np.hstack([[part.total, part.error] for part in parts])
    edges, names = np.arange(len(data) + 1.0) - 0.5, _leading_samples(result)
    figure = style.StyledFigure(
        figsize=(min(16, max(8, 0.22 * len(data))), 7.5), layout="constrained"
    )
    top, ratio = figure.subplots(2, sharex=True, height_ratios=[3, 1])
    style.entitle(top, f"{style.heading(result)}, {'post' if postfit else 'pre'}-fit")
    samples = stack(top, list(edges), _merged(parts, names), [*names, _OTHERS])
    hatching = {"fill": False, "hatch": "////", "edgecolor": "#404040", "linewidth": 0}
    band = top.stairs(total + error, edges, baseline=total - error, **hatching)
    bars, bins = style.poisson_errors(data), np.arange(len(data))
    points = top.errorbar(bins, data, bars, **style.POINTS)
    entries = {wording.points_label(result): points, "Uncertainty": band}
    style.legend(top, entries | samples, "upper center", ncols=3, fontsize=11)
    visible = np.maximum(np.r_[total, data + bars[1], data[data > 0]], 1e-2)
    log = visible.max() > 30 * visible.min()
    style.make_room(top, visible, [visible.min() / 10] if log else total + error, log=log)
    top.set(ylabel="Events per bin", xlim=edges[[0, -1]])
    model = np.where(total > 0, total, np.nan)
    spread = np.nan_to_num(error / model)
    ratio.stairs(1 + spread, edges, baseline=1 - spread, **hatching)
    ratio.axhline(1, color=GREY, linewidth=1)
    ratio.errorbar(bins, data / model, bars / model, **style.POINTS)
    reach = 1.2 * np.nanmax(np.abs(data / model - 1) + bars[0] / model, initial=0.05)
    ratio.set_ylim(max(-0.1, 1 - reach), 1 + min(reach, 4))
    ratio.set_ylabel("Data / model", fontsize=13, loc="center")
    _mark_channels(top, ratio, {c.name: len(c.data) for c in channels})
    return figure


def _leading_samples(result: FitResult) -> list[str]:
    """The samples with the largest share of any channel, the same before and after the fit."""
    shares: dict[str, float] = {}
    for channel in result.channels:
        for yields in (channel.prefit, channel.postfit):
            total = abs(sum(yields.total)) or 1
            for name, values in yields.samples.items():
                shares[name] = max(shares.get(name, 0), sum(values) / total)
    most = len(PALETTE) if len(shares) == len(PALETTE) else len(PALETTE) - 1
    leading = sorted(shares, key=lambda name: -shares[name])[:most]
    return [name for name in shares if name in leading]


def _merged(parts: list[Yields], names: list[str]) -> dict[str, np.ndarray]:
    merged: dict[str, np.ndarray] = {}
    starts = np.cumsum([0, *(len(part.total) for part in parts)])
    for start, part in zip(starts, parts, strict=False):
        for name, values in part.samples.items():
            row = merged.setdefault(name if name in names else _OTHERS, np.zeros(starts[-1]))
            row[start : start + len(values)] += values
    return merged


def _mark_channels(top: Axes, ratio: Axes, sizes: dict[str, int]) -> None:
    ratio.xaxis.set_minor_locator(NullLocator())
    counts = np.array(list(sizes.values()))
    if len(sizes) == 1:
        ratio.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        ratio.set_xlabel(f"Bin of {plain(next(iter(sizes)))}")
        return
    ends, step = np.cumsum(counts) - 0.5, math.ceil(len(sizes) / MOST_CHANNEL_LABELS)
    for axes, height in ((top, 0.72), (ratio, 1)):
        axes.vlines(ends[:-1], 0, height, GREY, ":", lw=1, transform=axes.get_xaxis_transform())
        axes.tick_params(axis="x", length=0)
    labels = [plain(name, 30) for name in sizes][::step]
    crowded = max(map(len, labels)) > 70 * counts.min() / counts.sum()
    turned: Any = {"rotation": 40, "ha": "right", "rotation_mode": "anchor", "fontsize": 11}
    ratio.set_xticks((ends - counts / 2)[::step], labels, **(turned if crowded else {}))
