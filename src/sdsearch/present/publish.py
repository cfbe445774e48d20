"""plot, report and export: from stored results, computing nothing."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from sdsearch.errors import UsageError
from sdsearch.present import drawing, gallery
from sdsearch.present.cross_sections import CrossSections
from sdsearch.present.current import CurrentResults, all_tables, cross_sections_of, current_results
from sdsearch.present.series import distinct
from sdsearch.present.slices import require_axes, scans
from sdsearch.present.tables.formats import to_csv, to_latex
from sdsearch.present.tables.model import Table
from sdsearch.results.store import ResultStore
from sdsearch.writer import Output

EXPORT_FORMATS = ("csv", "latex", "hepdata")
REPORT_DPI = 110

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
class Published:
    paths: list[Path]
    messages: list[str]
    """What was left out, such as stale results, and what to do about it."""
    cross_sections: list[Table]
    """Cross-section limits and excluded masses, if their inputs were given or built."""


def _with_figure_options(function: F) -> F:
    """Show the fields of `FigureOptions` in help(), in place of **keywords."""
    signature = inspect.signature(function)
    *own, _ = signature.parameters.values()
    shared = inspect.signature(drawing.FigureOptions).parameters.values()
    vars(function)["__signature__"] = signature.replace(parameters=[*own, *shared])
    return function


def _published(current: CurrentResults, paths: list[Path], tables: list[Table]) -> Published:
    changes = current.store.outputs.messages() if paths else []
    return Published(paths, current.messages + changes, tables)


def _contours(current: CurrentResults, options: drawing.FigureOptions) -> list[Table]:
    parts = scans(current.results, options.axes)
    require_axes(parts, options.axes)
    planes = [p for p in parts if p.axes[1:] and p.results[0].command in ("limits", "bayes", "cls")]
    if not planes:
        return []
    from sdsearch.present.tables.contours import contour_tables

    return [t for p in planes for t in contour_tables(p, options.cross_sections, options.unit)]


@_with_figure_options
def plot(output_dir: Path | str = "results", **keywords: Any) -> Published:
    """Redraw every figure that the current results allow, as PDF and PNG in output_dir/plots.

    The keywords are the options of `sdsearch plot`.
    """
    options = drawing.FigureOptions(**keywords)
    current = current_results(ResultStore(output_dir), options.asimov)
    drawing.remove_outdated_figures(current)
    if current.messages:
        current.require_results()
    tables = cross_sections_of(current.results, options.cross_sections, options.unit)
    if not (entries := drawing.figures_of(current, options, brief=False)):
        current.require_results()
        current.messages.append("These results have no figures: a curve needs several masses.")
    paths = gallery.write_figures(
        current, entries, jobs=options.jobs, progress=options.progress, force=options.force
    )
    return _published(current, paths, tables)


@_with_figure_options
def report(
    output_dir: Path | str = "results", *, title: str = "Search results", **keywords: Any
) -> Published:
    """Write output_dir/report.html, a self-contained page of tables, figures and provenance.

    The keywords are the options of `sdsearch report`.
    """
    from sdsearch.present.page import page

    options = drawing.FigureOptions(**keywords)
    current = current_results(ResultStore(output_dir), options.asimov)
    current.require_results()
    tables = cross_sections_of(current.results, options.cross_sections, options.unit)
    entries = drawing.figures_of(current, options, brief=True)
    images = gallery.render(entries, ["png"], options.jobs, options.progress, REPORT_DPI)
    figures = [(entry, png) for (png,), entry in zip(images, entries, strict=True)]
    content = page(current, figures, tables, title, options.unit).encode()
    output = Output(content, current.digests(current.results))
    path = current.store.outputs.write("report.html", output, force=options.force)
    return _published(current, [path], tables)


def export(
    output_dir: Path | str = "results",
    formats: Sequence[str] = EXPORT_FORMATS,
    *,
    cross_sections: CrossSections | None = None,
    unit: str | None = None,
    axes: Sequence[str] = (),
    boundary: str | None = None,
    jobs: int | None = None,
    asimov: bool = False,
    force: bool = False,
) -> Published:
    """Write the current results under output_dir/export, in a directory for each format.

    If a file that it would replace was edited, nothing is written, unless `force` is set.
    """
    formats = [formats] if isinstance(formats, str) else formats
    if unknown := set(formats) - set(EXPORT_FORMATS):
        raise UsageError(f"No format {min(unknown)!r}. Choose from {', '.join(EXPORT_FORMATS)}.")
    current = current_results(ResultStore(output_dir), asimov)
    current.require_results()
    converted = cross_sections_of(current.results, cross_sections, unit)
    tables = all_tables(current.results, unit) + converted
    options = drawing.FigureOptions(
        cross_sections=cross_sections, unit=unit, axes=axes, boundary=boundary, jobs=jobs
    )
    tables += _contours(current, options) if {"csv", "hepdata"} & set(formats) else []
    outputs = {}
    for kind, suffix, render in (("csv", "csv", to_csv), ("latex", "tex", to_latex)):
        chosen = [table for table in tables if kind in formats and kind in table.formats]
        for name, table in zip(distinct(table.name for table in chosen), chosen, strict=True):
            output = Output(render(table).encode(), current.digests(table.results))
            outputs[f"export/{kind}/{name}.{suffix}"] = output
    if "hepdata" in formats:
        from sdsearch.present.hepdata import submission

        chosen = [table for table in tables if "hepdata" in table.formats]
        for name, content in submission(current, chosen, options).items():
            outputs[f"export/hepdata/{name}"] = Output(content, current.digests(current.results))
    folders = [f"export/{kind}" for kind in formats]
    return _published(
        current, current.store.outputs.replace_folders(folders, outputs, force), converted
    )
