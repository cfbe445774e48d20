"""Events that lie in two regions: they would be fitted twice, or would reveal blinded data.

Regions of one selection share events where their edges overlap. For regions that select from one
table with different cuts, the simulated backgrounds are counted in both at once. The data are never
asked, since the answer would itself say something about them. Simulation can miss an overlap, so a
blind build also vetoes every data event of a signal region wherever else it fills data.
"""

from collections.abc import Iterable, Iterator
from functools import cache, partial
from itertools import combinations

import numpy as np

from sdsearch.arrays import Flags
from sdsearch.errors import InputError
from sdsearch.generate.inputs import Input
from sdsearch.generate.points import Point
from sdsearch.generate.readers.events import Booking, FineEdges
from sdsearch.generate.readers.reader import Bookings, Reader
from sdsearch.generate.recipe import Recipe, place
from sdsearch.generate.regions import BinnedRegion, Regions
from sdsearch.generate.schema import Config

_REMEDY = (
    "so events would count twice. Separate their edges or cuts, put {region} in the names of the "
    'inputs, or give one the role "validation" or "discovery", which is not fitted.'
)


def is_withheld(config: Config, name: str) -> bool:
    """Whether a region's data are not to be read at all."""
    table = config.regions[name]
    if table.blind is not None:
        return table.blind
    if table.role == "validation":
        return config.blind is True
    return table.is_sought_in and bool(config.blind)


class Overlaps:
    """Finds shared events. The reader has to load `bookings` before any method is called."""

    def __init__(self, recipe: Recipe, regions: Regions) -> None:
        self._recipe, self._regions = recipe, regions
        config = recipe.config
        self._sought = [n for n, r in config.regions.items() if r.is_sought_in and config.blind]
        self._witnesses = cache(self._find_witnesses)
        self._may_share = cache(self._find_whether_they_may_share)
        self._vetoes = cache(self._find_vetoes)
        self._own_edges = cache(lambda r: FineEdges(tuple(np.array(b.edges) for b in r.axes)))
        self.bookings: Bookings = {}
        self._twice: list[tuple[Booking, BinnedRegion, str]] = []
        self._revealing: dict[BinnedRegion, list[Booking]] = {}
        self._ask_about_fitted_pairs()
        for name in config.regions:
            if self._sought and not is_withheld(config, name):
                self._ask_about_blinding(name)

    def check_fitted_regions(self, reader: Reader) -> None:
        for booking, region, other in self._twice:
            if shared := reader[booking].yields(region.axes).sum():
                raise InputError(
                    f"{self.bookings[booking]}: it overlaps {other} in {shared:.0f} events of "
                    f"{reader[booking].label}, {_REMEDY}"
                )

    def without_sought_events(self, data: Input) -> Input:
        """The input of some data, less the events that a blind build must not reveal."""
        if data.kind != "events" or not self._sought:
            return data
        return data._replace(outside=self._vetoes(data.files, data.tree))

    def hidden_bins(self, region: BinnedRegion, reader: Reader) -> Flags:
        """The bins that get the expected background in place of their data."""
        if is_withheld(self._recipe.config, region.name):
            return np.ones(region.size, dtype=bool)
        hidden = np.zeros(region.size, dtype=bool)
        for booking in self._revealing.get(region, ()):
            hidden |= reader[booking].yields(region.axes) > 0
        for name in self._sought:
            sought = self._regions.versions[name]
            hidden |= _bins_in(region, [s for s in sought if s.selection == region.selection])
            if region.table.blind is None and self._may_share(region.name, name):
                alike = all(_observables(s) == _observables(region) for s in sought)
                hidden |= _bins_in(region, list(sought)) if alike else True
        return hidden

    def _find_whether_they_may_share(self, name: str, sought: str) -> bool:
        """Whether regions that no simulated events can test must be feared to share some."""
        regions, config = self._regions, self._recipe.config
        if self._witnesses(name, sought):
            return False
        is_validation = config.regions[name].role == "validation"
        if is_validation and config.data and _are_one_table(self._inputs(None, name, sought)):
            return True
        # Other regions are taken to be disjoint at each point. If both move, that is not enough.
        if not (regions.varies(name) and regions.varies(sought)):
            return False
        if regions.spectra[name] is None or regions.spectra[sought] is None:
            return True
        # Where fixed selections are disjoint although their edges meet, they are so everywhere.
        pairs = ([r for r in both if r.name in (name, sought)] for both in regions.at.values())
        return not any(_observables(a) == _observables(b) and a.spans_meet(b) for a, b in pairs)

    def _ask_about_fitted_pairs(self) -> None:
        """Book the events that two fitted regions share, or refuse a pair that plainly overlaps."""
        pairs: dict[tuple[BinnedRegion, BinnedRegion], Point] = {}
        for point, regions in self._regions.at.items():
            for pair in combinations((region for region in regions if region.is_fitted), 2):
                pairs.setdefault(pair, point)
        for (first, second), point in pairs.items():
            if first.selection == second.selection and first.spans_meet(second):
                subject = place("regions", second.name, point)
                raise InputError(f"{subject}: it overlaps {first.name}, {_REMEDY}")
            for process in self._witnesses(first.name, second.name):
                within = frozenset([self._cuts(process, first, point)])
                self._twice.append((self._ask(process, second, point, within), second, first.name))

    def _ask_about_blinding(self, name: str) -> None:
        """Book the events that an open region shares with any signal or discovery region."""
        sought: dict[str, set[tuple[str, ...]]] = {}
        for other in self._sought:
            for process in self._witnesses(name, other):
                versions = self._regions.versions[other].items()
                sought.setdefault(process, set()).update(self._cuts(process, *v) for v in versions)
        for process, selections in sought.items():
            within = frozenset(selections)
            for region, point in self._regions.versions[name].items():
                booking = self._ask(process, region, point, within)
                self._revealing.setdefault(region, []).append(booking)

    def _ask(
        self, process: str, region: BinnedRegion, point: Point, within: frozenset[tuple[str, ...]]
    ) -> Booking:
        """Book a histogram of a region's unweighted events that also pass one of `within`."""
        own = self._recipe.input(process, region.name, point)
        booking = Booking(
            own._replace(weights=(), scale=1.0, within=within), self._own_edges(region)
        )
        self.bookings.setdefault(booking, place("regions", region.name, point))
        return booking

    def _find_vetoes(self, files: tuple[str, ...], tree: str | None) -> frozenset[tuple[str, ...]]:
        """The selections of all signal and discovery regions on one table of data events."""
        return frozenset(
            self._cuts(None, region, point)
            for name in self._sought
            for region, point in self._regions.versions[name].items()
            if ((data := self._recipe.input(None, name, point)).files, data.tree) == (files, tree)
            and data.kind == "events"
        )

    def _cuts(self, process: str | None, region: BinnedRegion, point: Point) -> tuple[str, ...]:
        """A region's cuts, and its outer edges written as cuts in double precision."""
        found = self._recipe.input(process, region.name, point)
        limits = (
            f"1.0 * ({column}) {comparison} {edge!r}"
            for column, bins in zip(found.columns, region.axes, strict=True)
            for comparison, edge in zip((">=", "<"), bins.span, strict=True)
            if np.isfinite(edge)
        )
        return (*found.cuts, *limits)

    def _inputs(self, process: str | None, first: str, second: str) -> Iterator[Input]:
        for point in (self._recipe.points[0], self._recipe.points[-1]):
            yield from (self._recipe.input(process, name, point) for name in (first, second))

    def _find_witnesses(self, first: str, second: str) -> list[str]:
        """The backgrounds that two regions select, in different ways, from one table of events."""
        config, inputs = self._recipe.config, partial(self._inputs, first=first, second=second)
        if config.data and not _are_one_table(inputs(None)):
            return []
        return [
            process
            for process in config.backgrounds_in(first)
            if process in config.backgrounds_in(second)
            and _are_one_table(inputs(process))
            and len({(found.selection().cuts, found.columns) for found in inputs(process)}) > 1
        ]


def _are_one_table(inputs: Iterable[Input]) -> bool:
    tables = {(found.kind, found.files, found.tree) for found in inputs}
    return len(tables) == 1 and tables.pop()[0] == "events"


def _observables(region: BinnedRegion) -> tuple[object, ...]:
    """Equal for regions that bin the same quantities, as far as the config says."""
    return len(region.axes), region.table.column, *(axis.column for axis in region.table.axes)


def _bins_in(region: BinnedRegion, others: list[BinnedRegion]) -> Flags:
    """Which bins of a region meet the span of any of the others, along every axis."""
    if not others:
        return np.zeros(region.size, dtype=bool)
    meets = np.ones((len(others), 1), dtype=bool)
    for axis, bins in enumerate(region.axes):
        edges = np.array(bins.open_edges)
        low, high = np.array([other.spans[axis] for other in others]).T
        along = (edges[:-1] < high[:, None]) & (low[:, None] < edges[1:])
        meets = (meets[:, :, None] & along[:, None, :]).reshape(len(others), -1)
    return np.asarray(meets.any(axis=0))
