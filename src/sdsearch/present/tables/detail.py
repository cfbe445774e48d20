"""Tables about a single result: a coverage study, and the points of a global p-value."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from sdsearch.present import wording
from sdsearch.present.tables.model import Cell, Column, Number, Table
from sdsearch.present.tables.summary import significance_cell, tail_cell, toy_note
from sdsearch.results.base import Result
from sdsearch.results.diagnostics import CoverageResult
from sdsearch.results.frequentist import GlobalP0Result
from sdsearch.results.identity import identity

T = TypeVar("T")
METHODS = {"cls": "CLs", "bayes": "Bayesian"}


def table_about(result: Result, kind: str, title: str, columns: list[Column]) -> Table:
    title = f"{wording.name(result)}: {title} ({wording.about(result)})"
    return Table(kind, title, columns, [], f"{kind}_{identity(result).stem}", [result])


def names_column(label: str, names: Sequence[Cell]) -> Column:
    return Column(label, names, role="name")


def number_columns(items: Sequence[T], **fields: str) -> list[Column]:
    """A column for each attribute, given as attribute=label."""
    return [
        Column(label, [Number(getattr(item, name)) for item in items])
        for name, label in fields.items()
    ]


def coverage_table(result: CoverageResult) -> Table:
    columns = [
        names_column("Method", [METHODS[point.method] for point in result.points]),
        names_column(f"True {result.poi}", [point.mu for point in result.points]),
        Column("Coverage", [Number(point.coverage, point.error) for point in result.points]),
    ]
    table = table_about(
        result, "coverage", f"coverage of limits at {wording.level(result)}", columns
    )
    return replace(table, notes=[toy_note(result)])


def local_p0_table(result: GlobalP0Result) -> Table:
    columns = [
        names_column("Name", [point.name for point in result.local]),
        *number_columns(result.local, q0_obs="q0"),
        Column(
            "p0",
            [tail_cell(p.p0, getattr(p, "p0_error", None), p.upper_bound) for p in result.local],
        ),
        Column("Significance", [significance_cell(p, p.upper_bound) for p in result.local]),
    ]
    return table_about(result, "local-p0", "local p-values", columns)
