"""Finished chunks on disk, one file each, named by a hash of all that determines them.

Equal names mean equal toys, so runs can share a store, and merging two is copying files.
"""

import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from sdsearch.errors import InputError
from sdsearch.execution.jobs import Chunk
from sdsearch.files import removing, write_atomic

FORMAT_VERSION = 1
_HEADER = struct.Struct("<8sII16s")
"""Magic, format version, retried toys, name. Then little-endian float32 values, and a CRC-32."""
_MAGIC = b"sdsearch"


class ToyStore:
    def __init__(self, output_dir: Path | str) -> None:
        self.root = Path(output_dir) / "toys" / f"v{FORMAT_VERSION}"

    def _path(self, name: str) -> Path:
        return self.root / f"{name[:1]}/{name}.toys"

    def get(self, name: str) -> Chunk | None:
        """None if the chunk is absent or damaged."""
        try:
            content = self._path(name).read_bytes()
            magic, version, retried, stored_name = _HEADER.unpack_from(content)
        except (OSError, struct.error):
            return None
        intact = zlib.crc32(memoryview(content)[:-4]) == int.from_bytes(content[-4:], "little")
        if not intact or (magic, version, stored_name.hex()) != (_MAGIC, FORMAT_VERSION, name):
            return None
        return Chunk(np.frombuffer(memoryview(content)[_HEADER.size : -4], "<f4"), retried)

    def put(self, name: str, chunk: Chunk) -> None:
        header = _HEADER.pack(_MAGIC, FORMAT_VERSION, chunk.retried, bytes.fromhex(name))
        content = header + chunk.values.astype("<f4", copy=False).tobytes()
        write_atomic(self._path(name), content + zlib.crc32(content).to_bytes(4, "little"))

    def _files(self) -> Iterator[Path]:
        return self.root.glob("?/*.toys")

    def sizes(self) -> list[int]:
        """The bytes that each stored chunk takes."""
        return [path.stat().st_size for path in self._files()]

    def clear(self) -> None:
        """Delete the chunks, and what killed runs left half written. Nothing else is touched."""
        with removing():
            for path in [*self._files(), *self.root.glob("?/.*.part")]:
                path.unlink(missing_ok=True)
        for folder in [*self.root.glob("?"), self.root, self.root.parent]:
            with suppress(OSError):
                folder.rmdir()

    def merge(self, other: "ToyStore") -> int:
        """Copy the intact chunks that this store lacks. Returns how many."""
        if not other.root.is_dir():
            raise InputError(
                f"{other.root}: no stored toys there. Name the --output-dir of a run with toys."
            )
        added = 0
        for path in other._files():
            if self.get(path.stem) is None and (chunk := other.get(path.stem)):
                self.put(path.stem, chunk)
                added += 1
        return added
