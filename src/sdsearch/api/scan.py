"""Running one analysis on many workspaces."""

import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from sdsearch.api.bayesian import BayesOptions
from sdsearch.api.coverage import CoverageOptions
from sdsearch.api.discovery import DiscoveryOptions
from sdsearch.api.fit import FitOptions
from sdsearch.api.frequentist import CLsOptions, LimitOptions
from sdsearch.api.options import SELECTION, Analysis, OneSource, Source
from sdsearch.api.sources import AnyOptions, open_session, with_data
from sdsearch.declaring import declarations
from sdsearch.errors import SdsearchError, UsageError, command_line, on_command_line, refuse_if
from sdsearch.execution.processes import in_processes
from sdsearch.execution.runner import Session
from sdsearch.formats.load import Failure, Workspaces, load_all
from sdsearch.formats.loaded import Workspace
from sdsearch.public import passes_on

R = TypeVar("R")

SECONDS_PER_PROCESS = 3.0
"""The least CPU time that is worth a process of its own. Starting one takes about a second."""
IDLE_CORES = 0.2
"""Threads are good enough while they leave less than this many cores idle."""


@passes_on(
    CLsOptions,
    BayesOptions,
    FitOptions,
    DiscoveryOptions,
    CoverageOptions,
    LimitOptions,
    without=["source"],
)
def each(
    analysis: Callable[..., R], sources: Source | Sequence[Source] = (), **options: Any
) -> Iterator[R | Failure]:
    """Run an analysis on several files, every mass or every point of a patchset.

    It yields the results in order, as they are ready. A workspace that fails yields a `Failure`,
    with its name and error, and the others go on. A long scan works on several workspaces at once,
    in up to `jobs` processes, which changes no number.

    The keywords go to the analysis, which refuses those that its own help does not list. A function
    of your own gets each model, and any keywords that do not choose the input.

    Example:
        >>> results = list(sdsearch.each(sdsearch.cls, calctype="asymptotics"))
        >>> [result.mass for result in results[:3]]
        [500.0, 600.0, 700.0]

    Args:
        analysis: A function such as `sdsearch.limits`.
        sources: One source or a list of them. The default is every built mass.
    """
    refuse_if(not callable(analysis), "each takes a function first, such as sdsearch.limits.")
    if isinstance(analysis, partial) and hasattr(analysis.func, "options") and not analysis.args:
        options, analysis = analysis.keywords | options, analysis.func
    if kind := getattr(analysis, "options", None):
        refuse_if(
            not issubclass(kind, Analysis) or not issubclass(kind, OneSource),
            f"{analysis.__name__} is not an analysis of one workspace. Call it without each.",
        )
        chosen = kind.of(options, analysis.__name__)
    else:  # The user's own function may have other keywords too.
        shared = options.keys() & declarations(AnyOptions).keys()
        chosen = AnyOptions.of({name: options[name] for name in shared}, "each")
    # What the user's own function asks of a model is unknown, so it need not have a POI.
    purpose = chosen.purpose if kind else replace(chosen.purpose, need_poi=False)
    workspaces = load_all(
        with_data(sources, options.get("data")), chosen, purpose, whole_grid=not kind
    )
    remaining = {name: options[name] for name in options.keys() - SELECTION - {"data"}}
    elsewhere = chosen.scheduler, chosen.session, options.get("shard")
    may_spread = bool(kind) and chosen.settings.engine == "compiled" and not any(elsewhere)
    with (
        open_session(chosen) as session,
        closing(_outcomes(analysis, workspaces, remaining, session, may_spread)) as outcomes,
    ):
        for outcome in session.progress.over(outcomes, "Scan", workspaces.count, "points"):
            session.progress.close()
            yield outcome


def _outcomes(
    analysis: Callable[..., R],
    workspaces: Workspaces,
    options: Mapping[str, Any],
    session: Session,
    may_spread: bool,
) -> Generator[R | Failure, None, None]:
    """The outcomes in order, from this process until others are seen to be faster.

    Threads share only the compiled code. Where that is most of the work, as with many plain toys,
    they fill the cores with one copy of the model and the toys, and no process is started.
    """
    waiting = iter(workspaces)
    resources = {"session": session} if hasattr(analysis, "options") else {}
    for done, workspace in enumerate(waiting, 1):
        before = time.thread_time(), time.process_time()
        outcome = _attempt(analysis, {**options, **resources}, workspace)
        serial, total = time.thread_time() - before[0], time.process_time() - before[1]
        yield outcome
        left = workspaces.count - done
        # The first workspace also pays for imports, so its time says little.
        if not may_spread or done == 1 or left * total < 2 * SECONDS_PER_PROCESS:
            continue
        cores = session.threads.jobs
        busy = total / (serial + (total - serial) / cores)  # Amdahl's law
        processes = min(cores, left, int(left * total / SECONDS_PER_PROCESS))
        if processes > 1 and cores - busy > IDLE_CORES:
            own = {**options, "jobs": cores // processes, "progress": False}
            work = partial(_attempt_elsewhere, analysis, own, on_command_line())
            yield from in_processes(work, waiting, processes)


def _attempt(
    analysis: Callable[..., R], options: Mapping[str, Any], workspace: Workspace | Failure
) -> R | Failure:
    if isinstance(workspace, Failure):
        return workspace
    try:
        return analysis(workspace, **options)
    except UsageError:
        raise
    except SdsearchError as error:
        if type(error) is SdsearchError:  # The disk or the cluster, which all would meet.
            raise
        return Failure(workspace.name, error)


def _attempt_elsewhere(
    analysis: Callable[..., R],
    options: Mapping[str, Any],
    with_flags: bool,
    workspace: Workspace | Failure,
) -> R | Failure:
    with command_line(with_flags):
        return _attempt(analysis, options, workspace)
