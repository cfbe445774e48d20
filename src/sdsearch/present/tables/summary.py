"""Tables with one row per workspace or signal point."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from statistics import NormalDist

from sdsearch.present import wording
from sdsearch.present.built import built
from sdsearch.present.series import R, UpperLimit, coordinates, six_limits
from sdsearch.present.tables.model import Cell, Column, Number, Table
from sdsearch.results.base import Result
from sdsearch.results.bayes import BayesResult
from sdsearch.results.discovery import DiscoveryResult
from sdsearch.results.frequentist import (
    CLsResult,
    GlobalP0Result,
    IntervalResult,
    LimitResult,
    MeasuredP0,
    P0Result,
)
from sdsearch.results.identity import identity


def column(label: str, results: Sequence[R], cell: Callable[[R], Cell], unit: str = "") -> Column:
    return Column(label, [cell(result) for result in results], unit)


def row_names(results: Sequence[Result]) -> list[str]:
    """The results' names, and where two are equal, what tells them apart."""
    known = [identity(result) for result in results]
    counts = Counter(each.name for each in known)
    return [
        each.name
        if counts[each.name] == 1 or not each.own.source
        else f"{each.name} ({', '.join(tag.phrase for tag in each.own.source)})"
        for each in known
    ]


def titled(kind: str, title: str, results: Sequence[Result], columns: list[Column]) -> Table:
    """A table about a family of results, with the name and caption that follow from them."""
    name = identity(results[0]).series.file_name(kind)
    return Table(kind, f"{title} ({wording.method(results)})", columns, [], name, results)


def summary(
    kind: str, title: str, results: Sequence[Result], columns: list[Column], unit: str | None
) -> Table:
    """A table whose rows start with each result's name and coordinates."""
    keys = [Column("Name", row_names(results), role="name")]
    for label in dict.fromkeys(label for result in results for label in coordinates(result)):
        cells = [coordinates(result).get(label) for result in results]
        keys.append(Column(label, cells, wording.unit_of(label, unit, results[0]), "coordinate"))
    if wording.data_label(*results) == wording.MIXED:
        keys.append(column("Data", results, wording.data_label))
    return titled(kind, title, results, keys + columns)


def toy_columns(results: Sequence[Result]) -> list[Column]:
    if not any(result.toys for result in results):
        return []
    return [
        Column("Toys", [result.toys for result in results], role="bookkeeping"),
        Column("Failed", [result.failed_toys for result in results], role="bookkeeping"),
    ]


def limit_cells(result: UpperLimit, scale: float | None = 1.0) -> list[Number]:
    """The six limits with their errors, times `scale`."""
    if scale is None:
        return [Number(None)] * 6
    errors = [result.observed_error, *(result.expected_error or [None] * 5)]
    return [
        Number(None if limit is None else limit * scale, error * scale if error else None)
        for limit, error in zip(six_limits(result), errors, strict=True)
    ]


def six_labels(*results: Result) -> list[str]:
    return [wording.data_label(*results), *(f"Exp. {edge}" for edge in wording.BAND)]


def six_columns(
    results: Sequence[Result], rows: Sequence[Sequence[Number]], unit: str = ""
) -> list[Column]:
    """The column on the data and the expected ones, without those that are empty throughout."""
    return [
        Column(label, cells, unit)
        for label, cells in zip(six_labels(*results), zip(*rows, strict=True), strict=True)
        if any(cell.value is not None for cell in cells)
    ]


def _asymptotic_limits(result: UpperLimit) -> list[Number]:
    limits = result.asymptotic if isinstance(result, LimitResult) else None
    return [Number(v) for v in ([limits.observed, *limits.expected] if limits else [None] * 6)]


def _beside(label: str, numbers: Iterable[Number | float | None]) -> list[Column]:
    """A column of values for comparison, if there are any."""
    cells = [each if isinstance(each, Number) else Number(each) for each in numbers]
    known = any(cell.value is not None for cell in cells)
    return [Column(label, cells, role="bookkeeping")] if known else []


def limit_title(result: UpperLimit, quantity: str) -> str:
    return f"{wording.limit_kind(result)} upper limits on {quantity} at {wording.level(result)}"


def limit_tables(results: Sequence[UpperLimit], unit: str | None) -> list[Table]:
    first, asymptotic = results[0], [_asymptotic_limits(result) for result in results]
    columns = six_columns(results, [limit_cells(result) for result in results])
    columns += _beside("Asymptotic", [row[0] for row in asymptotic])
    columns += _beside("Asymptotic median", [row[3] for row in asymptotic])
    columns += toy_columns(results)
    if chains := [result.chain for result in results if isinstance(result, BayesResult)]:
        columns += _beside("Autocorr. time", [c.autocorrelation_time for c in chains])
        columns += _beside("Eff. samples", [c.effective_samples for c in chains])
        columns += _beside("R-hat", [Number(c.r_hat, decimals=3) for c in chains])
        columns += _beside("Modes", [Number(c.modes, decimals=0) for c in chains])
    title = limit_title(first, wording.poi(results))
    tables = [summary(first.command, title, results, columns, unit)]
    if events := six_columns(results, [limit_cells(r, r.signal_yield) for r in results]):
        title = limit_title(first, "signal events")
        tables.append(summary(f"{first.command}_events", title, results, events, unit))
    return tables


def single_limit_table(result: UpperLimit) -> Table:
    """One result's limits, downward."""
    columns = [Column("", six_labels(result), role="name"), Column(result.poi, limit_cells(result))]
    columns += _beside("Signal events", limit_cells(result, result.signal_yield))
    columns += _beside(f"Asymptotic {result.poi}", _asymptotic_limits(result))
    if result.expected is None:
        columns = [Column(c.label, c.cells[:1], role=c.role) for c in columns]
    notes = [toy_note(result)] if result.toys else []
    if isinstance(result, BayesResult):
        notes.append(
            f"Autocorrelation time {result.chain.autocorrelation_time:.3g} steps, "
            f"{result.chain.effective_samples:,.0f} effective samples."
        )
        if result.chain.r_hat is not None:
            notes.append(f"R-hat {result.chain.r_hat:.3f}, over {result.chain.modes} mode(s).")
    title = f"{wording.name(result)}: {limit_title(result, result.poi)} ({wording.about(result)})"
    return Table(result.command, title, columns, notes)


def toy_note(result: Result) -> str:
    return f"{result.toys:,} toys: {result.retried_toys:,} retried, {result.failed_toys:,} failed."


def p0_cell(result: MeasuredP0) -> Number:
    return tail_cell(result.p0, result.p0_error, result.upper_bound)


def significance_cell(result: MeasuredP0) -> Number:
    """A result that stores no error of its significance gets that of p0, propagated."""
    if result.upper_bound:
        return Number(result.significance, bound=">")
    error = result.significance_error
    if error is None and result.significance > 0 and result.p0_error:
        error = result.p0_error / NormalDist().pdf(result.significance)
    return Number(result.significance, error)


def tail_cell(value: float, error: float | None, upper_bound: bool) -> Number:
    return Number(value, bound="<") if upper_bound else Number(value, error)


def cls_tables(results: Sequence[CLsResult], unit: str | None) -> list[Table]:
    rows = [
        [
            tail_cell(result.CLs_obs, result.CLs_obs_error, result.upper_bound),
            *map(tail_cell, result.CLs_exp, result.CLs_exp_error, result.CLs_exp_bound),
        ]
        for result in results
    ]
    columns = [
        *six_columns(results, rows),
        column("CLs+b", results, lambda r: tail_cell(r.CLsb, None, r.upper_bound)),
        column("CLb", results, lambda r: Number(r.CLb)),
        *_beside("Asymptotic", [r.asymptotic.CLs_obs if r.asymptotic else None for r in results]),
        *toy_columns(results),
    ]
    return [summary("cls", f"CLs for {wording.poi(results)}", results, columns, unit)]


def p0_tables(results: Sequence[P0Result | GlobalP0Result], unit: str | None) -> list[Table]:
    columns = [
        column("p0", results, p0_cell),
        column("Significance", results, significance_cell, "σ"),
    ]
    if local := [result for result in results if isinstance(result, P0Result)]:
        title = "Local p-value of the background hypothesis"
        columns.append(column(f"Best-fit {wording.poi(local)}", local, lambda r: Number(r.mu_hat)))
        columns += _beside(
            "Asymptotic p0", [r.asymptotic.p0 if r.asymptotic else None for r in local]
        )
    else:
        title = "Global p-value of the background hypothesis"
        scans = [result for result in results if isinstance(result, GlobalP0Result)]
        columns.append(column("Largest excess", scans, lambda r: r.most_significant))
        columns.append(column("Trials factor", scans, lambda r: Number(r.trials_factor)))
    return [summary(results[0].command, title, results, columns + toy_columns(results), unit)]


def discovery_tables(results: Sequence[DiscoveryResult], unit: str | None) -> list[Table]:
    """One row for each inclusive region, in the order of the config."""
    first, known = results[0], built(results[0])
    places = {name: place for place, name in enumerate(known.regions)}
    results = sorted(results, key=lambda result: places.get(result.region, len(places)))
    data = wording.data_label(*results)
    columns = [Column("Region", [known.labelled(r.region) for r in results], role="name")]
    if len({identity(result).own for result in results}) > 1:
        columns.insert(0, Column("Name", row_names(results), role="name"))
    if any(result.events is not None for result in results):
        columns.append(column(data, results, lambda r: count_cell(r.events)))
    backgrounds = [Number(r.background, r.background_error) for r in results]
    columns.append(Column("Background", backgrounds, error_label="error"))
    if any(result.visible_cross_section is not None for result in results):
        visible = [
            Number(r.visible_cross_section, r.observed_error / (r.luminosity or 1)) for r in results
        ]
        columns.append(Column("Visible cross section", visible, "fb"))
    limit = f"S{100 * first.provenance.settings.cl:.10g}"
    columns.append(
        column(f"{limit} {data}", results, lambda r: Number(r.observed, r.observed_error))
    )
    for i in (1, 2, 3):
        cells = [Number(result.expected[i], result.expected_error[i]) for result in results]
        columns.append(Column(f"{limit} exp. {wording.BAND[i]}", cells))
    columns += [
        column("CLb", results, lambda r: Number(r.CLb, decimals=3)),
        column("p0", results, p0_cell),
        column("Z", results, significance_cell, "σ"),
        *toy_columns(results),
    ]
    title = f"Model-independent limits on signal events at {wording.level(first)}"
    return [titled("discovery", title, results, columns)]


def count_cell(count: float | None) -> Cell:
    """A whole number of events has no decimals."""
    return Number(count) if count is None or count % 1 else int(count)


def interval_tables(results: Sequence[IntervalResult], unit: str | None) -> list[Table]:
    columns = [
        column("Lower", results, lambda r: Number(r.lower, r.lower_error)),
        column("Upper", results, lambda r: Number(r.upper, r.upper_error)),
        column("Best fit", results, lambda r: Number(r.mu_hat)),
        *toy_columns(results),
    ]
    title = f"Feldman-Cousins interval on {wording.poi(results)} at {wording.level(results[0])}"
    return [summary("interval", title, results, columns, unit)]
