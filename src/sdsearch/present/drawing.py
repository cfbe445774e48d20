"""Redrawing stored results: which figures, and clearing away those of stale results."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sdsearch.errors import InputError, UsageError
from sdsearch.present import catalogue
from sdsearch.present.catalogue import Entry
from sdsearch.present.cross_sections import CrossSections
from sdsearch.present.gallery import FEW, FORMATS
from sdsearch.present.selection import Selection, select
from sdsearch.present.series import distinct, families
from sdsearch.results.base import Result
from sdsearch.templates import read_templates


@dataclass(frozen=True)
class Choices:
    """The defaults of `publish.FigureOptions`."""

    workspace_dir: Path | str = "workspaces"
    masses: Sequence[float] = ()
    points: Sequence[str] = ()
    compare: Path | str | None = None
    compare_label: str | None = None
    cross_sections: CrossSections | None = None
    unit: str | None = None
    asimov: bool = False


def figures_of(selection: Selection, choices: Choices, brief: bool) -> list[Entry]:
    """Adds to the selection's messages. If `brief`, a long scan has no figures per point."""
    others: list[Result] = []
    if choices.compare:
        other = select(choices.compare, choices.asimov)
        other.require_results()
        selection.messages.extend(other.messages)
        others = other.results
    scans = catalogue.of_scans(
        selection.results,
        compare=others,
        compare_label=choices.compare_label or Path(choices.compare or "").resolve().name,
        cross_sections=choices.cross_sections,
        unit=choices.unit,
    )
    if others and not any(entry.name.startswith(catalogue.COMPARED) for entry in scans):
        raise InputError(
            f"{choices.compare} and {selection.directory} have no limit curve in common. Both "
            "need limits at several masses, with the same calctype, engine, level and blinding."
        )
    singles = [
        e
        for r in _chosen(selection, choices, brief)
        for e in catalogue.of_result(r, unit=choices.unit)
    ]
    return _spectra(selection, choices) + scans + singles


def _chosen(selection: Selection, choices: Choices, brief: bool) -> list[Result]:
    results = selection.results
    stored = [*results, *(entry.result for entry in selection.stale)]
    known = {result.mass for result in stored} | {result.name for result in stored}
    if results and (absent := [w for w in [*choices.masses, *choices.points] if w not in known]):
        masses = sorted({result.mass for result in results if result.mass is not None})
        raise UsageError(
            f"No current result for {absent[0]!r}. Stored masses: "
            f"{', '.join(map('{:g}'.format, masses)) or 'none'}."
        )
    if choices.masses or choices.points:
        return [
            result
            for result in results
            if result.mass in choices.masses
            or result.name in choices.points
            or result.command == "global-p0"
        ]
    return [r for family in families(results) if len(family) <= FEW or not brief for r in family]


def _spectra(selection: Selection, choices: Choices) -> list[Entry]:
    """The built distributions, unless the results are all about other workspaces."""
    directory = Path(choices.workspace_dir).resolve()
    paths = {source.path for result in selection.results for source in result.provenance.inputs}
    if selection.results and not any(Path(path).parent.resolve() == directory for path in paths):
        return []
    if (stored := read_templates(Path(choices.workspace_dir))) is None:
        return []
    mass = choices.masses[0] if choices.masses else None
    return catalogue.of_templates(stored, mass, selection.blind, choices.unit)


def remove_stale_figures(selection: Selection) -> None:
    """Delete each figure that shows a stale result."""
    if not selection.stale:
        return
    stale = [entry.result for entry in selection.stale]
    entries = catalogue.of_scans([*selection.results, *stale])
    entries += [entry for result in stale for entry in catalogue.of_result(result)]
    outdated = set(map(id, stale))
    for entry, name in zip(entries, distinct(entry.name for entry in entries), strict=True):
        if outdated.isdisjoint(map(id, entry.results)):
            continue
        for prefix in ("", catalogue.COMPARED, catalogue.CROSS_SECTION):
            for suffix in FORMATS:
                with suppress(FileNotFoundError, NotADirectoryError):
                    (selection.directory / "plots" / f"{prefix}{name}.{suffix}").unlink()
