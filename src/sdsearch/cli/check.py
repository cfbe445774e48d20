"""The check command: validate workspaces and summarise them."""

from typing import Any

import click

from sdsearch.api.check import check as summarise_all
from sdsearch.cli.options import command_for


def _run(files: tuple[str, ...], in_full: bool, as_json: bool, **options: Any) -> None:
    from sdsearch.cli.check_tables import show_summaries
    from sdsearch.results.documents import document

    summaries = summarise_all(files, **options)
    if as_json:
        click.echo(document(summaries), nl=False)
    show_summaries(summaries, tables=not as_json, in_full=in_full)
    if not all(summary.valid for summary in summaries):
        raise SystemExit(1)


check = command_for(
    summarise_all,
    _run,
    click.Option(["--all", "in_full"], is_flag=True, help="Show everything in full."),
    stores_results=False,
)
