"""The exclusion contour of a two-parameter scan, and the map of its cross-section limits."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, LogNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke

from sdsearch.errors import UsageError, refuse_if
from sdsearch.present import wording
from sdsearch.present.contours import ScanResult, Surface, boundary_line, surface
from sdsearch.present.cross_sections import CrossSections, limit_curves, point_scales
from sdsearch.present.figures import canvas, style
from sdsearch.present.figures.canvas import styled
from sdsearch.present.figures.curves import caption, compared_title
from sdsearch.present.figures.style import GREEN, GREY, YELLOW, Entries, line
from sdsearch.present.series import UpperLimit
from sdsearch.results.frequentist import CLsResult

MOST_NUMBERED_POINTS = 100
_MARGIN = 0.05
"""Around the points, as a share of their range."""


@styled
def plot_contour(
    results: Iterable[ScanResult],
    compare: Iterable[ScanResult] = (),
    compare_label: str | None = None,
    *,
    labels: Sequence[str] = (),
    unit: str | None = None,
    note: str | None = None,
    boundary: str | None = None,
    cross_sections: CrossSections | None = None,
) -> Figure:
    """Where the limit is 1, or CLs is 1 − CL, in the plane of two coordinates.

    Args:
        results: Of `limits`, `bayes` or `cls` on a patchset, as a list or from `sdsearch.each`.
        compare: Other results, whose contours are drawn over these.
        compare_label: Their name in the legend.
        labels: The two axes. Each is a coordinate, or a difference such as "m1-m2".
        unit: Of both axes.
        note: Replaces the list of the other coordinates in the caption.
        boundary: A kinematic boundary, as a linear equation such as "m2 = m1 - 125".
        cross_sections: Its `theory_uncertainty` gives the ±1σ theory lines. By default they
            follow from the uncertainties that the signal points were built with.

    Example:
        >>> points = sdsearch.each(sdsearch.limits, "b.json", patchset="p.json")  # doctest: +SKIP
        >>> sdsearch.plots.plot_contour(points, labels=["m1", "m1-m2"])  # doctest: +SKIP
    """
    refuse_if(compare_label and not compare, "`compare_label` needs `compare`.")
    results = list(results)
    plane = surface(results, labels, cross_sections)
    figure, axes = _panel("Exclusion", results, plane, unit, note)
    expected = _bands(axes, plane)
    entries = _contours(axes, results, plane) | expected
    if compare:
        others, name = list(compare), style.plain(compare_label or "Other", 28)
        other = surface(others, plane.labels)
        for row, what, dashes in ((0, wording.data_label(*others), "-"), (3, "median", "--")):
            if not np.isnan(other.limits[row]).all():
                look = {"color": style.OVERLAY, "linestyle": dashes}
                entries[f"{name}, {what}"] = _draw(axes, other, other.limits[row], **look)
        canvas.entitle(axes, compared_title(axes, name, others, plane.labels))
    _finish(axes, results, plane, entries | _points(axes, plane), boundary)
    return figure


@styled
def plot_cross_section_map(
    results: Iterable[UpperLimit],
    cross_sections: CrossSections | None = None,
    *,
    labels: Sequence[str] = (),
    unit: str | None = None,
    note: str | None = None,
    boundary: str | None = None,
) -> Figure:
    """The limit on the cross section over the plane of two coordinates, with the contours.

    Args:
        results: Of `limits` or `bayes` on a patchset, as a list or from `sdsearch.each`.
        cross_sections: What turns them into cross sections. The default is those that the signal
            points were built with.
        labels, unit, note, boundary: As for `plot_contour`.

    Example:
        >>> points = sdsearch.each(sdsearch.limits, "b.json", patchset="p.json")  # doctest: +SKIP
        >>> sdsearch.plots.plot_cross_section_map(points)  # doctest: +SKIP
    """
    results = list(results)
    plane, scales = surface(results, labels, cross_sections), point_scales(results, cross_sections)
    limits = limit_curves(results, scales)[0]
    if (known := plane.known(limits)) is None:
        raise UsageError("These points have no cross sections. Give them with --cross-sections.")
    figure, axes = _panel("Limits", results, plane, unit, note)
    # Shading in the logarithm, as the contours are interpolated.
    low, high = np.log([np.nanmin(limits) / 1.01, np.nanmax(limits) * 1.01])
    pale = ListedColormap(colormaps["YlGnBu"](np.linspace(0, 0.65, 40)))
    shades = axes.tricontourf(known, np.log(limits), np.linspace(low, high, pale.N + 1), cmap=pale)
    shades.set_edgecolor("face")
    scale = ScalarMappable(LogNorm(*np.exp([low, high])), pale)
    quantity = cross_sections.quantity if cross_sections else "cross section"
    label = f"Limit on {quantity} ({wording.data_label(*results)})"
    bar = figure.colorbar(scale, ax=axes, pad=0.02, fraction=0.06)
    bar.set_label(
        wording.with_unit(label, cross_sections.unit if cross_sections else "fb"), size=13
    )
    figure.subplots_adjust(right=0.91)
    entries = _contours(axes, results, plane)
    if not np.isnan(plane.limits[3]).all():
        entries["Expected median"] = _draw(axes, plane, plane.limits[3], **style.DASHED)
    look: Any = {"fontsize": 8, "ha": "center", "va": "center", "zorder": 5}
    for x, y, limit in zip(plane.mesh.x, plane.mesh.y, limits, strict=True):
        if len(results) <= MOST_NUMBERED_POINTS and limit > 0:
            number = axes.text(x, y, f"{float(f'{limit:.2g}'):g}", **look)
            number.set_path_effects([withStroke(linewidth=2, foreground="white")])
    _finish(axes, results, plane, entries, boundary)
    return figure


def _panel(
    what: str, results: Sequence[ScanResult], plane: Surface, unit: str | None, note: str | None
) -> tuple[Figure, Axes]:
    first, noted = results[0], f"{wording.method(results)}; {note}"
    about = style.plain(noted, style.LONGEST_CAPTION) if note else caption(results, plane.labels)
    x, y = (style.coordinate_label(label, unit, first) for label in plane.labels)
    return style.panel(f"{what} at {wording.level(first)}: {about}", x, y, first)


def _draw(axes: Axes, plane: Surface, row: np.ndarray, **look: Any) -> Line2D:
    """A contour. Returns its handle for the legend."""
    look.setdefault("linewidth", 2)
    for piece in plane.lines(row):
        axes.plot(*piece.T, **look)
    return Line2D([], [], **look)


def _contours(axes: Axes, results: Sequence[ScanResult], plane: Surface) -> Entries:
    """The contour on the data, between its theory lines."""
    label = wording.data_label(*results)
    entries = {label: _draw(axes, plane, plane.limits[0], **style.SOLID)}
    estimated = ", estimated" * isinstance(results[0], CLsResult)
    for row in [] if np.isnan(plane.theory).all() else plane.theory:
        handle = _draw(axes, plane, row, color="black", linestyle=":", linewidth=1.3)
        entries[f"{label} ±1σ theory{estimated}"] = handle
    return entries


def _bands(axes: Axes, plane: Surface) -> Entries:
    """Each edge excludes a part of what the one before does, so they are painted in turn."""
    edges = plane.limits[1:]
    if np.isnan(edges[2]).all():
        return {}
    outer, inner = plane.known(*edges), plane.known(*edges[1:4])
    layers = [(outer, 0, YELLOW), (inner, 1, GREEN), (inner, 3, "w"), (outer, 3, YELLOW)]
    for known, edge, colour in [*layers, (outer, 4, "w")]:
        if known:
            axes.tricontourf(known, edges[edge], levels=[-1e3, 0], colors=[colour])
    _draw(axes, plane, edges[2], **style.DASHED)
    return style.band_entries()


def _points(axes: Axes, plane: Surface) -> Entries:
    """The tested points, and their outline, beyond which nothing is known."""
    mesh, excluded = plane.mesh, plane.limits[0] < 0
    triangle, side = np.nonzero(mesh.neighbors == -1)
    ends = [mesh.triangles[triangle, side], mesh.triangles[triangle, (side + 1) % 3]]
    outline = axes.plot(mesh.x[ends], mesh.y[ends], color=GREY, linewidth=0.7)[0]
    entries: Entries = {}
    for label, chosen, face in (("Excluded", excluded, GREY), ("Not excluded", ~excluded, "w")):
        marks = {"linestyle": "", "marker": "o", "ms": 4, "color": GREY, "mfc": face}
        entries[f"{label} point"] = line(axes, mesh.x[chosen], mesh.y[chosen], **marks)
    return entries | {"Edge of the scan": outline}


def _range(numbers: np.ndarray) -> np.ndarray:
    return np.array([numbers.min(), numbers.max()]) + _MARGIN * np.ptp(numbers) * np.array([-1, 1])


def _finish(
    axes: Axes,
    results: Sequence[ScanResult],
    plane: Surface,
    entries: Entries,
    boundary: str | None,
) -> None:
    """Draw the boundary, set the ranges, and put the legend above everything."""
    shown = np.array([plane.mesh.x, plane.mesh.y])
    if boundary and (equation := boundary_line(boundary, results, plane.mesh)) is not None:
        # In units of the points' range, the line is normal · point + c = 0.
        (*slopes, c), size = equation, np.ptp(shown, axis=1)
        normal = slopes * size
        distances = (slopes @ shown + c) / np.hypot(*normal)
        normal, nearest = normal / np.hypot(*normal), np.abs(distances).argmin()
        foot = shown[:, nearest] - distances[nearest] * normal * size
        shown = np.column_stack([shown, foot])
        x, y = foot[:, None] + np.outer(size * [-normal[1], normal[0]], np.linspace(-3, 3, 2000))
        # It ends a little above the points, to keep out of the legend.
        y[y > _range(shown[1])[1]] = np.nan
        look = {"color": style.PURPLE, "linestyle": "-.", "linewidth": 1.4}
        entries = entries | {style.plain(boundary, 34): line(axes, x, y, **look)}
    low, high = _range(shown[1])
    share = 0.96 - 0.056 * -(-len(entries) // 2)
    axes.set(xlim=_range(shown[0]), ylim=(low, low + (high - low) / share))
    style.legend(axes, entries, "upper left", ncols=2, fontsize=12, columnspacing=1.2)
