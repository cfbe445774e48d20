"""From files and options to checked workspaces."""

import gc
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

from sdsearch.errors import SdsearchError, UsageError
from sdsearch.files import printable
from sdsearch.formats.document import STDIN, Document, Source, read_document, stem_of
from sdsearch.formats.loaded import Workspace
from sdsearch.formats.locate import built_files, distinct_names
from sdsearch.formats.origin import Origins
from sdsearch.formats.problems import Findings, ProblemsError
from sdsearch.formats.workspace.checks import Checker, Choices
from sdsearch.formats.workspace.patching import apply_patch
from sdsearch.formats.workspace.patchset import Patchset, Point
from sdsearch.formats.workspace.reading import build_model

__all__ = ["Failure", "Source", "load", "load_all"]


@dataclass(frozen=True)
class Failure:
    """A file or signal point that cannot be used."""

    name: str
    error: SdsearchError


@contextmanager
def _without_collection() -> Iterator[None]:
    """JSON has no cycles, and searching it for them would take a third of the loading time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


@_without_collection()
def load_all(
    sources: Source | Sequence[Source] = (),
    *,
    mass: float | None = None,
    workspace_dir: str | os.PathLike[str] = "workspaces",
    patches: Sequence[Source | list[Any]] = (),
    patchset: Source | None = None,
    points: Sequence[str] = (),
    measurement: str | None = None,
    poi: str | None = None,
    blind: bool = False,
    control_regions: Sequence[str] = (),
    need_poi: bool = True,
) -> Iterator[Workspace | Failure]:
    """Each workspace or signal point in turn. Faults of the whole call are raised at once.

    A source is a path, "-" for standard input, a dict or a `pyhf.Workspace`. With none, `mass`
    picks from `workspace_dir`. With `need_poi=False` a background-only workspace passes, with a
    note and "" as its POI.
    """
    sources, patches = _several(sources), _several(patches)
    points, control_regions = _several(points), _several(control_regions)
    _refuse_if(
        (sources and mass is not None, "Give FILE or --mass, not both."),
        (points and patchset is None, "--point needs --patchset."),
        (control_regions and not blind, "--control-region needs --asimov."),
        (
            patchset is not None and len(sources) + (mass is not None) != 1,
            "--patchset needs exactly one FILE: the workspace that it was made for.",
        ),
        (
            [*sources, *patches, patchset].count(STDIN) > 1,
            "Standard input (-) can be read only once.",
        ),
    )
    sources = sources or built_files(Path(workspace_dir), mass)
    choices = Choices(measurement, poi, blind, control_regions, need_poi or patchset is not None)
    loader, names = _Loader(choices, patches), distinct_names(sources)
    if patchset is None:
        return map(loader.file, sources, names)
    document = read_document(patchset, "patchset")
    signals = Patchset(document)
    chosen = signals.select(points)
    background = read_document(sources[0], "workspace")
    Findings(background.label, background.repeated_keys).raise_if_any()
    signals.verify(background)
    outcomes = (loader.point(background, document, point) for point in chosen)
    return _merge_if_all_fail_alike(outcomes, names[0])


def load(source: Source | None = None, **options: Any) -> Workspace:
    """The one workspace that a source and the options of `load_all` select."""
    first, *others = islice(load_all(() if source is None else [source], **options), 2)
    if others:
        remedy = "--mass or a FILE" if options.get("patchset") is None else "--point"
        raise UsageError(f"This works on one workspace at a time. Choose it with {remedy}.")
    if isinstance(first, Failure):
        raise first.error
    return first


def _several(value: Any) -> list[Any]:
    return [value] if isinstance(value, str | os.PathLike | dict) else list(value)


def _refuse_if(*rules: tuple[object, str]) -> None:
    for broken, message in rules:
        if broken:
            raise UsageError(message)


class _Loader:
    """What the workspaces of one call share."""

    def __init__(self, choices: Choices, patches: list[Any]) -> None:
        self._choices, self._checker, self._origins = choices, Checker(choices), Origins()
        self._patches = [read_document(patch, "patch") for patch in patches]
        self._patch_names = [stem_of(patch, "patch") for patch in patches]
        for patch in self._patches:
            Findings(patch.label, patch.repeated_keys).raise_if_any()

    @_without_collection()
    def file(self, source: Source, name: str) -> Workspace | Failure:
        try:
            document = read_document(source, "workspace")
            return self._finish(document, document.value, name, document.label)
        except SdsearchError as error:
            return Failure(name, error)

    @_without_collection()
    def point(self, background: Document, patchset: Document, point: Point) -> Workspace | Failure:
        entry = f"{patchset.label}, point {point.name}"
        try:
            Findings(entry, point.problems).raise_if_any()
            raw = apply_patch(background.value, point.patch, entry)
            label = f"{background.label} + {entry}"
            return self._finish(background, raw, point.name, label, patchset, point)
        except SdsearchError as error:
            return Failure(point.name, error)

    def _finish(
        self,
        document: Document,
        raw: Any,
        name: str,
        label: str,
        patchset: Document | None = None,
        point: Point | None = None,
    ) -> Workspace:
        for patch in self._patches:
            raw = apply_patch(
                raw, patch.value, f"{patch.label} on {label}", self._choices.measurement
            )
        label = " + ".join([label, *(patch.label for patch in self._patches)])
        findings = Findings(label, document.repeated_keys)
        checked = self._checker.check(raw, findings)
        origin = self._origins.describe(document, checked, findings)
        used = [document, *([patchset] if patchset else []), *self._patches]
        (measurement,) = checked.spec["measurements"]
        return Workspace(
            name="+".join([name, *self._patch_names, *map(printable, checked.departures)]),
            label=label,
            model=origin.describe(build_model(checked.spec)),
            poi=measurement["config"]["poi"] or None,
            measurement=measurement["name"],
            spec=checked.spec,
            digest=checked.digest,
            inputs=tuple(file for each in used for file in each.inputs),
            mass=origin.mass,
            point=point.values if point else {},
            signal_yield=origin.signal_yield,
            regions=origin.regions,
            notes=tuple(findings.notes),
            blind=self._choices.blind,
        )


def _merge_if_all_fail_alike(
    outcomes: Iterator[Workspace | Failure], name: str
) -> Iterator[Workspace | Failure]:
    """A fault of the background or of the options is reported once, not once per point."""
    held: list[Failure] = []
    label, shared = "", None
    for outcome in outcomes:
        error = outcome.error if isinstance(outcome, Failure) else None
        if not isinstance(error, ProblemsError) or shared not in (None, error.problems):
            yield from chain(held, [outcome], outcomes)
            return
        held.append(Failure(outcome.name, error))
        label, shared = error.label, error.problems
    if shared and len(held) > 1:
        label = label.replace(f", point {held[-1].name}", f", all {len(held)} points")
        held = [Failure(name, ProblemsError(label, shared))]
    yield from held
