"""The exclusion contour of a two-parameter scan."""

from collections.abc import Iterable, Sequence
from statistics import NormalDist

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.tri import Triangulation

from sdsearch.errors import UsageError
from sdsearch.present import wording
from sdsearch.present.cross_sections import limit_curves
from sdsearch.present.figures import style
from sdsearch.present.figures.curves import caption, compared_title
from sdsearch.present.figures.style import GREEN, GREY, YELLOW, Entries, line, styled
from sdsearch.present.series import UpperLimit, axes_of, gathered, values
from sdsearch.present.slices import dimension
from sdsearch.results.frequentist import CLsResult


def margins(result: UpperLimit | CLsResult) -> np.ndarray:
    """Six numbers, observed and then expected, that are negative where the point is excluded.

    For a limit this is its logarithm. For CLs it is minus the logarithm of the two-sided
    significance over its critical value, which is the same number for an asymptotic median.
    """
    if not isinstance(result, CLsResult):
        return np.log(limit_curves([result], [1.0])[:, 0])
    alpha = 1 - result.provenance.settings.cl
    floor = min(1 / result.toys if result.toys else 1e-300, alpha / 2)
    cls = np.clip([result.CLs_obs, *result.CLs_exp, alpha], floor, 0.999)
    significance = np.array([-NormalDist().inv_cdf(value / 2) for value in cls])
    return np.log(significance[-1] / significance[:-1])


@styled
def plot_contour(
    results: Iterable[UpperLimit | CLsResult],
    compare: Iterable[UpperLimit | CLsResult] = (),
    compare_label: str | None = None,
    *,
    labels: Sequence[str] = (),
    unit: str | None = None,
    note: str | None = None,
) -> Figure:
    """Where the limit is 1, or CLs is 1 − CL, in the plane of two coordinates.

    `labels` chooses the coordinates and their order, and `note` replaces the list of the others.
    """
    results = gathered(results)
    labels, first = axes_of(results, 2, labels), results[0]
    mesh, z = _surface(results, labels)
    x, y = mesh.x, mesh.y
    about = (
        style.plain(f"{wording.method(results)}; {note}", style.LONGEST_CAPTION)
        if note
        else caption(results, labels)
    )
    title = f"Exclusion at {wording.level(first)}: {about}"
    figure, axes = style.panel(
        title,
        style.coordinate_label(labels[0], unit, first),
        style.coordinate_label(labels[1], unit, first),
        first,
    )
    entries: Entries = {wording.data_label(*results): Line2D([], [], **style.SOLID)}
    entries |= _bands(axes, mesh, z[1:])
    _contour(axes, mesh, z[0], "solid")
    if compare:
        others, name = gathered(compare), style.plain(compare_label or "Other", 28)
        other_mesh, other_z = _surface(others, axes_of(others, 2, labels))
        for row, what, dashes in (
            (0, wording.data_label(*others), "solid"),
            (3, "median", "dashed"),
        ):
            if _contour(axes, other_mesh, other_z[row], dashes, style.OVERLAY):
                entries[f"{name}, {what}"] = Line2D([], [], color=style.OVERLAY, ls=dashes)
        style.entitle(axes, compared_title(axes, name, others, labels))
    entries |= _scan(axes, mesh, z[0] < 0)
    axes.set_xlim(x.min() - 0.03 * np.ptp(x), x.max() + 0.03 * np.ptp(x))
    axes.set_ylim(y.min() - 0.03 * np.ptp(y), y.max() + 0.4 * np.ptp(y))
    style.legend(axes, entries, "upper left", ncols=2)
    return figure


def _surface(
    results: Sequence[UpperLimit | CLsResult], labels: Sequence[str]
) -> tuple[Triangulation, np.ndarray]:
    if dimension(results, labels) < 2:
        raise UsageError("The points lie on a line, so they have no contour. Use plot_limits.")
    x, y = (np.array(values(results, label)) for label in labels)
    triangles = Triangulation(x / np.ptp(x), y / np.ptp(y)).triangles
    return Triangulation(x, y, triangles), np.array([margins(r) for r in results]).T


def _known(mesh: Triangulation, *rows: np.ndarray) -> Triangulation | None:
    """The triangles on whose corners all the rows have values."""
    unknown = np.isnan(np.sum(rows, axis=0)[mesh.triangles].sum(axis=1))
    return None if unknown.all() else Triangulation(mesh.x, mesh.y, mesh.triangles, unknown)


def _contour(
    axes: Axes, mesh: Triangulation, z: np.ndarray, linestyle: str, colour: str = "black"
) -> bool:
    if (known := _known(mesh, z)) and np.nanmin(z) < 0 < np.nanmax(z):
        axes.tricontour(known, z, levels=[0], colors=colour, linestyles=linestyle, linewidths=2)
        return True
    return False


def _bands(axes: Axes, mesh: Triangulation, z: np.ndarray) -> Entries:
    """Each edge excludes a part of what the one before does, so they are painted in turn."""
    if np.isnan(z[2]).all():
        return {}
    outer, inner = _known(mesh, *z), _known(mesh, *z[1:4])
    layers = [(outer, 0, YELLOW), (inner, 1, GREEN), (inner, 3, "w"), (outer, 3, YELLOW)]
    for known, edge, colour in [*layers, (outer, 4, "w")]:
        if known:
            axes.tricontourf(known, z[edge], levels=[-1e3, 0], colors=[colour])
    _contour(axes, mesh, z[2], "dashed")
    return style.band_entries()


def _scan(axes: Axes, mesh: Triangulation, excluded: np.ndarray) -> Entries:
    """The tested points, and their outline, beyond which nothing is known."""
    triangle, side = np.nonzero(mesh.neighbors == -1)
    ends = [mesh.triangles[triangle, side], mesh.triangles[triangle, (side + 1) % 3]]
    outline = axes.plot(mesh.x[ends], mesh.y[ends], color=GREY, linewidth=0.7)[0]
    entries: Entries = {}
    for label, chosen, face in (("Excluded", excluded, GREY), ("Not excluded", ~excluded, "w")):
        marks = {"linestyle": "", "marker": "o", "ms": 4, "color": GREY, "mfc": face}
        entries[f"{label} point"] = line(axes, mesh.x[chosen], mesh.y[chosen], **marks)
    return entries | {"Edge of the scan": outline}
