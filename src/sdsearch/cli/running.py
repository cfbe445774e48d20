"""What every computing command does with its results: store, print and plot them."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import click
import numpy as np

from sdsearch.api.scan import each
from sdsearch.errors import SdsearchError
from sdsearch.execution.runner import ShardDone
from sdsearch.formats.load import Failure
from sdsearch.present.terminal import show, tell
from sdsearch.results.base import Result
from sdsearch.results.documents import document
from sdsearch.results.store import ResultStore


def run_each(analysis: Callable[..., Any], **options: Any) -> None:
    """For an analysis of one workspace at a time."""
    _run(partial(each, analysis), **options)


def run_once(analysis: Callable[..., Any], **options: Any) -> None:
    """For an analysis of all the workspaces together."""
    try:
        _run(lambda files, **rest: [analysis(files, **rest)], **options)
    except ShardDone as done:
        tell(str(done))


def _run(
    compute: Callable[..., Iterable[Result | list[Result] | Failure]],
    *,
    files: tuple[str, ...],
    output_dir: str,
    no_store: bool,
    no_plots: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Each result is stored as it arrives, so a later failure loses nothing."""
    _spare_unused_imports()
    store, failed = ResultStore(output_dir), False
    results: list[Result] = []
    toys = None if no_store else output_dir
    try:
        for outcome in compute(files, store=toys, progress=True, **options):
            if isinstance(outcome, Failure):
                is_error = not isinstance(outcome.error, ShardDone)
                click.echo(f"{'Error: ' * is_error}{outcome.error}", err=True)
                failed |= is_error
            else:
                arrived = outcome if isinstance(outcome, list) else [outcome]
                results += map(store.placed, arrived)
                for result in arrived:
                    store.save(result)
    except SdsearchError:
        if results:  # A full disk must not hide a number that has been computed.
            _print(results, as_json)
        raise
    _print(results, as_json)
    if results and not no_plots:
        from sdsearch.present.gallery import draw_new

        paths = draw_new(store, results, int(options.get("jobs", 0)))
        plots = f", and plots in {paths[0].parent}" if paths else ""
        tell(f"Results are in {output_dir}{plots}.")
    for message in store.outputs.messages() if results else []:
        tell(message)
    if failed:
        raise SystemExit(1)


def _print(results: list[Result], as_json: bool) -> None:
    if as_json:
        click.echo(document(results), nl=False)
        for result in results:
            for note in result.notes:
                tell(f"Note: {result.name}: {note}")
    else:
        show(results)


def _spare_unused_imports() -> None:
    """SciPy loads all that NumPy lists, and these two would double the time of its import.

    They are only taken off the list, so `numpy.testing` still works.
    """
    for name in {"f2py", "testing"}.intersection(np.__all__):
        np.__all__.remove(name)
        getattr(np, "__numpy_submodules__", set()).discard(name)
