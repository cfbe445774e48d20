"""From whatever the user has to a `Problem`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, TypeVar

from sdsearch.api.options import Options, Selection, open_session, pick, settings_of
from sdsearch.engines.problem import Problem
from sdsearch.errors import SdsearchError, UsageError
from sdsearch.execution.runner import Session
from sdsearch.formats.load import Failure, load, load_all
from sdsearch.formats.loaded import Workspace
from sdsearch.settings import Settings

Source = Any
"""A path, a dict, a `pyhf.Workspace`, a `pyhf.Model` (with `data`), or None for `mass`."""
R = TypeVar("R")


def loading(options: Any) -> dict[str, Any]:
    """The arguments of `load` and `load_all`."""
    settings = settings_of(options)
    blinding = {"blind": settings.asimov, "control_regions": settings.control_regions}
    return pick(options, Selection) | blinding


def problem_of(source: Source, data: Any, options: Any) -> Problem:
    settings = settings_of(options)
    if hasattr(source, "logpdf"):
        from sdsearch.api.pyhf_models import workspace_of_model

        source = workspace_of_model(source, data, **loading(options))
    elif data is not None:
        raise UsageError("data goes with a pyhf.Model. A workspace holds its own observations.")
    workspace = source if isinstance(source, Workspace) else load(source, **loading(options))
    if workspace.blind and not settings.asimov:
        raise UsageError(f"{workspace.label} was loaded blind, so it needs asimov=True.")
    return Problem(workspace, settings)


@contextmanager
def session_of(options: Any) -> Iterator[Session]:
    given = options.get("session")
    with nullcontext(given) if given else open_session(options) as session:
        try:
            yield session
        finally:
            session.progress.close()


def each(
    analysis: Callable[..., R], sources: Source | Sequence[Source] = (), **options: Any
) -> Iterator[R | Failure]:
    """Run an analysis on several files, every mass or every point of a patchset.

    Yields each result as it is ready. A workspace that fails yields a `Failure`, with its name
    and error, and the others go on.
    """
    common = pick(options, Options)
    workspaces = load_all(sources, **loading(common))
    with session_of(common) as session:
        for workspace in workspaces:
            if isinstance(workspace, Failure):
                yield workspace
                continue
            try:
                yield analysis(workspace, **(options | {"session": session}))
            except UsageError:
                raise
            except SdsearchError as error:
                if type(error) is SdsearchError:  # The disk or the cluster, which all would meet.
                    raise
                yield Failure(workspace.name, error)


def require_toys(settings: Settings, command: str) -> None:
    if settings.calctype != "toybased":
        raise UsageError(f"{command} works with toys only. Leave out --calctype.")
    refuse_no_toys(settings)


def refuse_no_toys(settings: Settings) -> None:
    if settings.toys == 0 and settings.calctype == "toybased":
        raise UsageError("--toys: Input should be at least 1.")
