"""Turning any source into a histogram, reading or sampling each only once."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.errors import InputError
from sdsearch.generate import csvfiles, events
from sdsearch.generate.binned import Binned
from sdsearch.generate.rootfiles import RootFile
from sdsearch.generate.sampling import sample, stream
from sdsearch.generate.schema import Config
from sdsearch.generate.shapes import Density, tabulate
from sdsearch.generate.sources import MAX_SAMPLED_EVENTS, Source
from sdsearch.spelling import suggest


class Inputs:
    """Keeps every histogram, but the events of only the latest file."""

    def __init__(self, config: Config, base: Path) -> None:
        self.config = config
        self._base = base
        self._binned: dict[tuple[Any, ...], Binned] = {}
        self._path: Path | None = None
        self._root: RootFile | None = None
        self._columns: dict[tuple[str | None, ...], np.ndarray] = {}

    def close(self) -> None:
        if self._root:
            self._root.close()
        self._path, self._root, self._columns = None, None, {}

    def binned(self, source: Source, edges: Floats, *labels: str) -> Binned:
        """The labels choose a shape's random stream.

        A ROOT histogram has its own edges; otherwise the same labels need the same edges.
        """
        key = (source.key(), () if source.histogram else labels)
        if key not in self._binned:
            found = (
                self._sample(source, edges, labels) if source.shape else self._read(source, edges)
            )
            sums, squares = found.sums * source.scale, found.squares * source.scale * source.scale
            self._binned[key] = replace(found, sums=sums, squares=squares)
        return self._binned[key]

    def pseudo_data(self, source: Source, edges: Floats, *labels: str) -> Binned:
        """One background's part of the data set. Poisson parts add up to a Poisson total."""
        key = (source.key(), labels, "data")
        if key not in self._binned:
            expected = (source.expected or 0) * source.scale
            if not 0 <= expected <= MAX_SAMPLED_EVENTS:
                raise InputError(f"cannot draw {expected:g} data events. Give [data] a file.")
            rng = stream(self.config.seed, "data", *labels)
            counts = sample(self.density(source), rng.poisson(expected), rng, edges)
            self._binned[key] = Binned("the data", edges, counts, counts)
        return self._binned[key]

    def density(self, source: Source) -> Density:
        assert source.shape and self.config.observable.range
        return tabulate(source.shape, *self.config.observable.range)

    def _sample(self, source: Source, edges: Floats, labels: tuple[str, ...]) -> Binned:
        rng = stream(self.config.seed, "mc", *labels)
        counts = sample(self.density(source), source.events, rng, edges)
        weight = (source.expected or 0) / source.events
        return Binned("the sampled shape", edges, counts * weight, counts * weight**2)

    def _read(self, source: Source, edges: Floats) -> Binned:
        path = self._base / (source.file or "")
        if path != self._path:
            self.close()
            self._path = path
        try:
            if source.histogram:
                return self._root_file(path).histogram(source.histogram)
            return events.fill(str(path), source, self._table(path, source), edges)
        except (OSError, ValueError) as error:
            hint = "Paths start at the config's directory."
            if isinstance(error, FileNotFoundError) and path.parent.is_dir():
                hint += " " + suggest(path.name, sorted(p.name for p in path.parent.iterdir()))
            reason = getattr(error, "strerror", None) or error
            raise InputError(f"{path}: cannot read it: {reason}. {hint}") from error

    def _root_file(self, path: Path) -> RootFile:
        self._root = self._root or RootFile(path)
        return self._root

    def _table(self, path: Path, source: Source) -> dict[str, np.ndarray]:
        keys = {name: (source.tree, source.decimal, name) for name in events.columns_of(source)}
        missing = [name for name, key in keys.items() if key not in self._columns]
        suffix = path.suffix.lower()
        if not missing:
            read = {}
        elif suffix == ".root" or source.tree:
            root = self._root_file(path)
            read = {name: root.column(source.tree, name, events.MAX_EVENTS) for name in missing}
        elif suffix == ".npz":
            read = {name: events.read_npz(path, name) for name in missing}
        elif suffix in (".csv", ".tsv", ".txt", ".dat"):
            read = csvfiles.read_columns(path, list(keys), source.decimal)
        else:
            raise InputError(f"{path}: unknown kind of file. Give a .root, .npz or .csv file.")
        # Columns that this source does not use go, so that many variations need no more memory.
        held = self._columns | {keys[name]: column for name, column in read.items()}
        self._columns = {key: held[key] for key in keys.values()} if _is_large(held) else held
        return {name: held[key] for name, key in keys.items()}


def _is_large(columns: dict[Any, np.ndarray]) -> bool:
    return sum(column.nbytes for column in columns.values()) > 2**28
