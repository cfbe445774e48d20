"""Limits and p-values against the mass, or against another coordinate."""

from collections.abc import Iterable, Sequence
from statistics import NormalDist

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sdsearch.errors import UsageError, refuse_if
from sdsearch.present import wording
from sdsearch.present.built import built
from sdsearch.present.cross_sections import CrossSections, limit_curves
from sdsearch.present.figures import canvas, style
from sdsearch.present.figures.canvas import styled
from sdsearch.present.figures.style import BLUE, GREY, RED, Entries, line, plain
from sdsearch.present.series import UpperLimit, along, coordinates, difference, varying
from sdsearch.results.base import Result
from sdsearch.results.frequentist import CLsResult, GlobalP0Result, P0Result

_P0_LABEL = "Local $p_0$"
_MARKED = {**style.SOLID, "marker": "o", "markersize": 4}


def caption(results: Sequence[Result], drawn: Sequence[str]) -> str:
    """The method, and the coordinates that the axes do not show."""
    moving = varying(results)
    drawn = [name for label in drawn for name in (label, *(difference(label, results[0]) or ()))]
    others = [
        f"{label} varies" if label in moving else f"{label} = {value}".removesuffix(".0")
        for label, value in coordinates(results[0]).items()
        if label not in drawn
    ]
    return plain("; ".join([wording.method(results), *others]), style.LONGEST_CAPTION)


def compared_title(axes: Axes, name: str, others: Sequence[Result], drawn: Sequence[str]) -> str:
    """The present title, and how the results that are drawn over them were obtained."""
    return f"{' '.join(axes.get_title('left').split())}. {name}: {caption(others, drawn)}"


def _panel(
    results: Sequence[Result], label: str, unit: str | None, title: str, ylabel: str
) -> tuple[Figure, Axes]:
    xlabel = style.coordinate_label(label, unit, results[0])
    return style.panel(f"{title}: {caption(results, [label])}", xlabel, ylabel, results[0])


def _limit_panel(
    results: Sequence[UpperLimit], label: str, unit: str | None, quantity: str
) -> tuple[Figure, Axes]:
    title = f"{wording.limit_kind(results[0])} limits at {wording.level(results[0])}"
    return _panel(results, label, unit, title, f"Upper limit on {quantity}")


def _brazil(
    axes: Axes, x: Sequence[float], curves: np.ndarray, results: Sequence[Result]
) -> Entries:
    expected = style.bands(axes, x, curves[1:])
    return {wording.data_label(*results): line(axes, x, curves[0], **_MARKED)} | expected


@styled
def plot_limits(
    results: Iterable[UpperLimit],
    compare: Iterable[UpperLimit] = (),
    compare_label: str | None = None,
    *,
    events: bool | None = None,
    label: str | None = None,
    unit: str | None = None,
) -> Figure:
    """Limits against the mass, with their expected bands.

    Args:
        results: Of `limits` or `bayes` at several masses, as a list or from `sdsearch.each`.
        compare: Other limits, to draw over these.
        compare_label: Their name in the legend.
        events: Whether to show signal events, and not the POI. The default is events for a mass
            scan whose signal yields are known.
        label: The coordinate to draw against, if a patchset has several.
        unit: Its unit. The default is GeV for a mass.

    Example:
        >>> results = sdsearch.each(sdsearch.limits, calctype="asymptotics")
        >>> figure = sdsearch.plots.plot_limits(results)
    """
    refuse_if(compare_label and not compare, "`compare_label` needs `compare`.")
    label, x, ordered = along(results, label)
    others = list(compare)
    if events is None:
        events = label == wording.MASS and all(r.signal_yield for r in [*ordered, *others])

    def curves_of(series: Sequence[UpperLimit]) -> np.ndarray:
        return limit_curves(series, [r.signal_yield if events else 1.0 for r in series])

    quantity = "signal events" if events else style.poi_label(ordered)
    figure, axes = _limit_panel(ordered, label, unit, quantity)
    drawn = [curves_of(ordered)]
    entries = _brazil(axes, x, drawn[0], ordered)
    if not events:
        axes.axhline(1, **style.THRESHOLD)
    if others:
        _, other_x, others = along(others, label)
        drawn.append(curves_of(others))
        name = plain(compare_label or wording.limit_kind(others[0]), 28)
        entries |= _overlay(axes, other_x, drawn[1], name, others)
        canvas.entitle(axes, compared_title(axes, name, others, [label]))
    everything = np.hstack(drawn)
    style.make_room(axes, everything, log=np.nanmax(everything) > 30 * np.nanmin(everything))
    style.legend(axes, entries, ncols=2 if others else 1, columnspacing=1.2)
    return figure


def _overlay(
    axes: Axes, x: list[float], curves: np.ndarray, name: str, results: Sequence[Result]
) -> Entries:
    colour = style.OVERLAY
    observed = line(axes, x, curves[0], color=colour, marker="s", markersize=4, linewidth=1.6)
    entries = {f"{name}, {wording.data_label(*results)}": observed}
    if not np.isnan(curves[3]).all():
        entries[f"{name}, median"] = line(axes, x, curves[3], color=colour, ls="--", lw=1.6)
        for sigma, dashes in ((1, "-."), (2, ":")):
            for curve in curves[[3 - sigma, 3 + sigma]]:
                edge = line(axes, x, curve, color=colour, ls=dashes, lw=1.1)
                entries[f"{name}, ±{sigma}σ"] = edge
    return entries


@styled
def plot_cross_sections(
    results: Iterable[UpperLimit],
    cross_sections: CrossSections,
    *,
    label: str | None = None,
    unit: str | None = None,
) -> Figure:
    """Limits on the cross section against the mass, with the theory curve.

    Args:
        results: Of `limits` or `bayes` at several masses, as a list or from `sdsearch.each`.
        cross_sections: The luminosity, efficiencies and theory. A TOML file or a dict will do.
        label: The coordinate to draw against, if a patchset has several.
        unit: Its unit. The default is GeV for a mass.

    Example:
        >>> results = sdsearch.each(sdsearch.limits, calctype="asymptotics")
        >>> figure = sdsearch.plots.plot_cross_sections(results, {"luminosity": 139})
    """
    label, x, ordered = along(results, label)
    curves = limit_curves(ordered, cross_sections.scales(ordered, label))
    if np.isnan(curves).all():
        raise UsageError("No result has a signal yield, and a mass that the inputs cover.")
    quantity = wording.with_unit(cross_sections.quantity, cross_sections.unit)
    figure, axes = _limit_panel(ordered, label, unit, quantity)
    entries, shown = _brazil(axes, x, curves, ordered), [curves]
    if cross_sections.theory:
        masses = np.union1d(x, np.clip([mass for mass, _ in cross_sections.theory], x[0], x[-1]))
        theory, spread = cross_sections.theory_at(masses), cross_sections.uncertainty_at(masses)
        low, high = theory * (1 - spread), theory * (1 + spread)
        band = axes.fill_between(masses, low, high, color=RED, alpha=0.3, linewidth=0)
        curve = line(axes, masses, theory, color=RED)
        handle = (band, curve) if cross_sections.theory_uncertainty else curve
        entries[plain(cross_sections.theory_label, 35) + " "] = handle
        shown.append(np.maximum(theory, np.nanmin(curves) / 3))
    style.make_room(axes, *shown, log=True)
    luminosity = cross_sections.luminosity
    if luminosity and luminosity != built(ordered[0]).presentation.luminosity:  # Or it is above.
        axes.text(0.05, 0.94, f"{luminosity:g} fb$^{{-1}}$", transform=axes.transAxes, va="top")
    style.legend(axes, entries)
    return figure


@styled
def plot_cls_curve(
    results: Iterable[CLsResult], *, label: str | None = None, unit: str | None = None
) -> Figure:
    """CLs of the tested signal against the mass.

    Args:
        results: Of `cls` at several masses, as a list or from `sdsearch.each`.
        label: The coordinate to draw against, if a patchset has several.
        unit: Its unit. The default is GeV for a mass.

    Example:
        >>> results = sdsearch.each(sdsearch.cls, calctype="asymptotics")
        >>> figure = sdsearch.plots.plot_cls_curve(results)
    """
    label, x, ordered = along(results, label)
    (figure, axes), first = _panel(ordered, label, unit, "CLs", "CLs"), ordered[0]
    curves = np.array([[result.CLs_obs, *result.CLs_exp] for result in ordered]).T
    entries = _brazil(axes, x, curves, ordered) | _bounds(axes, x, curves[0], ordered)
    alpha = 1 - first.provenance.settings.cl
    entries[wording.level(first)] = axes.axhline(alpha, **style.THRESHOLD)
    style.make_room(axes, np.maximum(curves, min(1e-5, alpha / 10)), [alpha], share=0.75, log=True)
    style.legend(axes, entries, ncols=2)
    return figure


def _bounds(
    axes: Axes, x: Sequence[float], y: np.ndarray, results: Sequence[CLsResult | P0Result]
) -> Entries:
    bound = np.array([result.upper_bound for result in results])
    if not bound.any():
        return {}
    marks = line(axes, np.array(x)[bound], y[bound], ls="", marker="v", color="k", mfc="w", ms=10)
    return {"Upper bound (no toy in the tail)": marks}


@styled
def plot_p0(
    results: Iterable[P0Result], *, label: str | None = None, unit: str | None = None
) -> Figure:
    """The local p-value of the background hypothesis against the mass.

    Args:
        results: Of `p0` at several masses, as a list or from `sdsearch.each`.
        label: The coordinate to draw against, if a patchset has several.
        unit: Its unit. The default is GeV for a mass.

    Example:
        >>> results = sdsearch.each(sdsearch.p0, calctype="asymptotics")
        >>> figure = sdsearch.plots.plot_p0(results)
    """
    label, x, ordered = along(results, label)
    figure, axes = _panel(ordered, label, unit, "Background hypothesis", _P0_LABEL)
    p0 = np.array([result.p0 for result in ordered])
    asymptotic = [result.asymptotic.p0 if result.asymptotic else None for result in ordered]
    _mark_sigmas(figure, axes, min(p for p in [*p0, *asymptotic] if p is not None))
    entries = {wording.data_label(*ordered): line(axes, x, p0, **_MARKED)}
    axes.errorbar(x, p0, [result.p0_error or 0 for result in ordered], **style.POINTS)
    if any(asymptotic):
        entries["Asymptotic"] = line(axes, x, asymptotic, color=BLUE, linestyle=":")
    style.legend(axes, entries | _bounds(axes, x, p0, ordered), "upper center", ncols=3)
    return figure


@styled
def plot_global_p0(result: GlobalP0Result, *, unit: str | None = None) -> Figure:
    """The local p-values of a scan, and its global one.

    Args:
        result: From `sdsearch.global_p0`.
        unit: Of the mass. The default is GeV.

    Example:
        >>> result = sdsearch.global_p0(toys=200)
        >>> figure = sdsearch.plots.plot_global_p0(result)
    """
    masses = [point.mass for point in result.local]
    by_mass = None not in masses and len(set(masses)) == len(masses)
    x = np.array(masses if by_mass else range(1, len(masses) + 1), dtype=float)
    xlabel = style.coordinate_label(wording.MASS, unit, result) if by_mass else "Signal point"
    p0 = np.array([point.p0 for point in result.local])
    title = f"Background hypothesis: {plain(wording.about(result), style.LONGEST_CAPTION)}"
    figure, axes = style.panel(title, xlabel, _P0_LABEL, result)
    _mark_sigmas(figure, axes, min(p0.min(), result.p0))
    relation = "<" if result.upper_bound else "="
    local = line(axes, np.sort(x), p0[np.argsort(x)], **_MARKED)
    entries = {f"{wording.data_label(result)}, local": local}
    entries[f"Global p {relation} {result.p0:.2g}"] = axes.axhline(result.p0, color=RED)
    style.legend(axes, entries, "upper center", ncols=2)
    return figure


def _mark_sigmas(figure: Figure, axes: Axes, lowest: float) -> None:
    """A logarithmic axis that reaches the lowest p-value, with a line at each significance."""
    bottom = max(min(lowest / 3, 7e-4), 1e-16)
    axes.set(yscale="log", ylim=(bottom, bottom**-0.16))
    figure.subplots_adjust(right=0.94)
    for sigma in range(1, 9):
        if (p := NormalDist().cdf(-sigma)) > bottom:
            axes.axhline(p, color=GREY, linestyle="--", linewidth=0.8)
            place = axes.get_yaxis_transform()
            axes.text(1.01, p, f"{sigma}σ", color=GREY, va="center", transform=place)
