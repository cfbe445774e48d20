"""Reading and writing files: one decoding, atomic writes, and safe names."""

import codecs
import hashlib
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from sdsearch.errors import InputError, SdsearchError

MAX_BYTES = 256 * 2**20
"""The most that a file may hold, both on disk and after unpacking."""


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as stream:
            return read_stream(stream, printable(str(path)))
    except OSError as error:
        raise InputError(f"{path}: cannot read it: {error.strerror}. Check the path.") from error


def read_stream(stream: IO[bytes], label: str) -> bytes:
    if len(content := stream.read(MAX_BYTES + 1)) > MAX_BYTES:
        raise InputError(f"{label}: larger than the limit of {MAX_BYTES >> 20} MiB. Split it.")
    return content


def read_text(path: Path) -> str:
    return decode(read_bytes(path), str(path))


def decode(content: bytes, label: str) -> str:
    """UTF-8 text, with or without a byte order mark."""
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"{label}, line {line}: not UTF-8 text. Save it as UTF-8.") from error


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def text_digest(content: bytes) -> str:
    """A digest that ignores a byte order mark and the line endings that git may convert."""
    return sha256(content.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n"))


def write_atomic(path: Path, content: str | bytes) -> None:
    """Write to a scratch file, which replaces `path` only once it is complete."""
    scratch = path.with_name(f".{secrets.token_hex(8)}.part")
    try:
        if not path.parent.is_dir():
            path.parent.mkdir(parents=True, exist_ok=True)
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)
        scratch.replace(path)
    except BaseException as error:
        with suppress(OSError):
            scratch.unlink()
        if isinstance(error, OSError):
            raise SdsearchError(
                f"{path}: cannot write it: {error.strerror or error}. "
                "Free some space or choose another directory, and run the command again."
            ) from error
        raise


@contextmanager
def removing() -> Iterator[None]:
    """Explain a failure to delete or rename a file."""
    try:
        yield
    except OSError as error:
        raise SdsearchError(
            f"{error.filename}: cannot remove it: {error.strerror}. Remove it and run again."
        ) from error


def printable(text: str) -> str:
    """User text with control characters spelt out, so that it cannot steer a terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def safe_name(name: str) -> str:
    """A file name for user text. Text that had to change gets a hash, so names stay distinct."""
    safe = re.sub(r"[^A-Za-z0-9_.+-]", "_", name).lstrip(".-")[:100]
    if safe and safe == name:
        return safe
    return f"{safe}_{sha256(name.encode(errors='replace'))[:8]}"
