"""The signal points of a config: its masses, or the rows of its grid."""

import math
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from sdsearch.errors import InputError
from sdsearch.generate.fields import number_text, percentage, sentence
from sdsearch.generate.readers.csvfiles import read_rows
from sdsearch.generate.schema import MAX_POINTS, Config, GridConfig
from sdsearch.manifest import FEMTOBARNS
from sdsearch.spelling import nearest, suggest

CROSS_SECTION, UNCERTAINTY = "cross_section", "cross_section_uncertainty"
_RESERVED = ("region", "sample", "systematic", "nominal")
Row = dict[str, float | str]


@dataclass(frozen=True, eq=False)
class Point:
    name: str
    """The stem of its workspace's file, or the name of its patch."""
    mass: float | None = None
    """The value of M, which a grid of several coordinates does not have."""
    coordinates: dict[str, float] = field(default_factory=dict)
    placeholders: dict[str, str] = field(default_factory=dict)
    """What {mass}, and each column of the grid in braces, stand for."""
    cross_section: float | None = None
    """In femtobarns."""
    cross_section_uncertainty: float | None = None

    @property
    def where(self) -> str:
        """For messages."""
        if self.mass is not None:
            return f" at mass {number_text(self.mass)}"
        return f" at point {self.name}" if self.coordinates else ""


def signal_points(config: Config, base: Path) -> list[Point]:
    """One for each workspace or patch. A config with neither masses nor a grid has one."""
    if config.grid is None:
        texts = {mass: number_text(mass) for mass in config.masses}
        points = [Point(f"mass_{t}", mass, placeholders={"mass": t}) for mass, t in texts.items()]
        return points or [Point("workspace")]
    if config.masses or not config.signal:
        raise InputError("grid: it needs a [signal], and takes the place of masses. Correct that.")
    grid = config.grid
    if grid.file:
        numeric = [*grid.coordinates, CROSS_SECTION, UNCERTAINTY]
        lines = read_rows(base / grid.file, numeric, grid.decimal)
        rows = {f"{base / grid.file}, line {line}": row for line, row in lines.items()}
    else:
        rows = {f"grid.points[{number}]": row for number, row in enumerate(grid.points, 1)}
    if not 0 < len(rows) <= MAX_POINTS:
        raise InputError(f"grid: give 1 to {MAX_POINTS:,} points.")
    points = []
    for place, row in rows.items():
        try:
            _check_columns(grid, row, next(iter(rows.values())))
            points.append(_point(grid, row, config.is_patchset))
        except ValueError as error:
            raise InputError(f"{place}: {sentence(str(error))}") from None
    for keys in ([str(p.coordinates) for p in points], [p.name for p in points]):
        repeated, count = Counter(keys).most_common(1)[0]
        if count > 1:
            raise InputError(f"grid: the point {repeated} is listed twice. Remove or rename one.")
    return sorted(points, key=lambda point: list(point.coordinates.values()))


def _check_columns(grid: GridConfig, row: Row, first: Row) -> None:
    for name in [*grid.coordinates, *first]:
        if name not in row:
            raise ValueError(f"there is no column {name!r}. {suggest(name, row)}")
    for name in row:
        if name not in first or name in _RESERVED:
            raise ValueError(f"{name!r} is reserved, or is missing from the first point. Rename it")
    others = row.keys() - {*grid.coordinates, CROSS_SECTION, UNCERTAINTY}
    for name in (CROSS_SECTION, UNCERTAINTY):
        if name not in row and (typo := nearest(name, others, 0.8)):
            raise ValueError(
                f"the column {typo!r} would be ignored. Name it {name!r}, or less like it"
            )
    if grid.cross_section_unit and CROSS_SECTION not in row:
        raise ValueError(f"there is no column {CROSS_SECTION!r}. {suggest(CROSS_SECTION, others)}")
    if CROSS_SECTION in row and not grid.cross_section_unit:
        raise ValueError(
            'the cross section has no unit. Set grid.cross_section_unit = "fb" or "pb"'
        )


def _point(grid: GridConfig, row: Row, is_patch: bool) -> Point:
    coordinates = {name: float(number_text(_number(row, name))) for name in grid.coordinates}
    texts = {key: v if isinstance(v, str) else number_text(v) for key, v in row.items()}
    mass = None
    if len(coordinates) == 1:
        (mass,) = coordinates.values()
        texts.setdefault("mass", number_text(mass))
    name = "_".join(["signal" if is_patch else "mass", *map(number_text, coordinates.values())])
    if is_patch:
        name = texts.get("name") or name.translate(str.maketrans(".-", "pm", "+"))
        if not re.fullmatch(r"\w+", name, re.ASCII):
            raise ValueError(f"pyhf allows only letters, digits and _ in the name {name!r}")
    cross_section = None
    if grid.cross_section_unit:
        cross_section = _number(row, CROSS_SECTION) * FEMTOBARNS[grid.cross_section_unit]
        if cross_section <= 0:
            raise ValueError("the cross section is not positive. Correct it")
        cross_section = float(number_text(cross_section))
    return Point(name, mass, coordinates, texts, cross_section, _uncertainty(row))


def _number(row: Row, name: str) -> float:
    with suppress(ValueError):
        if math.isfinite(value := float(row[name])):
            return value
    raise ValueError(f"{name} is {row[name]!r:.40}. Write a finite number")


def _uncertainty(row: Row) -> float | None:
    if UNCERTAINTY not in row:
        return None
    value = row[UNCERTAINTY]
    fraction = percentage(value) if isinstance(value, str) else value
    if not 0 <= fraction < 1:
        raise ValueError(f"{UNCERTAINTY} is relative, and below 1. Write it as 0.12 or as 12%")
    return float(number_text(fraction))
