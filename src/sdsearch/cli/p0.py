"""The p0 command, which gives the local or the global p-value."""

from typing import Any

import click

from sdsearch.api import frequentist
from sdsearch.cli.options import command_for


def _run(everywhere: bool, **options: Any) -> None:
    from sdsearch.cli.running import run_each, run_once

    if everywhere:
        run_once(frequentist.global_p0, **options)
    else:
        run_each(frequentist.p0, **options)


p0 = command_for(
    frequentist.p0,
    _run,
    click.Option(
        ["--global", "everywhere"], is_flag=True, help="Correct for looking at every mass."
    ),
)
