"""plot, report and export: from stored results, computing nothing."""

from dataclasses import dataclass
from pathlib import Path

from sdsearch.errors import for_caller, refuse_if
from sdsearch.present import drawing, gallery
from sdsearch.present.current import CurrentResults, all_tables, cross_sections_of, current_results
from sdsearch.present.options import ExportOptions, PlotOptions, PublishOptions, ReportOptions
from sdsearch.present.series import distinct
from sdsearch.present.slices import require_axes, scans
from sdsearch.present.tables.formats import to_csv, to_latex
from sdsearch.present.tables.model import Table
from sdsearch.public import takes
from sdsearch.results.store import ResultStore
from sdsearch.writer import Output

REPORT_DPI = 110


@dataclass(frozen=True)
class Published:
    paths: list[Path]
    messages: list[str]
    """What was left out, such as stale results, and what to do about it."""
    cross_sections: list[Table]
    """Cross-section limits and excluded masses, if their inputs were given or built."""


def _published(current: CurrentResults, paths: list[Path], tables: list[Table]) -> Published:
    changes = current.store.outputs.messages() if paths else []
    return Published(paths, [*map(for_caller, current.messages + changes)], tables)


def _contours(current: CurrentResults, options: PublishOptions) -> list[Table]:
    parts = scans(current.results, options.axes)
    require_axes(parts, options.axes)
    planes = [p for p in parts if p.axes[1:] and p.results[0].command in ("limits", "bayes", "cls")]
    if not planes:
        return []
    from sdsearch.present.tables.contours import contour_tables

    return [t for p in planes for t in contour_tables(p, options.inputs, options.unit)]


@takes(PlotOptions)
def plot(options: PlotOptions) -> Published:
    """Redraw every figure that the current results allow, as PDF and PNG in output_dir/plots."""
    current = current_results(ResultStore(options.output_dir), options.asimov)
    drawing.remove_outdated_figures(current)
    if current.messages:
        current.require_results()
    tables = cross_sections_of(current.results, options.inputs, options.unit)
    if not (entries := drawing.figures_of(current, options, brief=False)):
        current.require_results()
        current.messages.append("These results have no figures: a curve needs several masses.")
    return _published(current, gallery.write_figures(current, entries, options), tables)


@takes(ReportOptions)
def report(options: ReportOptions) -> Published:
    """Write output_dir/report.html, a self-contained page of tables, figures and provenance."""
    from sdsearch.present.page import page

    current = current_results(ResultStore(options.output_dir), options.asimov)
    current.require_results()
    tables = cross_sections_of(current.results, options.inputs, options.unit)
    entries = drawing.figures_of(current, options, brief=True)
    images = gallery.render(entries, ["png"], options.jobs, options.progress, REPORT_DPI)
    figures = [(entry, png) for (png,), entry in zip(images, entries, strict=True)]
    content = page(current, figures, tables, options.title, options.unit).encode()
    output = Output(content, current.digests(current.results))
    path = current.store.outputs.write("report.html", output, force=options.force)
    return _published(current, [path], tables)


@takes(ExportOptions)
def export(options: ExportOptions) -> Published:
    """Write the current results under output_dir/export, in a directory for each format.

    If a file that it would replace was edited, nothing is written, unless `force` is set.
    """
    formats = options.formats or ("csv", "latex", "hepdata")
    refuse_if(
        options.boundary and "hepdata" not in formats,
        "--boundary has no effect without --format hepdata, whose figures show it. Leave it out.",
    )
    refuse_if(
        options.axes and set(formats) == {"latex"},
        "--axes has no effect with --format latex, which has no contours. Leave it out.",
    )
    current = current_results(ResultStore(options.output_dir), options.asimov)
    current.require_results()
    converted = cross_sections_of(current.results, options.inputs, options.unit)
    tables = all_tables(current.results, options.unit) + converted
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
    paths = current.store.outputs.replace_folders(folders, outputs, options.force)
    return _published(current, paths, converted)
