"""Filling many histograms at once, so that each file is read once for all of them."""

import re
from contextlib import closing
from functools import cache

from sdsearch.errors import InputError
from sdsearch.execution.progress import Progress
from sdsearch.generate.binned import Binned
from sdsearch.generate.inputs import MAX_SAMPLED_EVENTS, Input
from sdsearch.generate.lineshapes import Density, tabulate
from sdsearch.generate.readers.csvfiles import CsvFile
from sdsearch.generate.readers.events import Booking, EventTable, fill
from sdsearch.generate.readers.locations import Location, locate, open_binary, reading, suffix_of
from sdsearch.generate.readers.npzfiles import NpzFile
from sdsearch.generate.readers.rootfiles import RootFile
from sdsearch.generate.readers.sampling import sample, stream
from sdsearch.generate.recipe import Recipe, blaming

Bookings = dict[Booking, str]
"""Each with the part of the config that asks for it, for messages."""
_TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".dat")


class Reader:
    """Keeps the histograms, and never more than a piece of the events."""

    def __init__(self, recipe: Recipe, progress: Progress) -> None:
        self._config, self._progress = recipe.config, progress
        self._locate = cache(lambda patterns: locate(patterns, recipe.base))
        self._filled: dict[Booking, Binned] = {}

    def __getitem__(self, booking: Booking) -> Binned:
        return self._filled[booking]

    def load(self, bookings: Bookings) -> None:
        new = {key: subject for key, subject in bookings.items() if key not in self._filled}
        by_file: dict[Location, Bookings] = {}
        for booking, subject in new.items():
            with blaming(subject):
                for location in self._locate(booking.input.files):
                    by_file.setdefault(location, {})[booking] = subject
        sums: dict[Booking, Binned] = {}
        for location in self._progress.over(by_file, "Reading", len(by_file), "files"):
            for booking, part in self._read(location, by_file[location]).items():
                with blaming(new[booking]):
                    sums[booking] = sums[booking].plus(part) if booking in sums else part
        self._filled |= {booking: sums[booking].scaled(booking.input.scale) for booking in sums}
        shapes = [booking for booking in new if booking.input.shape]
        self._progress.begin("Sampling", sum(_events(booking) for booking in shapes), "events")
        for booking in shapes:
            with blaming(new[booking]):
                self._filled[booking] = self._sample(booking)

    def density(self, wanted: Input) -> Density:
        assert wanted.shape and self._config.observable.range
        return tabulate(wanted.shape, *self._config.observable.range)

    def _sample(self, booking: Booking) -> Binned:
        assert booking.edges
        wanted, events = booking.input, _events(booking)
        rng = stream(self._config.seed, "data" if booking.is_data else "mc", *booking.stream)
        if booking.is_data:
            # Each background gives a Poisson part of the data set, so the total is Poisson too.
            if not 0 <= events <= MAX_SAMPLED_EVENTS:
                raise InputError(f"cannot draw {events:g} data events. Give [data] a file.")
            events = rng.poisson(wanted.expected * wanted.scale)
        edges = booking.edges.axes
        counts = sample(self.density(wanted), events, rng, edges[0], self._progress.advance)
        if booking.is_data:
            return Binned("the data", edges, counts, counts)
        found = Binned("the sampled shape", edges, counts, counts)
        return found.scaled(wanted.expected / events).scaled(wanted.scale)

    def _read(self, location: Location, bookings: Bookings) -> dict[Booking, Binned]:
        first, subject = next(iter(bookings.items()))
        suffix = suffix_of(location)
        if suffix not in (".npz", *_TEXT_SUFFIXES):
            if suffix == ".root" or any(r.input.histogram or r.input.tree for r in bookings):
                return self._read_root(location, bookings)
            raise InputError(
                f"{subject}: {location}: unknown kind of file. Give a .root, .npz or .csv file."
            )
        for booking in (booking for booking in bookings if booking.input.histogram):
            raise InputError(f"{bookings[booking]}: {location}: only ROOT files hold histograms.")
        with blaming(subject), reading(location):
            content = open_binary(location)
        with content, reading(location):
            with blaming(subject):
                table: EventTable
                if suffix == ".npz":
                    table = NpzFile(location, content)
                else:
                    marks = (r.input.decimal for r in bookings if r.input.decimal)
                    table = CsvFile(location, content, _names(first.input), next(marks, None))
            return self._fill(table, bookings)

    def _read_root(self, location: Location, bookings: Bookings) -> dict[Booking, Binned]:
        with blaming(next(iter(bookings.values()))):
            file = RootFile(location)
        found = {}
        with closing(file):
            by_tree: dict[str | None, Bookings] = {}
            for booking, subject in bookings.items():
                if name := booking.input.histogram:
                    with blaming(subject):
                        found[booking] = file.histogram(name, booking.input.event_weight)
                else:
                    by_tree.setdefault(booking.input.tree, {})[booking] = subject
            for name, own in by_tree.items():
                with blaming(next(iter(own.values()))):
                    tree = file.tree(name)
                found |= self._fill(tree, own)
        return found

    def _fill(self, table: EventTable, bookings: Bookings) -> dict[Booking, Binned]:
        if self._config.blind and any(booking.is_data for booking in bookings):
            # The number of all data events, less those of the open regions, is a hidden count.
            return fill(table, bookings, lambda events: None)
        self._progress.begin(table.label, table.events, "events")
        return fill(table, bookings, self._progress.advance)


def _events(booking: Booking) -> int:
    """How many are drawn from a lineshape; for pseudo-data, on average."""
    wanted = booking.input
    return round(min(wanted.expected * wanted.scale, 1e30)) if booking.is_data else wanted.events


def _names(wanted: Input) -> list[str]:
    """Names that the header of a CSV file may hold: whole texts, and the words of expressions."""
    texts = [*wanted.columns, *wanted.cuts, *wanted.weights]
    texts = [text for text in texts if any(map(str.isalpha, text))]
    return [*texts, *(word for text in texts for word in re.findall(r"[^\W\d]\w*", text))]
