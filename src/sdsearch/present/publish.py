"""plot, report and export: from stored results, computing nothing."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict, Unpack

from sdsearch import files
from sdsearch.errors import UsageError
from sdsearch.present.cross_sections import CrossSections
from sdsearch.present.exporting import replace_export
from sdsearch.present.selection import all_tables, cross_sections_of, select
from sdsearch.present.series import distinct, families
from sdsearch.present.tables.model import Table

EXPORT_FORMATS = ("csv", "latex", "hepdata")
Progress = Callable[[Sequence[Any]], Iterable[Any]]


@dataclass(frozen=True)
class Published:
    paths: list[Path]
    messages: list[str]
    """What was left out, such as stale results, and what to do about it."""
    cross_sections: list[Table]
    """Cross-section limits and excluded masses, if their inputs were given."""


class FigureOptions(TypedDict, total=False):
    workspace_dir: Path | str
    """Where the built distributions are; default "workspaces"."""
    masses: Sequence[float]
    """With `points`, the results that get figures of their own."""
    points: Sequence[str]
    compare: Path | str | None
    """Another results directory, whose limit curves are drawn over these."""
    compare_label: str | None
    cross_sections: CrossSections | None
    unit: str | None
    """Of the mass (default GeV), or of a patchset's coordinates (default none)."""
    asimov: bool
    """Show blind results only, and no data."""


def plot(
    output_dir: Path | str = "results",
    *,
    progress: Progress = iter,
    **options: Unpack[FigureOptions],
) -> Published:
    """Redraw every figure that the current results allow, as PDF and PNG in output_dir/plots."""
    from sdsearch.present import drawing, gallery

    choices = drawing.Choices(**options)
    selection = select(output_dir, choices.asimov)
    drawing.remove_stale_figures(selection)
    if selection.messages:
        selection.require_results()
    tables = cross_sections_of(selection.results, choices.cross_sections, choices.unit)
    if not (entries := drawing.figures_of(selection, choices, brief=False)):
        selection.require_results()
        selection.messages.append("These results have no figures: a curve needs several masses.")
    paths = gallery.write_entries(entries, selection.directory, progress=progress)
    return Published(paths, selection.messages, tables)


def report(
    output_dir: Path | str = "results",
    *,
    title: str = "Search results",
    progress: Progress = iter,
    **options: Unpack[FigureOptions],
) -> Published:
    """Write output_dir/report.html, a self-contained page of tables, figures and provenance."""
    from sdsearch.present import drawing, page

    choices = drawing.Choices(**options)
    selection = select(output_dir, choices.asimov)
    selection.require_results()
    tables = cross_sections_of(selection.results, choices.cross_sections, choices.unit)
    entries = progress(drawing.figures_of(selection, choices, brief=True))
    path = selection.directory / "report.html"
    files.write_atomic(path, page.page(selection, entries, tables, title, choices.unit))
    return Published([path], selection.messages, tables)


def export(
    output_dir: Path | str = "results",
    formats: Sequence[str] = EXPORT_FORMATS,
    *,
    cross_sections: CrossSections | None = None,
    unit: str | None = None,
    asimov: bool = False,
    force: bool = False,
) -> Published:
    """Write the current results under output_dir/export, in a directory for each format."""
    from sdsearch.present import hepdata
    from sdsearch.present.tables.formats import to_csv, to_latex

    if unknown := set(formats) - set(EXPORT_FORMATS):
        raise UsageError(f"No format {min(unknown)!r}. Choose from {', '.join(EXPORT_FORMATS)}.")
    selection = select(output_dir, asimov)
    selection.require_results()
    converted = cross_sections_of(selection.results, cross_sections, unit)
    tables = all_tables(selection.results, unit) + converted
    named = dict(zip(distinct(table.name for table in tables), tables, strict=True))
    directory, paths = selection.directory / "export", []
    for kind, suffix, render in (("csv", "csv", to_csv), ("latex", "tex", to_latex)):
        if kind in formats:
            contents = {f"{name}.{suffix}": render(table).encode() for name, table in named.items()}
            paths += replace_export(directory / kind, contents, force)
    if "hepdata" in formats:
        ordered = [result for family in families(selection.results) for result in family]
        sources = {s.path: s for result in ordered for s in result.provenance.inputs}
        if selection.blind:
            sources = {}
            selection.messages.append(
                "No workspace is attached: there are blind results, and workspaces hold the data."
            )
        elif not all(any(s.role == "workspace" for s in r.provenance.inputs) for r in ordered):
            selection.messages.append("A workspace that was not read from a file is not attached.")
        paths.append(directory / "hepdata" / "submission.tar.gz")
        files.write_atomic(paths[-1], hepdata.submission(tables, list(sources.values())))
    return Published(paths, selection.messages, converted)
