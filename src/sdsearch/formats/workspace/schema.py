"""pyhf's workspace schema and our limits on numbers, one level at a time.

A list of parts is checked part by part, so that a bad part hides no other problem, and so that
the points of a patchset can share the checks of their background.
"""

import json
from collections.abc import Iterator
from typing import Any

from pydantic_core import ErrorDetails, SchemaValidator, ValidationError
from pydantic_core import core_schema as core

from sdsearch.formats.problems import Findings
from sdsearch.formats.workspace.spec import name_of
from sdsearch.spelling import listing, nearest, suggest

MAX_NUMBER = 1e15
MIN_FACTOR = 1e-15


def record(*, closed: bool = True, optional: bool = False, **fields: Any) -> Any:
    """An object with these keys. With `optional`, only its name is required."""
    return core.typed_dict_schema(
        {
            key: core.typed_dict_field(schema, required=not optional or key == "name")
            for key, schema in fields.items()
        },
        extra_behavior="forbid" if closed else "ignore",
    )


def _number(least: float) -> Any:
    return core.float_schema(strict=True, allow_inf_nan=False, ge=least, le=MAX_NUMBER)


def list_of(item: Any) -> Any:
    return core.list_schema(item, min_length=1, fail_fast=True)


class Form:
    """The expected form of one part of a document."""

    def __init__(self, schema: Any) -> None:
        self._schema = schema
        self._validator = SchemaValidator(schema)

    def accept(self, value: Any) -> Any:
        """A copy with its keys in a fixed order and numbers as floats, or None if it is invalid."""
        try:
            return self._validator.validate_python(value)
        except ValidationError:
            return None

    def check(self, value: Any, place: str, findings: Findings) -> Any:
        """As `accept`, and report each fault. Stray keys do not hide the rest of the part."""
        try:
            return self._validator.validate_python(value)
        except ValidationError as error:
            faults = error.errors(include_url=False)
        if not isinstance(value, dict):
            findings.problem(place, _describe(faults[0]))
            return None
        repaired, misspelt = dict(value), set()
        for fault in (fault for fault in faults if fault["type"] == "extra_forbidden"):
            *parent, key = self._path(fault)
            keys = self._keys(fault["loc"][:-1])
            meant = nearest(str(key), keys)
            misspelt.add((*parent, meant))
            remedy = f"Did you mean {meant!r}?" if meant else f"Keep only {listing(keys)} here."
            findings.problem(_inside(place, parent), f"unknown key {key!r}. {remedy}")
            if not parent:
                stray = repaired.pop(key)
                if meant:
                    repaired.setdefault(meant, stray)
        for fault in faults:
            path = self._path(fault)
            if fault["type"] == "missing" and tuple(path) not in misspelt:
                message = f"the key {path[-1]!r} is missing. {_MISSING.get(path[-1], 'Add it.')}"
                findings.problem(_inside(place, path[:-1]), message)
            elif fault["type"] not in ("missing", "extra_forbidden"):
                findings.problem(_inside(place, path), _describe(fault))
        return self.accept(repaired)

    def _path(self, fault: ErrorDetails) -> list[Any]:
        return list(fault["loc"][self._schema["type"] == "tagged-union" :])

    def _keys(self, location: tuple[Any, ...]) -> list[str]:
        schema = self._schema
        for step in location:
            choices = schema.get("choices")
            schema = choices[step] if choices else schema["fields"][step]["schema"]
        return list(schema["fields"])


NAME = core.str_schema(strict=True, min_length=0)  # A length makes it check for valid Unicode.
NUMBER = _number(-MAX_NUMBER)
PARTS = list_of(core.any_schema())
_NUMBERS, _FACTOR = list_of(NUMBER), _number(MIN_FACTOR)
_MODIFIER_DATA = {
    "histosys": record(hi_data=_NUMBERS, lo_data=_NUMBERS),
    "lumi": core.none_schema(),
    "normfactor": core.none_schema(),
    "normsys": record(hi=_FACTOR, lo=_FACTOR),
    "shapefactor": core.none_schema(),
    "shapesys": _NUMBERS,
    "staterror": _NUMBERS,
}
_MODIFIER = core.tagged_union_schema(
    {
        kind: record(
            name=core.literal_schema(["lumi"]) if kind == "lumi" else NAME,
            type=core.literal_schema([kind]),
            data=data,
        )
        for kind, data in _MODIFIER_DATA.items()
    },
    discriminator="type",
)

WORKSPACE = Form(
    record(
        channels=PARTS,
        observations=PARTS,
        measurements=PARTS,
        version=core.literal_schema(["1.0.0"]),
    )
)
CHANNEL = Form(record(name=NAME, samples=PARTS))
SAMPLE = Form(record(name=NAME, data=_NUMBERS, modifiers=core.list_schema()))
MODIFIER = Form(_MODIFIER)
MODIFIERS = Form(core.list_schema(_MODIFIER, fail_fast=True))
OBSERVATION = Form(record(name=NAME, data=list_of(_number(0))))
MEASUREMENT = Form(record(name=NAME, config=record(poi=NAME, parameters=core.list_schema())))
SETTINGS = Form(
    record(
        optional=True,
        name=NAME,
        inits=_NUMBERS,
        bounds=list_of(
            core.list_schema(core.float_schema(strict=True), min_length=2, max_length=2)
        ),
        auxdata=_NUMBERS,
        sigmas=list_of(_FACTOR),
        factors=list_of(_FACTOR),
        fixed=core.bool_schema(strict=True),
    )
)

_MISSING = {
    "version": 'Add "version": "1.0.0".',
    "modifiers": 'Add it; "modifiers": [] is a sample with none.',
    "parameters": 'Add it; "parameters": [] keeps every default.',
    "data": 'Add it; lumi, normfactor and shapefactor take "data": null.',
}
_EXPECTED = {
    "float_type": "a number",
    "string_type": "a name in double quotes",
    "string_unicode": "valid Unicode text",
    "list_type": "a list in [ ]",
    "dict_type": "an object in { }",
    "model_attributes_type": "an object in { }",
    "none_required": "null",
    "bool_type": "true or false",
    "finite_number": "a finite number",
}


def placed(parts: list[Any], what: str, within: str = "") -> Iterator[tuple[str, Any]]:
    """Each part with its place: its name, or else its index."""
    for index, part in enumerate(parts):
        name = name_of(part)
        own = f"{what} {index}" if name is None else f"{what} {name!r:.200}"
        yield f"{within}, {own}" if within else own, part


def _inside(place: str, path: list[Any]) -> str:
    steps = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
    return ", ".join(filter(None, [place, steps.lstrip(".")]))


def _describe(fault: ErrorDetails) -> str:
    kind, value, context = fault["type"], fault["input"], fault.get("ctx", {})
    if kind == "union_tag_invalid":
        tag = str(value["type"])[:40]
        return f"unknown modifier type {tag!r}. {suggest(tag, _MODIFIER_DATA)}"
    if kind == "union_tag_not_found":
        typed = nearest("type", value)
        typo = f"unknown key {typed!r}. Did you mean 'type'?"
        return typo if typed else f"the key 'type' is missing. {suggest('', _MODIFIER_DATA)}"
    if kind in ("too_short", "too_long"):
        if context.get("min_length") == 1:
            return "the list is empty. Add at least one entry."
        return "bounds need two numbers. Write [lower, upper]."
    if kind == "greater_than_equal" and context["ge"] == 0:
        return f"a count of {value:g} is negative. Observed counts are 0 or more."
    if kind == "greater_than_equal" and context["ge"] == MIN_FACTOR:
        if fault["loc"][-1] in ("hi", "lo"):
            return (
                f"a normsys factor must be positive, at least {MIN_FACTOR:g}, as its logarithm is "
                f"taken; this is {value:g}. Write 0.9 for -10 %, or use a histosys to reach zero."
            )
        return f"{value:g} is not positive, or is below {MIN_FACTOR:g}. Give a positive value."
    if kind in ("greater_than_equal", "less_than_equal"):
        limit = abs(context.get("ge") or context["le"])
        return f"{value:g} is beyond the limit of {limit:g} in size. Correct or rescale it."
    if kind == "float_type" and isinstance(value, str):
        return f"{_shown(value)} is text. Write a number, with no quotes and a decimal point."
    expected = context.get("expected") or _EXPECTED.get(kind, "something else")
    return f"found {_shown(value)}. Write {expected} here."


def _shown(value: Any) -> str:
    if isinstance(value, dict | list):
        return "an object" if isinstance(value, dict) else "a list"
    text = json.dumps(value)
    return text if len(text) <= 40 else f"{text[:37]}..."
