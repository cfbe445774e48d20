"""From whatever the user has to a `Problem`, and the resources to work on it with."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, TypeVar

from sdsearch.api.options import Analysis, Inputs, OneSource, Sharding, Source
from sdsearch.declaring import declarations, options
from sdsearch.engines.problem import Problem
from sdsearch.errors import SdsearchError, UsageError
from sdsearch.execution.runner import Session
from sdsearch.formats.load import Failure, load, load_all
from sdsearch.formats.loaded import Workspace
from sdsearch.settings import Calculator, EngineChoice, Level, Sampling, Settings

R = TypeVar("R")

_SELECTION = declarations(Inputs).keys() - Settings.model_fields.keys()
"""The options that have done their work once a workspace is loaded."""


@options
class AnyOptions(Calculator, Level, Sampling, EngineChoice, Sharding, Analysis, OneSource):
    """The options that analyses share."""

    toys_are_optional = True


def loading(chosen: Inputs) -> dict[str, Any]:
    """The arguments of `load` and `load_all`."""
    blinding = {"blind": chosen.asimov, "control_regions": chosen.control_regions}
    return {name: getattr(chosen, name) for name in _SELECTION} | blinding


@contextmanager
def opened(chosen: Analysis) -> Iterator[tuple[Problem, Session]]:
    """The problem that the options of an analysis of one source pose, and its resources."""
    problem = _problem(chosen)
    with _session(chosen) as session:
        yield problem, session


@contextmanager
def opened_all(sources: Any, chosen: Analysis) -> Iterator[tuple[list[Problem], Session]]:
    """As `opened`, for an analysis of several sources together."""
    problems = []
    for workspace in load_all(sources, **loading(chosen)):
        if isinstance(workspace, Failure):
            raise workspace.error
        problems.append(Problem(workspace, chosen.settings))
    with _session(chosen) as session:
        yield problems, session


def problem_of(source: Source | None, data: Any, keywords: Mapping[str, Any]) -> Problem:
    return _problem(AnyOptions.of({"source": source, "data": data, **keywords}, "This analysis"))


def session_of(keywords: Mapping[str, Any]) -> Any:
    return _session(AnyOptions.of(keywords, "This analysis"))


def _problem(chosen: Analysis) -> Problem:
    assert isinstance(chosen, OneSource)
    source: Any = chosen.source
    if hasattr(source, "logpdf"):
        from sdsearch.api.pyhf_models import workspace_of_model

        source = workspace_of_model(source, chosen.data, **loading(chosen))
    elif chosen.data is not None:
        raise UsageError("data goes with a pyhf.Model. A workspace holds its own observations.")
    workspace = source if isinstance(source, Workspace) else load(source, **loading(chosen))
    if workspace.blind and not chosen.asimov:
        raise UsageError(f"{workspace.label} was loaded blind, so it needs asimov=True.")
    return Problem(workspace, chosen.settings)


@contextmanager
def _session(chosen: Analysis) -> Iterator[Session]:
    shard = chosen.shard if isinstance(chosen, Sharding) else None
    with (
        nullcontext(chosen.session)
        if chosen.session
        else Session(chosen.jobs, chosen.scheduler, chosen.store, shard, chosen.progress)
    ) as session:
        try:
            yield session
        finally:
            session.progress.close()


def each(
    analysis: Callable[..., R], sources: Source | Sequence[Source] = (), **options: Any
) -> Iterator[R | Failure]:
    """Run an analysis on several files, every mass or every point of a patchset.

    It yields each result as it is ready. A workspace that fails yields a `Failure`, with its name
    and error, and the others go on.

    Args:
        analysis: A function such as `sdsearch.limits`.
        sources: One source or a list of them. The default is every built mass.
        options: The keywords of that function, which its own help lists.

    Example:
        >>> results = list(sdsearch.each(sdsearch.cls, calctype="asymptotics"))
        >>> [result.mass for result in results[:3]]
        [500.0, 600.0, 700.0]
    """
    if kind := getattr(analysis, "options", None):
        chosen = kind.of(options, analysis.__name__)
    else:  # The user's own function may have other keywords too.
        shared = options.keys() & declarations(AnyOptions).keys()
        chosen = AnyOptions.of({name: options[name] for name in shared}, "each")
    workspaces = load_all(sources, **loading(chosen))  # type: ignore[arg-type]
    remaining = {name: value for name, value in options.items() if name not in _SELECTION}
    with _session(chosen) as session:
        for workspace in workspaces:
            if isinstance(workspace, Failure):
                yield workspace
                continue
            try:
                yield analysis(workspace, **(remaining | {"session": session}))
            except UsageError:
                raise
            except SdsearchError as error:
                if type(error) is SdsearchError:  # The disk or the cluster, which all would meet.
                    raise
                yield Failure(workspace.name, error)
