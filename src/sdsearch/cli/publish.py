"""plot, report and export."""

from pathlib import Path
from typing import Any

import click

from sdsearch.cli.options import flags_of
from sdsearch.present.options import ExportOptions, PlotOptions, ReportOptions


def _run(function: str, options: dict[str, Any]) -> list[Path]:
    """Call a function of `present.publish`, print what it says, and return the files it wrote."""
    from sdsearch.present import publish, terminal

    published = getattr(publish, function)(**options, progress=True)
    if options["cross_sections"] or options["luminosity"]:
        for table in published.cross_sections:
            terminal.print_table(table)
    for message in published.messages:
        terminal.tell(message)
    return list(published.paths)


@click.command(params=flags_of(PlotOptions))
def plot(**options: Any) -> None:
    """Redraw the figures from stored results."""
    for path in _run("plot", options):
        click.echo(path)


@click.command(params=flags_of(ReportOptions))
def report(**options: Any) -> None:
    """Write one HTML page of tables, figures and provenance."""
    click.echo(_run("report", options)[0])


@click.command(params=flags_of(ExportOptions))
def export(**options: Any) -> None:
    """Write CSV, LaTeX and a HEPData submission."""
    for path in _run("export", options):
        click.echo(path)
