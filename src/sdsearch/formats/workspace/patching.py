"""Applying JSON patches without copying or changing what they leave alone."""

import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import jsonpatch
from jsonpointer import JsonPointer, JsonPointerException

from sdsearch.formats.problems import MAX_PROBLEMS, ProblemsError
from sdsearch.formats.workspace.schema import name_of
from sdsearch.spelling import suggest

MAX_COPIED = 4 * 2**20
"""Characters of JSON that one patch may duplicate with "copy" operations."""

_NEEDS = {
    "add": "value", "replace": "value", "test": "value",
    "move": "from", "copy": "from", "remove": "path",
}  # fmt: skip


class _Shared(dict[str, Any]):
    """An object that jsonpatch need not copy, because we copy whatever we go on to change."""

    def __deepcopy__(self, memo: object) -> "_Shared":
        return self


def apply_patch(document: Any, patch: Any, label: str, measurement: str | None = None) -> Any:
    """The patched workspace. As in pyhf, /parameters is the chosen measurement's settings."""
    if not isinstance(patch, list):
        hint = "Pass a patchset with --patchset." if "patches" in _keys(patch) else "Put it in [ ]."
        raise ProblemsError(label, [f"a patch is a list of operations. {hint}"])
    if faults := list(islice(_malformed(patch), MAX_PROBLEMS)):
        raise ProblemsError(label, faults)
    holder, copied = {"": document}, 0
    owned: dict[int, Any] = {}
    for index, given in enumerate(patch):
        step, place = dict(given), f"operation {index} ({given['op']} {given['path']!r})"
        try:
            for key in ("path", "from")[: 1 + (_NEEDS[step["op"]] == "from")]:
                step[key] = "/" + _resolve(step[key], holder[""], measurement)
                _own(holder, JsonPointer(step[key]).parts[:-1], owned)
            if step["op"] == "move":  # the removal may shift what the target path leads to
                step = {**step, "op": "add", "value": JsonPointer(step["from"]).resolve(holder)}
                jsonpatch.apply_patch(holder, [{"op": "remove", "path": step["from"]}], True)
                _own(holder, JsonPointer(step["path"]).parts[:-1], owned)
            if step["op"] == "copy":
                copied += len(json.dumps(JsonPointer(step["from"]).resolve(holder)))
                if copied > MAX_COPIED:
                    limit = f"copies pass the limit of {MAX_COPIED >> 20} MiB. Use add instead."
                    raise ProblemsError(label, [f"{place}: {limit}"])
                owned.clear()  # the copy may share parts with its source
            if step["op"] == "add" and isinstance(step["value"], dict):
                step["value"] = _Shared(step["value"])
            jsonpatch.apply_patch(holder, [step], in_place=True)
            holder.setdefault("", None)
        # The library's messages quote the document, blinded counts and all.
        except jsonpatch.JsonPatchTestFailed:
            raise ProblemsError(label, [f"{place}: the test fails. {_MISFIT}"]) from None
        except _FAILURES:
            fault = "the workspace has no such place (lists count from 0)"
            raise ProblemsError(label, [f"{place}: {fault}. {_MISFIT}"]) from None
    return holder[""]


_MISFIT = "Check that the patch was made for this workspace."
_FAILURES = (
    jsonpatch.JsonPatchException, JsonPointerException,
    LookupError, TypeError, ValueError, RecursionError,
)  # fmt: skip


def _keys(value: Any) -> list[str]:
    return list(value) if isinstance(value, dict) else []


def _malformed(patch: list[Any]) -> Iterator[str]:
    for index, step in enumerate(patch):
        kind = step.get("op") if isinstance(step, dict) else None
        if not isinstance(kind, str):
            yield f'operation {index}: it has no "op". Write {{"op": ..., "path": ...}}.'
        elif kind not in _NEEDS:
            yield f"operation {index}: unknown op {kind!r}. {suggest(kind, _NEEDS)}"
        else:
            for key in dict.fromkeys(("path", _NEEDS[kind])):
                if key not in step:
                    yield f"operation {index}: the key {key!r} is missing. Add it."
                elif key != "value" and not _is_pointer(step[key]):
                    yield f'operation {index}: {key!r} is not a path. Write it as "/channels/0".'


def _is_pointer(value: Any) -> bool:
    return isinstance(value, str) and value[:1] in ("", "/")


def _resolve(pointer: str, document: Any, measurement: str | None) -> str:
    if not f"{pointer}/".startswith("/parameters/"):
        return pointer
    names = [name_of(part) for part in document["measurements"]]
    return (
        f"/measurements/{names.index(measurement) if measurement in names else 0}/config{pointer}"
    )


def _own(node: Any, parts: list[str], owned: dict[int, Any]) -> None:
    """Replace each container along a path by a shallow copy, once."""
    with suppress(LookupError, TypeError, ValueError):  # jsonpatch reports a path that is wrong
        for part in parts:
            key = int(part) if isinstance(node, list) else part
            child = node[key]
            if isinstance(child, dict | list) and id(child) not in owned:
                child = node[key] = child.copy()
                owned[id(child)] = child
            node = child
