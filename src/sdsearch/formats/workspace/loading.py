"""From a parsed pyhf workspace, with any signal point and patches, to a `Workspace`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from sdsearch.files import printable, sha256
from sdsearch.formats.document import Document, read_document, stem_of
from sdsearch.formats.loaded import Workspace
from sdsearch.formats.locate import mass_in_name
from sdsearch.formats.origin import Origins
from sdsearch.formats.problems import Findings
from sdsearch.formats.question import Question
from sdsearch.formats.workspace.checks import Checker
from sdsearch.formats.workspace.companions import check_companions, poisson_term_notes
from sdsearch.formats.workspace.observations import HIDDEN, blinded, changed_counts
from sdsearch.formats.workspace.patching import apply_patch
from sdsearch.formats.workspace.patchset import Point
from sdsearch.formats.workspace.reading import Spec, build_model
from sdsearch.results.base import Observations

_COMBINED: dict[str, Observations] = {
    f"combination of {kind} data": kind for kind in get_args(Observations)
}
"""A combination is plain pyhf, so only its measurement's name can say what its counts are."""


class WorkspaceReader:
    """It holds what the workspaces of one call share: patches, manifests and checked samples."""

    def __init__(self, question: Question, measurement: str | None, patches: Sequence[Any]) -> None:
        self._question, self._measurement = question, measurement
        self._checker, self._origins = Checker(), Origins()
        self._patches = [read_document(patch, "patch") for patch in patches]
        self._patch_names = [stem_of(patch, "patch") for patch in patches]

    def read(self, document: Document, name: str, point: Point | None = None) -> Workspace:
        unpatched = self._blinded(document.value, HIDDEN)
        raw, label = self._patched(unpatched, document.label, point)
        findings = Findings(label)
        checked = self._checker.check(self._blinded(raw, 0), self._measurement, findings)
        spec, (measurement,) = checked.spec, checked.spec["measurements"]

        record = document.record
        path = Path(record.path) if record.path and not record.member else None
        origin = path and self._origins.of(path, checked.channels, point.name if point else None)
        auxiliary, unfitted = (origin.auxiliary, origin.unfitted) if origin else ([], [])
        if origin:
            check_companions(checked, origin.signal.companions_in(spec), findings)
            findings.raise_if_any()
            findings.note_first(list(poisson_term_notes(checked, auxiliary, self._question.blind)))

        fitted = _without_channels(spec, unfitted, findings) if unfitted else spec
        model = build_model(fitted)
        poi = measurement["config"]["poi"]
        chosen = self._question.poi
        if poi not in model.names and chosen and point and repr(chosen) in repr(point.patch):
            poi = chosen  # The signal point brings its POI, so its result needs no other name.
        measurement["config"]["poi"] = poi if poi in model.names else ""  # Or pyhf would refuse it.
        names = [name, *self._patch_names] + [printable(measurement["name"])] * checked.is_other
        is_patched = changed_counts(unpatched, raw, auxiliary)
        workspace = Workspace(
            name="+".join(names),
            label=label,
            model=model,
            full_model=build_model(spec) if unfitted else model,
            channel_order=tuple(checked.channels),
            named_poi=poi,
            digest=sha256(repr((checked.digest, unfitted)).encode())
            if unfitted
            else checked.digest,
            measurement=measurement["name"],
            spec=fitted,
            inputs=(record, *([point.source] if point else []), *(p.record for p in self._patches)),
            observations="patched"
            if is_patched
            else _COMBINED.get(measurement["name"], "observed"),
            unblinded=tuple(self._question.control_regions) if self._question.blind else None,
            file_notes=tuple(findings.notes),
            mass=mass_in_name(path) if path else None,
            point=point.values if point else {},
        )
        if origin:
            return origin.describe(workspace, spec)
        if point and not self._patches:  # A patch may have changed the signal.
            return replace(
                workspace,
                cross_section=point.cross_section,
                cross_section_uncertainty=point.cross_section_uncertainty,
            )
        return workspace

    def _blinded(self, raw: Any, count: Any) -> Any:
        question = self._question
        return blinded(raw, question.control_regions, count) if question.blind else raw

    def _patched(self, raw: Any, label: str, point: Point | None) -> tuple[Any, str]:
        """The workspace after the signal point and the patches, and how messages name it."""
        if point:
            Findings(point.label, point.problems).raise_if_any()
            raw, label = apply_patch(raw, point.patch, point.label), f"{label} + {point.label}"
        for patch in self._patches:
            raw = apply_patch(raw, patch.value, f"{patch.label} on {label}", self._measurement)
        return raw, " + ".join([label, *(patch.label for patch in self._patches)])


def _without_channels(spec: Spec, names: list[str], findings: Findings) -> Spec:
    kept = {
        key: [part for part in spec[key] if part["name"] not in names]
        for key in ("channels", "observations")
    }
    if not any(sample["modifiers"] for c in kept["channels"] for sample in c["samples"]):
        findings.problem("", "it has nothing to fit. Add a control or a signal region.")
        raise findings.error()
    return spec | kept
