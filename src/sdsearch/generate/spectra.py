"""The distributions that are stored for figures."""

from collections.abc import Hashable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.errors import InputError
from sdsearch.generate.binned import Bins, rounded
from sdsearch.generate.describe import axis_of
from sdsearch.generate.filled import FilledPoint, FilledRegion
from sdsearch.generate.histograms import Histograms
from sdsearch.generate.inputs import Input
from sdsearch.generate.points import Point
from sdsearch.manifest import SIGNAL
from sdsearch.templates import DensityCurve, SignalCurve, SignalValues, Spectrum, StoredTemplates

DIGITS = 5
BACKGROUND_CURVE_POINTS, SIGNAL_CURVE_POINTS = 301, 61
UNDRAWN_TAIL = 1e-6
"""The share of a signal's events that its curve leaves out on each side."""


class _Member(NamedTuple):
    point: Point
    channel: FilledRegion


def stored_templates(histograms: Histograms, points: list[FilledPoint]) -> StoredTemplates:
    """Regions with the same inputs share a spectrum. Inputs that vary show their first point."""
    recipe = histograms.recipe
    groups: dict[Hashable, list[_Member]] = {}
    for filled in points:
        for channel in filled.channels:
            region, point = channel.region, filled.point
            names = recipe.config.backgrounds_in(region.name)
            inputs = tuple((n, recipe.input(n, region.name, point).selection()) for n in names)
            key = (region.selection, inputs, region if len(region.axes) > 1 else None)
            if key in groups or filled is points[0]:
                groups.setdefault(key, []).append(_Member(point, channel))
    is_blind = any(channel.hidden.any() for p in points for channel in p.channels)
    spectra = [_spectrum(histograms, members, is_blind) for members in groups.values()]
    return StoredTemplates(
        blind=bool(recipe.config.blind), sampled_data=histograms.has_sampled_data, spectra=spectra
    )


def _spectrum(histograms: Histograms, members: list[_Member], is_blind: bool) -> Spectrum:
    recipe = histograms.recipe
    point, region = members[0].point, members[0].channel.region
    alike = histograms.alike(region.name)
    members = [member for member in members if member.channel.region.name in alike]
    inputs = {n: recipe.input(n, region.name, point) for n in members[0].channel.templates}
    axes = region.axes if len(region.axes) > 1 else (_bins(histograms, members),)
    # Signals are told apart by their masses, so those of a grid with several coordinates are not.
    signals = {
        member.point: member.channel.region.name
        for member in members
        if SIGNAL in member.channel.templates and len(member.point.coordinates) < 2
    }
    signal_values, signal_curves = [], []
    for own, name in signals.items():
        with suppress(InputError):  # a signal binned for its own mass alone is not drawn
            values = histograms.of(SIGNAL, name, own).yields(axes)
            signal_values.append(SignalValues(mass=own.mass, values=rounded(values, DIGITS)))
        if (wanted := recipe.input(SIGNAL, name, own)).shape:
            curve = _curve(histograms, wanted, None)
            signal_curves.append(SignalCurve(mass=own.mass, x=curve.x, y=curve.y))
    inputs.pop(SIGNAL, None)
    return Spectrum(
        name=" + ".join(dict.fromkeys(member.channel.region.name for member in members)),
        axis=axis_of(recipe, region),
        edges=region.edges if len(axes) > 1 else list(axes[0].edges),
        backgrounds={
            name: rounded(histograms.of(name, region.name, point).yields(axes), DIGITS)
            for name in inputs
        },
        signals=signal_values,
        data=_data(histograms, members, axes, is_blind),
        background_curves={
            name: _curve(histograms, wanted, _subdivided(histograms.plot_edges))
            for name, wanted in inputs.items()
            if wanted.shape
        },
        signal_curves=signal_curves,
    )


def _bins(histograms: Histograms, members: list[_Member]) -> Bins:
    """The figure's own bins where every input can be binned freely, else the regions' bins."""
    recipe = histograms.recipe
    point, channel = members[0]
    name, column = channel.region.name, channel.region.table.column
    owners = [*channel.templates, None] if recipe.config.data else [*channel.templates]
    is_free = (
        column in (None, recipe.config.observable.column)
        and not recipe.is_counting(name)
        and not any(recipe.input(owner, name, point).histogram for owner in owners)
    )
    own = [member.channel.region.axes[0] for member in members]
    edges = histograms.plot_edges if is_free else ()
    edges = edges or tuple(sorted({edge for bins in own for edge in bins.edges}))
    return Bins(
        edges,
        underflow=any(bins.underflow and bins.edges[0] == edges[0] for bins in own),
        overflow=any(bins.overflow and bins.edges[-1] == edges[-1] for bins in own),
    )


def _data(
    histograms: Histograms, members: list[_Member], axes: tuple[Bins, ...], is_blind: bool
) -> list[float | None]:
    """A blind build shows only what lies wholly within bins whose data a workspace holds."""
    if len(axes) > 1:
        shown = ~members[0].channel.hidden
    else:
        edges = np.array(axes[0].open_edges)
        shown = np.full(len(edges) - 1, not is_blind)
        for channel in {member.channel.region: member.channel for member in members}.values():
            ends = np.flatnonzero(np.diff(~channel.hidden, prepend=False, append=False))
            for low, high in np.array(channel.region.axes[0].open_edges)[ends].reshape(-1, 2):
                shown |= (low <= edges[:-1]) & (edges[1:] <= high)
    if not shown.any():
        return [None] * len(shown)
    point, channel = next(member for member in members if not member.channel.hidden.all())
    found = histograms.data(channel.region.name, point)
    assert found is not None
    counts = rounded(found.yields(axes))
    return [count if show else None for count, show in zip(counts, shown, strict=True)]


def _subdivided(edges: tuple[float, ...]) -> Floats:
    positions = np.linspace(0, len(edges) - 1, BACKGROUND_CURVE_POINTS)
    return np.interp(positions, range(len(edges)), edges)


def _curve(histograms: Histograms, wanted: Input, x: Floats | None) -> DensityCurve:
    """The density of a shape at `x`, or else over the range that holds its events."""
    density = histograms.reader.density(wanted)
    if x is None:
        low, high = np.interp([UNDRAWN_TAIL, 1 - UNDRAWN_TAIL], density.cdf, density.x)
        x = np.linspace(low, high, SIGNAL_CURVE_POINTS)
    grid = rounded(x, 6)
    pdf = np.interp(grid, density.x, density.pdf)
    y = np.where(pdf > 1e-15 * density.pdf.max(), pdf, 0) * wanted.expected * wanted.scale
    return DensityCurve(x=grid, y=rounded(y, 4))
