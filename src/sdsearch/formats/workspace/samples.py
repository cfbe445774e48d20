"""The checks that need only one sample, and what the other checks need to know of it."""

import hashlib
import marshal
from dataclasses import dataclass
from typing import Any

from sdsearch.formats.problems import Findings
from sdsearch.formats.workspace import schema
from sdsearch.formats.workspace.reading import MODIFIER_TYPES
from sdsearch.formats.workspace.spec import Spec, list_at
from sdsearch.spelling import counted

_UNDERFLOW = 1e-100
"""Constraints are made from ratios of squares, which overflow for numbers far below this."""


@dataclass(frozen=True)
class CheckedSample:
    spec: Spec
    modifiers: dict[str, dict[str, Any]]
    """Each modifier's data, by type and then name."""
    digest: bytes

    @property
    def name(self) -> str:
        return str(self.spec["name"])

    @property
    def yields(self) -> list[float]:
        return self.spec["data"]


def fingerprint(value: Any) -> bytes:
    """A hash of checked JSON. Marshal's format 2 depends on values alone, and is quick."""
    return hashlib.sha256(marshal.dumps(value, 2)).digest()


def check_sample(raw: Any, place: str, findings: Findings) -> CheckedSample | None:
    """The sample without its faulty modifiers, or None if it cannot be read at all."""
    spec = schema.SAMPLE.check(raw, place, findings)
    listed = list_at(spec or raw, "modifiers")
    modifiers = schema.MODIFIERS.accept(listed)
    if modifiers is None:
        parts = schema.placed(listed, "modifier", place)
        checked = (schema.MODIFIER.check(part, where, findings) for where, part in parts)
        modifiers = list(filter(None, checked))
    if spec is None:
        return None
    spec["modifiers"] = modifiers
    by_type: dict[str, dict[str, Any]] = {kind: {} for kind in MODIFIER_TYPES}
    for modifier in modifiers:
        by_type[modifier["type"]][modifier["name"]] = modifier["data"]
    if sum(map(len, by_type.values())) < len(modifiers):
        for kind in MODIFIER_TYPES:
            names = (modifier["name"] for modifier in modifiers if modifier["type"] == kind)
            findings.refuse_repeats(place, f"{kind} modifiers", names)
    _check_arrays(spec["data"], by_type, place, findings)
    return CheckedSample(spec, by_type, fingerprint(spec))


def _check_arrays(
    yields: list[float], by_type: dict[str, dict[str, Any]], place: str, findings: Findings
) -> None:
    """Modifiers that fail are taken out of `by_type`, so later checks can trust it."""
    size = len(yields)

    def refuse(kind: str, name: str, message: str) -> None:
        findings.problem(f"{place}, modifier {name!r}", message)
        del by_type[kind][name]

    def mismatch(key: str, values: list[float]) -> str:
        return (
            f"{key} has {counted(len(values), 'value')} but the sample has "
            f"{counted(size, 'bin')}. Give one value per bin."
        )

    for name, data in list(by_type["histosys"].items()):
        if not len(data["hi_data"]) == len(data["lo_data"]) == size:
            key = "hi_data" if len(data["hi_data"]) != size else "lo_data"
            refuse("histosys", name, mismatch(key, data[key]))
    for kind in ("shapesys", "staterror"):
        for name, errors in list(by_type[kind].items()):
            if len(errors) != size:
                refuse(kind, name, mismatch("data", errors))
            elif kind == "staterror" and "/" in name:
                refuse(kind, name, "pyhf cannot read a staterror with / in its name. Rename it.")
            elif fault := _uncertainty_fault(kind, yields, errors):
                refuse(kind, name, fault)


def _uncertainty_fault(kind: str, yields: list[float], errors: list[float]) -> str | None:
    least = schema.MAX_NUMBER**-0.5 if kind == "shapesys" else schema.MIN_FACTOR
    for index, (nominal, error) in enumerate(zip(yields, errors, strict=True)):
        if kind == "shapesys" and nominal > 0 and error < 0:  # pyhf would fix the parameter.
            return f"the uncertainty {error:g} in bin {index} is negative. Give its size."
        if nominal <= 0 or (error := abs(error)) == 0:
            continue
        if min(nominal, error) < _UNDERFLOW or not least <= error / nominal <= 1e50:
            return (
                f"an uncertainty of {error:g} on a yield of {nominal:g} in bin {index} is too "
                "extreme to compute with. Correct it, or write 0 for no uncertainty."
            )
    return None
