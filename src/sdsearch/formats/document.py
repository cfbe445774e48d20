"""Reading JSON from a file, standard input or memory, with errors that give line and column."""

import json
import re
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from sdsearch.errors import InputError
from sdsearch.files import decode, printable, sha256
from sdsearch.formats.archives import File, read_file
from sdsearch.formats.problems import ProblemsError
from sdsearch.results.base import InputFile

STDIN = "-"

_STRING = r'"(?:[^"\\]++|\\.)*+"?'


@dataclass(frozen=True)
class Document:
    label: str
    value: Any
    """It shares nothing with the caller's objects, and is never modified."""
    record: InputFile


def path_of(source: object) -> Path | None:
    return Path(source) if isinstance(source, str | PathLike) and source != STDIN else None


def stem_of(source: object, role: str) -> str:
    """What to call a source: its file name without .json, .tar.gz and the like."""
    if (path := path_of(source)) is None:
        return "stdin" if isinstance(source, str) else role
    if str(path.parent) in ("/dev/fd", "/proc/self/fd"):  # The shell numbers its pipes at will.
        return "pipe"
    return printable(Path(path.name.removesuffix(".gz")).stem)


def read_source(source: Any, role: str) -> File:
    """The bytes of a path, of "-" for standard input, or of a JSON value in memory."""
    if isinstance(source, str) and source.lstrip().startswith(("{", "[")) and '"' in source:
        raise InputError(f"{role}: this is JSON text, not a path. Pass json.loads(text) instead.")
    if isinstance(source, str | PathLike):
        return read_file(path_of(source), role)
    try:
        content = json.dumps(source, default=_as_json).encode()
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(
            f"{role}: not JSON data: {error}. Give a path, or dicts, lists, arrays, strings and "
            "numbers."
        ) from error
    return File(role, content, InputFile(role=role, path="", sha256=sha256(content)))


def _as_json(item: Any) -> Any:
    if hasattr(item, "tolist"):  # An array
        return item.tolist()
    if hasattr(item, "patches"):  # A pyhf.PatchSet
        patches = [{"metadata": each.metadata, "patch": each.patch} for each in item.patches]
        return {"metadata": item.metadata, "patches": patches, "version": item.version or "1.0.0"}
    if hasattr(item, "patch"):  # A pyhf or jsonpatch patch
        return item.patch
    raise TypeError(f"it holds a {type(item).__name__}")


def read_document(source: Any, role: str) -> Document:
    """Parse a workspace, patch or patchset; `role` says which."""
    return parse_json(read_source(source, role))


def parse_json(file: File) -> Document:
    text = decode(file.content, file.label)
    try:
        return Document(file.label, json.loads(text, object_pairs_hook=_unique), file.record)
    except json.JSONDecodeError as error:
        position, message = _syntax_fault(text, error)
        problem = f"{_place(text, position)}: {message}"
    except KeyError:
        problem = _first_repeated_key(text)
    except RecursionError:
        problem = f"it is nested too deeply to read. Is it a pyhf {file.record.role}?"
    except ValueError:
        problem = "a number has thousands of digits. Correct it."
    raise ProblemsError(file.label, [problem])


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """An object, unless it repeats a key: a parser would silently keep only the last value."""
    if len(value := dict(pairs)) < len(pairs):
        raise KeyError
    return value


def _place(text: str, position: int) -> str:
    where = json.JSONDecodeError("", text, position)
    return f"line {where.lineno}, column {where.colno}"


_SYNTAX_FAULTS = {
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
    """Where the fault is and what to do. The text is not quoted: it may hold blinded counts."""
    before, after = text[: error.pos].rstrip(), text[error.pos : error.pos + 8]
    if not before and not after:
        return 0, "it is empty. Check the path, or the command that wrote it."
    if not after:
        return error.pos, "the text ends early. Close every [ and {, or copy the file again."
    if "trailing comma" in error.msg:
        return error.pos, "a trailing comma. Delete it."
    if before.endswith(",") and after[0] in "]}":
        return len(before) - 1, "a trailing comma. Delete it."
    for pattern, message in _SYNTAX_FAULTS.items():
        if re.match(pattern, after):
            return error.pos, message
    fault = error.msg.removesuffix(" at").removesuffix(" starting").lower()
    return error.pos, f"not valid JSON: {fault}. Check the commas, quotes and brackets up to here."


def _first_repeated_key(text: str) -> str:
    open_objects: list[set[str]] = []
    for token in re.finditer(rf"({_STRING})(\s*:)?|[{{}}]", text):
        if token[0] == "{":
            open_objects.append(set())
        elif token[0] == "}":
            open_objects.pop()
        elif token[2]:
            if (key := json.loads(token[1])) in open_objects[-1]:
                break
            open_objects[-1].add(key)
    return f"{_place(text, token.start())}: the key {key!r} is repeated. Keep one."
