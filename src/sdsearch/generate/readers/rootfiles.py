"""Histograms, trees and RNTuples in ROOT files."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np

from sdsearch.errors import InputError, import_extra
from sdsearch.generate.binned import Binned
from sdsearch.generate.readers.locations import Location, reading
from sdsearch.generate.readers.stored_errors import Totals, are_known, repeat_contents
from sdsearch.spelling import suggest

_ELEMENT = re.compile(r"(.+)\[(\d+)\]")


def _reading(location: Location) -> AbstractContextManager[None]:
    return reading(location, "not a ROOT file, or a damaged one. Copy or write it again.")


class RootFile:
    def __init__(self, location: Location) -> None:
        uproot = import_extra("uproot", "root", "Reading ROOT files")
        self.location = location
        options: dict[str, Any] = {"array_cache": None, "object_cache": None}
        if isinstance(location, Path):
            # fsspec, the default, takes parts of some local names for protocols, and is slower.
            options["handler"] = uproot.source.file.MultithreadedFileSource
            options["use_threads"] = False
        with _reading(location):
            # As the key of a dict, a name with a colon is not taken for file:object.
            self._file = uproot.open({str(location): None}, **options)

    def close(self) -> None:
        self._file.close()

    def histogram(self, name: str, event_weight: float | None) -> Binned:
        """`event_weight` gives the errors of a histogram that has none of its own."""
        label = f"{self.location}, histogram {name!r}"
        with _reading(self.location):
            found = self._get(name, "histogram")
            kind = getattr(found, "classname", "directory")
            if not re.fullmatch("TH[123][CSILFD]", kind):
                raise InputError(f"{label}: it is a {kind}. Name a TH1, TH2 or TH3.")
            sums = np.asarray(found.values(flow=True), dtype=float)
            squares = np.abs(sums)
            if len(found.member("fSumw2", none_if_missing=True) or ()):
                squares = np.asarray(found.variances(flow=True), dtype=float)
            edges = tuple(axis.edges() for axis in found.axes)
            totals = Totals(*map(found.member, ("fEntries", "fTsumw", "fTsumw2")))
        has_errors = are_known(sums, squares, totals)
        if event_weight and (not has_errors or repeat_contents(sums, squares)):
            squares, has_errors = np.abs(sums) * event_weight, True
        return Binned(label, edges, sums, squares, is_stored=True, has_errors=has_errors)

    def tree(self, name: str | None) -> "Tree":
        with _reading(self.location):
            if name is None:
                kinds = ["TTree", "TNtuple*", "*RNTuple"]
                trees = self._file.keys(filter_classname=kinds, cycle=False)
                if len(trees) != 1:
                    raise InputError(
                        f"{self.location}: it holds {len(trees)} trees {trees[:10]}. Name a tree "
                        "or a histogram in the config."
                    )
                name = trees[0]
            found = self._get(name, "tree")
            if not hasattr(found, "num_entries"):
                raise InputError(f"{self.location}: {name!r} is not a tree. Use histogram = ...")
            return Tree(self.location, name, found)

    def _get(self, name: str, kind: str) -> Any:
        try:
            return self._file[name]
        except KeyError:
            hint = suggest(name, self._file.keys(cycle=False))
            raise InputError(f"{self.location}: there is no {kind} {name!r}. {hint}") from None


class Tree:
    """A TTree or an RNTuple."""

    def __init__(self, location: Location, name: str, tree: Any) -> None:
        self._location, self._tree = location, tree
        self.label = f"{location}, tree {name!r}"
        self.events = tree.num_entries
        self._is_rntuple = not hasattr(tree, "branches")
        paths = tree.keys()
        self.columns = list(dict.fromkeys([*paths, *(path.rpartition("/")[2] for path in paths)]))

    def check(self, name: str) -> None:
        branch = self._branch_and_index(name)[0]
        if branch not in self.columns:
            hint = suggest(branch, self.columns)
            raise InputError(f"{self.label}: there is no branch {branch!r}. {hint}")

    def pieces(self, names: list[str], events: int) -> Iterator[dict[str, np.ndarray]]:
        if not names:
            starts = range(0, self.events, events)
            yield from ({"": np.zeros(min(events, self.events - start))} for start in starts)
            return
        parts = {name: self._branch_and_index(name) for name in names}
        with _reading(self._location):
            branches = {branch: self._tree[branch] for branch, _ in parts.values()}
            has_lists = any(index is not None for _, index in parts.values())
            if self._is_rntuple:
                pieces = self._clusters(branches, events)
            else:
                pieces = self._baskets(branches, events, "ak" if has_lists else "np")
            for arrays in pieces:
                yield {n: self._flat(n, arrays[branch], i) for n, (branch, i) in parts.items()}

    def _branch_and_index(self, name: str) -> tuple[str, int | None]:
        element = None if name in self.columns else _ELEMENT.fullmatch(name)
        return (element[1], int(element[2])) if element else (name, None)

    def _baskets(self, branches: dict[str, Any], events: int, library: str) -> Iterator[Any]:
        """uproot keeps a basket that spans two pieces, so each is unpacked once."""
        wanted = {id(branch) for branch in branches.values()}
        for arrays in self._tree.iterate(
            filter_branch=lambda branch: id(branch) in wanted,
            step_size=events,
            library=library,
            how=dict,
        ):
            yield {name: arrays[branch.name] for name, branch in branches.items()}

    def _clusters(self, fields: dict[str, Any], events: int) -> Iterator[Any]:
        """An RNTuple is unpacked in whole clusters, so pieces end where clusters do."""
        start = 0
        for cluster in self._tree.cluster_summaries:
            stop = cluster.num_first_entry + cluster.num_entries
            if stop - start >= events or stop == self.events > start:
                yield {n: f.array(entry_start=start, entry_stop=stop) for n, f in fields.items()}
                start = stop

    def _flat(self, name: str, array: Any, index: int | None) -> np.ndarray:
        """One number for each event. An element that an event lacks is NaN."""
        if not isinstance(array, np.ndarray):
            import awkward

            if index is not None and array.ndim == 2:
                elements = awkward.pad_none(array, index + 1, clip=True)[:, index]
                array, index = awkward.to_numpy(elements).astype(float), None
                array = np.ma.filled(array, np.nan)
            elif array.ndim == 1:
                array = awkward.to_numpy(array, allow_missing=False)
        if index is not None or array.ndim != 1 or array.dtype.kind not in "biuf":
            raise InputError(
                f"{self.label}: {name!r} does not hold one number for each event. Name a flat "
                "branch, or one element of a list as in jet_pt[0]."
            )
        return np.asarray(array)
