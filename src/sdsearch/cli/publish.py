"""plot, report and export."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from sdsearch.present.publish import Published

_DIRECTORY = click.Path(file_okay=False, path_type=Path)
_SHARED = [
    click.option(
        "--output-dir",
        type=_DIRECTORY,
        default="results",
        show_default=True,
        help="Where the results are, and where the output goes.",
    ),
    click.option(
        "--cross-sections",
        type=click.Path(path_type=Path),
        metavar="FILE",
        help="A TOML file of luminosity, efficiencies and a theory curve.",
    ),
    click.option("--luminosity", type=float, help="Integrated luminosity in 1/fb."),
    click.option("--efficiency", type=float, help="One signal efficiency for all masses."),
    click.option("--unit", help="Of the mass (default GeV), or of a patchset's coordinates."),
    click.option(
        "--axes",
        nargs=2,
        metavar="X Y",
        help="The axes of contours: coordinates, or differences such as m1-m2.",
    ),
    click.option(
        "--boundary",
        metavar="EQUATION",
        help="A kinematic boundary to draw on contours, such as 'm2 = m1 - 125'.",
    ),
    click.option(
        "--jobs", type=click.IntRange(1), help="Processes to draw in.  [default: every core]"
    ),
    click.option("--asimov", is_flag=True, help="Stay blind: only blind results, and no data."),
    click.option("--force", is_flag=True, help="Replace output files that you have edited."),
]
_FIGURES = [
    click.option(
        "--workspace-dir",
        type=_DIRECTORY,
        default="workspaces",
        show_default=True,
        help="Where the built distributions are.",
    ),
    click.option(
        "--mass",
        "masses",
        type=float,
        multiple=True,
        help="Draw the per-mass figures for this mass only. Repeatable.",
    ),
    click.option(
        "--point",
        "points",
        multiple=True,
        metavar="NAME",
        help="The same, for a signal point or workspace by name.",
    ),
    click.option("--compare", type=_DIRECTORY, help="Other results, to draw over these."),
    click.option("--compare-label", help="Their name in the legend."),
]


def _options(options: Sequence[Callable[[Any], Any]]) -> Callable[[Any], Any]:
    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _run(function: Callable[..., "Published"], options: dict[str, Any]) -> list[Path]:
    from sdsearch.present import terminal
    from sdsearch.present.cross_sections import read_cross_sections

    given = [options.pop(name) for name in ("cross_sections", "luminosity", "efficiency")]
    if any(value is not None for value in given):
        options["cross_sections"] = read_cross_sections(*given)
    published = function(**options | {"axes": options["axes"] or ()})
    for table in published.cross_sections if "cross_sections" in options else []:
        terminal.print_table(table)
    for message in published.messages:
        terminal.tell(message)
    return published.paths


@click.command()
@_options(_SHARED + _FIGURES)
def plot(**options: Any) -> None:
    """Redraw the figures from stored results."""
    from sdsearch.present import publish

    for path in _run(publish.plot, options | {"progress": True}):
        click.echo(path)


@click.command()
@_options(_SHARED + _FIGURES)
@click.option("--title", default="Search results", help="The page's heading.")
def report(**options: Any) -> None:
    """Write one HTML page of tables, figures and provenance."""
    from sdsearch.present import publish

    click.echo(_run(publish.report, options | {"progress": True})[0])


@click.command()
@_options(_SHARED)
@click.option(
    "--format",
    "formats",
    type=click.Choice(["csv", "latex", "hepdata"]),
    multiple=True,
    help="Repeatable. Default: all three.",
)
def export(formats: tuple[str, ...], **options: Any) -> None:
    """Write CSV, LaTeX and a HEPData submission."""
    from sdsearch.present import publish

    for path in _run(publish.export, options | {"formats": formats or publish.EXPORT_FORMATS}):
        click.echo(path)
