"""The tables of a fit: its parameters, their impacts and correlations, and the yields."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sdsearch.present import wording
from sdsearch.present.built import built
from sdsearch.present.labels import Labelled
from sdsearch.present.tables.detail import names_column, number_columns, table_about
from sdsearch.present.tables.model import Column, Number, Table
from sdsearch.present.tables.summary import tail_cell, toy_columns
from sdsearch.present.tables.yields import yield_tables
from sdsearch.results.diagnostics import FitResult, FittedParameter

MOST_CORRELATIONS = 1000


def fit_tables(result: FitResult, most: int | None = None) -> list[Table]:
    """With `most`, only that many rows of each table, and those that matter most."""
    tables = [_quality(result), _parameters(result, most), *_impacts(result)]
    tables += yield_tables(result, most)
    if most is None:
        tables.append(_correlations(result))
    else:
        tables = [_shortened(table, most) for table in tables]
    return [table for table in tables if table.columns[0].cells]


def _shortened(table: Table, most: int) -> Table:
    rows = len(table.columns[0].cells)
    if rows <= most:
        return table
    columns = [replace(column, cells=column.cells[:most]) for column in table.columns]
    note = f"{most} of {rows} rows. `sdsearch report`, `sdsearch export` and .tables() give all."
    return replace(table, columns=columns, notes=[note, *table.notes])


def _quality(result: FitResult) -> Table:
    columns = [
        names_column("Name", [wording.name(result)]),
        Column("NLL", [Number(result.nll, decimals=4)]),
    ]
    if test := result.goodness_of_fit:
        p_value = tail_cell(test.p_value, test.p_value_error, test.upper_bound)
        columns += [
            Column("Saturated χ²", [Number(test.statistic, decimals=3)]),
            Column("p-value", [p_value]),
        ]
    return table_about(result, "fit_quality", "goodness of fit", columns + toy_columns([result]))


def pulled(result: FitResult) -> list[FittedParameter]:
    return [p for p in result.parameters if p.pull is not None and not p.fixed]


def movement(parameter: FittedParameter) -> float:
    """How much the data pull and constrain a parameter."""
    return abs(parameter.pull or 0) + 1 - (parameter.constraint or 1)


def _parameters(result: FitResult, most: int | None) -> Table:
    def interest(p: FittedParameter) -> tuple[bool, bool, bool, float]:
        return p.name != result.poi, p.fixed, p.pull is not None, -movement(p)

    parameters, title = list(result.parameters), "best-fit parameters"
    if most is not None and len(parameters) > most:
        parameters = sorted(parameters, key=interest)
        title += ", free and most pulled or constrained first"
    columns = [
        names_column("Parameter", _labelled(result, parameters)),
        Column("Value", [_fitted(p) for p in parameters], error_label="error"),
        Column("Pull", [_rounded(p.pull) for p in parameters]),
        Column("Constraint", [_rounded(p.constraint) for p in parameters]),
    ]
    status = ["fixed" if p.fixed else "at bound" if p.at_bound else "" for p in parameters]
    if any(status):
        columns.append(Column("Status", status))
    return table_about(result, "fit_parameters", title, columns)


def _labelled(result: FitResult, items: Sequence[Any]) -> list[str]:
    presentation = built(result).presentation
    return [Labelled.of(item.name, presentation) for item in items]


def _fitted(parameter: FittedParameter) -> Number:
    sides = parameter.error_up, parameter.error_down
    return Number(parameter.value, parameter.error, sides=None if sides == (None, None) else sides)


def _rounded(value: float | None) -> Number:
    return Number(value, decimals=3)


def _impacts(result: FitResult) -> list[Table]:
    shifts = number_columns(
        result.impacts,
        postfit_up="Post-fit up",
        postfit_down="Post-fit down",
        prefit_up="Pre-fit up",
        prefit_down="Pre-fit down",
    )
    groups = sorted(result.group_impacts, key=lambda group: -group.impact)
    singly = [names_column("Parameter", _labelled(result, result.impacts)), *shifts]
    by_group = [
        names_column("Group", _labelled(result, groups)),
        Column("Parameters", [len(group.parameters) for group in groups]),
        *number_columns(groups, impact="Impact"),
    ]
    return [
        table_about(result, "fit_impacts", f"impacts on {result.poi}", singly),
        table_about(result, "fit_group_impacts", f"impacts on {result.poi} by group", by_group),
    ]


def _correlations(result: FitResult, threshold: float = 0.1) -> Table:
    pairs = [
        (result.correlated[j], result.correlated[i], value)
        for i, row in enumerate(result.correlation)
        for j, value in enumerate(row[:i])
        if abs(value) >= threshold
    ]
    title = f"correlations of {threshold} or more"
    if len(pairs) > MOST_CORRELATIONS:
        title = f"the {MOST_CORRELATIONS} strongest correlations"
    pairs = sorted(pairs, key=lambda pair: -abs(pair[2]))[:MOST_CORRELATIONS]
    columns = [
        names_column("Parameter", [pair[0] for pair in pairs]),
        names_column("With", [pair[1] for pair in pairs]),
        Column("Correlation", [_rounded(pair[2]) for pair in pairs]),
    ]
    return table_about(result, "fit_correlations", title, columns)
