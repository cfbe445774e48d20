"""Redrawing stored results: which figures, and clearing away those that are out of date."""

from functools import cache
from pathlib import Path

from sdsearch.errors import InputError, UsageError, refuse_if
from sdsearch.manifest import manifest_in
from sdsearch.present import catalogue
from sdsearch.present.catalogue import Detail, PlannedFigure
from sdsearch.present.current import CurrentResults, current_results
from sdsearch.present.gallery import FEW, FOLDER
from sdsearch.present.options import PlotOptions
from sdsearch.present.series import families
from sdsearch.results.base import Result
from sdsearch.results.identity import built_series, identity
from sdsearch.results.store import ResultStore
from sdsearch.templates import TEMPLATES_FILE, read_templates
from sdsearch.writer import file_digest


def figures_of(current: CurrentResults, options: PlotOptions, brief: bool) -> list[PlannedFigure]:
    """Adds to the messages of `current`. If `brief`, a long scan has no figures per point."""
    refuse_if(options.compare_label and not options.compare, "--compare-label needs --compare.")
    others: list[Result] = []
    if options.compare:
        other = current_results(ResultStore(options.compare), options.asimov)
        other.require_results()
        current.messages.extend(other.messages)
        current.stored.files.update(other.stored.files)
        others = other.results
    label = options.compare_label or Path(options.compare or "").resolve().name
    scans = catalogue.of_scans(current.results, options, others, label)
    if others and not any(entry.name.startswith(catalogue.COMPARED) for entry in scans):
        raise InputError(
            f"{options.compare} and {current.store.path} have no limit curve in common, and no "
            "contour. Both need results at several points, with the same calctype, engine, level "
            "and blinding."
        )
    singles = [
        entry
        for result, detail in _chosen(current, options, brief)
        for entry in catalogue.of_result(result, detail, options.unit)
    ]
    return _spectra(current, options) + scans + singles


def _chosen(
    current: CurrentResults, options: PlotOptions, brief: bool
) -> list[tuple[Result, Detail]]:
    """The results that get figures of their own. Those of a long scan get fewer, or none."""

    def handles(result: Result) -> set[object]:
        return {result.mass, result.name, identity(result).name, identity(result).subject}

    results, wanted = current.results, [*options.masses, *options.points]
    stored = [*results, *(entry.result for entry in current.stored.stale)]
    known = set().union(*map(handles, stored))
    if results and (absent := [each for each in wanted if each not in known]):
        masses = sorted({result.mass for result in results if result.mass is not None})
        raise UsageError(
            f"No current result for {absent[0]!r}. Stored masses: "
            f"{', '.join(map('{:g}'.format, masses)) or 'none'}."
        )
    full = Detail.REGIONS if brief else Detail.SYSTEMATICS
    if wanted:
        return [(r, full) for r in results if handles(r) & set(wanted) or r.command == "global-p0"]
    return [
        (result, full if len(family) <= FEW else Detail.USUAL)
        for family in families(results)
        for result in (family if len(family) <= FEW or not brief else [])
    ]


def _spectra(current: CurrentResults, options: PlotOptions) -> list[PlannedFigure]:
    """The built distributions, unless the results are all about other workspaces."""
    directory = Path(options.workspace_dir)
    paths = {source.path for result in current.results for source in result.provenance.inputs}
    folders = {Path(path).parent.resolve() for path in paths if path}
    if current.results and directory.resolve() not in folders:
        return []
    if (stored := read_templates(directory)) is None:
        return []
    path, mass = directory / TEMPLATES_FILE, options.masses[0] if options.masses else None
    series = built_series(str(Path(current.store.project_path(path)).parent))
    return list(
        catalogue.of_templates(
            stored,
            path,
            series,
            mass=mass,
            blind=current.blind,
            unit=options.unit,
            presentation=manifest.presentation if (manifest := manifest_in(directory)) else None,
        )
    )


def remove_outdated_figures(current: CurrentResults) -> None:
    """Delete each unedited figure that shows a stale result, or one that has changed or gone."""
    store = current.store
    if not (store.path / FOLDER).is_dir():
        return
    stale = {store.name_of(entry.path) for entry in current.stored.stale}
    digest = cache(lambda name: None if name in stale else file_digest(store.path / name))
    store.outputs.withdraw(
        figure
        for figure in store.outputs.written(FOLDER)
        if any(digest(name) != seen for name, seen in figure.shows.items())
    )
