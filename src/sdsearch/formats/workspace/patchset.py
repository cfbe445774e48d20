"""A pyhf patchset: its digest, and choosing among its signal points."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pydantic_core import core_schema as core

from sdsearch.errors import InputError
from sdsearch.files import printable
from sdsearch.formats.document import Document
from sdsearch.formats.problems import Findings
from sdsearch.formats.workspace.patchset_writing import pyhf_digest
from sdsearch.formats.workspace.schema import NAME, NUMBER, PARTS, Form, list_of, record
from sdsearch.formats.workspace.spec import name_of
from sdsearch.results.base import InputFile
from sdsearch.spelling import listing, suggest

_ALGORITHMS = ("md5", "sha256")
_METADATA = record(closed=False, digests=core.dict_schema(NAME, NAME), labels=list_of(NAME))
_PATCHSET = Form(record(metadata=_METADATA, patches=PARTS, version=core.literal_schema(["1.0.0"])))
_VALUE = core.union_schema([NUMBER, NAME], custom_error_type="finite_number")
_SIZE = Form(core.float_schema(strict=True, allow_inf_nan=False, ge=0))
_POINT = Form(
    record(
        metadata=record(closed=False, name=NAME, values=core.list_schema(_VALUE)),
        patch=core.any_schema(),
    )
)


@dataclass(frozen=True)
class PatchPoint:
    name: str
    label: str
    """How messages name it."""
    source: InputFile
    values: dict[str, float | str]
    patch: Any
    cross_section: float | None
    """In femtobarns. Patchsets that we build record it, and its relative uncertainty."""
    cross_section_uncertainty: float | None
    problems: tuple[str, ...]
    """What is wrong with its entry, apart from the patch."""


class Patchset:
    def __init__(self, document: Document) -> None:
        self.label, self._record = document.label, document.record
        findings = Findings(self.label)
        if not isinstance(document.value, dict) or "channels" in document.value:
            findings.stop("it is not a patchset. A single patch goes with --patch.")
        top = _PATCHSET.check(document.value, "", findings)
        findings.raise_if_any()
        self.digests: dict[str, str] = top["metadata"]["digests"]
        self.labels: list[str] = top["metadata"]["labels"]
        findings.refuse_repeats("metadata", "labels", self.labels)
        if not self.digests or not self.digests.keys() <= set(_ALGORITHMS):
            findings.problem("metadata.digests", "give sha256 or md5, from `pyhf digest FILE`.")
        findings.raise_if_any()
        names = [_point_name(entry, index) for index, entry in enumerate(top["patches"])]
        uses, taken = Counter(names), dict[tuple[Any, ...], str]()
        self.points = [
            self._point(name, entry, uses[name], taken)
            for name, entry in zip(names, top["patches"], strict=True)
        ]

    def _point(
        self, name: str, raw: Any, uses: int, taken: dict[tuple[Any, ...], str]
    ) -> PatchPoint:
        findings = Findings(self.label)
        entry = _POINT.check(raw, "", findings)
        values = tuple(entry["metadata"]["values"]) if entry else ()
        if uses > 1:
            findings.problem("", f"{uses} points have this name. Rename or delete one.")
        elif entry and len(values) != len(self.labels):
            findings.problem("metadata.values", f"give one for each of {listing(self.labels)}.")
        elif entry and taken.setdefault(values, name) != name:
            findings.problem("metadata.values", f"{taken[values]!r} has the same. Correct one.")
        labelled = dict(zip(self.labels, values, strict=False))
        metadata = raw["metadata"] if entry else {}
        return PatchPoint(
            name=name,
            label=f"{self.label}, point {name}",
            source=self._record,
            values=labelled,
            patch=entry and entry["patch"],
            cross_section=_SIZE.accept(metadata.get("cross_section")),
            cross_section_uncertainty=_SIZE.accept(metadata.get("cross_section_uncertainty")),
            problems=tuple(findings.problems),
        )

    def verify(self, background: Document) -> None:
        for algorithm, expected in self.digests.items():
            if (found := pyhf_digest(background.value, algorithm)) != expected.lower():
                raise InputError(
                    f"{self.label}: it was made for another workspace: it expects the {algorithm} "
                    f"digest {printable(expected)}, and {background.label} has {found}. Use the "
                    "unedited background-only file that came with it, and use --patch for changes."
                )

    def select(self, wanted: Sequence[str]) -> list[PatchPoint]:
        """The named points, and those that have one of the wanted values of each label."""
        known = dict.fromkeys(point.name for point in self.points)
        filters: dict[str, set[float | str]] = {}
        for text in (text for text in wanted if text not in known):
            if "=" not in text:
                raise InputError(
                    f"{self.label}: there is no point {text!r}. {suggest(text, known)}"
                )
            for term in text.split(","):
                label, _, value = map(str.strip, term.partition("="))
                if label not in self.labels:
                    hint = suggest(label, self.labels)
                    raise InputError(f"{self.label}: there is no label {label!r}. {hint}")
                filters.setdefault(label, set()).update((value, _as_number(value)))

        def passes(point: PatchPoint) -> bool:
            return bool(filters) and all(point.values.get(k) in v for k, v in filters.items())

        if filters and not any(map(passes, self.points)):
            choices = "; ".join(f"{label!r} takes {self._values(label)}" for label in filters)
            raise InputError(f"{self.label}: no point passes the --point filter. {choices}.")
        names = set(wanted)
        return [point for point in self.points if not names or point.name in names or passes(point)]

    def _values(self, label: str) -> str:
        values = dict.fromkeys(point.values.get(label) for point in self.points)
        return listing(
            (int(v) if isinstance(v, float) and v.is_integer() else v for v in values), 30
        )


def _point_name(entry: Any, index: int) -> str:
    name = name_of(entry.get("metadata")) if isinstance(entry, dict) else None
    return printable(name or f"point_{index}")


def _as_number(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text
