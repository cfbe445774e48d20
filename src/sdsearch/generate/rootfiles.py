"""Histograms and trees in ROOT files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from sdsearch.errors import InputError, SdsearchError, import_extra
from sdsearch.generate.binned import Binned
from sdsearch.spelling import suggest


class RootFile:
    def __init__(self, path: Path) -> None:
        uproot = import_extra("uproot", "root", "Reading ROOT files")
        self.path = path
        # An open stream keeps uproot from taking the name for a URL or for file:object.
        self._stream = path.open("rb")
        try:
            with self._reading():
                self._file = uproot.open(self._stream, array_cache=None)
        except InputError:
            self.close()
            raise

    def close(self) -> None:
        self._stream.close()

    def histogram(self, name: str) -> Binned:
        label = f"{self.path}, histogram {name!r}"
        with self._reading():
            found = self._get(name, "histogram")
            kind = getattr(found, "classname", "directory")
            if not kind.startswith("TH1"):
                raise InputError(f"{label}: it is a {kind}. Name a one-dimensional histogram.")
            sums, squares = found.values(flow=True), found.variances(flow=True)
            if not len(found.member("fSumw2", none_if_missing=True) or ()):
                squares = np.abs(sums)
            edges = found.axis().edges()
        return Binned(
            label, edges, sums[1:].astype(float), squares[1:].astype(float), fixed_bins=True
        )

    def column(self, tree: str | None, name: str, limit: int) -> np.ndarray:
        with self._reading():
            found = self._tree(tree)
            place = f"{self.path}, tree {found.name!r}"
            if found.num_entries > limit:
                raise InputError(f"{place}: over {limit:,} events. Skim it, or give histograms.")
            try:
                branch = found[name]
            except KeyError:
                hint = suggest(name, found.keys())
                raise InputError(f"{place}: there is no branch {name!r}. {hint}") from None
            return np.asarray(branch.array(library="np"))

    def _tree(self, name: str | None) -> Any:
        if name is None:
            trees = self._file.keys(filter_classname=["TTree", "TNtuple*", "*RNTuple"], cycle=False)
            if len(trees) != 1:
                raise InputError(
                    f"{self.path}: it holds {len(trees)} trees {trees[:10]}. Name a tree or a "
                    "histogram in the config."
                )
            name = trees[0]
        found = self._get(name, "tree")
        if not hasattr(found, "num_entries"):
            raise InputError(f"{self.path}: {name!r} is not a tree. For one, use histogram = ...")
        return found

    def _get(self, name: str, kind: str) -> Any:
        try:
            return self._file[name]
        except KeyError:
            hint = suggest(name, self._file.keys(cycle=False))
            raise InputError(f"{self.path}: there is no {kind} {name!r}. {hint}") from None

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except SdsearchError:
            raise
        except Exception as error:  # uproot and its decompressors raise many kinds
            raise InputError(
                f"{self.path}: not a ROOT file, or a damaged one ({type(error).__name__}). "
                "Copy or write it again."
            ) from error
