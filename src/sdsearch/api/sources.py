"""From whatever the user has to a `Problem`, and the resources to work on it with."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, TypeVar

from sdsearch.api.options import SELECTION, Analysis, Inputs, OneSource, Sharding, Source
from sdsearch.declaring import declarations, options
from sdsearch.engines.problem import Problem
from sdsearch.errors import SdsearchError, UsageError, refuse_if
from sdsearch.execution.runner import Session
from sdsearch.formats.load import Failure, load, load_all
from sdsearch.formats.loaded import Workspace
from sdsearch.settings import Calculator, EngineChoice, Level, Sampling

R = TypeVar("R")


@options
class AnyOptions(Calculator, Level, Sampling, EngineChoice, Sharding, Analysis, OneSource):
    """The options that analyses share."""

    toys_are_optional = True


@contextmanager
def opened(chosen: Analysis) -> Iterator[tuple[Problem, Session]]:
    """The problem that the options of an analysis of one source pose, and its resources."""
    problem = _problem(chosen)
    with open_session(chosen) as session:
        yield problem, session


@contextmanager
def opened_all(sources: Any, chosen: Analysis) -> Iterator[tuple[list[Problem], Session]]:
    """As `opened`, for an analysis of several sources together."""
    problems = []
    for workspace in load_all(sources, **chosen.loading):
        if isinstance(workspace, Failure):
            raise workspace.error
        problems.append(Problem(workspace, chosen.settings))
    with open_session(chosen) as session:
        yield problems, session


def problem_of(source: Source | None, data: Any, keywords: Mapping[str, Any]) -> Problem:
    return _problem(AnyOptions.of({"source": source, "data": data, **keywords}, "This analysis"))


def session_of(keywords: Mapping[str, Any]) -> Any:
    return open_session(AnyOptions.of(keywords, "This analysis"))


def workspace_of(chosen: Inputs) -> Workspace:
    """The model that the options of a function of one source select."""
    assert isinstance(chosen, OneSource)
    return load(_with_data(chosen.source, chosen.data), **chosen.loading)


def _with_data(source: Any, data: Any) -> Any:
    if not hasattr(source, "logpdf"):
        refuse_if(data is not None, "`data` goes with a pyhf.Model. Other sources hold their own.")
        return source
    from sdsearch.formats.pyhf_model import workspace_of_model

    return workspace_of_model(source, data)


def _problem(chosen: Analysis) -> Problem:
    workspace = workspace_of(chosen)
    refuse_if(
        chosen.inject and workspace.poi is None,
        f"{workspace.label} has no POI, so --inject has no signal to add. Choose one with --poi.",
    )
    return Problem(workspace, chosen.settings)


@contextmanager
def open_session(chosen: Analysis) -> Iterator[Session]:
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
    refuse_if(not callable(analysis), "each takes a function first, such as sdsearch.limits.")
    if kind := getattr(analysis, "options", None):
        refuse_if(
            not issubclass(kind, Analysis) or not issubclass(kind, OneSource),
            f"{analysis.__name__} is not an analysis of one workspace. Call it without each.",
        )
        chosen = kind.of(options, analysis.__name__)
    else:  # The user's own function may have other keywords too.
        shared = options.keys() & declarations(AnyOptions).keys()
        chosen = AnyOptions.of({name: options[name] for name in shared}, "each")
    workspaces = load_all(_with_data(sources, options.get("data")), **chosen.loading)
    remaining = {name: options[name] for name in options.keys() - SELECTION - {"data"}}
    with open_session(chosen) as session:
        for workspace in session.progress.over(workspaces, "Scan", workspaces.count, "points"):
            if isinstance(workspace, Failure):
                session.progress.close()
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
