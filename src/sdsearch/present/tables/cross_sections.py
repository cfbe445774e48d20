"""Tables of cross-section limits and excluded masses."""

from collections.abc import Sequence
from dataclasses import replace

from sdsearch.present import wording
from sdsearch.present.cross_sections import (
    CrossSections,
    as_built,
    excluded_masses,
    mass_label,
    point_scales,
)
from sdsearch.present.series import UpperLimit, coordinates, values
from sdsearch.present.slices import slices
from sdsearch.present.tables import summary
from sdsearch.present.tables.model import Cell, Column, Number, Table


def cross_section_tables(
    family: Sequence[UpperLimit], inputs: CrossSections | None, unit: str | None = None
) -> list[Table]:
    """From the inputs, or else from the cross sections that the signals were built with."""
    if curves := [part for part in slices(family) if len(part.axes) == 1]:
        return [
            table
            for part in curves
            if (known := inputs or as_built(part.results, part.axes[0]))
            for table in _curve_tables(part.results, part.axes[0], known, unit, part.where)
        ]
    if inputs is None:
        scales = point_scales(family, None)
        return _limits(family, scales, scales, CrossSections(theory=[(0.0, 1.0)]), unit, "")
    label = mass_label(family, inputs) if all(map(coordinates, family)) else None
    return _against(family, label, inputs, unit, "")


def _curve_tables(
    results: Sequence[UpperLimit], label: str, inputs: CrossSections, unit: str | None, where: str
) -> list[Table]:
    tables = _against(results, label, inputs, unit, where)
    if tables and inputs.theory:
        tables.append(
            _excluded(results, label, inputs, wording.unit_of(label, unit, results[0]), where)
        )
    return tables


def _against(
    results: Sequence[UpperLimit],
    label: str | None,
    inputs: CrossSections,
    unit: str | None,
    where: str,
) -> list[Table]:
    theory = inputs.theory_at(values(results, label)).tolist() if inputs.theory and label else []
    tables = _limits(results, inputs.scales(results, label), theory, inputs, unit, where)
    if tables and label and len(coordinates(results[0])) > 1:
        tables[0].notes.append(f"The mass in the rows of the inputs is taken to be {label}.")
    return tables


def _limits(
    results: Sequence[UpperLimit],
    scales: Sequence[float | None],
    theory: Sequence[float | None],
    inputs: CrossSections,
    unit: str | None,
    where: str,
) -> list[Table]:
    """Nothing, if no result has a scale. `inputs` gives the unit and the wording."""
    rows = [summary.limit_cells(*pair) for pair in zip(results, scales, strict=True)]
    if not (columns := summary.six_columns(results, rows, inputs.unit)):
        return []
    if theory:
        cells = [Number(value if value and value > 0 else None) for value in theory]
        columns.append(Column(inputs.theory_label, cells, inputs.unit))
    first = results[0]
    title = summary.limit_title(first, f"the {inputs.quantity}")
    table = summary.summary(f"{first.command}_cross_section{where}", title, results, columns, unit)
    notes = ["The signal at POI = 1 is taken to have the theory's cross section."]
    if inputs.luminosity:
        notes = [f"For an integrated luminosity of {inputs.luminosity:g} /fb."]
    if None in scales:
        notes.append("Empty rows have no signal yield, or a mass that the inputs do not cover.")
    return [replace(table, notes=notes)]


def _excluded(
    results: Sequence[UpperLimit], label: str, inputs: CrossSections, unit: str, where: str
) -> Table:
    first = results[0]
    rows: list[tuple[Cell, Cell, Cell, Cell]] = []
    found = excluded_masses(results, inputs, label)
    for name, ranges in zip(summary.six_labels(*results), found, strict=True):
        if not ranges:
            rows.append((name, None, None, "no limit" if ranges is None else "nothing excluded"))
        for span in ranges or []:
            low = Number(span.low, bound="" if span.low_is_crossing else "<")
            high = Number(span.high, bound="" if span.high_is_crossing else ">")
            rows.append((name, low, high, "open-ended" if low.bound or high.bound else "closed"))
    names, lows, highs, kinds = zip(*rows, strict=True)
    columns = [
        Column("Limit", names, role="name"),
        Column("From", lows, unit),
        Column("To", highs, unit),
        Column("Range", kinds),
    ]
    title = f"{label} excluded at {wording.level(first)} for {inputs.theory_label}"
    table = summary.titled(f"{first.command}_excluded{where}", title, results, columns)
    note = "A bound marks where the scan or the theory curve ends; it is not a crossing."
    return replace(table, notes=[note] if "open-ended" in kinds else [])
