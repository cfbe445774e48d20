"""The files that a `file` key names: paths, globs and URLs."""

import glob
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from sdsearch.errors import InputError, SdsearchError, import_extra
from sdsearch.spelling import suggest

Location = Path | str
"""A local file, or a URL."""


def locate(patterns: Sequence[str], base: Path) -> list[Location]:
    """The files that the patterns match, in order and each once."""
    found: dict[Location, Location] = {}
    for pattern in patterns:
        is_url = re.match(r"[A-Za-z][\w+]+://", pattern)
        with reading(pattern):
            matches = _remote(pattern) if is_url else _local(pattern, base)
            for match in matches:
                found.setdefault(match.resolve() if isinstance(match, Path) else match, match)
        if not matches:
            raise InputError(f"no file matches {pattern!r}. Paths start at the config's directory.")
    return list(found.values())


def _local(pattern: str, base: Path) -> Sequence[Location]:
    path = base / Path(pattern).expanduser()
    if path.exists() or not re.search(r"[*?[]", pattern):
        return [path]
    names = glob.glob(str(Path(pattern).expanduser()), root_dir=base, recursive=True)  # noqa: PTH207
    return [base / name for name in sorted(names)]


def _remote(url: str) -> Sequence[Location]:
    if "*" not in url:
        return [url]
    system, path = _fsspec().core.url_to_fs(url)
    return [system.unstrip_protocol(name) for name in sorted(system.glob(path))]


def suffix_of(location: Location) -> str:
    name = location if isinstance(location, Path) else location.partition("?")[0]
    return Path(name).suffix.lower()


def open_binary(location: Location) -> IO[bytes]:
    stream: IO[bytes] = (
        location.open("rb") if isinstance(location, Path) else _fsspec().open(location).open()
    )
    return stream


def _fsspec() -> Any:
    return import_extra("fsspec", "root", "Reading a URL")


@contextmanager
def reading(location: Location, damaged: str = "") -> Iterator[None]:
    """Explain a failure to read. `damaged` says what it means if the bytes did arrive."""
    try:
        yield
    except SdsearchError:
        raise
    except Exception as error:  # file systems, formats and decompressors each raise their own
        reason = getattr(error, "strerror", None) or " ".join(str(error).split())[:200]
        if isinstance(location, str):
            missing = isinstance(error, FileNotFoundError)
            reason = "it is not there, or its server does not answer" if missing else reason
            message = f"cannot read it: {reason}. Check the address and your access."
        elif getattr(error, "errno", None) or not damaged:
            message = f"cannot read it: {reason}. Paths start at the config's directory."
            if isinstance(error, FileNotFoundError) and location.parent.is_dir():
                beside = sorted(path.name for path in location.parent.iterdir())
                message += " " + suggest(location.name, beside)
        else:
            message = damaged
        raise InputError(f"{location}: {message}") from error
