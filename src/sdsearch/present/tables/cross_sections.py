"""Tables of cross-section limits and excluded masses."""

from collections.abc import Sequence
from dataclasses import replace

from sdsearch.present import wording
from sdsearch.present.cross_sections import CrossSections, excluded_masses
from sdsearch.present.series import UpperLimit, coordinates, spans, values
from sdsearch.present.slices import slices
from sdsearch.present.tables import summary
from sdsearch.present.tables.model import Cell, Column, Number, Table


def cross_section_tables(
    family: Sequence[UpperLimit], inputs: CrossSections, unit: str | None = None
) -> list[Table]:
    """Nothing, if the inputs give a cross section for none of the results."""
    if curves := [part for part in slices(family) if len(part.axes) == 1]:
        return [
            table
            for part in curves
            for table in _tables(part.results, part.axes[0], inputs, unit, part.where)
        ]
    labels = list(coordinates(family[0]))
    label = labels[0] if len(labels) == 1 and spans(family, labels) else None
    return _tables(family, label, inputs, unit, "")


def _tables(
    results: Sequence[UpperLimit],
    label: str | None,
    inputs: CrossSections,
    unit: str | None,
    where: str,
) -> list[Table]:
    first, scales = results[0], inputs.scales(results, label)
    rows = [summary.limit_cells(*pair) for pair in zip(results, scales, strict=True)]
    if not (columns := summary.six_columns(results, rows, inputs.unit)):
        return []
    if inputs.theory and label:
        theory = [
            Number(float(v) if v > 0 else None) for v in inputs.theory_at(values(results, label))
        ]
        columns.append(Column(inputs.theory_label, theory, inputs.unit))
    title = summary.limit_title(first, f"the {inputs.quantity}")
    table = summary.summary(f"{first.command}_cross_section{where}", title, results, columns, unit)
    notes = ["The signal at POI = 1 is taken to have the theory's cross section."]
    if inputs.luminosity:
        notes = [f"For an integrated luminosity of {inputs.luminosity:g} /fb."]
    if None in scales:
        notes.append("Empty rows have no signal yield, or a mass that the inputs do not cover.")
    tables = [replace(table, notes=notes)]
    if inputs.theory and label and len(results) > 1:
        tables.append(_excluded(results, label, inputs, wording.unit_of(label, unit, first), where))
    return tables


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
