"""The parameters of a fit: profile, pulls, correlations and impacts."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.transforms import Bbox, TransformedBbox

from sdsearch.errors import UsageError
from sdsearch.present.built import built
from sdsearch.present.figures import canvas, style
from sdsearch.present.figures.canvas import styled
from sdsearch.present.figures.style import BLUE, GREEN, GREY, YELLOW, line
from sdsearch.present.tables.fit import movement, pulled
from sdsearch.results.diagnostics import FitResult, FittedParameter

_PULL = "(Best fit − auxiliary value) / constraint width"


@styled
def plot_profile(result: FitResult) -> Figure:
    """The negative log-likelihood against the POI, profiled and projected.

    Example:
        >>> fit = sdsearch.fit("workspaces/mass_1000.json", toys=0)
        >>> figure = sdsearch.plots.plot_profile(fit)
    """
    if not (profile := result.profile).mu:
        raise UsageError(f"{result.name}: the fit has no free POI, so it has no profile to draw.")
    figure, axes = style.result_panel(result, style.poi_label([result]), "NLL above its minimum")
    entries = {
        "Profile": line(axes, profile.mu, profile.profile, **style.SOLID),
        "Projection (others held at the best fit)": line(
            axes, profile.mu, profile.projection, color=BLUE, linestyle="--"
        ),
    }
    top = min(12, max(2.5, *(value or 0 for value in profile.profile)))
    for curve in axes.lines:
        curve.set_clip_box(TransformedBbox(Bbox.from_extents(0, 0, 1, 0.82), axes.transAxes))
    for sigma in (1, 2):
        axes.axhline(sigma**2 / 2, color=GREY, linestyle=":", linewidth=1)
        place = axes.get_yaxis_transform()
        axes.text(
            0.97, sigma**2 / 2, f"{sigma}σ", color=GREY, ha="right", va="bottom", transform=place
        )
    axes.set_ylim(0, top / 0.82)
    style.legend(axes, entries, "upper left")
    return figure


def _rows(result: FitResult, names: Sequence[str], total: int, xlabel: str) -> tuple[Figure, Axes]:
    """Axes with one row per name, the first on top."""
    if not names:
        raise UsageError(f"{result.name}: the fit has no parameters of this kind to draw.")
    figure = canvas.new_figure(result, figsize=(9, 3.1 + 0.26 * len(names)), layout="constrained")
    shown = f", leading {len(names)} of {total}" if len(names) < total else ""
    canvas.entitle_figure(figure, style.heading(result) + shown)
    axes = figure.add_subplot(xlabel=xlabel, ylim=(len(names) - 0.4, -0.6))
    labels = [style.label_of(name, figure.presentation, 42) for name in names]
    axes.set_yticks(range(len(names)), labels, fontsize=11)
    axes.tick_params(axis="y", which="both", length=0)
    axes.set_yticks([], minor=True)
    return figure, axes


def _draw_pulls(axes: Axes, parameters: Sequence[FittedParameter | None]) -> float:
    """A point for each constrained parameter, in its row. Returns how far they reach from 0."""
    rows = []
    for row, p in enumerate(parameters):
        if p and p.pull is not None:
            sides = p.constraint_down, p.constraint_up  # Release 0.1.0 stored one for both.
            rows.append((row, p.pull, *(p.constraint or 0 if e is None else e for e in sides)))
    places, pulls, down, up = np.array(rows, dtype=float).reshape(-1, 4).T
    axes.errorbar(pulls, places, xerr=[down, up], **style.POINTS)
    return float(np.abs([pulls - down, pulls + up]).max(initial=0))


@styled
def plot_pulls(result: FitResult, most: int = 40) -> Figure:
    """Pulls and constraints; of more than `most` parameters, those that the data moved most.

    Example:
        >>> fit = sdsearch.fit("workspaces/mass_1000.json", toys=0)
        >>> figure = sdsearch.plots.plot_pulls(fit)
    """
    parameters = pulled(result)
    total = len(parameters)
    if total > most:
        parameters = sorted(parameters, key=lambda parameter: -movement(parameter))[:most]
    figure, axes = _rows(result, [p.name for p in parameters], total, _PULL)
    axes.axvspan(-2, 2, color=YELLOW, linewidth=0)
    axes.axvspan(-1, 1, color=GREEN, linewidth=0)
    axes.axvline(0, linewidth=1, **style.DASHED)
    reach = max(3, 1.05 * _draw_pulls(axes, parameters))
    axes.set_xlim(-reach, reach)
    return figure


@styled
def plot_impacts(result: FitResult, most: int = 20) -> Figure:
    """The ranking: the POI's shift with each parameter held one error up and down, and its pull.

    It shows the `most` parameters of largest impact.

    Example:
        >>> fit = sdsearch.fit("workspaces/mass_1000.json", toys=0)
        >>> figure = sdsearch.plots.plot_impacts(fit)
    """
    impacts, xlabel = result.impacts[:most], f"Shift of {style.poi_label([result])}"
    figure, axes = _rows(result, [i.name for i in impacts], len(result.impacts), xlabel)
    kinds: dict[str, dict[str, Any]] = {
        "postfit_up": {"facecolor": BLUE, "alpha": 0.85},
        "postfit_down": {"facecolor": style.ORANGE, "alpha": 0.75},
        "prefit_up": {"edgecolor": "#1f5c96", "fill": False},
        "prefit_down": {"edgecolor": "#b36f00", "fill": False},
    }
    reach = 0.0
    for kind, look in kinds.items():
        shifts = [getattr(impact, kind) or 0 for impact in impacts]
        axes.barh(range(len(impacts)), shifts, 0.7, **look)
        reach = max(reach, *map(abs, shifts))
    axes.axvline(0, color="black", linewidth=1)
    axes.set_xlim(-1.1 * (reach or 1), 1.1 * (reach or 1))
    pulls, parameters = axes.twiny(), {p.name: p for p in result.parameters}
    reach = max(2, 1.1 * _draw_pulls(pulls, [parameters.get(i.name) for i in impacts]))
    pulls.set_xlim(-reach, reach)
    pulls.set_xlabel(_PULL, fontsize=13)
    for edge in (-1, 1):
        pulls.axvline(edge, color=GREY, linestyle=":", linewidth=1)
    labels = ["Post-fit +1σ", "Post-fit −1σ", "Pre-fit +1σ", "Pre-fit −1σ", "Pull"]
    handles: Any = [*(Patch(**look) for look in kinds.values()), pulls.containers[0]]
    figure.legend(handles, labels, loc="outside lower right", ncols=5, columnspacing=1.2)
    return figure


@styled
def plot_group_impacts(result: FitResult, most: int = 20) -> Figure:
    """The part of the POI's error that is due to each group of parameters.

    Example:
        >>> fit = sdsearch.fit("workspaces/mass_1000.json", toys=0)
        >>> figure = sdsearch.plots.plot_group_impacts(fit)
    """
    groups = sorted(result.group_impacts, key=lambda group: -group.impact)[:most]
    xlabel = f"Contribution to the error on {style.poi_label([result])}"
    figure, axes = _rows(result, [g.name for g in groups], len(result.group_impacts), xlabel)
    bars = axes.barh(range(len(groups)), [group.impact for group in groups], 0.7, color=BLUE)
    axes.bar_label(bars, fmt="%.3g", padding=4, fontsize=11)
    axes.set_xlim(0, 1.2 * (groups[0].impact or 1))
    return figure


@styled
def plot_correlations(result: FitResult, most: int = 20) -> Figure:
    """The correlation matrix; of more than `most` parameters, the POI and the most correlated.

    Example:
        >>> fit = sdsearch.fit("workspaces/mass_1000.json", toys=0)
        >>> figure = sdsearch.plots.plot_correlations(fit)
    """
    if not (total := len(result.correlated)):
        raise UsageError(f"{result.name}: the fit has no correlations to draw.")
    matrix = np.array(result.correlation)
    strength = np.abs(matrix - np.eye(total)).max(axis=0)
    strength[[name == result.poi for name in result.correlated]] = 2
    kept = np.sort(np.argsort(-strength, kind="stable")[:most])
    matrix, presentation = matrix[np.ix_(kept, kept)], built(result).presentation
    labels = [style.label_of(result.correlated[i], presentation, 30) for i in kept]
    size = max(6.5, 2.2 + 0.07 * max(map(len, labels)) + 0.38 * len(kept))
    figure = canvas.new_figure(result, figsize=(size + 1, size), layout="constrained")
    shown = f", {len(kept)} of {total} parameters" if len(kept) < total else ""
    canvas.entitle_figure(figure, style.heading(result) + shown)
    axes, places = figure.add_subplot(), np.arange(len(kept))
    mesh = axes.pcolormesh(places, places, matrix, cmap="RdBu_r", vmin=-1, vmax=1)
    axes.invert_yaxis()
    axes.minorticks_off()
    axes.tick_params(length=0, labelsize=11)
    axes.set_xticks(places, labels, rotation=45, ha="right", rotation_mode="anchor")
    axes.set_yticks(places, labels)
    for row, column in np.argwhere(np.abs(matrix) >= 0.05):
        colour = "white" if abs(matrix[row, column]) > 0.6 else "black"
        number = f"{matrix[row, column]:.2f}".replace("-", "−")
        look: Any = {"ha": "center", "va": "center", "fontsize": 9, "in_layout": False}
        axes.text(column, row, number, color=colour, **look)
    figure.colorbar(mesh, label="Correlation", aspect=30)
    return figure
