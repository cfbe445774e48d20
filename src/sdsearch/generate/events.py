"""Histograms of weighted events, from a ROOT tree, an .npz archive or a CSV file."""

import zipfile
import zlib
from pathlib import Path

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.errors import InputError
from sdsearch.generate.binned import Binned
from sdsearch.generate.fields import COMPARISONS
from sdsearch.generate.sources import Source
from sdsearch.spelling import suggest

MAX_EVENTS = 50_000_000
CHUNK = 2**18


def columns_of(source: Source) -> list[str]:
    """The observable first."""
    names = [source.column or "", *source.weight, *(cut.column for cut in source.cuts)]
    return list(dict.fromkeys(names))


def read_npz(path: Path, name: str) -> np.ndarray:
    try:
        with zipfile.ZipFile(path) as archive:
            members = {item.filename.removesuffix(".npy"): item for item in archive.infolist()}
            if name not in members:
                raise InputError(f"{path}: there is no array {name!r}. {suggest(name, members)}")
            if members[name].file_size > 8 * MAX_EVENTS + 1024:
                raise InputError(f"{path}: over {MAX_EVENTS:,} events. Skim it.")
            with archive.open(members[name]) as member:
                return np.lib.format.read_array(member, allow_pickle=False)
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{path}: cannot read {name!r}: {error}. Save arrays of numbers with numpy.savez."
        ) from error


def fill(label: str, source: Source, columns: dict[str, np.ndarray], edges: Floats) -> Binned:
    """Apply a source's cuts and weights to its columns."""
    count = np.size(columns[source.column or ""])
    for name, column in columns.items():
        if column.shape != (count,) or column.dtype.kind not in "biuf":
            raise InputError(
                f"{label}: {name!r} does not hold one number for each of {count} events. "
                "Give flat columns of equal length."
            )
    sums, squares = np.zeros((2, len(edges) + 1))
    for start in range(0, count, CHUNK):
        chunk = {name: column[start : start + CHUNK] for name, column in columns.items()}
        values, weights = _select(label, source, chunk, start)
        bins = np.searchsorted(edges, values, side="right")
        sums += np.bincount(bins, weights, len(sums))
        squares += np.bincount(bins, weights**2, len(sums))
    return Binned(label, edges, sums[1:], squares[1:])


def _select(
    label: str, source: Source, chunk: dict[str, np.ndarray], start: int
) -> tuple[Floats, Floats]:
    values = chunk[source.column or ""]
    kept = np.ones(len(values), dtype=bool)
    for cut in source.cuts:
        column = np.abs(chunk[cut.column]) if cut.absolute else chunk[cut.column]
        # A NaN fails no cut, so that it is reported below unless another cut drops its event.
        kept &= COMPARISONS[cut.comparison](column, cut.value.offset) | np.isnan(column)
    for name, column in chunk.items():
        if (bad := kept & ~np.isfinite(column)).any():
            raise InputError(
                f"{label}: {name!r} is {column[bad][0]} in event {start + np.argmax(bad) + 1}. "
                "Correct the event, or remove it with a cut on another column."
            )
    weights = np.ones(np.count_nonzero(kept))
    for name in source.weight:
        weights *= chunk[name][kept]
    return values[kept], weights
