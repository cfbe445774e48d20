"""The JSON and TOML files of sdsearch, each of which states the version of its format."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from sdsearch.errors import InputError
from sdsearch.files import read_text

JSON_WIDTH = 100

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
    try:
        content = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON ({error}). {remedy}") from error
    refuse_newer(path, content, newest, key)
    try:
        return validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "top level"
        raise InputError(f"{path}: damaged at {place}: {first['msg']}. {remedy}") from error


def read_toml(path: Path) -> dict[str, Any]:
    import tomllib

    text = read_text(path)
    try:
        return tomllib.loads(text)
    except RecursionError as error:
        raise InputError(f"{path}: nested too deeply to read. Flatten it.") from error
    except ValueError as error:
        remedy = "Text needs straight quotes, paths need forward slashes, and decimals a point."
        if "\\" in text:
            remedy += " A label with a backslash goes in 'single quotes'."
        if "\xa0" in text:
            remedy = "Replace any non-breaking spaces with plain ones."
        raise InputError(f"{path}: not valid TOML: {error}. Correct it. {remedy}") from error


def to_json(content: Any, *, ensure_ascii: bool = False) -> str:
    """Strict JSON, indented, with lists of numbers and other short things on one line."""
    encode = json.JSONEncoder(ensure_ascii=ensure_ascii, allow_nan=False).encode

    def text(value: Any, indent: str) -> str:
        inner, is_object = indent + "  ", isinstance(value, dict)
        if is_object:
            items = [f"{encode(key)}: {text(item, inner)}" for key, item in value.items()]
        elif isinstance(value, list) and value and isinstance(value[0], dict | list):
            items = [text(item, inner) for item in value]
        else:
            return encode(value)
        opening, closing = "{}" if is_object else "[]"
        line = opening + ", ".join(items) + closing
        fits = len(inner) + len(line) < JSON_WIDTH and "\n" not in line
        if fits and (is_object or isinstance(value[0], list)):  # A list of objects has a line each.
            return line
        return f"{opening}\n" + ",\n".join(inner + item for item in items) + f"\n{indent}{closing}"

    return text(content, "") + "\n"
