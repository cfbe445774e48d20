"""What every computing command does with its results: store, print and plot them."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import click

from sdsearch.api.sources import each
from sdsearch.execution.runner import ShardDone
from sdsearch.formats.load import Failure
from sdsearch.present.terminal import show, tell
from sdsearch.results import store
from sdsearch.results.base import Result


def run_each(analysis: Callable[..., Result], **options: Any) -> None:
    """For an analysis of one workspace at a time."""
    _run(lambda files, **rest: each(analysis, files, **rest), **options)


def run_once(analysis: Callable[..., Result], **options: Any) -> None:
    """For an analysis of all the workspaces together."""
    try:
        _run(lambda files, **rest: [analysis(files, **rest)], **options)
    except ShardDone as done:
        tell(str(done))


def _run(
    compute: Callable[..., Iterable[Result | Failure]],
    *,
    files: tuple[str, ...],
    output_dir: str,
    no_store: bool,
    no_plots: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Each result is stored as it arrives, so a later failure loses nothing."""
    options = {name: value for name, value in options.items() if value is not None}
    results, failed = [], False
    for outcome in compute(files, store=None if no_store else output_dir, progress=True, **options):
        if isinstance(outcome, Failure):
            is_error = not isinstance(outcome.error, ShardDone)
            click.echo(f"{'Error: ' * is_error}{outcome.error}", err=True)
            failed |= is_error
        else:
            store.save(outcome, Path(output_dir))
            results.append(outcome)
    if as_json:
        click.echo(store.document(results), nl=False)
        for result in results:
            for note in result.notes:
                tell(f"Note: {result.name}: {note}")
    elif results:
        show(results)
    if results and not no_plots:
        from sdsearch.present.gallery import write_figures

        paths = write_figures(results, Path(output_dir))
        tell(
            f"Results are in {output_dir}"
            + (f", and plots in {paths[0].parent}." if paths else ".")
        )
    if failed:
        raise SystemExit(1)
