"""Tables about a single result: a fit, a coverage study, the points of a global p-value."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from sdsearch.present import wording
from sdsearch.present.tables.model import Cell, Column, Number, Table
from sdsearch.present.tables.summary import significance_cell, tail_cell, toy_columns, toy_note
from sdsearch.results.base import Result
from sdsearch.results.diagnostics import CoverageResult, FitResult, FittedParameter
from sdsearch.results.frequentist import GlobalP0Result
from sdsearch.results.identity import identity

T = TypeVar("T")
MOST_CORRELATIONS = 1000
METHODS = {"cls": "CLs", "bayes": "Bayesian"}


def _table(result: Result, kind: str, title: str, columns: list[Column]) -> Table:
    title = f"{wording.name(result)}: {title} ({wording.about(result)})"
    return Table(kind, title, columns, [], f"{kind}_{identity(result).stem}", [result])


def _names(label: str, names: Sequence[Cell]) -> Column:
    return Column(label, names, role="name")


def _numbers(items: Sequence[T], **fields: str) -> list[Column]:
    """A column for each attribute, given as attribute=label."""
    return [
        Column(label, [Number(getattr(item, name)) for item in items])
        for name, label in fields.items()
    ]


def fit_tables(result: FitResult, most: int | None = None) -> list[Table]:
    """With `most`, only that many rows of each table, and those that matter most."""
    tables = [_quality(result), _parameters(result, most), *_impacts(result), _yields(result)]
    if most is None:
        tables += [_sample_yields(result), _correlations(result)]
    else:
        tables = [_shortened(table, most) for table in tables]
    return [table for table in tables if table.columns[0].cells]


def _shortened(table: Table, most: int) -> Table:
    rows = len(table.columns[0].cells)
    if rows <= most:
        return table
    columns = [replace(column, cells=column.cells[:most]) for column in table.columns]
    note = f"{most} of {rows} rows. `sdsearch report`, `sdsearch export` and .tables() give all."
    return replace(table, columns=columns, notes=[note])


def _quality(result: FitResult) -> Table:
    columns = [_names("Name", [wording.name(result)]), Column("NLL", [round(result.nll, 4)])]
    if test := result.goodness_of_fit:
        p_value = Number(test.p_value, test.p_value_error, "<" if test.upper_bound else "")
        columns += [Column("Saturated χ²", [Number(test.statistic)]), Column("p-value", [p_value])]
    return _table(result, "fit_quality", "goodness of fit", columns + toy_columns([result]))


def pulled(result: FitResult) -> list[FittedParameter]:
    return [p for p in result.parameters if p.pull is not None and not p.fixed]


def movement(parameter: FittedParameter) -> float:
    """How much the data pull and constrain a parameter."""
    return abs(parameter.pull or 0) + 1 - (parameter.constraint or 1)


def _parameters(result: FitResult, most: int | None) -> Table:
    def interest(p: FittedParameter) -> tuple[bool, bool, bool, float]:
        return p.name != result.poi, p.fixed, p.pull is not None, -movement(p)

    parameters, title = result.parameters, "best-fit parameters"
    if most is not None and len(parameters) > most:
        parameters = sorted(parameters, key=interest)
        title += ", free and most pulled or constrained first"
    columns = [
        _names("Parameter", [p.name for p in parameters]),
        Column("Value", [Number(p.value, p.error) for p in parameters], error_label="error"),
        Column("Pull", [_rounded(p.pull) for p in parameters]),
        Column("Constraint", [_rounded(p.constraint) for p in parameters]),
    ]
    status = ["fixed" if p.fixed else "at bound" if p.at_bound else "" for p in parameters]
    if any(status):
        columns.append(Column("Status", status))
    return _table(result, "fit_parameters", title, columns)


def _rounded(value: float | None) -> Number:
    return Number(value, decimals=3)


def _impacts(result: FitResult) -> list[Table]:
    shifts = _numbers(
        result.impacts,
        postfit_up="Post-fit up",
        postfit_down="Post-fit down",
        prefit_up="Pre-fit up",
        prefit_down="Pre-fit down",
    )
    groups = sorted(result.group_impacts, key=lambda group: -group.impact)
    singly = [_names("Parameter", [impact.name for impact in result.impacts]), *shifts]
    by_group = [
        _names("Group", [group.name for group in groups]),
        Column("Parameters", [len(group.parameters) for group in groups]),
        *_numbers(groups, impact="Impact"),
    ]
    return [
        _table(result, "fit_impacts", f"impacts on {result.poi}", singly),
        _table(result, "fit_group_impacts", f"impacts on {result.poi} by group", by_group),
    ]


def _yields(result: FitResult) -> Table:
    bins = [(channel, i) for channel in result.channels for i in range(len(channel.data))]
    prefit = [Number(c.prefit.total[i], c.prefit.error[i]) for c, i in bins]
    postfit = [Number(c.postfit.total[i], c.postfit.error[i]) for c, i in bins]
    data = [Number(c.data[i]) if c.data[i] % 1 else int(c.data[i]) for c, i in bins]
    columns = [
        _names("Channel", [channel.name for channel, _ in bins]),
        _names("Bin", [i for _, i in bins]),
        Column(wording.data_label(result), data),
        Column("Pre-fit", prefit, error_label="error"),
        Column("Post-fit", postfit, error_label="error"),
    ]
    return _table(result, "fit_yields", "yields", columns)


def _sample_yields(result: FitResult) -> Table:
    rows = [(channel, sample) for channel in result.channels for sample in channel.prefit.samples]
    columns = [
        _names("Channel", [channel.name for channel, _ in rows]),
        _names("Sample", [sample for _, sample in rows]),
        Column("Pre-fit", [Number(sum(c.prefit.samples[sample])) for c, sample in rows]),
        Column("Post-fit", [Number(sum(c.postfit.samples[sample])) for c, sample in rows]),
    ]
    return _table(result, "fit_sample_yields", "yields by sample, summed over bins", columns)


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
        _names("Parameter", [pair[0] for pair in pairs]),
        _names("With", [pair[1] for pair in pairs]),
        Column("Correlation", [_rounded(pair[2]) for pair in pairs]),
    ]
    return _table(result, "fit_correlations", title, columns)


def coverage_table(result: CoverageResult) -> Table:
    columns = [
        _names("Method", [METHODS[point.method] for point in result.points]),
        _names(f"True {result.poi}", [point.mu for point in result.points]),
        Column("Coverage", [Number(point.coverage, point.error) for point in result.points]),
    ]
    table = _table(result, "coverage", f"coverage of limits at {wording.level(result)}", columns)
    return replace(table, notes=[toy_note(result)])


def local_p0_table(result: GlobalP0Result) -> Table:
    columns = [
        _names("Name", [point.name for point in result.local]),
        *_numbers(result.local, q0_obs="q0"),
        Column(
            "p0",
            [tail_cell(p.p0, getattr(p, "p0_error", None), p.upper_bound) for p in result.local],
        ),
        Column("Significance", [significance_cell(p, p.upper_bound) for p in result.local]),
    ]
    return _table(result, "local-p0", "local p-values", columns)
