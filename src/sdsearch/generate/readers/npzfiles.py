"""Events in an .npz archive, which holds one array for each column."""

import zipfile
from collections.abc import Iterator
from contextlib import ExitStack
from typing import IO

import numpy as np

from sdsearch.errors import InputError
from sdsearch.generate.readers.locations import Location, reading
from sdsearch.spelling import suggest

_DAMAGED = "not an .npz archive, or a damaged one. Save arrays of numbers with numpy.savez."


class NpzFile:
    def __init__(self, location: Location, stream: IO[bytes]) -> None:
        self._location, self.label, self.events = location, str(location), 0
        with reading(location, _DAMAGED):
            self._archive = zipfile.ZipFile(stream)
            self._members = {name.removesuffix(".npy"): name for name in self._archive.namelist()}
            self.columns = list(self._members)
            with self._archive.open(self._members[self.columns[0]]) as member:
                self.events = int(np.prod(_header(member)[0]))

    def check(self, name: str) -> None:
        if name not in self._members:
            hint = suggest(name, self._members)
            raise InputError(f"{self.label}: there is no array {name!r}. {hint}")

    def pieces(self, names: list[str], events: int) -> Iterator[dict[str, np.ndarray]]:
        names = names or self.columns[:1]
        # numpy.load would read each array whole.
        with reading(self._location, _DAMAGED), ExitStack() as stack:
            members = {n: stack.enter_context(self._archive.open(self._members[n])) for n in names}
            headers = {name: _header(member) for name, member in members.items()}
            total = int(np.prod(headers[names[0]][0]))
            for name, (shape, dtype) in headers.items():
                if shape != (total,) or dtype.kind not in "biuf":
                    raise InputError(
                        f"{self.label}: {name!r} does not hold one number for each of {total} "
                        "events. Give flat columns of equal length."
                    )
            for start in range(0, total, events):
                count = min(events, total - start)
                yield {
                    name: np.frombuffer(members[name].read(count * dtype.itemsize), dtype, count)
                    for name, (_, dtype) in headers.items()
                }


def _header(member: IO[bytes]) -> tuple[tuple[int, ...], np.dtype]:
    formats = np.lib.format
    is_first = formats.read_magic(member) == (1, 0)
    read = formats.read_array_header_1_0 if is_first else formats.read_array_header_2_0
    shape, _, dtype = read(member)
    return shape, dtype
