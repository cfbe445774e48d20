"""The tables and notes that go with any results."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from sdsearch.present.tables import detail, fit, summary
from sdsearch.present.tables.model import Table
from sdsearch.results.base import Result
from sdsearch.results.diagnostics import CoverageResult, FitResult
from sdsearch.results.frequentist import GlobalP0Result
from sdsearch.spelling import some_of

_SUMMARIES: dict[str, Callable[[Any, str | None], list[Table]]] = {
    "limits": summary.limit_tables,
    "bayes": summary.limit_tables,
    "cls": summary.cls_tables,
    "p0": summary.p0_tables,
    "global-p0": summary.p0_tables,
    "discovery": summary.discovery_tables,
    "interval": summary.interval_tables,
}


def tables_of(
    results: Sequence[Result], unit: str | None = None, most: int | None = None
) -> list[Table]:
    """The tables of results with one command and the same settings. `most` limits a fit's rows."""
    tables = []
    for result in results:
        if isinstance(result, FitResult):
            tables += fit.fit_tables(result, most)
        elif isinstance(result, CoverageResult):
            tables.append(detail.coverage_table(result))
        elif isinstance(result, GlobalP0Result):
            tables.append(detail.local_p0_table(result))
    if build := _SUMMARIES.get(results[0].command):
        tables += build(results, unit)
    return tables


def notes_of(results: Sequence[Result]) -> list[str]:
    """Each distinct note once, with the results it is about unless that is all of them."""
    about = defaultdict(list)
    for result in results:
        for note in dict.fromkeys(result.notes):
            about[note].append(result.name)
    return [
        note if len(names) == len(results) else f"{some_of(names)}: {note}"
        for note, names in about.items()
    ]
