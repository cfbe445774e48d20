"""From the files of several analyses to their combination."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from pathlib import Path
from typing import Any

from sdsearch.errors import InputError, refuse_if
from sdsearch.files import text_digest, write_atomic
from sdsearch.formats.combination.grids import match_points, patchset_of
from sdsearch.formats.combination.joining import join
from sdsearch.formats.combination.naming import Part, name_channels, name_parameters
from sdsearch.formats.datacard.reading import is_datacard
from sdsearch.formats.document import Document, parse_json, path_of, read_source
from sdsearch.formats.load import load
from sdsearch.formats.loaded import Workspace
from sdsearch.formats.locate import distinct_names
from sdsearch.formats.purpose import Purpose, prepared
from sdsearch.formats.workspace.loading import WorkspaceReader
from sdsearch.formats.workspace.patchset import PatchPoint, Patchset
from sdsearch.formats.workspace.poisson_terms import without_idle_terms
from sdsearch.formats.workspace.spec import Spec, config_of
from sdsearch.spelling import listing
from sdsearch.writer import file_digest

MEASUREMENT = "combination"


@dataclass(frozen=True)
class Combination:
    workspace: Spec = field(repr=False)
    """Plain pyhf JSON. With a patchset, it is the background alone."""
    patchset: Spec | None = field(repr=False)
    poi: str
    correlated: list[str]
    """The names that several analyses use, and that are now one parameter."""
    separate: list[str]
    """Those that are now one parameter for each analysis, as per-bin parameters always are."""
    notes: list[str]
    files: tuple[Path, ...] = ()
    """What was written."""


def combine_sources(
    sources: Sequence[Any],
    correlate: Sequence[str],
    separate: Sequence[str],
    measurements: Sequence[str],
    pois: Sequence[str],
) -> Combination:
    """Join workspaces and patchsets. Each patchset finds its workspace by that one's digest."""
    read = [(source, _read(source)) for source in sources]
    patchsets = [Patchset(document) for _, document in read if _is_patchset(document)]
    read = [(source, document) for source, document in read if not _is_patchset(document)]
    refuse_if(
        len(read) < 2, "Give at least two workspaces. A patchset needs its background-only one."
    )
    documents, notes = [document for _, document in read], list[str]()
    grids = _assign(patchsets, documents)
    matched = match_points(list(grids.values()), notes) if grids else []
    columns = dict(zip(grids, zip(*matched, strict=True), strict=True))
    choices = zip(
        documents,
        distinct_names([source for source, _ in read]),
        _for_each(measurements, len(read), "--measurement"),
        _for_each(pois, len(read), "--poi"),
        strict=True,
    )
    loaded = [_part(*choice, columns.get(i, ()), notes) for i, choice in enumerate(choices)]
    parts = [part for part, _ in loaded]
    poi = _common_poi(parts, notes)
    name_channels(parts)
    correlated, kept_apart = name_parameters(parts, poi, correlate, separate)
    notes += _notes(parts)

    # pyhf's schema has no other place to record that some counts are not real data.
    given = [source for source in sources if isinstance(source, Workspace)]
    every = [*given, *(workspace for _, workspace in loaded)]
    kinds = sorted({workspace.observations for workspace in every} - {"observed"})
    measurement = " of ".join([MEASUREMENT, *(f"{kind} data" for kind in kinds[:1])])
    workspace = join(parts, [part.background for part in parts], poi, measurement)
    # The combination has to pass the checks that its parts did.
    load(workspace, purpose=Purpose(need_poi=False))
    patchset = None
    if matched:
        specs = (
            join(
                parts, [p.points[i] if p.points else p.background for p in parts], poi, measurement
            )
            for i in range(len(matched))
        )
        patchset = patchset_of(workspace, matched, specs, [part.name for part in parts])
    return Combination(workspace, patchset, poi, correlated, kept_apart, notes)


def _read(source: Any) -> Document:
    if isinstance(source, Workspace):
        source = source.spec if source.spec and not source.blind else None
        refuse_if(source is None, "A model that is blind, or is not pyhf's, cannot be combined.")
    file = read_source(source, "workspace")
    if is_datacard(file.content):
        raise InputError(
            f"{file.label}: pyhf cannot express a datacard exactly. Use combineCards.py."
        )
    return parse_json(file)


def _is_patchset(document: Document) -> bool:
    return isinstance(document.value, dict) and "patches" in document.value


def _assign(patchsets: list[Patchset], documents: list[Document]) -> dict[int, Patchset]:
    """The patchsets, by the index of the workspace that each was made for."""
    grids: dict[int, Patchset] = {}
    for patchset in patchsets:
        for index, document in enumerate(documents):
            try:
                patchset.verify(document)
            except InputError:
                continue
            if grids.setdefault(index, patchset) is patchset:
                break
        else:
            raise InputError(
                f"{patchset.label}: it needs the unedited background-only workspace that it was "
                "made for, and each workspace takes one patchset. Add that file."
            )
    return dict(sorted(grids.items()))


def _for_each(values: Sequence[str], count: int, flag: str) -> Sequence[str | None]:
    refuse_if(len(values) not in (0, 1, count), f"Give {flag} once, or once for each workspace.")
    return values if len(values) == count else [values[0] if values else None] * count


def _part(
    document: Document,
    name: str,
    measurement: str | None,
    poi: str | None,
    points: Sequence[PatchPoint],
    notes: list[str],
) -> tuple[Part, Workspace]:
    """One analysis, after the same checks as in any other command, and its background model."""
    purpose = Purpose(poi, need_poi=bool(points))
    reader = WorkspaceReader(purpose, measurement, ())
    background = reader.read(document, name)
    if not points:
        background = prepared(background, Purpose(poi, need_poi=bool(poi or background.poi)))
    specs = [prepared(reader.read(document, p.name, p), purpose).spec for p in points]
    notes += [f"{document.label}: {note}" for note in background.notes]
    if unfitted := [c for c in background.channel_order if c not in background.model.bins]:
        notes.append(f"{document.label}: left out {listing(unfitted)}, as no fit uses them.")
    assert background.spec is not None
    alone, *with_signal = map(without_idle_terms, [background.spec, *filter(None, specs)])
    part = Part(re.sub(r"\W", "_", name), document.label, alone, with_signal)
    if poi and points:  # The file's own POI is then a factor like any other.
        config_of(part.background)["poi"] = ""
    return part, background


def _common_poi(parts: list[Part], notes: list[str]) -> str:
    """The name of the combination's POI: that of the first analysis with a signal."""
    with_signal = [part for part in parts if part.pois]
    has_grid = any(part.points for part in parts)
    for part in parts:
        if with_signal and not part.pois:
            notes.append(f"{part.label} has no signal, so it only constrains shared parameters.")
        elif has_grid and not part.points:
            raise InputError(
                f"{part.label} has one signal, and the others have a grid. Add its patchset."
            )
    return min(with_signal[0].pois) if with_signal else ""


def _notes(parts: list[Part]) -> list[str]:
    notes = []
    if any(part.lumi_type == "normsys" for part in parts):
        notes.append(
            "pyhf allows one lumi modifier with one width, so each became a normsys of its own "
            "width. The two agree at 0 and at ±1σ, and differ beyond by about the width squared."
        )
    for first, second in combinations(parts, 2):
        theirs = second.background["observations"]
        same = [
            o["name"] for o in first.background["observations"] if o in theirs and any(o["data"])
        ]
        if same:
            notes.append(
                f"{first.label} and {second.label} have the same counts in {listing(same)}. If "
                "those are the same events, the combination counts them twice: remove one copy."
            )
    return notes


def write_combination(
    combination: Combination, output: Path, inputs: Sequence[Any], force: bool
) -> Combination:
    """Write the workspace, and any patchset beside it as NAME.patchset.json."""
    documents = {output: combination.workspace}
    if combination.patchset:
        name = f"{output.name.removesuffix('.json')}.patchset.json"
        documents[output.with_name(name)] = combination.patchset
    contents = {path: (json.dumps(it, indent=2) + "\n").encode() for path, it in documents.items()}
    sources = {path.resolve() for source in inputs if (path := path_of(source))}
    for path, content in contents.items():
        if path.resolve() in sources:
            raise InputError(f"{path} is one of the inputs. Choose another --output.")
        if file_digest(path) not in (None, text_digest(content)) and not force:
            raise InputError(
                f"{path} exists, so nothing was written. Choose another --output, or add --force."
            )
    for path, content in contents.items():
        write_atomic(path, content)
    return replace(combination, files=tuple(contents))
