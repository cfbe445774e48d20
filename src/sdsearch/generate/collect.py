"""Gathering the histograms of every process, variation and region into templates."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from sdsearch.arrays import Flags, Floats
from sdsearch.errors import InputError
from sdsearch.execution.progress import Progress
from sdsearch.formats.workspace.spec import modifier
from sdsearch.generate.binned import TEMPLATE_DIGITS, Binned, rounded
from sdsearch.generate.fields import number_text
from sdsearch.generate.flows import check_flows
from sdsearch.generate.overlaps import Overlaps, is_withheld
from sdsearch.generate.points import Point
from sdsearch.generate.readers.events import Booking, FineEdges
from sdsearch.generate.readers.reader import Bookings, Reader
from sdsearch.generate.recipe import InputChange, Recipe, blaming, place
from sdsearch.generate.regions import BinnedRegion, Regions
from sdsearch.generate.schema import Observable, key_of
from sdsearch.generate.variations import Adjuster, Adjustment, Template
from sdsearch.manifest import SIGNAL

MAX_SHARED_EDGES = 4096
"""Past this, an input is binned for its own point alone, or memory would grow quadratically."""
PLOT_EDGE_DIGITS = 5


class FilledRegion(NamedTuple):
    """One region at one signal point."""

    region: BinnedRegion
    templates: dict[str, Template]
    """By process, with the signal last."""
    observed: Floats
    hidden: Flags
    """The bins whose observation is the expected background."""


@dataclass(frozen=True)
class FilledPoint:
    """All that goes into one workspace."""

    point: Point
    signal_yield: float
    channels: list[FilledRegion]

    def without_signal(self) -> "FilledPoint":
        channels = [
            channel._replace(templates={n: t for n, t in channel.templates.items() if n != SIGNAL})
            for channel in self.channels
        ]
        return replace(self, point=Point("background"), signal_yield=0.0, channels=channels)


class Collector:
    """First lists every histogram that is needed, so that each file is read once."""

    def __init__(self, recipe: Recipe, progress: Progress) -> None:
        self.recipe, self.config = recipe, recipe.config
        self.reader = Reader(recipe, progress)
        self.regions = Regions(recipe, self.reader)
        self.plot_edges = _plot_edges(self.config.observable)
        self.adjustments: list[Adjustment] = []
        self.has_sampled_data = False
        self._varies = cache(self._find_whether_it_varies)
        self._fine_edges = cache(self._find_fine_edges)
        self._template = cache(self._make_template)
        self._observed = cache(self._find_observed)
        self._overlaps = Overlaps(recipe, self.regions)
        bookings: Bookings = {}
        for booking, subject in self._bookings():
            bookings.setdefault(booking, subject)
        self.reader.load(bookings | self._overlaps.bookings)
        self._overlaps.check_fitted_regions(self.reader)

    def histograms(self, point: Point) -> FilledPoint:
        channels = []
        for region in self.regions.at[point]:
            names = self.config.processes_in(region.name)
            templates = {n: self._template(n, region, self._first(n, region, point)) for n in names}
            varies = any(self._varies(name, region.name) for name in names if name != SIGNAL)
            first = point if varies else self.regions.versions[region.name][region]
            channels.append(FilledRegion(region, templates, *self._observed(region, first)))
        return FilledPoint(point, self._signal_yield(point, channels), channels)

    def alike(self, name: str) -> list[str]:
        """The regions that cut the same distribution as this one, at the first signal point."""
        first = {region.name: region for region in self.regions.at[self.recipe.points[0]]}
        return [other for other in first if first[other].selection == first[name].selection]

    def nominal(self, process: str, region: str, point: Point) -> Binned:
        return self.reader[self._booking(process, region, point)]

    def data(self, region: str, point: Point) -> Binned | None:
        """The user's data, or else data drawn from the backgrounds if they all have shapes."""
        parts = [self.reader[booking] for booking in self._data_bookings(region, point)]
        if not parts:
            return None
        self.has_sampled_data = not self.config.data
        return replace(parts[0], sums=np.sum([part.sums for part in parts], axis=0))

    def _bookings(self) -> Iterator[tuple[Booking, str]]:
        for point, regions in self.regions.at.items():
            for region in regions:
                name = region.name
                for process in self.config.processes_in(name):
                    if self._first(process, region, point) is point:
                        yield from self._bookings_of(process, name, point)
                if not is_withheld(self.config, name):
                    subject = place("data", name, point)
                    yield from ((booking, subject) for booking in self._data_bookings(name, point))

    def _bookings_of(
        self, process: str, region: str, point: Point
    ) -> Iterator[tuple[Booking, str]]:
        for change in (None, *self.recipe.input_changes(process, region)):
            subject = place(key_of(process, change.systematic if change else None), region, point)
            with blaming(subject):
                booking = self._booking(process, region, point, change)
            yield booking, subject

    def _booking(
        self, process: str | None, region: str, point: Point, change: InputChange | None = None
    ) -> Booking:
        wanted = self.recipe.input(process, region, point, change)
        if wanted.histogram:
            return Booking(wanted)
        edges = self._fine_edges(region, None)
        if len(edges.axes[0]) > MAX_SHARED_EDGES and self._varies(process, region):
            edges = self._fine_edges(region, point)
        if not wanted.shape or process is None:
            return Booking(wanted, edges)
        labels = [process]
        if process == SIGNAL and point.placeholders:
            labels.append(point.name if point.mass is None else number_text(point.mass))
        # Regions of another spectrum than the first hold other events, from their own streams.
        spectra = {name: spectrum or name for name, spectrum in self.regions.spectra.items()}
        if spectra[region] != next(iter(spectra.values())):
            labels.append(spectra[region])
        return Booking(wanted, edges, tuple(labels))

    def _data_bookings(self, region: str, point: Point) -> list[Booking]:
        if self.config.data:
            booking = self._booking(None, region, point)
            data = self._overlaps.without_sought_events(booking.input)
            return [booking._replace(input=data, is_data=True)]
        parts = [self._booking(name, region, point) for name in self.config.backgrounds_in(region)]
        if not all(part.input.shape for part in parts):
            return []
        return [part._replace(is_data=True) for part in parts]

    def _find_fine_edges(self, region: str, point: Point | None) -> FineEdges:
        """Every edge of the regions that are alike, at one point or at all, and of their figure."""
        names = self.alike(region)
        if region != names[0]:
            return self._fine_edges(names[0], point)
        if point is None:
            members = [version for name in names for version in self.regions.versions[name]]
        else:
            members = [member for member in self.regions.at[point] if member.name in names]
        axes = [[b.edges for b in bins] for bins in zip(*(m.axes for m in members), strict=False)]
        if len(axes) == 1:
            axes[0].append(self.plot_edges)
        return FineEdges(tuple(np.unique(np.concatenate(edges)) for edges in axes))

    def _find_whether_it_varies(self, process: str | None, region: str) -> bool:
        """Whether a process or any of its variations depends on the signal point."""
        changes = [None, *(self.recipe.input_changes(process, region) if process else ())]
        return process == SIGNAL or any(self.recipe.varies(process, region, c) for c in changes)

    def _first(self, process: str, region: BinnedRegion, point: Point) -> Point:
        """The first point at which a process has the template that it has at this one."""
        varies = self._varies(process, region.name)
        return point if varies else self.regions.versions[region.name][region]

    def _make_template(self, process: str, region: BinnedRegion, point: Point) -> Template:
        with blaming(place(key_of(process), region.name, point)):
            found = self.nominal(process, region.name, point)
            values = self._yields(process, region, point)
            if not found.has_errors and self.config.processes[process].mc_errors != "none":
                raise InputError(
                    f"{found.label}: its contents are not plain counts, and it has no sums of "
                    "squared weights, so its MC errors are unknown. Call Sumw2 before filling it; "
                    "or give event_weight, the weight that all its events have (1 gives the root "
                    'of the content); or set mc_errors = "none".'
                )
            template = Template(values, _template_digits(found.errors(region.axes)))
        changes = self.recipe.changes(process, region.name)
        own_point = point.name if len(self.recipe.points) > 1 else None
        if not (self._varies(process, region.name) or self.regions.varies(region.name)):
            own_point = None
        for name, systematic in self.config.systematics.items():
            if systematic.modifier == "lumi" and process in systematic.samples:
                template.modifiers.append(modifier("lumi", "lumi"))
            for effect in systematic.effects_on(process, region.name):
                with blaming(place(key_of(process, name), region.name, point)):
                    varied = [
                        self._yields(process, region, point, c) if isinstance(c, InputChange) else c
                        for c in changes[name]
                    ]
                    adjuster = Adjuster(name, systematic, effect, template, varied)
                    adjuster.add(region.shape)
                self.adjustments += [
                    Adjustment(name, step, process, region.name, own_point, rounded(size, 4)[0])
                    for step, size in adjuster.steps
                ]
        return template

    def _yields(
        self, process: str, region: BinnedRegion, point: Point, change: InputChange | None = None
    ) -> Floats:
        found = self.reader[self._booking(process, region.name, point, change)]
        values = _template_digits(_in_bins(found, region))
        if values.sum() < 0 and not self.config.processes[process].allow_negative:
            raise InputError(
                f"{found.label}: its total is negative ({values.sum():g}). Check the weights, "
                "merge it with another process, or set allow_negative = true on the process."
            )
        return values

    def _find_observed(self, region: BinnedRegion, point: Point) -> tuple[Floats, Flags]:
        names = self.config.backgrounds_in(region.name)
        templates = [self._template(n, region, self._first(n, region, point)) for n in names]
        background = np.sum([template.values for template in templates], axis=0)
        with blaming(place("backgrounds", region.name, point)):
            check_flows(
                region, "the background", [self.nominal(n, region.name, point) for n in names]
            )
            _check_not_negative("their total", background, region)
        hidden = self._overlaps.hidden_bins(region, self.reader)
        found = None if hidden.all() else self.data(region.name, point)
        with blaming(place("data", region.name, point)):
            if found is None and not (self.config.blind or hidden.all()):
                raise InputError("there are none. Add a [data] table, or build with --asimov.")
            if found is None:
                return background, np.ones_like(hidden)
            counts = np.where(hidden, background, _in_bins(found, region))
            if not hidden.any():
                check_flows(region, "the data", [found])
            _check_not_negative(f"{found.label}: the count", counts, region)
        return counts, hidden

    def _signal_yield(self, point: Point, channels: list[FilledRegion]) -> float:
        signal = self.config.signal
        if signal is None:
            return 0.0
        channels = [channel for channel in channels if SIGNAL in channel.templates]
        total = sum(c.templates[SIGNAL].values.sum() for c in channels if c.region.is_fitted)
        for region, *_ in channels:
            with blaming(place(SIGNAL, region.name, point)):
                check_flows(region, "the signal", [self.nominal(SIGNAL, region.name, point)], total)
        if total <= 0:
            fitted = " or ".join(r.name for r in self.regions.at[point] if r.is_fitted)
            raise InputError(
                f"{place(SIGNAL, fitted, point)}: it has no events. Check its input and the "
                "regions' edges, or remove the point."
            )
        wanted = self.recipe.input(SIGNAL, channels[0].region.name, point)
        if wanted.shape and not signal.per_region:
            total = wanted.expected * wanted.scale
        return rounded(total)[0]


def _plot_edges(observable: Observable) -> tuple[float, ...]:
    if not (span := observable.range):
        return ()
    spacing = np.geomspace if observable.plot_spacing == "log" else np.linspace
    inner = rounded(spacing(*span, observable.plot_bins + 1)[1:-1], PLOT_EDGE_DIGITS)
    return tuple(sorted({*span, *(edge for edge in inner if span[0] < edge < span[1])}))


def _template_digits(values: Floats) -> Floats:
    return np.array(rounded(values, TEMPLATE_DIGITS))


def _in_bins(found: Binned, region: BinnedRegion) -> Floats:
    for axis in region.axes_from_input if found.is_stored else ():
        found.check_same_bins(axis, region.axes[axis])
    return found.yields(region.axes)


def _check_not_negative(what: str, values: Floats, region: BinnedRegion) -> None:
    for index in np.flatnonzero(values < 0):
        places = zip(region.axes, np.unravel_index(index, region.shape), strict=True)
        span = " and ".join(f"from {b.edges[i]:g} to {b.edges[i + 1]:g}" for b, i in places)
        raise InputError(
            f"{what} is negative ({values[index]:g}) in bin {index + 1}, {span}. Merge that bin "
            "with a neighbour, or check the weights."
        )
