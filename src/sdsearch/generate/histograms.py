"""Every histogram of a build. All are booked first, so that each file is read once."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np

from sdsearch.arrays import Flags
from sdsearch.execution.progress import Progress
from sdsearch.generate.binned import Binned, rounded
from sdsearch.generate.fields import number_text
from sdsearch.generate.overlaps import Overlaps, is_withheld
from sdsearch.generate.points import Point
from sdsearch.generate.readers.events import Booking, FineEdges
from sdsearch.generate.readers.reader import Bookings, Reader
from sdsearch.generate.recipe import InputChange, Recipe, blaming, place
from sdsearch.generate.regions import BinnedRegion, Regions
from sdsearch.generate.schema import Observable, key_of
from sdsearch.manifest import SIGNAL

MAX_SHARED_EDGES = 4096
"""Past this, an input is binned for its own point alone, or memory would grow quadratically."""
PLOT_EDGE_DIGITS = 5


class Histograms:
    def __init__(self, recipe: Recipe, progress: Progress) -> None:
        self.recipe, self.config = recipe, recipe.config
        self.reader = Reader(recipe, progress)
        self.regions = Regions(recipe, self.reader)
        self.plot_edges = _plot_edges(self.config.observable)
        self.has_sampled_data = False
        self.varies = cache(self._find_whether_it_varies)
        self._fine_edges = cache(self._find_fine_edges)
        self._overlaps = Overlaps(recipe, self.regions)
        bookings: Bookings = {}
        for booking, subject in self._bookings():
            bookings.setdefault(booking, subject)
        self.reader.load(bookings | self._overlaps.bookings)
        self._overlaps.check_fitted_regions(self.reader)

    def hidden_bins(self, region: BinnedRegion) -> Flags:
        return self._overlaps.hidden_bins(region, self.reader)

    def of(
        self, process: str, region: str, point: Point, change: InputChange | None = None
    ) -> Binned:
        return self.reader[self._booking(process, region, point, change)]

    def data(self, region: str, point: Point) -> Binned | None:
        """The user's data, or else data drawn from the backgrounds if they all have shapes."""
        parts = [self.reader[booking] for booking in self._data_bookings(region, point)]
        if not parts:
            return None
        self.has_sampled_data = not self.config.data
        return replace(parts[0], sums=np.sum([part.sums for part in parts], axis=0))

    def alike(self, name: str) -> list[str]:
        """The regions that cut the same distribution as this one, at the first signal point."""
        first = {region.name: region for region in self.regions.at[self.recipe.points[0]]}
        return [other for other in first if first[other].selection == first[name].selection]

    def first_point(self, process: str, region: BinnedRegion, point: Point) -> Point:
        """The first point at which a process has the template that it has at this one."""
        varies = self.varies(process, region.name)
        return point if varies else self.regions.versions[region.name][region]

    def _bookings(self) -> Iterator[tuple[Booking, str]]:
        for point, regions in self.regions.at.items():
            for region in regions:
                name = region.name
                for process in self.config.processes_in(name):
                    if self.first_point(process, region, point) is point:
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
        if len(edges.axes[0]) > MAX_SHARED_EDGES and self.varies(process, region):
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


def _plot_edges(observable: Observable) -> tuple[float, ...]:
    if not (span := observable.range):
        return ()
    spacing = np.geomspace if observable.plot_spacing == "log" else np.linspace
    inner = rounded(spacing(*span, observable.plot_bins + 1)[1:-1], PLOT_EDGE_DIGITS)
    return tuple(sorted({*span, *(edge for edge in inner if span[0] < edge < span[1])}))
