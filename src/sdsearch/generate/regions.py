"""The regions at each signal point: their bins, and which of them cut one distribution."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from sdsearch.errors import InputError
from sdsearch.generate.binned import Binned, Bins, rounded
from sdsearch.generate.inputs import kind_of
from sdsearch.generate.points import Point
from sdsearch.generate.readers.events import Booking
from sdsearch.generate.readers.reader import Reader
from sdsearch.generate.recipe import COUNTING_EDGES, Placeholders, Recipe, blaming, place
from sdsearch.generate.schema import MAX_BINS, AxisConfig, RegionConfig, key_of


@dataclass(frozen=True, eq=False)
class BinnedRegion:
    """Signal points at which a region is the same share one instance."""

    name: str
    table: RegionConfig
    axes: tuple[Bins, ...]
    axes_from_input: tuple[int, ...]
    """The axes that have no edges in the config, and take those of the histograms."""
    selection: Hashable
    """Equal for regions whose data are ranges of one distribution of events."""

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(bins.edges) - 1 for bins in self.axes)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def edges(self) -> list[float]:
        """Those of the channel. The bins of several axes are only counted."""
        return list(self.axes[0].edges if len(self.axes) == 1 else range(self.size + 1))

    @property
    def is_fitted(self) -> bool:
        return self.table.is_fitted

    @cached_property
    def spans(self) -> list[tuple[float, float]]:
        return [bins.span for bins in self.axes]

    def spans_meet(self, other: "BinnedRegion") -> bool:
        """Whether the two would share events if they had the same selection."""
        spans = zip(self.spans, other.spans, strict=False)
        return all(max(a[0], b[0]) < min(a[1], b[1]) for a, b in spans)


class Regions:
    def __init__(self, recipe: Recipe, reader: Reader) -> None:
        self._recipe, self._reader = recipe, reader
        names = recipe.config.regions
        self._known: dict[Hashable, BinnedRegion] = {}
        first = {(n, p): self._first_histogram(n, p) for p in recipe.points for n in names}
        reader.load(dict(reversed([found for found in first.values() if found])))
        self.at: dict[Point, list[BinnedRegion]] = {}
        """In the order of the config."""
        self.versions: dict[str, dict[BinnedRegion, Point]] = {name: {} for name in names}
        """The different forms that each region takes, each with the first point that has it."""
        for point in recipe.points:
            self.at[point] = [self._region(name, point, first[name, point]) for name in names]
            for region in self.at[point]:
                self.versions[region.name].setdefault(region, point)
        for name in names:
            if recipe.config.is_patchset and self.varies(name):
                raise InputError(
                    f"regions.{name}: it depends on the signal point, but the points of a patchset "
                    "share their regions. Give it fixed edges."
                )
        self.spectra = self._spectra()
        """See `sdsearch.manifest.Region.spectrum`."""

    def varies(self, name: str) -> bool:
        return len(self.versions[name]) > 1

    def _first_histogram(self, name: str, point: Point) -> tuple[Booking, str] | None:
        """The booking for the histogram that gives a region's bins, if the config does not."""
        recipe = self._recipe
        axes = recipe.config.regions[name].axes_at(point.mass)
        if recipe.is_counting(name) or all(axis.edges for axis in axes):
            return None
        for process in recipe.config.processes_in(name):
            if kind_of(recipe.keys(process, name)) == "histogram":
                subject = place(key_of(process), name, point)
                with blaming(subject):
                    return Booking(recipe.input(process, name, point)), subject
        raise InputError(f"regions.{name}: it has no histogram to take bins from. Give it edges.")

    def _region(self, name: str, point: Point, first: tuple[Booking, str] | None) -> BinnedRegion:
        recipe, table = self._recipe, self._recipe.config.regions[name]
        stored = self._reader[first[0]] if first else None
        tables = table.axes_at(point.mass)
        with blaming(place("edges", name, point)):
            if stored and not table.axes:
                tables = tables * len(stored.edges)
            if stored and len(stored.edges) != len(tables):
                raise InputError(f"{stored.label}: it does not have {len(tables)} axes. List each.")
            axes = tuple(
                Bins(
                    _edges(axis, index, point, stored),
                    table.underflow if axis.underflow is None else axis.underflow,
                    table.overflow if axis.overflow is None else axis.overflow,
                )
                for index, axis in enumerate(tables)
            )
            owners = [None] if recipe.config.data else recipe.config.backgrounds_in(name)
            selection = tuple(recipe.input(owner, name, point).selection() for owner in owners)
            from_input = tuple(index for index, axis in enumerate(tables) if not axis.edges)
            region = BinnedRegion(name, table, axes, from_input, selection)
            if region.size > MAX_BINS:
                raise InputError(f"there are over {MAX_BINS:,} bins. Give coarser edges.")
            if table.role == "discovery" and region.size > 1:
                raise InputError("a discovery region is one bin. Give it two edges.")
        return self._known.setdefault((name, axes, selection), region)

    def _spectra(self) -> dict[str, str | None]:
        found: dict[str, Hashable] = {}
        for name, versions in self.versions.items():
            is_flattened = any(len(region.axes) > 1 for region in versions)
            # The edges of a flattened region say nothing of what it shares with another.
            keys = set(versions) if is_flattened else {region.selection for region in versions}
            found[name] = keys.pop() if len(keys) == 1 else None
        return {
            name: " + ".join(other for other in found if found[other] == key) if key else None
            for name, key in found.items()
        }


def _edges(axis: AxisConfig, index: int, point: Point, stored: Binned | None) -> tuple[float, ...]:
    if axis.edges is None:
        return tuple(rounded(stored.edges[index])) if stored else COUNTING_EDGES
    edges = list(map(Placeholders(point).number, axis.edges))
    if not all(low < high for low, high in pairwise(edges)):
        raise InputError(f"{edges!s:.200} do not increase. Put them in order.")
    return tuple(edges)
