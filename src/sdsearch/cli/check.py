"""The check command: validate workspaces and summarise them."""

from typing import Any

import click

from sdsearch.cli.sources import source_options


@click.command()
@source_options
@click.option("--all", "in_full", is_flag=True, help="Show every workspace and parameter in full.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON document on stdout.")
def check(files: tuple[str, ...], in_full: bool, as_json: bool, **rest: Any) -> None:
    """List all the problems of workspaces, and summarise their yields and parameters."""
    from sdsearch.api.check import check as summarise_all
    from sdsearch.cli.check_tables import show
    from sdsearch.results.store import document

    summaries = summarise_all(files, **rest)
    if as_json:
        click.echo(document(summaries), nl=False)  # type: ignore[arg-type]
    show(summaries, tables=not as_json, in_full=in_full)
    if not all(summary.valid for summary in summaries):
        raise SystemExit(1)
