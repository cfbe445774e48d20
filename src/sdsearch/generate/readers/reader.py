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
from sdsearch.generate.readers.events import EventTable, Request, fill
from sdsearch.generate.readers.locations import Location, locate, open_binary, reading, suffix_of
from sdsearch.generate.readers.npzfiles import NpzFile
from sdsearch.generate.readers.rootfiles import RootFile
from sdsearch.generate.readers.sampling import sample, stream
from sdsearch.generate.search import Search, about

Requests = dict[Request, str]
"""Each with the part of the config that asks for it, for messages."""
_TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".dat")


class Reader:
    """Keeps the histograms, and never more than a piece of the events."""

    def __init__(self, search: Search, progress: Progress) -> None:
        self._config, self._progress = search.config, progress
        self._locate = cache(lambda patterns: locate(patterns, search.base))
        self._filled: dict[Request, Binned] = {}

    def __getitem__(self, request: Request) -> Binned:
        return self._filled[request]

    def load(self, requests: Requests) -> None:
        new = {key: subject for key, subject in requests.items() if key not in self._filled}
        by_file: dict[Location, Requests] = {}
        for request, subject in new.items():
            with about(subject):
                for location in self._locate(request.input.files):
                    by_file.setdefault(location, {})[request] = subject
        sums: dict[Request, Binned] = {}
        for location in self._progress.over(by_file, "Reading", len(by_file), "files"):
            for request, part in self._read(location, by_file[location]).items():
                with about(new[request]):
                    sums[request] = sums[request].plus(part) if request in sums else part
        self._filled |= {request: sums[request].scaled(request.input.scale) for request in sums}
        shapes = [request for request in new if request.input.shape]
        self._progress.begin("Sampling", sum(_events(request) for request in shapes), "events")
        for request in shapes:
            with about(new[request]):
                self._filled[request] = self._sample(request)

    def density(self, wanted: Input) -> Density:
        assert wanted.shape and self._config.observable.range
        return tabulate(wanted.shape, *self._config.observable.range)

    def _sample(self, request: Request) -> Binned:
        assert request.edges
        wanted, events = request.input, _events(request)
        rng = stream(self._config.seed, "data" if request.is_data else "mc", *request.stream)
        if request.is_data:
            # Each background gives a Poisson part of the data set, so the total is Poisson too.
            if not 0 <= events <= MAX_SAMPLED_EVENTS:
                raise InputError(f"cannot draw {events:g} data events. Give [data] a file.")
            events = rng.poisson(wanted.expected * wanted.scale)
        edges = request.edges.axes
        counts = sample(self.density(wanted), events, rng, edges[0], self._progress.advance)
        if request.is_data:
            return Binned("the data", edges, counts, counts)
        found = Binned("the sampled shape", edges, counts, counts)
        return found.scaled(wanted.expected / events).scaled(wanted.scale)

    def _read(self, location: Location, requests: Requests) -> dict[Request, Binned]:
        first, subject = next(iter(requests.items()))
        suffix = suffix_of(location)
        if suffix not in (".npz", *_TEXT_SUFFIXES):
            if suffix == ".root" or any(r.input.histogram or r.input.tree for r in requests):
                return self._read_root(location, requests)
            raise InputError(
                f"{subject}: {location}: unknown kind of file. Give a .root, .npz or .csv file."
            )
        for request in (request for request in requests if request.input.histogram):
            raise InputError(f"{requests[request]}: {location}: only ROOT files hold histograms.")
        with about(subject), reading(location):
            content = open_binary(location)
        with content, reading(location):
            with about(subject):
                table: EventTable
                if suffix == ".npz":
                    table = NpzFile(location, content)
                else:
                    marks = (r.input.decimal for r in requests if r.input.decimal)
                    table = CsvFile(location, content, _names(first.input), next(marks, None))
            return self._fill(table, requests)

    def _read_root(self, location: Location, requests: Requests) -> dict[Request, Binned]:
        with about(next(iter(requests.values()))):
            file = RootFile(location)
        found = {}
        with closing(file):
            by_tree: dict[str | None, Requests] = {}
            for request, subject in requests.items():
                if name := request.input.histogram:
                    with about(subject):
                        found[request] = file.histogram(name, request.input.event_weight)
                else:
                    by_tree.setdefault(request.input.tree, {})[request] = subject
            for name, own in by_tree.items():
                with about(next(iter(own.values()))):
                    tree = file.tree(name)
                found |= self._fill(tree, own)
        return found

    def _fill(self, table: EventTable, requests: Requests) -> dict[Request, Binned]:
        if self._config.blind and any(request.is_data for request in requests):
            # The number of all data events, less those of the open regions, is a hidden count.
            return fill(table, requests, lambda events: None)
        self._progress.begin(table.label, table.events, "events")
        return fill(table, requests, self._progress.advance)


def _events(request: Request) -> int:
    """How many are drawn from a lineshape; for pseudo-data, on average."""
    wanted = request.input
    return round(min(wanted.expected * wanted.scale, 1e30)) if request.is_data else wanted.events


def _names(wanted: Input) -> list[str]:
    """Names that the header of a CSV file may hold: whole texts, and the words of expressions."""
    texts = [*wanted.columns, *wanted.cuts, *wanted.weights]
    texts = [text for text in texts if any(map(str.isalpha, text))]
    return [*texts, *(word for text in texts for word in re.findall(r"[^\W\d]\w*", text))]
