"""The small languages of the config: formulae in the mass, percentages, cuts and names."""

import math
import operator
import re
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
COMPARISONS = {
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
}


class Table(BaseModel):
    """A table of the config. Unknown keys are slips."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Linear(NamedTuple):
    """slope * M + offset, where M is the signal mass."""

    slope: float
    offset: float

    def at(self, mass: float | None) -> float:
        if not self.slope:
            return self.offset
        return float(f"{self.slope * (mass or 0.0) + self.offset:.12g}")


class Cut(NamedTuple):
    column: str
    absolute: bool
    comparison: str
    value: Linear


def mass_text(mass: float) -> str:
    """1000 for 1000.0, as in file and histogram names."""
    return f"{mass:.12g}"


def _linear(value: Any) -> Linear:
    found = None
    if isinstance(value, int | float) and not isinstance(value, bool):
        found = Linear(0.0, float(value) if abs(value) < 1e300 else math.inf)
    elif isinstance(value, str) and len(value) < 100:
        text = re.sub(r"\s*([-+*])\s*", r"\1", value.strip().replace("−", "-"))
        if re.fullmatch(f"[+-]?{_NUMBER}", text):
            found = Linear(0.0, float(text))
        elif match := re.fullmatch(rf"(?:([+-]?{_NUMBER})\*)?M([+-]{_NUMBER})?", text):
            found = Linear(float(match[1] or 1), float(match[2] or 0))
    if found is None or not all(map(math.isfinite, found)):
        raise ValueError(
            f'cannot use {value!r:.60}. Write a finite number, or a formula such as "M - 100" '
            'or "0.05 * M"'
        )
    return found


def percentage(value: Any) -> float:
    """The fraction that a text such as "+20%" stands for."""
    text = value.replace("−", "-").strip() if isinstance(value, str) and len(value) < 100 else ""
    match = re.fullmatch(rf"([+-]?{_NUMBER})\s*%", text)
    if not match:
        raise ValueError(f'cannot use {value!r:.60}. Write a percentage in quotes, such as "+20%"')
    if not -100 < float(match[1]) <= 1e6:
        raise ValueError(f"{value} is out of range. A change must be above -100% and finite")
    return float(match[1]) / 100


def _cut(value: Any) -> Cut:
    text = value.strip() if isinstance(value, str) and len(value) < 500 else ""
    match = re.fullmatch(r"([^<>=!&|]+)(<=|>=|==|!=|<|>)([^<>=!&|]+)", text)
    if not match:
        raise ValueError(
            f'cannot use {value!r:.60}. Write one comparison per item, as in ["njet >= 2", '
            '"abs(eta) < 2.5"]'
        )
    inner = re.fullmatch(r"abs\((.+)\)", column := match[1].strip())
    return Cut(inner[1].strip() if inner else column, bool(inner), match[2], _linear(match[3]))


def _name(value: str) -> str:
    if not value.strip() or "/" in value or not value.isprintable() or len(value) > 100:
        raise ValueError("a name has 1 to 100 printable characters and no slash. Rename it")
    return value


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


Number = Annotated[float, Field(strict=True)]
Formula = Annotated[Linear, PlainValidator(_linear)]
Percentage = Annotated[float, PlainValidator(percentage)]
Cuts = Annotated[tuple[Annotated[Cut, PlainValidator(_cut)], ...], BeforeValidator(_listed)]
Name = Annotated[str, AfterValidator(_name)]
Names = Annotated[tuple[str, ...], BeforeValidator(_listed)]
"""A list of names, or one name."""
