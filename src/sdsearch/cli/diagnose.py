"""The commands fit and coverage."""

from typing import Any

import click

from sdsearch.cli.options import analysis_options


def _groups(ctx: click.Context, param: click.Parameter, texts: tuple[str, ...]) -> Any:
    pairs = [text.partition("=") for text in texts]
    if not all(name and patterns for name, _, patterns in pairs):
        raise click.BadParameter("write it as NAME=PATTERN,PATTERN, such as 'jets=JES*,JER*'.")
    return {name: patterns.split(",") for name, _, patterns in pairs} or None


@click.command()
@analysis_options("Toys for the goodness of fit; 0 skips it.  [default: 2000]")
@click.option(
    "--group",
    "groups",
    multiple=True,
    metavar="NAME=PATTERNS",
    callback=_groups,
    help="Parameters whose joint impact to report. Repeatable.  [default: by modifier type]",
)
def fit(**options: Any) -> None:
    """Fit the data: pulls, impacts, yields, the profile and the goodness of fit."""
    from sdsearch.api import diagnostics
    from sdsearch.cli.running import run_each

    run_each(diagnostics.fit, **options)


@click.command()
@analysis_options("Pseudo-experiments per true value.  [default: 1000]", "cl")
@click.option(
    "--true-poi",
    "true_poi",
    type=float,
    multiple=True,
    help="A true signal strength. Repeatable.  [default: four around the expected limit]",
)
def coverage(**options: Any) -> None:
    """Measure how often the CLs and Bayesian limits cover a true signal strength."""
    from sdsearch.api import diagnostics
    from sdsearch.cli.running import run_each

    run_each(diagnostics.coverage, **options)
