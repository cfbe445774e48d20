"""The neutral table, and how its cells read as text."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from sdsearch.files import printable
from sdsearch.present.wording import with_unit
from sdsearch.results.base import Result

DASH = "–"
ASYMMETRY = 0.05
"""Errors that differ by less than this share are shown as one."""


@dataclass(frozen=True)
class Number:
    value: float | None
    error: float | None = None
    bound: Literal["", "<", ">"] = ""
    decimals: int | None = None
    """For a value of order one that has no error."""
    sides: tuple[float | None, float | None] | None = None
    """The errors up and down, both positive, if they are known apart. None is unlimited."""

    @property
    def is_asymmetric(self) -> bool:
        """Whether one error would mislead about either side."""
        up, down = self.sides or (None, None)
        if up is None or down is None:
            return up != down
        return abs(up - down) > ASYMMETRY * max(up, down)


Cell = Number | str | int | float | None
"""A bare float is a coordinate, shown in full; a `Number` is rounded to suit its error."""


@dataclass(frozen=True)
class Column:
    label: str
    cells: Sequence[Cell]
    unit: str = ""
    role: Literal["name", "coordinate", "value", "bookkeeping"] = "value"
    error_label: str = "MC error"

    @property
    def heading(self) -> str:
        return printable(with_unit(self.label, self.unit))

    @property
    def is_text(self) -> bool:
        return any(isinstance(cell, str) for cell in self.cells)


@dataclass(frozen=True)
class Table:
    kind: str
    """Such as limits or fit_parameters."""
    title: str
    columns: list[Column]
    notes: list[str] = field(default_factory=list)
    name: str = ""
    """The stem of the file that it is exported to."""
    results: Sequence[Result] = ()
    """Those that it shows."""
    formats: tuple[str, ...] = ("csv", "latex", "hepdata")
    """The exports that it is meant for."""

    def keys(self) -> list[Column]:
        """The coordinates if they tell the rows apart, else the names."""
        found = [column for column in self.columns if column.role == "coordinate"]
        points = list(zip(*(column.cells for column in found), strict=True))
        if points and len(set(points)) == len(points) and not any(None in p for p in points):
            return found
        return [column for column in self.columns if column.role == "name"]

    def text_rows(self) -> list[list[str]]:
        cells = zip(*(column.cells for column in self.columns), strict=True)
        return [[text(cell) for cell in row] for row in cells]


def columns_of(
    headings: Sequence[str], rows: Iterable[Sequence[Cell]], names: int = 1, **options: Any
) -> list[Column]:
    """Columns from rows, whose first cells are their `names`. `options` go to each `Column`."""
    rows = list(rows)
    return [
        Column(heading, [row[i] for row in rows], role="name" if i < names else "value", **options)
        for i, heading in enumerate(headings)
    ]


def text(cell: Cell, compact: bool = False) -> str:
    """A cell for people to read. Compact errors count in the last digits: 0.846(12)."""
    if isinstance(cell, Number):
        if cell.value is None:
            return DASH
        if cell.bound:
            return f"{cell.bound} {float(f'{cell.value:.4g}'):g}"
        if cell.decimals is not None:
            return f"{cell.value:z.{cell.decimals}f}"
        if cell.sides and cell.is_asymmetric:
            return _with_sides(cell.value, *cell.sides)
        return _with_error(cell.value, cell.error, compact) if cell.error else _plain(cell.value)
    if cell is None:
        return DASH
    if isinstance(cell, str):
        return printable(cell)
    return f"{cell:,}" if isinstance(cell, int) else f"{cell:.10g}"


def _plain(value: float) -> str:
    if value == 0:
        return "0"
    return f"{value:.0f}" if 999.9 < abs(value) < 1e9 else f"{value:#.4g}"


def _with_sides(value: float, up: float | None, down: float | None) -> str:
    """Two digits of the smaller error, but at most four of the larger."""
    sizes = [error for error in (up, down) if error] or [abs(value) or 1.0]
    scale = max(min(sizes), max(sizes) / 100)
    digits = max(0, 1 - math.floor(math.log10(scale)))
    above, below = ("inf" if e is None else f"{e:.{digits}f}" for e in (up, down))
    return f"{value:z.{digits}f} +{above} / -{below}"


def _with_error(value: float, error: float, compact: bool) -> str:
    """Two digits of the error, at most seven of the value, and one power of ten for both."""
    magnitude = math.floor(math.log10(max(abs(value), error)))
    power = magnitude if not -4 < magnitude < 9 else 0
    value, error = value / 10.0**power, error / 10.0**power
    leading = int(f"{error:.1e}".split("e")[1])
    digits = max(0, min(1 - leading, 6 - magnitude + power))
    shown, suffix = f"{value:z.{digits}f}", f"e{power:+03d}" if power else ""
    if compact:
        return f"{shown}({error * 10**digits:.0f}){suffix}"
    pair = f"{shown} ± {error:.{digits}f}"
    return f"({pair}){suffix}" if power else pair
