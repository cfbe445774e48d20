"""From whatever the user has to a `Problem`, and the resources to work on it with."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any

from sdsearch.api.options import Analysis, Inputs, OneSource, Sharding, Source
from sdsearch.declaring import options
from sdsearch.engines.problem import Problem
from sdsearch.errors import refuse_if
from sdsearch.execution.runner import Session
from sdsearch.formats.load import load
from sdsearch.formats.loaded import Workspace
from sdsearch.settings import Calculator, EngineChoice, Level, Sampling


@options
class AnyOptions(Calculator, Level, Sampling, EngineChoice, Sharding, Analysis, OneSource):
    """The options that analyses share."""

    toys_are_optional = True


@contextmanager
def opened(chosen: Analysis) -> Iterator[tuple[Problem, Session]]:
    """The problem that the options of an analysis of one source pose, and its resources."""
    problem = Problem(workspace_of(chosen), chosen.settings)
    with open_session(chosen) as session:
        yield problem, session


def problem_of(source: Source | None, keywords: Mapping[str, Any]) -> Problem:
    chosen = AnyOptions.of({"source": source, **keywords}, "This analysis")
    return Problem(workspace_of(chosen), chosen.settings)


def workspace_of(chosen: Inputs) -> Workspace:
    """The model that the options of a function of one source select."""
    assert isinstance(chosen, OneSource)
    return load(with_data(chosen.source, chosen.data), chosen, chosen.purpose)


def with_data(source: Any, data: Any) -> Any:
    """A pyhf.Model is joined with its data. Any other source stays as it is."""
    if not hasattr(source, "logpdf"):
        refuse_if(
            data is not None,
            "The second argument, `data`, goes with a pyhf.Model as the first. Other sources hold "
            "their own data. Give any option by its keyword.",
        )
        return source
    from sdsearch.formats.pyhf_model import workspace_of_model

    return workspace_of_model(source, data)


@contextmanager
def open_session(chosen: Analysis) -> Iterator[Session]:
    refuse_if(
        not (chosen.session is None or isinstance(chosen.session, Session)),
        "`session` is for sdsearch.each, which passes its own. Leave it out, and choose the "
        "resources with `jobs`, `scheduler` and `store`.",
    )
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
