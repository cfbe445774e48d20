"""The options that the computing commands share."""

from collections.abc import Callable
from typing import Any

import click

from sdsearch.cli.sources import Command, source_options


def _shard(ctx: click.Context, param: click.Parameter, text: str | None) -> tuple[int, int] | None:
    try:
        if text is None:
            return None
        share, shares = map(int, text.split("/"))
    except ValueError:
        raise click.BadParameter("write it as K/N, such as 3/10.") from None
    return share, shares


class _Count(click.ParamType):
    """A whole number, also as 1e8."""

    name = "N"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        number = click.FLOAT.convert(value, param, ctx)
        if not (number.is_integer() and 0 <= number <= 1e10):
            self.fail(f"{value} is not a whole number from 0 to 1e10.", param, ctx)
        return int(number)


COUNT = _Count()

_OPTIONAL = {
    "calctype": click.option(
        "--calctype",
        type=click.Choice(["toybased", "asymptotics"]),
        help="Toys or asymptotic formulae.  [default: toybased]",
    ),
    "engine": click.option(
        "--engine",
        type=click.Choice(["compiled", "pyhf"]),
        help="pyhf is the slow reference.  [default: compiled]",
    ),
    "toys_b": click.option("--toys-b", type=COUNT, help="The number of background toys alone."),
    "precision": click.option(
        "--precision",
        type=float,
        metavar="R",
        help="The relative MC error wanted; 3R on band edges.  [default: 0.01]",
    ),
    "max_toys": click.option(
        "--max-toys",
        type=COUNT,
        help="The most toys per hypothesis and POI value for --precision.  [default: 2e7]",
    ),
    "cl": click.option("--cl", type=float, help="The confidence level.  [default: 0.95]"),
    "shard": click.option(
        "--shard",
        metavar="K/N",
        callback=_shard,
        help="As one of N batch jobs, only store the K-th share of the toys.",
    ),
}
_COMMON = (
    click.option(
        "--inject", type=float, metavar="MU", help="Use Asimov data with this signal strength."
    ),
    click.option("--seed", type=int, help="The seed of the toys.  [default: 1]"),
    click.option("--jobs", type=int, help="Threads to use.  [default: every core]"),
    click.option("--scheduler", metavar="ADDRESS", help="Run the toys on a Dask cluster."),
    click.option(
        "--output-dir",
        type=click.Path(file_okay=False),
        default="results",
        show_default=True,
        help="Where results, plots and toys are stored.",
    ),
    click.option("--no-store", is_flag=True, help="Neither keep toys nor reuse kept ones."),
    click.option("--no-plots", is_flag=True, help="Leave the plots to a later sdsearch plot."),
    click.option("--json", "as_json", is_flag=True, help="Print one JSON document on stdout."),
)


def analysis_options(toys_help: str, *optional: str) -> Callable[[Command], Command]:
    """Add the source options, --toys, the named optional ones, and those of every analysis."""
    options = [click.option("--toys", type=COUNT, help=toys_help)]
    options += [*(_OPTIONAL[name] for name in optional), *_COMMON]

    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return source_options(command)

    return decorate
