"""The store command: see, merge and clear stored toys."""

from pathlib import Path

import click

_OUTPUT_DIR = click.option(
    "--output-dir",
    type=click.Path(file_okay=False, path_type=Path),
    default="results",
    show_default=True,
    help="The directory whose toys to work on.",
)


@click.group()
def store() -> None:
    """See, merge or clear the stored toys."""


@store.command()
@_OUTPUT_DIR
def info(output_dir: Path) -> None:
    """Show how much is stored."""
    from sdsearch.execution.store import ToyStore

    toys = ToyStore(output_dir)
    usage = toys.usage()
    click.echo(f"{toys.root}: {usage.chunks:,} chunks, {usage.bytes / 1e6:.1f} MB")


@store.command()
@click.argument(
    "others", nargs=-1, required=True, type=click.Path(path_type=Path), metavar="DIR..."
)
@_OUTPUT_DIR
def merge(others: tuple[Path, ...], output_dir: Path) -> None:
    """Add the toys of other output directories. A toy that both have counts once."""
    from sdsearch.execution.store import ToyStore

    for other in others:
        click.echo(f"{other}: {ToyStore(output_dir).merge(ToyStore(other)):,} new chunks")


@store.command()
@_OUTPUT_DIR
def clear(output_dir: Path) -> None:
    """Delete the stored toys. Results and plots stay."""
    from sdsearch.execution.store import ToyStore

    toys = ToyStore(output_dir)
    size = toys.usage().bytes
    toys.clear()
    click.echo(f"Freed {size / 1e6:.1f} MB.")
