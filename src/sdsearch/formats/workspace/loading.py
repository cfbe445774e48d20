"""From a parsed pyhf workspace, with any signal point and patches, to a `Workspace`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from sdsearch.files import printable, sha256
from sdsearch.formats.document import Document, read_document, stem_of
from sdsearch.formats.loaded import Workspace
from sdsearch.formats.locate import mass_in_name
from sdsearch.formats.origin import origin_of
from sdsearch.formats.problems import Findings
from sdsearch.formats.purpose import Purpose
from sdsearch.formats.workspace.checks import Checker
from sdsearch.formats.workspace.companions import check_companions, poisson_term_notes
from sdsearch.formats.workspace.marks import Marks, marks_in
from sdsearch.formats.workspace.observations import HIDDEN, blinded, changed_counts
from sdsearch.formats.workspace.patching import apply_patch
from sdsearch.formats.workspace.patchset import PatchPoint
from sdsearch.formats.workspace.poisson_terms import poisson_channels, with_auxiliary_roles
from sdsearch.formats.workspace.reading import build_model
from sdsearch.formats.workspace.spec import Spec, modifiers_in, without_channels
from sdsearch.results.base import Observations
from sdsearch.results.manifest_facts import manifest_facts


class WorkspaceReader:
    """Reads the workspaces of one call, which share its patches and their checked samples."""

    def __init__(self, purpose: Purpose, measurement: str | None, patches: Sequence[Any]) -> None:
        self._purpose, self._measurement = purpose, measurement
        self._checker, self._facts = Checker(), cache(manifest_facts)
        self._patches = [read_document(patch, "patch") for patch in patches]
        self._patch_names = [stem_of(patch, "patch") for patch in patches]

    def read(self, document: Document, name: str, point: PatchPoint | None = None) -> Workspace:
        record = document.record
        path = Path(record.path) if record.path and not record.member else None
        origin = path and origin_of(path, document.value, point.name if point else None)
        roles = {region.name: region.role for region in origin.regions} if origin else {}
        if not origin:
            roles = dict.fromkeys(poisson_channels(document.value), "auxiliary")
        shown = self._purpose.unblinded(roles)
        unpatched = blinded(document.value, shown, HIDDEN)
        raw, label = self._patched(unpatched, document.label, point)
        findings = Findings(label)
        checked = self._checker.check(blinded(raw, shown, 0), self._measurement, findings)
        spec, (measurement,) = checked.spec, checked.spec["measurements"]
        auxiliary = origin.auxiliary if origin else list(poisson_channels(spec))
        if origin:
            check_companions(checked, origin.signal.companions_in(spec), findings)
            findings.raise_if_any()
            findings.note_first(list(poisson_term_notes(checked, auxiliary, shown is not None)))

        marks = marks_in(unpatched) + marks_in(raw)
        left_out = set(origin.unfitted if origin else ()).union(*(each.unfitted for each in marks))
        unfitted = [channel for channel in checked.channels if channel in left_out]
        fitted = without_channels(spec, unfitted)
        if not any(modifiers_in(fitted["channels"])):
            findings.stop("it has nothing to fit. Add a control or a signal region.")
        model = with_auxiliary_roles(build_model(fitted), auxiliary)
        names = [name, *self._patch_names] + [printable(measurement["name"])] * checked.is_other
        digest = sha256(repr((checked.digest, unfitted)).encode()) if unfitted else checked.digest
        records = record, *([point.source] if point else []), *(p.record for p in self._patches)
        workspace = Workspace(
            name="+".join(names),
            label=label,
            model=model,
            full_model=with_auxiliary_roles(build_model(spec), auxiliary) if unfitted else model,
            channel_order=tuple(checked.channels),
            named_poi=self._settle_poi(measurement["config"], model.names, point),
            digest=digest,
            measurement=measurement["name"],
            spec=fitted,
            inputs=tuple(r.model_copy(update={"manifest": self._facts(r)}) for r in records),
            observations=_observations(marks, changed_counts(unpatched, raw, auxiliary)),
            unblinded=shown,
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

    def _settle_poi(self, config: Spec, parameters: list[str], point: PatchPoint | None) -> str:
        """The file's own POI. `config` keeps it only if it exists, or pyhf would refuse it."""
        poi: str = config["poi"]
        chosen = self._purpose.poi
        if poi not in parameters and chosen and point and repr(chosen) in repr(point.patch):
            poi = chosen  # The signal point brings its POI, so its result needs no other name.
        config["poi"] = poi if poi in parameters else ""
        return poi

    def _patched(self, raw: Any, label: str, point: PatchPoint | None) -> tuple[Any, str]:
        """The workspace after the signal point and the patches, and how messages name it."""
        if point:
            Findings(point.label, point.problems).raise_if_any()
            raw, label = apply_patch(raw, point.patch, point.label), f"{label} + {point.label}"
        for patch in self._patches:
            raw = apply_patch(raw, patch.value, f"{patch.label} on {label}", self._measurement)
        return raw, " + ".join([label, *(patch.label for patch in self._patches)])


def _observations(marks: list[Marks], is_patched: bool) -> Observations:
    marked = [each.observations for each in marks if each.observations != "observed"]
    return "patched" if is_patched else marked[0] if marked else "observed"
