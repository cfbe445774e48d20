"""mplhep's style without touching the caller's rcParams, and what all figures share."""

import functools
import itertools
import logging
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
from matplotlib.colors import is_color_like
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.text import Text
from numpy.typing import ArrayLike

from sdsearch.errors import InputError
from sdsearch.files import printable
from sdsearch.manifest import Axis, Presentation
from sdsearch.present import wording
from sdsearch.present.built import built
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
MARGIN, LABEL_HEIGHT = 0.1, 0.3
"""In inches: around the caption, and of the experiment's label above it."""

P = ParamSpec("P")
Entries = dict[str, Any]
"""A legend: each label's handle."""


@contextmanager
def _style() -> Iterator[None]:
    with mpl.rc_context(_RC), warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Glyph \d+ .* missing from")
        # Mathtext logs a warning for each square root, which it then draws from another font.
        logger = logging.getLogger("matplotlib.mathtext")
        logger.addFilter(_is_error)
        try:
            yield
        finally:
            logger.removeFilter(_is_error)


def _is_error(record: logging.LogRecord) -> bool:
    return record.levelno >= logging.ERROR


class StyledFigure(Figure):
    """Ticks and fonts are chosen while drawing, so the style has to hold then too."""

    caption: Text
    """Says which results it shows, and how they were obtained."""
    presentation = Presentation()
    headroom = 0.0
    """Inches to leave between the caption and the axes."""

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
            figure = function(*args, **kwargs)
            assert isinstance(figure, StyledFigure)
            _lay_out_top(figure)
            return figure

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


def label_of(name: str, presentation: Presentation, most: int = 28) -> str:
    """The config's label for a name, or else the name as plain text."""
    label = presentation.labels.get(name)
    return plain(name, most) if label is None else checked_label(label)


def colours(names: Sequence[str], presentation: Presentation) -> dict[str, str]:
    """The config's colour for each sample, or else the next of the palette that it left free."""
    for name, colour in presentation.colours.items():
        if not is_color_like(colour):
            raise InputError(
                f"The colour of {printable(name)}, {colour!r}, is not one that Matplotlib knows. "
                'Write one such as "#3f90da" in the config, and build again.'
            )
    taken = presentation.colours.values()
    free = itertools.cycle([colour for colour in PALETTE if colour not in taken] or PALETTE)
    return {name: presentation.colours.get(name) or next(free) for name in names}


def axis_label(axis: Axis) -> str:
    return checked_label(wording.with_unit(axis.label, axis.unit))


def coordinate_label(label: str, unit: str | None, result: Result) -> str:
    """The axis of a coordinate, or of a difference such as m1-m2, with the config's labels."""
    known = built(result)
    labels = {name: axis.label for name, axis in known.coordinates.items()}
    labels |= {
        name: text
        for name, text in known.presentation.labels.items()
        if name in coordinates(result)
    }
    if "mass" in known.presentation.labels:
        labels.setdefault(wording.MASS, known.presentation.labels["mass"])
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


def new_figure(about: Result | Presentation, **options: Any) -> StyledFigure:
    figure = StyledFigure(**options)
    figure.presentation = about if isinstance(about, Presentation) else built(about).presentation
    return figure


def _wrapped(title: str, inches: float) -> dict[str, Any]:
    """The text and size of a title that is at most so wide, in smaller type if it is long."""
    size = 13 if len(title) <= 11.5 * inches else 10
    return {"text": textwrap.fill(title, int(150 * inches / size)), "fontsize": size}


def entitle(axes: Axes, title: str) -> None:
    """Set the caption, above these axes."""
    figure: Any = axes.figure
    figure.caption = axes.set_title("", loc="left", y=1)
    figure.caption.set(**_wrapped(title, 0.83 * figure.get_figwidth()))


def entitle_figure(figure: StyledFigure, title: str) -> None:
    """Set the caption, across the whole figure."""
    figure.caption = figure.text(0.02, 1, "", va="top", in_layout=False)
    figure.caption.set(**_wrapped(title, 0.96 * figure.get_figwidth()))


def _lay_out_top(figure: StyledFigure) -> None:
    """Write the experiment's label above the caption, and make room for both."""
    look, caption, height = figure.presentation, figure.caption, figure.get_figheight()
    conditions = [f"$\\sqrt{{s}}$ = {look.energy:g} TeV"] if look.energy else []
    conditions += [f"{look.luminosity:g} fb$^{{-1}}$"] if look.luminosity else []
    left, right = (0, 1), (figure.subplotpars.right, 1)
    options: Any = {"textcoords": "offset points", "va": "baseline", "annotation_clip": False}
    options |= {"in_layout": False, "xytext": (0, 7)}
    anchor, axes = caption, figure.axes[0]
    if look.experiment:
        bold: Any = {"fontweight": "bold", "fontstyle": "italic", "fontsize": 19}
        name = axes.annotate(
            checked_label(look.experiment), left, xycoords=anchor, **options, **bold
        )
    if look.status:
        place: Any = ((1, 1), (name, anchor)) if look.experiment else (left, anchor)
        shifted = options | {"xytext": (6 * bool(look.experiment), 7)}
        axes.annotate(
            checked_label(look.status), place[0], xycoords=place[1], fontsize=16, **shifted
        )
    if conditions:
        frame = ("figure fraction", anchor)
        axes.annotate(
            ", ".join(conditions), right, xycoords=frame, ha="right", fontsize=15, **options
        )
    above = MARGIN + LABEL_HEIGHT * bool(look.experiment or look.status or conditions)
    lines = 1 + caption.get_text().count("\n")
    below = above + lines * float(caption.get_fontsize()) * 1.25 / 72 + MARGIN
    on_figure = caption in figure.texts
    if on_figure:
        caption.set_y(1 - above / height)
    engine: Any = figure.get_layout_engine()
    if engine:
        engine.set(rect=(0, 0, 1, 1 - (below if on_figure else above) / height))
    else:
        figure.subplots_adjust(top=1 - (below + figure.headroom) / height)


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
