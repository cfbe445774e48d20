"""The coordinates of exclusion contours."""

from dataclasses import replace
from typing import Any

from sdsearch.present import wording
from sdsearch.present.catalogue import CURVES
from sdsearch.present.contours import surface
from sdsearch.present.cross_sections import CrossSections
from sdsearch.present.slices import Slice
from sdsearch.present.tables.model import Cell, Column, Table, columns_of
from sdsearch.present.tables.summary import six_labels, titled

_WORDS = ("data", "exp-2", "exp-1", "median", "exp+1", "exp+2", "theory-1", "theory+1")
"""For each curve, in the names of files."""


def contour_tables(part: Slice[Any], inputs: CrossSections | None, unit: str | None) -> list[Table]:
    """One table of all the curves for CSV, and one for each curve for HEPData."""
    results, plane = part.results, surface(part.results, part.axes, inputs)
    first, names = results[0], six_labels(*part.results)
    estimated = ", estimated" * (first.command == "cls")
    names += [f"{names[0]} {sign}1σ theory{estimated}" for sign in "−+"]
    curves = [plane.lines(row) for row in [*plane.limits, *plane.theory]]
    held = "".join(f", at {name} = {value}" for name, value in part.held)
    title = f"exclusion at {wording.level(first)}{held}"
    kind = f"contour_{CURVES[first.command][0]}_{part.name}"

    units = [wording.unit_of(label, unit, first) for label in plane.labels]
    rows: list[tuple[Cell, ...]] = [
        (name, number, *point)
        for name, pieces in zip(names, curves, strict=True)
        for number, piece in enumerate(pieces, 1)
        for point in piece.tolist()
    ]

    def columns(chosen: list[tuple[Cell, ...]]) -> list[Column]:
        curve, piece, x, y = columns_of(["Curve", "Piece", *plane.labels], chosen, names=2)
        return [curve, piece, replace(x, unit=units[0]), replace(y, unit=units[1])]

    whole = titled(kind, f"Contours of {title}", results, columns(rows))
    tables = [replace(whole, formats=("csv",))] if rows else []
    for word, name, pieces in zip(_WORDS, names, curves, strict=True):
        _, piece, x, y = columns([row for row in rows if row[0] == name])
        own = [replace(x, role="name"), y, *[replace(piece, role="value")] * (len(pieces) > 1)]
        table = titled(f"{kind}_{word}", f"{name}: contour of {title}", results, own)
        tables += [replace(table, formats=("hepdata",))] if pieces else []
    return tables
