"""The options that say which workspaces a command works on."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])

_OPTIONS = (
    click.argument("files", nargs=-1, metavar="[FILE]..."),
    click.option(
        "--mass",
        type=float,
        help="Use the generated workspace of this mass. With no mass and no FILE: all masses.",
    ),
    click.option(
        "--workspace-dir",
        default="workspaces",
        show_default=True,
        metavar="DIR",
        help="Where the generated workspaces are.",
    ),
    click.option(
        "-p",
        "--patch",
        "patches",
        multiple=True,
        metavar="FILE",
        help="Apply a JSON patch, as pyhf does. Repeatable.",
    ),
    click.option("--patchset", metavar="FILE", help="Signal points for a background-only FILE."),
    click.option(
        "--point",
        "points",
        multiple=True,
        metavar="NAME",
        help="A point of the patchset, or a filter such as m2=60. Repeatable.  [default: all]",
    ),
    click.option("--measurement", metavar="NAME", help="The measurement.  [default: the first]"),
    click.option("--poi", metavar="NAME", help="The parameter of interest, if not the file's."),
    click.option(
        "--asimov", is_flag=True, help="Stay blind: use expected counts in place of observed ones."
    ),
    click.option(
        "--control-region",
        "control_regions",
        multiple=True,
        metavar="CHANNEL",
        help="With --asimov, a channel whose observed counts may be used. Repeatable.",
    ),
)


def source_options(command: Command) -> Command:
    """Add FILE... and the options that select, patch and blind workspaces."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command
