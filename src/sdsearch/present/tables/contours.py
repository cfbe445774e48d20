"""The coordinates of exclusion contours."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sdsearch.present import wording
from sdsearch.present.catalogue import CURVES
from sdsearch.present.contours import surface
from sdsearch.present.cross_sections import Array, CrossSections
from sdsearch.present.slices import Slice
from sdsearch.present.tables.model import Column, Table
from sdsearch.present.tables.summary import six_labels, titled

_WORDS = ("data", "exp-2", "exp-1", "median", "exp+1", "exp+2", "theory-1", "theory+1")
"""For each curve, in the names of files."""


def contour_tables(part: Slice[Any], inputs: CrossSections | None, unit: str | None) -> list[Table]:
    """For CSV, one table of all the curves. For HEPData, as is usual there, one for each."""
    results, plane = part.results, surface(part.results, part.axes, inputs)
    first, names = results[0], six_labels(*part.results)
    estimated = ", estimated" * (first.command == "cls")
    names += [f"{names[0]} {sign}1σ theory{estimated}" for sign in "−+"]
    curves = [plane.lines(row) for row in [*plane.limits, *plane.theory]]
    held = "".join(f", at {name} = {value}" for name, value in part.held)
    title = f"exclusion at {wording.level(first)}{held}"
    kind = f"contour_{CURVES[first.command][0]}_{part.name}"

    def columns(pieces: Sequence[Array]) -> list[Column]:
        return [
            Column(
                label,
                [float(p[axis]) for piece in pieces for p in piece],
                wording.unit_of(label, unit, first),
            )
            for axis, label in enumerate(plane.labels)
        ]

    def numbers(pieces: Sequence[Array]) -> list[int]:
        return [number for number, piece in enumerate(pieces, 1) for _ in piece]

    if not any(curves):
        return []
    keys = [
        Column(
            "Curve",
            [n for n, pieces in zip(names, curves, strict=True) for _ in numbers(pieces)],
            role="name",
        ),
        Column("Piece", [number for pieces in curves for number in numbers(pieces)], role="name"),
    ]
    everything = keys + columns([piece for pieces in curves for piece in pieces])
    tables = [replace(titled(kind, f"Contours of {title}", results, everything), formats=("csv",))]
    for word, name, pieces in zip(_WORDS, names, curves, strict=True):
        x, y = columns(pieces)
        own = [replace(x, role="name"), y, *[Column("Piece", numbers(pieces))] * (len(pieces) > 1)]
        table = titled(f"{kind}_{word}", f"{name}: contour of {title}", results, own)
        tables += [replace(table, formats=("hepdata",))] if pieces else []
    return tables
