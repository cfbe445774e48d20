"""The tables of a fit: its parameters, their impacts and correlations, and the yields."""

from dataclasses import replace

from sdsearch.present import wording
from sdsearch.present.built import built
from sdsearch.present.tables.detail import table_about
from sdsearch.present.tables.model import Cell, Column, Number, Table, columns_of
from sdsearch.present.tables.summary import tail_cell, toy_columns
from sdsearch.present.tables.yields import yield_tables
from sdsearch.results.diagnostics import FitResult, FittedParameter

MOST_CORRELATIONS = 1000


def fit_tables(result: FitResult, most: int | None = None) -> list[Table]:
    """All tables of a fit. With `most`, each keeps that many rows, those that matter most."""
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
    columns = columns_of(["Name", "NLL"], [(wording.name(result), Number(result.nll, decimals=4))])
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
    name = built(result).labelled
    rows = [
        (name(p.name), _fitted(p), _rounded(p.pull), _rounded(p.constraint)) for p in parameters
    ]
    columns = columns_of(["Parameter", "Value", "Pull", "Constraint"], rows, error_label="error")
    status = ["fixed" if p.fixed else "at bound" if p.at_bound else "" for p in parameters]
    if any(status):
        columns.append(Column("Status", status))
    return table_about(result, "fit_parameters", title, columns)


def _fitted(parameter: FittedParameter) -> Number:
    sides = parameter.error_up, parameter.error_down
    return Number(parameter.value, parameter.error, sides=None if sides == (None, None) else sides)


def _rounded(value: float | None) -> Number:
    return Number(value, decimals=3)


def _impacts(result: FitResult) -> list[Table]:
    name = built(result).labelled
    shifts: list[tuple[Cell, ...]] = [
        (name(i.name), *map(Number, (i.postfit_up, i.postfit_down, i.prefit_up, i.prefit_down)))
        for i in result.impacts
    ]
    singly = columns_of(
        ["Parameter", "Post-fit up", "Post-fit down", "Pre-fit up", "Pre-fit down"], shifts
    )
    groups = sorted(result.group_impacts, key=lambda group: -group.impact)
    rows = [(name(group.name), len(group.parameters), Number(group.impact)) for group in groups]
    by_group = columns_of(["Group", "Parameters", "Impact"], rows)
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
    rows = [(first, second, _rounded(value)) for first, second, value in pairs]
    columns = columns_of(["Parameter", "With", "Correlation"], rows, names=2)
    return table_about(result, "fit_correlations", title, columns)
