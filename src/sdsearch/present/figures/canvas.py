"""A figure in mplhep's style, with its caption and label. The caller's rcParams stay as set."""

import functools
import inspect
import logging
import textwrap
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any, ParamSpec, get_args, get_origin

import matplotlib as mpl
import mplhep
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

from sdsearch.declaring import validated
from sdsearch.errors import UsageError
from sdsearch.manifest import Presentation
from sdsearch.present.built import built
from sdsearch.present.cross_sections import read_cross_sections
from sdsearch.present.labels import checked_label
from sdsearch.present.series import gathered
from sdsearch.results.base import Result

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

MARGIN, LABEL_HEIGHT = 0.1, 0.3
"""In inches: around the caption, and of the experiment's label above it."""

P = ParamSpec("P")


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
    """Makes a plot function: it draws in the style, and checks and converts its arguments."""
    signature = inspect.signature(function)

    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> Figure:
        try:
            call = signature.bind(*args, **kwargs)
        except TypeError as error:
            takes = ", ".join(signature.parameters)
            raise UsageError(f"{function.__name__}: {error}. It takes {takes}.") from None
        for name, given in call.arguments.items():
            wanted = signature.parameters[name].annotation
            if name in ("result", "results", "compare"):
                is_empty = name == "compare" and not given
                call.arguments[name] = [] if is_empty else _as_annotated(given, wanted, function)
            elif name == "cross_sections" and isinstance(given, str | Path):
                call.arguments[name] = read_cross_sections(given)
            else:
                call.arguments[name] = validated(given, wanted, f"`{name}`")
        with _style():
            figure = function(*call.args, **call.kwargs)
            assert isinstance(figure, StyledFigure)
            _lay_out_top(figure)
            return figure

    return wrapper


def _as_annotated(given: Any, annotation: Any, function: Callable[..., Figure]) -> Any:
    """One result or a list, whichever the plot function takes, of a kind that it can draw."""
    results, takes_several = gathered(given), get_origin(annotation) is Iterable
    kind = get_args(annotation)[0] if takes_several else annotation
    if wrong := [result for result in results if not isinstance(result, kind)]:
        commands = (each.model_fields["command"].default for each in get_args(kind) or [kind])
        raise UsageError(
            f"{function.__name__} draws results of {' or '.join(commands)}, and was given one of "
            f"{wrong[0].command}."
        )
    if not takes_several and results[1:]:
        raise UsageError(
            f"{function.__name__} draws one result, and was given {len(results)}. Call it on each."
        )
    return results if takes_several else results[0]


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
