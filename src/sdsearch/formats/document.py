"""Reading JSON from a file, standard input or memory, with errors that give line and column."""

import json
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from pydantic_core import from_json, to_json

from sdsearch.errors import InputError
from sdsearch.files import decode, printable, read_bytes, sha256
from sdsearch.formats.problems import MAX_PROBLEMS, ProblemsError
from sdsearch.results.base import InputFile

MAX_BYTES = 256 * 2**20
MAX_DEPTH = 64
STDIN = "-"

Source = str | PathLike[str] | dict[str, Any]
"""A path, "-" for standard input, or the JSON value itself."""

_STRING = r'"(?:[^"\\]++|\\.)*+"?'
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))


@dataclass(frozen=True)
class Document:
    label: str
    value: Any
    """Shares nothing with the caller's objects, and is never modified."""
    content: bytes
    inputs: tuple[InputFile, ...]
    repeated_keys: tuple[str, ...]
    """A problem for each key that an object has twice."""


def path_of(source: object) -> Path | None:
    return Path(source) if isinstance(source, str | PathLike) and source != STDIN else None


def stem_of(source: object, role: str) -> str:
    path = path_of(source)
    return printable(path.stem) if path else "stdin" if isinstance(source, str) else role


def read_document(source: Source | list[Any], role: str) -> Document:
    """Parse a workspace, patch or patchset; `role` says which."""
    path = path_of(source)
    label = printable(str(path)) if path else stem_of(source, role)
    inputs: tuple[InputFile, ...] = ()
    if path:
        content = read_bytes(path, MAX_BYTES)
        inputs = (InputFile(role=role, path=str(path), sha256=sha256(content)),)
    elif isinstance(source, str):
        content = sys.stdin.buffer.read(MAX_BYTES + 1)
    else:
        content = _serialise(source, label)
    if len(content) > MAX_BYTES:
        raise InputError(f"{label}: larger than the limit of {MAX_BYTES >> 20} MiB. Split it.")
    text = decode(content, label)
    if _too_deep(content) and _too_deep(re.sub(_STRING, "", text).encode()):
        raise InputError(
            f"{label}: nested more than the limit of {MAX_DEPTH} levels deep. Is it a pyhf {role}?"
        )
    value, repeats = _parse(text, label)
    problems = tuple(islice(_repeated_keys(text), MAX_PROBLEMS)) if repeats else ()
    return Document(label, value, content, inputs, problems)


def _serialise(value: object, label: str) -> bytes:
    def plain(item: Any) -> Any:
        if not hasattr(item, "tolist"):
            raise TypeError(f"it holds a {type(item).__name__}")
        return item.tolist()

    try:
        return json.dumps(value, default=plain).encode()
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(
            f"{label}: not JSON data: {error}. Use dicts, lists, arrays, strings and numbers."
        ) from error


def _too_deep(content: bytes) -> bool:
    brackets = np.frombuffer(content.translate(None, _NOT_BRACKETS), np.int8)
    steps = (brackets & 2) - 1  # this bit is set in [ and {, and clear in ] and }
    return bool((steps.cumsum(dtype=np.int8) > MAX_DEPTH).any())


def _parse(text: str, label: str) -> tuple[Any, bool]:
    """The value, and whether an object may repeat a key: if so, writing it back loses a colon."""
    with suppress(ValueError):
        value = from_json(text)
        return value, to_json(value).count(b":") != text.count(":") or r"\u003" in text
    try:  # the standard parser is slower, but tells more of what is wrong
        return json.loads(text), True
    except json.JSONDecodeError as error:
        position, message = _syntax_fault(text, error)
        raise ProblemsError(label, [f"{_place(text, position)}: {message}"]) from None
    except ValueError:
        raise ProblemsError(label, ["a number has thousands of digits. Correct it."]) from None


def _place(text: str, position: int) -> str:
    where = json.JSONDecodeError("", text, position)
    return f"line {where.lineno}, column {where.colno}"


_SYNTAX_SLIPS = {
    r"//|/\*|#": "JSON has no comments. Delete this one.",
    r"['\u2018\u2019\u201c\u201d]": 'JSON needs straight double quotes. Write ".',
    r"None|True|False": "this is Python's spelling. Write null, true or false.",
    r"[\u2212\u2013]": "this is a typographic dash. Write a plain minus sign, -.",
    r"[\u00a0\u200b\u202f\ufeff]": "an invisible character that is not a plain space. Delete it.",
    r"[.+]": "not a JSON number. Write it as 0.5 or 5.0, with no + in front.",
    r"<": "this looks like XML or a merge conflict. `pyhf xml2json` converts HistFactory XML.",
    r"\x00": "not UTF-8 text. Save it as UTF-8.",
}


def _syntax_fault(text: str, error: json.JSONDecodeError) -> tuple[int, str]:
    """Where the slip is and what to do. The text is not quoted: it may hold blinded counts."""
    before, after = text[: error.pos].rstrip(), text[error.pos : error.pos + 8]
    if not before and not after:
        return 0, "it is empty. Check the path, or the command that wrote it."
    if not after:
        return error.pos, "the text ends early. Close every [ and {, or copy the file again."
    if "trailing comma" in error.msg:
        return error.pos, "a trailing comma. Delete it."
    if before.endswith(",") and after[0] in "]}":
        return len(before) - 1, "a trailing comma. Delete it."
    for pattern, message in _SYNTAX_SLIPS.items():
        if re.match(pattern, after):
            return error.pos, message
    fault = error.msg.removesuffix(" at").removesuffix(" starting").lower()
    return error.pos, f"not valid JSON: {fault}. Check the commas, quotes and brackets up to here."


def _repeated_keys(text: str) -> Iterator[str]:
    open_objects: list[set[str]] = []
    for token in re.finditer(rf"({_STRING})(\s*:)?|[{{}}]", text):
        if token[0] == "{":
            open_objects.append(set())
        elif token[0] == "}":
            open_objects.pop()
        elif token[2]:
            key = json.loads(token[1])
            if key in open_objects[-1]:
                yield f"{_place(text, token.start())}: the key {key!r} is repeated. Keep one."
            open_objects[-1].add(key)
