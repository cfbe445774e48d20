"""The commands that make a config and turn it into workspaces."""

import json
import shlex
import tomllib
from pathlib import Path
from typing import Any

import click

from sdsearch.files import printable


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path), default="search.toml")
@click.option(
    "--template",
    type=click.Choice(["example", "histograms", "events", "grid"]),
    default="example",
    show_default=True,
    help="The sampled example, or a start for your histograms, events, or ntuples with a grid.",
)
@click.option("--force", is_flag=True, help="Replace FILE if it exists.")
def init(file: Path, template: Any, force: bool) -> None:
    """Write a commented config to start from (default: search.toml)."""
    from sdsearch.generate.build import write_config

    write_config(file, template, force=force)
    click.echo(f"Wrote {file}. Edit it, then run:")
    click.echo(f"  sdsearch build-workspaces --config {shlex.quote(str(file))}")


def _overrides(_context: Any, _option: Any, settings: tuple[str, ...]) -> dict[str, Any]:
    """A value is read as in TOML, except that text needs no quotes."""
    found = {}
    for setting in settings:
        key, equals, text = map(str.strip, setting.partition("="))
        if not equals:
            raise click.BadParameter(f"write KEY=VALUE, not {setting!r}.")
        try:
            found[key] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            found[key] = text
    return found


@click.command("build-workspaces")
@click.option(
    "--config",
    type=click.Path(path_type=Path),
    help="A TOML config, as written by init.  [default: the example search]",
)
@click.option(
    "--output-dir",
    type=click.Path(file_okay=False, path_type=Path),
    default="workspaces",
    show_default=True,
    help="Where the workspaces go.",
)
@click.option("--seed", type=click.IntRange(min=0), help="Use this seed, not the config's.")
@click.option(
    "--uniform",
    metavar="SOURCE",
    multiple=True,
    help="Give a systematic a uniform constraint, as in --uniform IV. May be repeated.",
)
@click.option(
    "--mc-stat",
    type=click.Choice(["staterror", "poisson"]),
    help="The MC-statistics term that a region's samples share.",
)
@click.option(
    "--asimov", is_flag=True, help="Stay blind: signal regions get the background expectation."
)
@click.option(
    "--set",
    "overrides",
    metavar="KEY=VALUE",
    multiple=True,
    callback=_overrides,
    help="Replace a key of the config, as in --set signal.mc_errors=shared. May be repeated.",
)
@click.option("--force", is_flag=True, help="Replace files that were edited since they were built.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
def build_workspaces(as_json: bool, **options: Any) -> None:
    """Build pyhf workspaces, or a patchset of signal points, from a config."""
    from sdsearch.generate import build

    if options["config"] is None and Path("search.toml").is_file():
        click.echo("Building the example. For your search, add --config search.toml.", err=True)
    built = build.build_workspaces(**options, progress=True)
    for note in [*built.notes, *(f"Removed {p}: no longer in the config." for p in built.removed)]:
        click.echo(printable(note), err=True)
    manifest = built.manifest
    if as_json:
        results = [
            {"name": path.stem, "path": str(path), "seed": manifest.seed, "blind": manifest.blind}
            | manifest.workspaces[path.name].model_dump()
            for path in built.workspaces
        ]
        document = {
            "schema_version": 1,
            "results": results,
            "grid": manifest.grid and manifest.grid.model_dump(),
            "adjustments": [entry._asdict() for entry in built.adjustments],
        }
        click.echo(json.dumps(document, indent=2))
        return
    first, *others = built.workspaces
    what = f"{len(others) + 1} workspaces: {first} to {others[-1].name}" if others else str(first)
    if manifest.grid:
        what += f" and {built.patchset}, with {len(manifest.grid.points)} signal points"
    click.echo(f"Built {what} (seed {manifest.seed}{', blind' if manifest.blind else ''}).")
