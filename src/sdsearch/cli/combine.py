"""The combine command."""

from typing import Any

import click

from sdsearch.api import combine as api
from sdsearch.cli.options import JSON, flags_of
from sdsearch.errors import refuse_if
from sdsearch.files import printable


@click.command(params=[*flags_of(api.CombineOptions), JSON])
@click.argument("files", nargs=-1, required=True, metavar="FILE FILE...")
@click.option("--patchset", multiple=True, metavar="FILE", help="The same as one more FILE.")
def combine(
    files: tuple[str, ...], patchset: tuple[str, ...], as_json: bool, **options: Any
) -> None:
    """Join workspaces, or their signal grids, under one POI.

    Parameters of the same name are correlated, except per-bin ones, and the command lists them.
    The output is plain pyhf. A combined patchset is written beside it, as NAME.patchset.json.
    """
    from sdsearch.results.documents import document

    refuse_if(options["output"] is None, "Name the file to write with --output.")
    result = api.combine([*files, *patchset], **options)
    paths = [str(path) for path in result.files]
    if as_json:
        shared = {"correlated": result.correlated, "separate": result.separate}
        entry = {"files": paths, "poi": result.poi, **shared, "notes": result.notes}
        click.echo(document([entry]), nl=False)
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
