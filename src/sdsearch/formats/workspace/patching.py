"""Applying JSON patches (RFC 6902), with errors that quote nothing from the workspace."""

import json
from collections.abc import Iterator
from itertools import islice
from typing import Any

import jsonpatch
from jsonpointer import JsonPointerException, resolve_pointer

from sdsearch.formats.problems import MAX_PROBLEMS, ProblemsError
from sdsearch.formats.workspace.measurement import index_of
from sdsearch.formats.workspace.observations import HIDDEN
from sdsearch.formats.workspace.spec import list_at
from sdsearch.spelling import suggest

MAX_COPIED = 4 * 2**20
"""Characters of JSON that one patch may duplicate. Each copy can double the workspace."""

_NEEDS = {
    "add": "value", "replace": "value", "test": "value",
    "move": "from", "copy": "from", "remove": "path",
}  # fmt: skip


def apply_patch(document: Any, patch: Any, label: str, measurement: str | None = None) -> Any:
    """The patched workspace. As in pyhf, /parameters is the chosen measurement's settings."""
    if not isinstance(patch, list):
        hint = "Pass a patchset with --patchset." if list_at(patch, "patches") else "Put it in [ ]."
        raise ProblemsError(label, [f"a patch is a list of operations. {hint}"])
    if faults := list(islice(_malformed(patch), MAX_PROBLEMS)):
        raise ProblemsError(label, faults)
    copied, place = 0, "it"
    try:
        document, patch = _copy_to_patch(document, patch), json.loads(json.dumps(patch))
        for index, step in enumerate(patch):
            op, place = step["op"], f"operation {index} ({step['op']} {step['path']!r})"
            for key in {"path", _NEEDS[op]} - {"value"}:
                step[key] = _resolve(step[key], document, measurement)
            if op in ("copy", "move", "test"):
                read = json.dumps(
                    resolve_pointer(document, step["path" if op == "test" else "from"])
                )
                if HIDDEN in read and (
                    op == "test" or not step["path"].startswith("/observations/")
                ):
                    raise ProblemsError(label, [f"{place}: {_UNBLINDS}"])
                if (copied := copied + len(read) * (op == "copy")) > MAX_COPIED:
                    limit = f"copies pass the limit of {MAX_COPIED >> 20} MiB. Use add instead."
                    raise ProblemsError(label, [f"{place}: {limit}"])
            document = jsonpatch.apply_patch(document, [step], in_place=True)
    # The library's own messages quote the document, with any counts in it.
    except jsonpatch.JsonPatchTestFailed:
        raise ProblemsError(label, [f"{place}: the test fails. {_MISFIT}"]) from None
    except _FAILURES:
        fault = "the workspace has no such place (lists count from 0)"
        raise ProblemsError(label, [f"{place}: {fault}. {_MISFIT}"]) from None
    return document


def _copy_to_patch(document: Any, patch: list[Any]) -> Any:
    """A copy that the patch may change in place.

    A signal point usually only adds whole samples. The copy then shares the samples that are there
    already, so that a scan neither copies nor checks its background again for each point.
    """
    if not all(step["op"] in ("add", "remove", "replace") and _is_shallow(step) for step in patch):
        return json.loads(json.dumps(document))

    def copy(node: Any, key: str | None = None) -> Any:
        if isinstance(node, dict):
            return {name: copy(value, name) for name, value in node.items()}
        if isinstance(node, list):
            return node.copy() if key == "samples" else list(map(copy, node))
        return node

    return copy(document)


def _is_shallow(step: dict[str, Any]) -> bool:
    """Whether a step reaches no further than a whole sample."""
    return step["path"].partition("/samples/")[2].count("/") == 0


_UNBLINDS = "it reads a count that is blinded. Leave the operation out, or do not use --asimov."
_MISFIT = "Check that the patch was made for this workspace."
_FAILURES = (
    jsonpatch.JsonPatchException, JsonPointerException,
    LookupError, TypeError, ValueError, RecursionError,
)  # fmt: skip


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
                elif key != "value" and not (isinstance(step[key], str) and step[key][:1] in "/"):
                    yield f'operation {index}: {key!r} is not a path. Write it as "/channels/0".'


def _resolve(pointer: str, document: Any, measurement: str | None) -> str:
    if not f"{pointer}/".startswith("/parameters/"):
        return pointer
    return f"/measurements/{index_of(measurement, document['measurements']) or 0}/config{pointer}"
