"""From whatever the user has to a `Problem`, and the resources to work on it with."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any

from sdsearch.api.options import Analysis, Inputs, OneSource, Sharding, Source
from sdsearch.declaring import options
from sdsearch.engines.problem import Problem
from sdsearch.errors import refuse_if
from sdsearch.execution.runner import Session
from sdsearch.formats.load import Failure, load, load_all
from sdsearch.formats.loaded import Workspace
from sdsearch.settings import Calculator, EngineChoice, Level, Sampling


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


def problem_of(source: Source | None, keywords: Mapping[str, Any]) -> Problem:
    return _problem(AnyOptions.of({"source": source, **keywords}, "This analysis"))


def workspace_of(chosen: Inputs) -> Workspace:
    """The model that the options of a function of one source select."""
    assert isinstance(chosen, OneSource)
    return load(with_data(chosen.source, chosen.data), **chosen.loading)


def with_data(source: Any, data: Any) -> Any:
    """A pyhf.Model is joined with its data. Any other source stays as it is."""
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
