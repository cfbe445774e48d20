"""What all figures share: colours, labels that keep names as text, legends and bands."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from numpy.typing import ArrayLike

from sdsearch.files import printable
from sdsearch.manifest import Axis, Presentation
from sdsearch.present import wording
from sdsearch.present.built import built
from sdsearch.present.figures.canvas import StyledFigure, entitle, new_figure
from sdsearch.present.labels import checked_label
from sdsearch.present.series import coordinates, difference
from sdsearch.results.base import Result

GREEN, YELLOW = "#3fc23f", "#ffdf33"
BLUE, ORANGE, RED, GREY, PURPLE = "#3f90da", "#ffa90e", "#bd1f01", "#717581", "#832db6"
OVERLAY = "#1238b8"
PALETTE = (BLUE, ORANGE, "#94a4a2", PURPLE, "#a96b59", "#92dadd", "#e76300", "#b9ac70", GREY)
SOLID: dict[str, Any] = {"color": "black", "linestyle": "-"}
DASHED: dict[str, Any] = {"color": "black", "linestyle": "--"}
THRESHOLD: dict[str, Any] = {"color": RED, "linewidth": 1.2}
POINTS: dict[str, Any] = {"color": "black", "fmt": "o", "markersize": 4, "elinewidth": 1.2}

LONGEST_CAPTION = 240
LEGEND_ROW = 0.052
"""The share of the axes' height that one row of the legend takes."""
Entries = dict[str, Any]
"""A legend: each label's handle."""


def plain(text: str, most: int = 60) -> str:
    """User text for a label: never mathtext, and shortened in the middle if it is long."""
    text = printable(text)
    if len(text) > most:
        text = f"{text[: most // 2]}…{text[-((most - 1) // 2) :]}"
    return text.replace("$", r"\$")


def parameter_label(name: str) -> str:
    return "μ" if name == "mu" else plain(name, 30)


def poi_label(results: Sequence[Result]) -> str:
    return parameter_label(wording.poi(results))


def label_of(name: str, presentation: Presentation, most: int = 28) -> str:
    """The config's label for a name, or else the name as plain text."""
    label = presentation.labels.get(name)
    return plain(name, most) if label is None else checked_label(label)


def colours(names: Sequence[str], presentation: Presentation) -> dict[str, str]:
    """The config's colour for each sample, or else the next of the palette that it left free."""
    taken = presentation.colours.values()
    free = itertools.cycle([colour for colour in PALETTE if colour not in taken] or PALETTE)
    return {name: presentation.colours.get(name) or next(free) for name in names}


def axis_label(axis: Axis) -> str:
    return checked_label(wording.with_unit(axis.label, axis.unit))


def coordinate_label(label: str, unit: str | None, result: Result) -> str:
    """The axis of a coordinate, or of a difference such as m1-m2, with the config's labels."""
    known = built(result)
    labels = {name: axis.label for name, axis in known.coordinates.items()}
    stated = known.presentation.labels
    labels |= {name: stated[name] for name in coordinates(result) if name in stated}
    if "mass" in stated:
        labels.setdefault(wording.MASS, stated["mass"])
    names = [label] if label in coordinates(result) else difference(label, result) or [label]
    text = " − ".join(checked_label(labels[n]) if n in labels else plain(n) for n in names)
    return wording.with_unit(text, plain(wording.unit_of(label, unit, result)))


def heading(result: Result) -> str:
    """The name of one result, and all that sets it apart."""
    return f"{plain(wording.name(result), 40)}: {plain(wording.in_full(result), LONGEST_CAPTION)}"


def panel(
    title: str, xlabel: str, ylabel: str, about: Result | Presentation
) -> tuple[StyledFigure, Axes]:
    figure = new_figure(about)
    axes = figure.add_subplot()
    axes.set(xlabel=xlabel, ylabel=ylabel)
    entitle(axes, title)
    return figure, axes


def result_panel(result: Result, xlabel: str, ylabel: str) -> tuple[StyledFigure, Axes]:
    return panel(heading(result), xlabel, ylabel, result)


def legend(axes: Axes, entries: Entries, loc: Any = "upper right", **options: Any) -> None:
    labels = [f" {label}" if label.startswith("_") else label for label in entries]
    axes.legend(list(entries.values()), labels, loc=loc, **options)


def line(axes: Axes, x: ArrayLike, y: ArrayLike | Sequence[float | None], **style: Any) -> Artist:
    """None in `y` leaves a gap."""
    return axes.plot(x, np.array(y, dtype=float), **style)[0]


def make_room(axes: Axes, *series: ArrayLike, share: float = 0.7, log: bool = False) -> None:
    """Scale the y axis so that the data fill its lower `share`, leaving the rest for a legend."""
    numbers = np.concatenate([np.array(values, dtype=float).ravel() for values in series])
    numbers = numbers[np.isfinite(numbers)]
    positive = numbers[numbers > 0] if (numbers > 0).any() else np.ones(1)
    if log:
        low = positive.min() / 2
        axes.set(yscale="log", ylim=(low, low * (positive.max() / low) ** (1 / share)))
    else:
        low = numbers.min(initial=0)
        axes.set_ylim(low, low + (positive.max() - low) / share)


def bands(axes: Axes, x: ArrayLike, expected: ArrayLike) -> Entries:
    """Five expected curves as a dashed median in green and yellow bands."""
    curves = np.array(expected, dtype=float)
    if np.isnan(curves).all():
        return {}
    axes.fill_between(x, curves[0], curves[4], color=YELLOW, linewidth=0)
    axes.fill_between(x, curves[1], curves[3], color=GREEN, linewidth=0)
    line(axes, x, curves[2], **DASHED)
    return band_entries()


def band_entries() -> Entries:
    return {
        "Expected median": Line2D([], [], **DASHED),
        "Expected ±1σ": Patch(color=GREEN),
        "Expected ±2σ": Patch(color=YELLOW),
    }


def stack(
    axes: Axes,
    edges: ArrayLike,
    samples: dict[str, np.ndarray],
    colours: dict[str, str],
    presentation: Presentation,
) -> Entries:
    """The samples, from the bottom up. Negative yields are stacked downward from zero."""
    entries, above, below = {}, 0.0, 0.0
    for name, values in samples.items():
        look: Any = {"fill": True, "color": colours[name], "linewidth": 0}
        up, down = above + values.clip(min=0), below + values.clip(max=0)
        label = label_of(name, presentation)
        entries[label] = axes.stairs(up, edges, baseline=above, **look)
        if (values < 0).any():
            axes.stairs(down, edges, baseline=below, **look)
        above, below = up, down
    return dict(reversed(entries.items()))


def poisson_errors(counts: ArrayLike) -> np.ndarray:
    """The distances from each count to the ends of its central 68% Garwood interval."""
    from scipy.special import gammaincinv, ndtr

    n = np.asarray(counts, dtype=float)
    low = np.where(n > 0, gammaincinv(n, ndtr(-1)), 0)
    return np.array([n - low, gammaincinv(n + 1, ndtr(1)) - n])
