"""Tables about a single result: a coverage study, and the points of a global p-value."""

from sdsearch.present import wording
from sdsearch.present.tables.model import Column, Number, Table, columns_of
from sdsearch.present.tables.summary import p0_cell, significance_cell, toy_note
from sdsearch.results.base import Result
from sdsearch.results.diagnostics import CoverageResult
from sdsearch.results.frequentist import GlobalP0Result
from sdsearch.results.identity import identity

METHODS = {"cls": "CLs", "bayes": "Bayesian"}


def table_about(result: Result, kind: str, title: str, columns: list[Column], *notes: str) -> Table:
    title = f"{wording.name(result)}: {title} ({wording.about(result)})"
    return Table(kind, title, columns, list(notes), f"{kind}_{identity(result).stem}", [result])


def coverage_table(result: CoverageResult) -> Table:
    rows = [(METHODS[p.method], p.mu, Number(p.coverage, p.error)) for p in result.points]
    columns = columns_of(["Method", f"True {result.poi}", "Coverage"], rows, names=2)
    title = f"coverage of limits at {wording.level(result)}"
    return table_about(result, "coverage", title, columns, toy_note(result))


def local_p0_table(result: GlobalP0Result) -> Table:
    rows = [(p.name, Number(p.q0_obs), p0_cell(p), significance_cell(p)) for p in result.local]
    columns = columns_of(["Name", "q0", "p0", "Significance"], rows)
    return table_about(result, "local-p0", "local p-values", columns)
