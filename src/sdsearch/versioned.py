"""Reading the files that sdsearch stores, each of which states the version of its format."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from sdsearch.errors import InputError
from sdsearch.files import decode, read_bytes

MAX_BYTES = 256 * 2**20

T = TypeVar("T")


class NewerFormatError(InputError):
    """A later release wrote the file."""


def refuse_newer(path: Path | str, content: Any, newest: int, key: str = "format_version") -> None:
    """Stop if a parsed JSON or TOML file states a version above `newest`."""
    version = content.get(key) if isinstance(content, dict) else None
    if isinstance(version, int) and version > newest:
        raise NewerFormatError(
            f"{path}: has {key} {version}, and this release reads up to {newest}. Upgrade sdsearch."
        )


def read_versioned(
    path: Path,
    validate: Callable[[Any], T],
    *,
    newest: int,
    remedy: str,
    key: str = "format_version",
) -> T:
    """A stored JSON file. `validate` checks its content with pydantic, migrating it if it is old.

    `remedy` is the sentence that tells the user what to do about a damaged file.
    """
    text = decode(read_bytes(path, MAX_BYTES), str(path))
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON ({error}). {remedy}") from error
    refuse_newer(path, content, newest, key)
    try:
        return validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "top level"
        raise InputError(f"{path}: damaged at {place}: {first['msg']}. {remedy}") from error
