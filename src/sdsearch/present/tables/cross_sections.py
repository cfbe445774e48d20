"""Tables of cross-section limits and excluded masses."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sdsearch.present import wording
from sdsearch.present.cross_sections import (
    CrossSections,
    as_built,
    excluded_masses,
    mass_label,
    point_scales,
)
from sdsearch.present.series import UpperLimit, coordinates, values
from sdsearch.present.slices import Slice, slices
from sdsearch.present.tables import summary
from sdsearch.present.tables.model import Cell, Column, Number, Table


def cross_section_tables(
    family: Sequence[UpperLimit], inputs: CrossSections | None, unit: str | None = None
) -> list[Table]:
    """The limits as cross sections, from `inputs` or from those that the build recorded."""
    if not (curves := [part for part in slices(family) if len(part.axes) == 1]):
        label = mass_label(family, inputs) if inputs and all(map(coordinates, family)) else None
        return _limits(family, label, inputs, unit, "")
    tables = []
    for part in curves:
        (label,) = part.axes
        known = inputs or as_built(part.results, label)
        if known and (limits := _limits(part.results, label, known, unit, part.where)):
            tables += [*limits, _excluded(part, known, unit)] if known.theory else limits
    return tables


def _limits(
    results: Sequence[UpperLimit],
    label: str | None,
    inputs: CrossSections | None,
    unit: str | None,
    where: str,
) -> list[Table]:
    """Their table, unless no result has a cross section. The inputs' rows go by `label`."""
    if inputs is None:
        theory = scales = point_scales(results, None)
        inputs = CrossSections(theory=[(0.0, 1.0)])  # Only its unit and wording are used.
    else:
        scales = inputs.scales(results, label)
        theory = (
            inputs.theory_at(values(results, label)).tolist() if inputs.theory and label else []
        )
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
    if label and len(coordinates(first)) > 1:
        notes.append(f"The mass in the rows of the inputs is taken to be {label}.")
    return [replace(table, notes=notes)]


def _excluded(part: Slice[Any], inputs: CrossSections, unit: str | None) -> Table:
    results, first, (label,) = part.results, part.results[0], part.axes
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
    unit = wording.unit_of(label, unit, first)
    columns = [
        Column("Limit", names, role="name"),
        Column("From", lows, unit),
        Column("To", highs, unit),
        Column("Range", kinds),
    ]
    title = f"{label} excluded at {wording.level(first)} for {inputs.theory_label}"
    table = summary.titled(f"{first.command}_excluded{part.where}", title, results, columns)
    note = "A bound marks where the scan or the theory curve ends; it is not a crossing."
    return replace(table, notes=[note] if "open-ended" in kinds else [])
