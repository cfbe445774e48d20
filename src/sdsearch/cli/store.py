"""The store command: see, merge and clear stored toys."""

import click

from sdsearch.cli.options import OUTPUT_DIR


@click.group()
def store() -> None:
    """See, merge or clear the stored toys."""


@store.command(params=[OUTPUT_DIR])
def info(output_dir: str) -> None:
    """Show how much is stored."""
    from sdsearch.execution.store import ToyStore

    toys = ToyStore(output_dir)
    sizes = toys.sizes()
    click.echo(f"{toys.root}: {len(sizes):,} chunks, {sum(sizes) / 1e6:.1f} MB")


@store.command(params=[OUTPUT_DIR])
@click.argument("others", nargs=-1, required=True, metavar="DIR...")
def merge(others: tuple[str, ...], output_dir: str) -> None:
    """Add the toys of other output directories. A toy that both have counts once."""
    from sdsearch.execution.store import ToyStore

    for other in others:
        click.echo(f"{other}: {ToyStore(output_dir).merge(ToyStore(other)):,} new chunks")


@store.command(params=[OUTPUT_DIR])
def clear(output_dir: str) -> None:
    """Delete the stored toys. Results and plots stay."""
    from sdsearch.execution.store import ToyStore

    toys = ToyStore(output_dir)
    size = sum(toys.sizes())
    toys.clear()
    click.echo(f"Freed {size / 1e6:.1f} MB.")
