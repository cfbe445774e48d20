"""Makes a command from a public function, with the options that the function declares."""

from collections.abc import Callable
from typing import Any

import click

from sdsearch.declaring import Declaration, declarations


def command_for(
    function: Callable[..., Any],
    run: Callable[..., None] | None = None,
    *extra: click.Option,
    stores_results: bool = True,
) -> click.Command:
    """The command that runs `function` on each FILE, or else calls `run` with the options.

    Click passes on the text of each option that was given, and the function checks it.
    """

    def callback(**values: Any) -> None:
        given = {name: value for name, value in values.items() if value not in (None, ())}
        given["files"] = values["files"]
        if run:
            run(**given)
        else:
            from sdsearch.cli.running import run_each

            run_each(function, **given)

    files = click.Argument(["files"], nargs=-1, metavar="[FILE]...")
    parameters = [files, *extra, *flags_of(vars(function)["options"]), *_STORING * stores_results]
    summary = (function.__doc__ or "").partition("\n\n")[0]
    return click.Command(
        function.__name__.replace("_", "-"),
        callback=callback,
        params=[*parameters, JSON],
        help=f"{summary}\n\nWith no FILE and no mass, it takes every built workspace.",
    )


def flags_of(kind: type) -> list[click.Parameter]:
    """The declared options that text can give. Those that are not given arrive as None or ()."""
    declared = declarations(kind).values()
    return [_option(d) for d in declared if d.option.checked and not d.option.python_only]


def _option(declared: Declaration) -> click.Option:
    option, default = declared.option, declared.default
    return click.Option(
        [*declared.flags, declared.name],
        is_flag=declared.type is bool or None,
        default=None,
        type=click.Choice(declared.choices) if declared.choices else None,
        multiple=declared.repeatable,
        nargs=len((option.metavar or "VALUE").split()),
        metavar=option.metavar,
        help=option.help
        + " Repeatable." * declared.repeatable
        + (f"  [default: {default}]" if default else ""),
    )


JSON = click.Option(["--json", "as_json"], is_flag=True, help="Print one JSON document on stdout.")
OUTPUT_DIR = click.Option(
    ["--output-dir"],
    type=click.Path(file_okay=False),
    default="results",
    show_default=True,
    help="Where results, plots and toys are stored.",
)
_STORING = [
    OUTPUT_DIR,
    click.Option(["--no-store"], is_flag=True, help="Neither keep toys nor reuse kept ones."),
    click.Option(["--no-plots"], is_flag=True, help="Leave the plots to a later sdsearch plot."),
]
