"""The combine command."""

import json
from typing import Any

import click

from sdsearch.api import combine as api
from sdsearch.files import printable


@click.command()
@click.argument("files", nargs=-1, required=True, metavar="FILE FILE...")
@click.option("-o", "--output", required=True, metavar="FILE", help="The workspace to write.")
@click.option(
    "--patchset",
    "patchsets",
    multiple=True,
    metavar="FILE",
    help="The signal grid of one workspace. It may also be given as a FILE. Repeatable.",
)
@click.option(
    "--correlate",
    multiple=True,
    metavar="PATTERN",
    help="Correlate only these parameters, such as 'JES*'. Repeatable.",
)
@click.option(
    "--separate",
    multiple=True,
    metavar="PATTERN",
    help="Keep these parameters apart; '*' is all of them. Repeatable.",
)
@click.option("--measurement", multiple=True, metavar="NAME", help="Once, or once for each FILE.")
@click.option("--poi", multiple=True, metavar="NAME", help="Once, or once for each FILE.")
@click.option("--force", is_flag=True, help="Replace files that exist.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON document on stdout.")
def combine(
    files: tuple[str, ...], patchsets: tuple[str, ...], as_json: bool, **options: Any
) -> None:
    """Join workspaces, or their signal grids, under one POI.

    Parameters of the same name are correlated, except per-bin ones, and the command lists them.
    The output is plain pyhf. A combined patchset is written beside it, as NAME.patchset.json.
    """
    result = api.combine([*files, *patchsets], **options)
    paths = [str(path) for path in result.files]
    if as_json:
        shared = {"correlated": result.correlated, "separate": result.separate}
        entry = {"files": paths, "poi": result.poi, **shared, "notes": result.notes}
        click.echo(json.dumps({"schema_version": 1, "results": [entry]}, indent=2))
    lines = [
        f"Wrote {' and '.join(paths)}.",
        f"The POI of all analyses: {result.poi or 'none'}",
        f"Correlated, as one parameter each: {', '.join(result.correlated) or 'none'}",
        f"Of the same name, and kept separate: {', '.join(result.separate) or 'none'}",
        *([f"Signal points: {len(result.patchset['patches'])}"] if result.patchset else []),
    ]
    for line in lines:
        click.echo(printable(line), err=as_json)
    for note in result.notes:
        click.echo(printable(f"Note: {note}"), err=True)
