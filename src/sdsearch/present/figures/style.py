"""mplhep's style without touching the caller's rcParams, and what all figures share."""

import functools
import textwrap
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from io import BytesIO
from typing import Any, ParamSpec

import matplotlib as mpl
import mplhep
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from numpy.typing import ArrayLike

from sdsearch.files import printable
from sdsearch.present import wording
from sdsearch.results.base import Result

GREEN, YELLOW = "#3fc23f", "#ffdf33"
BLUE, ORANGE, RED, GREY, PURPLE = "#3f90da", "#ffa90e", "#bd1f01", "#717581", "#832db6"
OVERLAY = "#1238b8"
PALETTE = (BLUE, ORANGE, "#94a4a2", PURPLE, "#a96b59", "#92dadd", "#e76300", "#b9ac70", GREY)
SOLID: dict[str, Any] = {"color": "black", "linestyle": "-"}
DASHED: dict[str, Any] = {"color": "black", "linestyle": "--"}
THRESHOLD: dict[str, Any] = {"color": RED, "linewidth": 1.2}
POINTS: dict[str, Any] = {"color": "black", "fmt": "o", "markersize": 4, "elinewidth": 1.2}

_RC: Any = {
    **mplhep.style.ATLAS,
    "font.family": ["TeX Gyre Heros", "DejaVu Sans"],
    "font.size": 13,
    "text.usetex": False,
    "text.parse_math": True,
    "mathtext.default": "regular",
    "axes.labelsize": 16,
    "axes.labelpad": 6,
    "axes.titlesize": 13,
    "axes.autolimit_mode": "data",
    "axes.unicode_minus": True,
    "axes.formatter.limits": (-4, 5),
    "axes.formatter.use_mathtext": False,
    "axes.formatter.useoffset": False,
    "xtick.labelsize": 14,
    "ytick.labelsize": 14,
    "xtick.major.size": 8,
    "ytick.major.size": 8,
    "xtick.minor.size": 4,
    "ytick.minor.size": 4,
    "xtick.major.pad": 6,
    "legend.borderpad": 0.6,
    "figure.subplot.left": 0.13,
    "figure.subplot.right": 0.96,
    "figure.subplot.bottom": 0.12,
    "savefig.dpi": 150,
}

LONGEST_CAPTION = 240

P = ParamSpec("P")
Entries = dict[str, Any]
"""A legend: each label's handle."""


@contextmanager
def _style() -> Iterator[None]:
    with mpl.rc_context(_RC), warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Glyph \d+ .* missing from")
        yield


class StyledFigure(Figure):
    """Ticks and fonts are chosen while drawing, so the style has to hold then too."""

    def draw(self, renderer: Any) -> None:
        with _style():
            super().draw(renderer)

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with _style():
            super().savefig(*args, **kwargs)

    def _repr_png_(self) -> bytes:
        return rendered(self, "png", dpi=100)


def rendered(figure: Figure, suffix: str, dpi: int = 150) -> bytes:
    """The figure as a PDF or PNG file, with no date in it."""
    stream = BytesIO()
    extra: Any = {"metadata": {"CreationDate": None}} if suffix == "pdf" else {}
    figure.savefig(stream, format=suffix, dpi=dpi, **extra)
    return stream.getvalue()


def styled(function: Callable[P, Figure]) -> Callable[P, Figure]:
    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> Figure:
        with _style():
            return function(*args, **kwargs)

    return wrapper


def plain(text: str, most: int = 60) -> str:
    """User text for a label: never mathtext, and shortened in the middle if it is long."""
    text = printable(text)
    if len(text) > most:
        text = f"{text[: most // 2]}…{text[-((most - 1) // 2) :]}"
    return text.replace("$", r"\$")


def poi_label(results: Sequence[Result]) -> str:
    name = wording.poi(results)
    return "μ" if name == "mu" else plain(name, 30)


def coordinate_label(label: str, unit: str | None) -> str:
    return plain(wording.with_unit(label, wording.unit_of(label, unit)))


def heading(result: Result) -> str:
    """The name of one result, and all that sets it apart."""
    return f"{plain(wording.name(result), 40)}: {plain(wording.in_full(result), LONGEST_CAPTION)}"


def panel(title: str, xlabel: str, ylabel: str) -> tuple[Figure, Axes]:
    figure = StyledFigure()
    axes = figure.add_subplot()
    axes.set(xlabel=xlabel, ylabel=ylabel)
    entitle(axes, title)
    return figure, axes


def fitted(title: str, inches: float) -> dict[str, Any]:
    """The text and size of a title that is at most so wide, in smaller type if it is long."""
    size = 13 if len(title) <= 11.5 * inches else 10
    return {"text": textwrap.fill(title, int(150 * inches / size)), "fontsize": size}


def entitle(axes: Axes, title: str) -> None:
    figure: Any = axes.figure
    look = fitted(title, 0.85 * figure.get_figwidth())
    axes.set_title("", loc="left", y=1).set(**look)
    if figure.get_layout_engine() is None:
        figure.subplots_adjust(top=0.94 - 0.024 * look["text"].count("\n"))


def entitle_figure(figure: Figure, title: str) -> None:
    figure.suptitle("", x=0.02, ha="left").set(**fitted(title, 0.96 * figure.get_figwidth()))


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


def poisson_errors(counts: ArrayLike) -> np.ndarray:
    """The distances from each count to the ends of its central 68% Garwood interval."""
    from scipy.special import gammaincinv, ndtr

    n = np.asarray(counts, dtype=float)
    low = np.where(n > 0, gammaincinv(n, ndtr(-1)), 0)
    return np.array([n - low, gammaincinv(n + 1, ndtr(1)) - n])
