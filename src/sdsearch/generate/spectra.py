"""The distributions that are stored for figures."""

from contextlib import suppress
from itertools import pairwise
from typing import Any

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.errors import InputError
from sdsearch.generate.collect import Collector, rounded
from sdsearch.generate.layout import background_sources, upper_edge
from sdsearch.generate.sources import Source
from sdsearch.manifest import SIGNAL, Axis, Region
from sdsearch.templates import Curve, SignalCurve, SignalValues, Spectrum, StoredTemplates

DIGITS = 5
Members = list[tuple[float | None, Region]]


def stored_templates(collector: Collector) -> StoredTemplates:
    """Regions with the same inputs share a spectrum. Inputs that vary show their first mass."""
    config = collector.config
    groups: dict[Any, Members] = {}
    for mass, regions in collector.layout.items():
        for region in regions:
            sources = background_sources(config, region.name, mass)
            if config.data:
                sources[SIGNAL] = config.source(config.data, region.name, mass)
            key = tuple((name, source.key()) for name, source in sources.items())
            if key in groups or mass == config.points[0]:
                groups.setdefault(key, []).append((mass, region))
    spectra = [_spectrum(collector, members) for members in groups.values()]
    return StoredTemplates(
        blind=config.blind, sampled_data=collector.has_sampled_data, spectra=spectra
    )


def _spectrum(collector: Collector, members: Members) -> Spectrum:
    config = collector.config
    mass, region = members[0]
    selection, observable = config.regions[region.name], config.observable
    sources = background_sources(config, region.name, mass)
    edges = _edges(collector, members, [*sources.values()])
    overflow = any(r.overflow and r.edges[-1] == edges[-1] for _, r in members)
    signals = {m: r.name for m, r in members if SIGNAL in config.processes_in(r.name)}
    signal_values = []
    for point, name in signals.items():
        with suppress(InputError):  # a signal binned for its own mass alone is not drawn
            values = collector.process(SIGNAL, name, point).rebin(edges, overflow)[0]
            signal_values.append(SignalValues(mass=point, values=rounded(values, DIGITS)))
    signal_sources = {m: config.source(config.signal, name, m) for m, name in signals.items()}
    return Spectrum(
        name=" + ".join(dict.fromkeys(r.name for _, r in members)),
        axis=Axis(
            label=selection.label or selection.column or observable.label,
            unit=selection.unit or ("" if selection.column or selection.label else observable.unit),
        ),
        edges=edges,
        backgrounds={
            name: rounded(
                collector.process(name, region.name, mass).rebin(edges, overflow)[0], DIGITS
            )
            for name in sources
        },
        signals=signal_values,
        data=_data(collector, members, edges, overflow),
        background_curves={
            name: Curve(**_curve(collector, source, _subdivided(collector.plot_edges)))
            for name, source in sources.items()
            if source.shape
        },
        signal_curves=[
            SignalCurve(mass=point, **_curve(collector, source, None))
            for point, source in signal_sources.items()
            if source.shape
        ],
    )


def _edges(collector: Collector, members: Members, sources: list[Source]) -> list[float]:
    """The figure's own bins where every input can be binned freely, else the regions' bins."""
    config = collector.config
    mass, region = members[0]
    owners = [config.signal, config.data] if config.data else [config.signal]
    sources = sources + [config.source(owner, region.name, mass) for owner in owners]
    free = not config.regions[region.name].column and not any(s.histogram for s in sources)
    if free and collector.plot_edges:
        return collector.plot_edges
    return sorted({edge for _, member in members for edge in member.edges})


def _data(
    collector: Collector, members: Members, edges: list[float], overflow: bool
) -> list[float | None]:
    """A blind build shows only bins inside a control region, and clear of every signal region."""
    mass, region = members[0]
    spans = [(r.edges[0], upper_edge(r)) for _, r in members if r.role == "control"]
    hidden = [
        (other.edges[0], upper_edge(other))
        for regions in collector.layout.values()
        for other in regions
        if other.role == "signal" and other.spectrum == region.spectrum
    ]
    shown = [
        not collector.config.blind
        or (
            any(start <= low and high <= stop for start, stop in spans)
            and not any(start < high and low < stop for start, stop in hidden)
        )
        for low, high in pairwise([*edges[:-1], np.inf if overflow else edges[-1]])
    ]
    found = collector.data(region.name, mass) if any(shown) else None
    if found is None:
        return [None] * len(shown)
    counts = rounded(found.rebin(edges, overflow)[0])
    return [count if show else None for count, show in zip(counts, shown, strict=True)]


def _subdivided(edges: list[float]) -> Floats:
    return np.interp(np.linspace(0, len(edges) - 1, 301), range(len(edges)), edges)


def _curve(collector: Collector, source: Source, x: Floats | None) -> dict[str, list[float]]:
    """Without a grid, one that spans all but a millionth of the events on each side."""
    density = collector.inputs.density(source)
    if x is None:
        low, high = np.interp([1e-6, 1 - 1e-6], density.cdf, density.x)
        x = np.linspace(low, high, 61)
    grid = rounded(x, 6)
    pdf = np.interp(grid, density.x, density.pdf)
    y = np.where(pdf > 1e-15 * density.pdf.max(), pdf, 0) * (source.expected or 0) * source.scale
    return {"x": grid, "y": rounded(y, 4)}
