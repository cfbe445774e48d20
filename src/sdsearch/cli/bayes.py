"""The bayes command."""

from typing import Any

import click

from sdsearch.cli.options import analysis_options


@click.command()
@analysis_options(
    "Background toys behind the expected band; 0 skips it.  [default: 12500, or on a slow "
    "model as many as --precision needs]",
    "precision", "cl", "engine",
)  # fmt: skip
@click.option(
    "--prior",
    type=click.Choice(["flat", "inverse-sqrt", "log-uniform"]),
    default="flat",
    show_default=True,
    help="The prior on the POI.",
)
@click.option(
    "--prior-min",
    type=float,
    metavar="MU",
    help="Where the log-uniform prior begins.  [default: at 0.01 signal events]",
)
@click.option(
    "--max-minutes",
    type=float,
    default=10.0,
    show_default=True,
    help="Refuse at once if the chain would need longer than this.",
)
def bayes(**options: Any) -> None:
    """Set Bayesian upper limits with emcee, with expected bands."""
    from sdsearch.api import bayesian
    from sdsearch.cli.running import run_each

    run_each(bayesian.bayes, chain_dir=f"{options['output_dir']}/chains", **options)
