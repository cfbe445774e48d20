"""From limits on the POI to limits on a cross section, and the masses that they exclude."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, ConfigDict, Field, StrictFloat, ValidationError, field_validator

from sdsearch.arrays import Floats
from sdsearch.errors import InputError, UsageError, refuse_if
from sdsearch.manifest import FEMTOBARNS, CrossSectionUnit
from sdsearch.present.series import (
    UpperLimit,
    along,
    coordinates,
    gathered,
    six_limits,
    spans,
    values,
)
from sdsearch.results.base import Result
from sdsearch.versioned import read_toml, refuse_newer

FORMAT_VERSION = 1

_Positive = Annotated[float, Field(strict=True, gt=0)]
_Fraction = Annotated[float, Field(strict=True, gt=0, le=1)]
_Relative = Annotated[float, Field(strict=True, ge=0, lt=1)]


class CrossSections(BaseModel):
    """What turns a limit in events into one on a cross section. Rows are (mass, value)."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    format_version: Literal[1] = 1
    luminosity: _Positive | None = None
    """In inverse femtobarns, whatever `unit` is."""
    efficiency: list[tuple[StrictFloat, _Fraction]] | _Fraction | None = None
    """The fraction of the produced events that a result's signal yield counts."""
    unit: CrossSectionUnit = "fb"
    theory: list[tuple[StrictFloat, _Positive]] | None = None
    theory_uncertainty: list[tuple[StrictFloat, _Relative]] | _Relative | None = None
    theory_label: str = "Theory"
    coordinate: str | None = None
    """On a grid, the coordinate that is the mass of the rows. The default is the first."""

    @field_validator("efficiency", "theory", "theory_uncertainty")
    @classmethod
    def _in_order(cls, rows: Any) -> Any:
        if not isinstance(rows, list):
            return rows
        if not rows or len(dict(rows)) < len(rows):
            raise ValueError("give at least one row, and each mass once")
        return sorted(rows)

    def model_post_init(self, context: Any) -> None:
        if self.luminosity is None and (self.theory is None or self.efficiency is not None):
            raise ValueError("the luminosity is missing")
        if self.luminosity and self.theory and self.efficiency is None:
            raise ValueError(
                "comparing with theory needs the efficiency; it is 1 if the signal yield counts "
                "events before any selection"
            )

    @property
    def quantity(self) -> str:
        visible = self.luminosity and self.efficiency is None
        return "cross section × efficiency" if visible else "cross section"

    def theory_at(self, masses: ArrayLike) -> Floats:
        """Interpolated in the logarithm; NaN outside the rows."""
        return np.exp(_at([(m, np.log(value)) for m, value in self.theory or []], masses))

    def uncertainty_at(self, masses: ArrayLike) -> Floats:
        return _at(self.theory_uncertainty or 0.0, masses)

    def scales(self, results: Sequence[UpperLimit], label: str | None) -> list[float | None]:
        """Each result's cross section at POI = 1, or None where the inputs do not give it."""
        masses = values(results, label) if label else [np.nan] * len(results)
        if self.luminosity is None:
            scales = self.theory_at(masses)
        else:
            events = np.array([result.signal_yield or None for result in results], dtype=float)
            exposure = self.luminosity * FEMTOBARNS[self.unit]
            scales = events / (exposure * _at(self.efficiency or 1.0, masses))
        return [float(scale) if scale > 0 else None for scale in scales]


def mass_label(results: Sequence[Result], inputs: CrossSections) -> str | None:
    """The coordinate of a grid by which the rows of the inputs are looked up."""
    labels = [label for label in coordinates(results[0]) if spans(results[:1], [label])]
    if inputs.coordinate is not None and labels and inputs.coordinate not in labels:
        raise InputError(
            f"The cross sections are given against {inputs.coordinate!r}, and the results have "
            f"the coordinates {', '.join(labels)}. Set `coordinate` to one of those."
        )
    return inputs.coordinate if inputs.coordinate in labels else next(iter(labels), None)


def point_scales(results: Sequence[UpperLimit], inputs: CrossSections | None) -> list[float | None]:
    """Each point's cross section at POI = 1: from the inputs, or else as it was built."""
    if inputs is None:
        return [result.cross_section for result in results]
    return inputs.scales(results, mass_label(results, inputs))


def theory_errors(results: Sequence[Result], inputs: CrossSections | None) -> Floats:
    """The relative uncertainty of each point's theory cross section, or NaN."""
    if inputs and inputs.theory_uncertainty and (label := mass_label(results, inputs)):
        return inputs.uncertainty_at(values(results, label))
    return np.array([result.cross_section_uncertainty for result in results], dtype=float)


def as_built(results: Sequence[Result], label: str) -> CrossSections | None:
    """The theory curve of a scan over one coordinate, if its points were built with one."""
    points = list(zip(values(results, label), results, strict=True))
    if not all(result.cross_section for result in results):
        return None
    theory = [(x, result.cross_section or 0.0) for x, result in points]
    errors = [(x, result.cross_section_uncertainty or 0.0) for x, result in points]
    is_known = 0 < max(error for _, error in errors) < 1
    return CrossSections(theory=theory, theory_uncertainty=errors if is_known else None)


def _at(rows: list[tuple[float, float]] | float, masses: ArrayLike) -> Floats:
    masses = np.asarray(masses, dtype=float)
    if not isinstance(rows, list):
        return np.full(masses.shape, rows)
    if not rows:
        return np.full(masses.shape, np.nan)
    x, y = np.array(rows).T
    return np.where((masses >= x[0]) & (masses <= x[-1]), np.interp(masses, x, y), np.nan)


def read_cross_sections(
    source: Path | str | CrossSections | None = None,
    luminosity: float | None = None,
    efficiency: float | None = None,
) -> CrossSections:
    """From a TOML file, from the arguments, or from both, in which case the arguments win."""
    if isinstance(source, CrossSections | None):
        path, content = None, dict(source or {})
    else:
        refuse_if(not isinstance(source, str | Path), "--cross-sections takes a TOML file.")
        path, content = source, _parsed(Path(source))
    given = {"luminosity": luminosity, "efficiency": efficiency}
    content |= {key: value for key, value in given.items() if value is not None}
    try:
        return CrossSections(**content)
    except ValidationError as error:
        problem = _problem(error)
    if path is None:
        raise UsageError(f"Cannot give cross sections: {problem}.")
    raise InputError(f"{path}: {problem}.")


def _parsed(path: Path) -> dict[str, Any]:
    content = read_toml(path)
    refuse_newer(path, content, FORMAT_VERSION)
    if "theory" in content and "unit" not in content:
        raise InputError(f'{path}: the theory has no unit. Add unit = "fb" or unit = "pb".')
    return content


def _problem(error: ValidationError) -> str:
    """A value that may be a number or rows fails as both: report the one that it resembles."""
    first = min(error.errors(), key=lambda e: e["type"] == "list_type")
    message, place = first["msg"].removeprefix("Value error, "), first["loc"]
    if first["type"] == "extra_forbidden":
        message = f"unknown key; the keys are {', '.join(CrossSections.model_fields)}"
    elif first["type"] in ("too_long", "missing", "tuple_type"):
        message = "write each row as [mass, value], with decimal points"
    elif first["type"].startswith("less_than"):
        message = f"write {first['input']} as a fraction, not in per cent"
    rows = [f"row {part + 1}" for part in place if isinstance(part, int)]
    return f"{', '.join([str(place[0]), *rows[:1]])}: {message}" if place else message


@dataclass(frozen=True)
class MassRange:
    """An end that is not a crossing is only where the scan or the theory curve stops."""

    low: float
    high: float
    low_is_crossing: bool
    high_is_crossing: bool


def limit_curves(results: Sequence[UpperLimit], scales: Sequence[float | None]) -> Floats:
    """Six rows, observed and then expected, with NaN for what is unknown."""
    limits = np.array([six_limits(result) for result in results], dtype=float)
    return limits.T * np.array(scales, dtype=float)


def excluded_masses(
    results: Iterable[UpperLimit], cross_sections: CrossSections, label: str | None = None
) -> list[list[MassRange] | None]:
    """Where the observed limit, then each expected one, is below the theory. None if unknown."""
    label, masses, ordered = along(gathered(results), label)
    knots = np.union1d(masses, [mass for mass, _ in cross_sections.theory or []])
    theory = np.log(cross_sections.theory_at(knots))
    found = []
    for curve in limit_curves(ordered, cross_sections.scales(ordered, label)):
        excess = _at(list(zip(masses, np.log(curve), strict=True)), knots) - theory
        found.append(None if np.isnan(excess).all() else _negative_ranges(knots, excess))
    return found


def _negative_ranges(x: Floats, y: Floats) -> list[MassRange]:
    x, y = np.pad(x, 1), np.pad(y, 1, constant_values=np.nan)

    def end(inside: int, outside: int) -> tuple[float, bool]:
        if np.isnan(y[outside]):
            return float(x[inside]), False
        share = y[inside] / (y[inside] - y[outside])
        return float(x[inside] + share * (x[outside] - x[inside])), True

    ranges = []
    for before, last in np.flatnonzero(np.diff(y < 0)).reshape(-1, 2):
        (low, low_crosses), (high, high_crosses) = end(before + 1, before), end(last, last + 1)
        ranges.append(MassRange(low, high, low_crosses, high_crosses))
    return ranges
