"""The histograms of a ROOT file, found as ROOT itself finds them."""

import hashlib
import struct
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.errors import InputError, import_extra
from sdsearch.results.base import InputFile

_CONTENTS = {"TH1F": ">f4", "TH1D": ">f8"}
_COUNTED = 0x40000000
"""The bit that marks the length in bytes with which ROOT begins an object."""


class TH1(NamedTuple):
    """A histogram without its underflow and overflow."""

    contents: Floats
    errors: Floats | None = None
    edges: Floats | None = None


class ShapesFile:
    def __init__(self, path: Path, closing: ExitStack) -> None:
        """The file stays open until `closing` is closed."""
        uproot = import_extra("uproot", "root", "Reading the histograms of a datacard")
        self.path = path
        self.shadowed: list[str] = []
        """Histograms that were read although the file holds a later cycle of them."""
        self._folders: dict[str, dict[str, list[Any]]] = {}
        with self._reading():
            # An open stream keeps uproot from taking the name for a URL or for file:object.
            stream = closing.enter_context(path.open("rb"))
            digest = hashlib.file_digest(stream, "sha256").hexdigest()
            self._top = uproot.open(stream, object_cache=None, array_cache=None)
        self.record = InputFile(role="shapes", path=str(path), sha256=digest)

    def __contains__(self, name: str) -> bool:
        return bool(self._keys(name))

    def kind(self, name: str) -> str:
        return str(self._keys(name)[0].fClassName)

    def neighbours(self, name: str) -> list[str]:
        """The names in the deepest folder of this name that exists."""
        parents = [str(parent) for parent in PurePosixPath(name.strip("/")).parents]
        folder = next(filter(self._listing, parents), ".")
        return [str(PurePosixPath(folder, each)) for each in self._listing(folder)]

    def histogram(self, name: str, with_errors: bool) -> TH1:
        # Of several cycles ROOT takes the first in the folder, where it writes the latest itself.
        key, *others = self._keys(name)
        if any(other.fCycle > key.fCycle for other in others):
            self.shadowed.append(f"{name};{key.fCycle}")
        with self._reading():
            if not with_errors and key.fClassName in _CONTENTS:
                return TH1(_contents(key))
            found = key.get()
            contents = found.values().astype(float)
            weighted = len(found.member("fSumw2", none_if_missing=True) or ())
            with np.errstate(invalid="ignore"):
                errors = np.sqrt(found.variances() if weighted else np.abs(contents), dtype=float)
            return TH1(contents, errors, found.axis().edges())

    def _keys(self, name: str) -> list[Any]:
        path = PurePosixPath(name.strip("/"))
        own, _, cycle = path.name.partition(";")
        keys = self._listing(str(path.parent)).get(own, [])
        return [key for key in keys if cycle in ("", str(key.fCycle))]

    def _listing(self, folder: str) -> dict[str, list[Any]]:
        if folder not in self._folders:
            listing = self._folders.setdefault(folder, {})
            if folder == "." or (folder in self and self.kind(folder).startswith("TDirectory")):
                with self._reading():
                    directory = self._top if folder == "." else self._keys(folder)[0].get()
                    for name in directory.keys(recursive=False):
                        key = directory.key(name)
                        listing.setdefault(key.fName, []).append(key)
        return self._folders[folder]

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # uproot and its decompressors raise many kinds
            reason = getattr(error, "strerror", None) or "it is damaged, or no ROOT file"
            raise InputError(
                f"cannot read {self.path}: {reason}. Copy or write it again."
            ) from error


def _contents(key: Any) -> Floats:
    """The bins alone, which is twenty times faster than having uproot build the axes and styles.

    A TH1F or TH1D is stored as its length and version, then its TH1, which begins with its own
    length, and then the number of bins and their contents.
    """
    chunk, cursor = key.get_uncompressed_chunk_cursor()
    raw = bytes(chunk.remainder(cursor.index, cursor, {}))
    (length,) = struct.unpack_from(">I", raw, 6)
    start = 10 + (length ^ _COUNTED)
    (count,) = struct.unpack_from(">I", raw, start)
    return np.frombuffer(raw, _CONTENTS[key.fClassName], count, start + 4)[1:-1].astype(float)
