"""The distributions that the workspaces were built from."""

import math
from collections.abc import Sequence
from typing import TypeVar

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sdsearch.errors import UsageError
from sdsearch.manifest import Presentation
from sdsearch.present import wording
from sdsearch.present.figures import style
from sdsearch.present.figures.canvas import styled
from sdsearch.present.figures.style import RED, Entries, line, plain
from sdsearch.present.labels import checked_label
from sdsearch.templates import SignalCurve, SignalValues, Spectrum

S = TypeVar("S", SignalCurve, SignalValues)
_DECADES = 7


@styled
def plot_densities(
    spectrum: Spectrum,
    mass: float | None = None,
    blind: bool = False,
    unit: str | None = None,
    *,
    sampled: bool = False,
    presentation: Presentation | None = None,
    note: str = "",
) -> Figure:
    """The backgrounds' densities, their sum, a signal, and the data unless `blind`.

    Args:
        spectrum: One of the `spectra` of `sdsearch.templates.read_templates`.
        mass: Of the signal. The default is the middle one.
        blind: Leave the data out.
        unit: Of the mass. The default is GeV.
        sampled: The build drew the data, so they are labelled as pseudo-data.
        presentation: The labels, colours and order, from the manifest.
        note: Added to the caption.

    Example:
        >>> from pathlib import Path
        >>> from sdsearch.templates import read_templates
        >>> (spectrum,) = read_templates(Path("workspaces")).spectra
        >>> figure = sdsearch.plots.plot_densities(spectrum, mass=1000)
    """
    if not spectrum.background_curves:
        raise UsageError(f"{spectrum.name}: no process has a shape. Use plot_templates.")
    look = presentation or Presentation()
    figure, axes, entries, heights = _panel(spectrum, "Densities", blind, sampled, note, look)
    curves = list(spectrum.background_curves.values())
    if len(curves) == len(spectrum.backgrounds):
        total = np.sum([curve.y for curve in curves], axis=0)
        entries["Total background"] = line(axes, curves[0].x, total, color="k", lw=1.2, zorder=3)
    for name, colour in style.colours(list(spectrum.backgrounds), look).items():
        if curve := spectrum.background_curves.get(name):
            entries[style.label_of(name, look)] = line(
                axes, curve.x, curve.y, color=colour, ls="--", lw=2.2
            )
    if signal := _chosen(spectrum.signal_curves, mass):
        entries[_signal_label(signal.mass, unit)] = line(axes, signal.x, signal.y, color=RED)
    _finish(axes, entries, heights, max(max(curve.y) for curve in curves))
    return figure


@styled
def plot_templates(
    spectrum: Spectrum,
    mass: float | None = None,
    blind: bool = False,
    unit: str | None = None,
    *,
    sampled: bool = False,
    presentation: Presentation | None = None,
    note: str = "",
) -> Figure:
    """The stacked background templates, a signal, and the data unless `blind`.

    The arguments are those of `plot_densities`.

    Example:
        >>> from pathlib import Path
        >>> from sdsearch.templates import read_templates
        >>> (spectrum,) = read_templates(Path("workspaces")).spectra
        >>> figure = sdsearch.plots.plot_templates(spectrum, mass=1000)
    """
    look = presentation or Presentation()
    figure, axes, entries, heights = _panel(spectrum, "Templates", blind, sampled, note, look)
    widths = np.diff(spectrum.edges)
    densities = {name: np.array(values) / widths for name, values in spectrum.backgrounds.items()}
    unlisted = sorted(densities.keys() - set(look.order), key=lambda n: (densities[n].sum(), n))
    ordered = {name: densities[name] for name in [*unlisted, *look.order] if name in densities}
    entries |= style.stack(
        axes, spectrum.edges, ordered, style.colours(list(densities), look), look
    )
    if signal := _chosen(spectrum.signals, mass):
        outline = axes.stairs(signal.values / widths, spectrum.edges, color=RED, linewidth=2)
        entries[_signal_label(signal.mass, unit)] = outline
    # The axis reaches low enough to show the lowest layer of the stack, and the signal.
    peaks = [values.max() for values in ordered.values()][:1]
    if signal:
        peaks.append((signal.values / widths).max())
    _finish(axes, entries, np.append(heights, peaks), max([heights.max(), *peaks]))
    return figure


def _chosen(signals: Sequence[S], mass: float | None) -> S | None:
    if mass is None:
        return signals[len(signals) // 2] if signals else None
    return next((signal for signal in signals if signal.mass == mass), None)


def _signal_label(mass: float | None, unit: str | None) -> str:
    unit = "GeV" if unit is None else unit
    return "Signal" if mass is None else plain(f"Signal, {mass:g} {unit}".strip())


def _panel(
    spectrum: Spectrum, title: str, blind: bool, sampled: bool, note: str, look: Presentation
) -> tuple[Figure, Axes, Entries, np.ndarray]:
    """Axes with the data on them, and the heights that they must show."""
    axis, edges = spectrum.axis, np.array(spectrum.edges)
    xlabel = style.axis_label(axis)
    title = f"{title}: {plain(spectrum.name)}{' (blind)' if blind else ''}"
    title += f", {plain(note)}" if note else ""
    figure, axes = style.panel(
        title, xlabel, f"Events / {checked_label(axis.unit) or 'unit'}", look
    )
    if edges[0] > 0 and edges[-1] > 20 * edges[0]:
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.set_xticks([m * 10.0**e for e in range(-9, 10) for m in (1, 2, 5)])
    axes.set_xlim(edges[0], edges[-1])
    widths = np.diff(edges)
    entries: Entries = {}
    heights = sum(map(np.array, spectrum.backgrounds.values()), 0 * widths) / widths
    data = np.array(spectrum.data, dtype=float)
    if not blind and (seen := data > 0).any():
        centres, errors = (edges[1:] + edges[:-1]) / 2, style.poisson_errors(data[seen])
        density = data[seen] / widths[seen]
        entries[wording.DATA["sampled"] if sampled else "Data"] = axes.errorbar(
            centres[seen], density, errors / widths[seen], zorder=4, **style.POINTS
        )
        heights = np.concatenate([heights, density, density + errors[1] / widths[seen]])
        if (empty := centres[data == 0]).size:
            marks = {"ls": "", "marker": "v", "ms": 4, "color": "black", "zorder": 4}
            place = axes.get_xaxis_transform()
            entries["No events"] = line(axes, empty, 0 * empty + 0.03, transform=place, **marks)
    return figure, axes, entries, heights


def _finish(axes: Axes, entries: Entries, heights: np.ndarray, peak: float) -> None:
    shown = np.append(heights[heights > peak / 10**_DECADES], peak)
    columns = 1 if len(entries) < 4 else 2
    share = max(0.5, 0.95 - style.LEGEND_ROW * math.ceil(len(entries) / columns))
    style.make_room(axes, shown, [shown.min() / 3], share=share, log=True)
    style.legend(axes, entries, ncols=columns, fontsize=11)
