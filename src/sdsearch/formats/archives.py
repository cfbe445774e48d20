"""Reading a file as it is served: plain, compressed, or as a member of a tar or zip archive.

A member is named by a path that goes on into the archive, such as
likelihoods.tar.gz/RegionA/BkgOnly.json. Nothing is ever unpacked onto the disk.
"""

import bz2
import gzip
import io
import lzma
import os
import re
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

from sdsearch.errors import InputError
from sdsearch.files import printable, read_bytes, read_stream, sha256
from sdsearch.results.base import InputFile
from sdsearch.spelling import listing

MAX_TAR_BYTES, MAX_TAR_MEMBERS = 4 * 2**30, 100_000
"""A tar archive has no index, so finding a member takes time in proportion to all of it."""

_ZIP = b"PK\x03\x04"
_COMPRESSIONS: dict[bytes, Any] = {b"\x1f\x8b": gzip, b"BZh": bz2, b"\xfd7zXZ": lzma}
"""By the bytes that a file begins with."""
_TAR_MARK = slice(257, 262)
"""Where a tar archive says "ustar"."""
_DESCRIPTOR = re.compile(r"/dev/stdin|/dev/fd/|/proc/self/fd/")
_PATCH_NAME = re.compile(r"(?<![a-z])patch(set)?(?![a-z])", re.IGNORECASE)


class File(NamedTuple):
    label: str
    content: bytes
    """After unpacking."""
    record: InputFile


def read_file(path: Path | None, role: str) -> File:
    """A file, or standard input for None. `role` is workspace, patch or patchset."""
    wanted = ""
    if path is None:
        label, stored = "stdin", read_stream(sys.stdin.buffer, "stdin")
    else:
        if archive := next((parent for parent in path.parents if _is_file(parent)), None):
            path, wanted = archive, path.relative_to(archive).as_posix()
        label = printable(str(path))
        if role == "workspace" and os.path.isdir(path):  # noqa: PTH112
            raise InputError(f"{label}: it is a directory. Name a file, or use --workspace-dir.")
        stored = read_bytes(path)
    try:
        content, member = _unpack(stored, wanted, role, label)
    except _DAMAGE as error:
        raise InputError(
            f"{label}: cannot unpack it: {error}. Download or pack it again."
        ) from error
    # A pipe cannot be read a second time, so only its digest is recorded.
    lasting = path is not None and _is_file(path) and not _DESCRIPTOR.match(str(path))
    record = InputFile(
        role=role, path=str(path) if lasting else "", sha256=sha256(stored), member=member
    )
    return File(f"{label}/{printable(member)}" if member else label, content, record)


_DAMAGE = (
    OSError,
    EOFError,
    RuntimeError,
    lzma.LZMAError,
    zlib.error,
    tarfile.TarError,
    zipfile.BadZipFile,
)


def _is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 (Path.is_file raises if the name is too long)


def _unpack(stored: bytes, wanted: str, role: str, label: str) -> tuple[bytes, str | None]:
    if stored.startswith(_ZIP):
        with zipfile.ZipFile(io.BytesIO(stored)) as archive:
            name = _choose(archive.namelist(), wanted, role, label)
            return read_stream(_decompressed(archive.open(name)), label), name
    stream = _decompressed(io.BytesIO(stored))
    is_tar = stream.read(_TAR_MARK.stop)[_TAR_MARK] == b"ustar"
    stream.seek(0)
    if is_tar:
        with tarfile.open(fileobj=stream, mode="r:") as tar:
            members = {str(PurePosixPath(m.name)): m for m in _tar_files(tar, label)}
            name = _choose(members, wanted, role, label)
            member = tar.extractfile(members[name]) or io.BytesIO()
            return read_stream(_decompressed(member), label), name
    if wanted:
        raise InputError(f"{label}: it is not an archive, so it has no {wanted!r}. Check the path.")
    return read_stream(stream, label), None


def _decompressed(stream: IO[bytes]) -> IO[bytes]:
    head = stream.read(8)
    stream.seek(0)
    used = (module.open(stream) for mark, module in _COMPRESSIONS.items() if head.startswith(mark))
    return next(used, stream)


def _tar_files(tar: tarfile.TarFile, label: str) -> Iterator[tarfile.TarInfo]:
    for count, member in enumerate(tar):
        if count >= MAX_TAR_MEMBERS or member.offset + member.size > MAX_TAR_BYTES:
            raise InputError(
                f"{label}: it holds more than the limit of {MAX_TAR_BYTES >> 30} GiB or "
                f"{MAX_TAR_MEMBERS:,} files. Unpack it, and name the file that you want."
            )
        if member.isfile():
            yield member


def _choose(names: Iterable[str], wanted: str, role: str, label: str) -> str:
    """The member that `wanted` names, or else the only one in that folder that suits the role.

    HEPData's archives have BkgOnly.json and patchset.json, often in a folder for each region. A
    zip archive has one more folder around everything, which `wanted` may leave out.
    """
    if wanted in (names := list(names)) and not wanted.endswith("/"):
        return wanted
    files = [
        name
        for name in names
        if name.lower().endswith((".json", ".json.gz"))
        and not PurePosixPath(name).name.startswith("._")  # macOS adds one of these for each file.
    ]
    inside = [name for name in files if not wanted or f"/{wanted}/" in f"/{name}/"]
    suitable = [name for name in inside if _role_by_name(name) == role]
    if len(chosen := suitable or inside) == 1:
        return chosen[0]
    if not files:
        raise InputError(
            f"{label}: the archive holds no .json file. Check that it is the right one."
        )
    fault = f"{len(chosen)} files could be the {role}" if chosen else f"it has no {wanted!r}"
    choices = chosen or files
    raise InputError(
        f"{label}: {fault}. Name one, as in {label}/{printable(choices[0])}. "
        f"Choose from {listing(choices, 30)}."
    )


def _role_by_name(name: str) -> str:
    match = _PATCH_NAME.search(PurePosixPath(name).name)
    return match[0].lower() if match else "workspace"
