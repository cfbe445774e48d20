"""The commands that make a config and turn it into workspaces."""

import shlex
from pathlib import Path
from typing import Any

import click

from sdsearch.api import build as api
from sdsearch.cli.options import JSON, flags_of
from sdsearch.errors import InputError
from sdsearch.files import printable, write_atomic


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
    from sdsearch.generate.config import packaged_config

    if file.exists() and not force:
        raise InputError(f"{file}: it already exists. Give another name, or add --force.")
    write_atomic(file, packaged_config(template))
    click.echo(f"Wrote {file}. Edit it, then run:")
    click.echo(f"  sdsearch build-workspaces --config {shlex.quote(str(file))}")


@click.command("build-workspaces", params=[*flags_of(api.BuildOptions), JSON])
def build_workspaces(as_json: bool, **options: Any) -> None:
    """Build pyhf workspaces, or a patchset of signal points, from a config."""
    from sdsearch.results.documents import document

    if options["config"] is None and Path("search.toml").is_file():
        click.echo("Building the example. For your search, add --config search.toml.", err=True)
    built = api.build_workspaces(**options, progress=True)
    for note in [*built.notes, *(f"Removed {p}: no longer in the config." for p in built.removed)]:
        click.echo(printable(note), err=True)
    manifest = built.manifest
    if as_json:
        results = [
            {"name": path.stem, "path": str(path), "seed": manifest.seed, "blind": manifest.blind}
            | manifest.workspaces[path.name].model_dump()
            for path in built.workspaces
        ]
        grid = manifest.grid and manifest.grid.model_dump()
        adjustments = [entry._asdict() for entry in built.adjustments]
        click.echo(document(results, grid=grid, adjustments=adjustments), nl=False)
        return
    first, *others = built.workspaces
    what = f"{len(others) + 1} workspaces: {first} to {others[-1].name}" if others else str(first)
    if manifest.grid:
        what += f" and {built.patchset}, with {len(manifest.grid.points)} signal points"
    click.echo(f"Built {what} (seed {manifest.seed}{', blind' if manifest.blind else ''}).")
