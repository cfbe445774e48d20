"""The exclusion contour of a two-parameter scan."""

from collections.abc import Sequence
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
from sdsearch.present.figures.curves import caption
from sdsearch.present.figures.style import GREEN, GREY, YELLOW, Entries, line, styled
from sdsearch.present.series import axes_of, values
from sdsearch.present.slices import dimension
from sdsearch.present.tables.summary import UpperLimit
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
    results: Sequence[UpperLimit | CLsResult],
    *,
    labels: Sequence[str] = (),
    unit: str | None = None,
    note: str | None = None,
) -> Figure:
    """Where the limit is 1, or CLs is 1 − CL, in the plane of two coordinates.

    `labels` chooses the coordinates and their order, and `note` replaces the list of the others.
    """
    labels, first = axes_of(results, 2, labels), results[0]
    if dimension(results, labels) < 2:
        raise UsageError("The points lie on a line, so they have no contour. Use plot_limits.")
    x, y = (np.array(values(results, label)) for label in labels)
    triangles = Triangulation(x / np.ptp(x), y / np.ptp(y)).triangles
    mesh, z = Triangulation(x, y, triangles), np.array([margins(r) for r in results]).T
    about = f"{wording.method(first)}; {style.plain(note)}" if note else caption(results, labels)
    title = f"Exclusion at {wording.level(first)}: {about}"
    figure, axes = style.panel(title, *(style.coordinate_label(label, unit) for label in labels))
    entries: Entries = {wording.observed(first): Line2D([], [], **style.SOLID)}
    entries |= _bands(axes, mesh, z[1:])
    _contour(axes, mesh, z[0], "solid")
    entries |= _scan(axes, mesh, z[0] < 0)
    axes.set_xlim(x.min() - 0.03 * np.ptp(x), x.max() + 0.03 * np.ptp(x))
    axes.set_ylim(y.min() - 0.03 * np.ptp(y), y.max() + 0.4 * np.ptp(y))
    style.legend(axes, entries, "upper left", ncols=2)
    return figure


def _known(mesh: Triangulation, *rows: np.ndarray) -> Triangulation | None:
    """The triangles on whose corners all the rows have values."""
    unknown = np.isnan(np.sum(rows, axis=0)[mesh.triangles].sum(axis=1))
    return None if unknown.all() else Triangulation(mesh.x, mesh.y, mesh.triangles, unknown)


def _contour(axes: Axes, mesh: Triangulation, z: np.ndarray, linestyle: str) -> None:
    if (known := _known(mesh, z)) and np.nanmin(z) < 0 < np.nanmax(z):
        axes.tricontour(known, z, levels=[0], colors="black", linestyles=linestyle, linewidths=2)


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
