"""The commands limits, cls, p0 and interval."""

from typing import Any

import click

from sdsearch.cli.options import analysis_options

_TOYS = "A fixed number of toys per hypothesis and POI value, in place of --precision."
_CLS_OPTIONS = ("toys_b", "precision", "max_toys", "cl", "calctype", "engine", "shard")


def _scan(ctx: click.Context, param: click.Parameter, text: str | None) -> Any:
    try:
        if text is None or text.isdecimal():
            return None if text is None else int(text)
        if ":" not in text:
            return [float(value) for value in text.split(",")]
        start, stop, count = text.split(":")
        low, high, steps = float(start), float(stop), min(int(count), 10**4) - 1
        return [low + (high - low) * i / steps for i in range(steps + 1)]
    except (ValueError, ZeroDivisionError):
        raise click.BadParameter("write it as 20, as 0:2.5:20, or as 0.5,1,2.") from None


@click.command()
@analysis_options(_TOYS, *_CLS_OPTIONS)
@click.option(
    "--scan",
    metavar="GRID",
    callback=_scan,
    help="Test a fixed grid: a count (20), START:STOP:COUNT (0:2.5:20) or a list (0.5,1,2).",
)
def limits(**options: Any) -> None:
    """Set observed and expected CLs upper limits."""
    from sdsearch.api import frequentist
    from sdsearch.cli.running import run_each

    run_each(frequentist.limits, **options)


@click.command()
@analysis_options(_TOYS, *_CLS_OPTIONS)
@click.option("--test-poi", type=float, default=1.0, show_default=True, help="The value to test.")
def cls(**options: Any) -> None:
    """Compute CLs at one signal strength."""
    from sdsearch.api import frequentist
    from sdsearch.cli.running import run_each

    run_each(frequentist.cls, **options)


@click.command()
@analysis_options(
    "Background toys; 1e8 can test 5 sigma.  [default: 200000]",
    "toys_b", "calctype", "engine", "shard",
)  # fmt: skip
@click.option("--global", "everywhere", is_flag=True, help="Correct for looking at every mass.")
def p0(everywhere: bool, **options: Any) -> None:
    """Compute the p-value and significance of an excess."""
    from sdsearch.api import frequentist
    from sdsearch.cli.running import run_each, run_once

    if everywhere:
        run_once(frequentist.global_p0, **options)
    else:
        run_each(frequentist.p0, **options)


@click.command()
@analysis_options(_TOYS, "precision", "max_toys", "cl", "engine")
def interval(**options: Any) -> None:
    """Compute a Feldman-Cousins interval from toys."""
    from sdsearch.api import frequentist
    from sdsearch.cli.running import run_each

    run_each(frequentist.interval, **options)
