"""The kinds of value in a config: numbers, formulae, percentages, names, labels and colours."""

import re
import sys
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    StrictFloat,
    model_validator,
)

from sdsearch.manifest import mathtext_fault
from sdsearch.spelling import suggest


class ConfigTable(BaseModel):
    """A TOML table. An unknown key is refused as a typo."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _suggest_keys(cls, content: Any) -> Any:
        """A suggestion takes the place of an unknown key's value, and so comes with its error."""
        if not isinstance(content, dict):
            return content
        keys = [field.alias or name for name, field in cls.model_fields.items()]
        absent = [key for key in keys if key not in content]
        return {key: content[key] if key in keys else suggest(key, absent) for key in content}


def number_text(number: float) -> str:
    """1000 for 1000.0, as in file and histogram names."""
    return f"{number:.12g}"


def sentence(text: str) -> str:
    """With a full stop, unless it has its own end."""
    return text if text.endswith((".", "?")) else f"{text}."


def _formula(value: Any) -> float | str:
    if isinstance(value, str):
        return value
    if type(value) in (int, float) and abs(value) <= sys.float_info.max:
        return float(value)
    raise ValueError(
        f'cannot use {value!r:.60}. Write a finite number, or a formula such as "M - 100"'
    )


def percentage(value: Any) -> float:
    """The fraction that a text such as "+20%" stands for."""
    text = value.replace("−", "-").strip() if isinstance(value, str) else ""
    try:
        number = float(re.findall(r"^(.*)%$", text)[0])
    except (IndexError, ValueError):
        raise ValueError(
            f'cannot use {value!r:.60}. Write a percentage in quotes, such as "+20%"'
        ) from None
    if not -100 < number <= 1e6:
        raise ValueError(f"{value} is out of range. A change must be above -100% and finite")
    return number / 100


def _name(value: str) -> str:
    if not value.strip() or "/" in value or not value.isprintable():
        raise ValueError("a name has printable characters and no slash. Rename it")
    return value


def _label(value: str) -> str:
    if not value.isprintable():
        raise ValueError(
            "it holds a control character. Put text with a backslash in 'single quotes'"
        )
    if mathtext_fault(value):
        raise ValueError(
            f"Matplotlib cannot draw {value!r:.60}. Correct the mathtext between the dollars, "
            "or write \\$ for a dollar"
        )
    return value


def _colour(value: str) -> str:
    from matplotlib.colors import is_color_like

    if not is_color_like(value):
        raise ValueError(f'{value!r:.60} is no colour. Write one such as "#3f90da" or "gold"')
    return value


def listed(value: Any) -> Any:
    """One item stands for the list that holds it."""
    return [value] if isinstance(value, str | dict) else value


Positive = Annotated[StrictFloat, Field(gt=0)]
NumberOrFormula = Annotated[float | str, PlainValidator(_formula)]
"""A number, or a text that gives one for each signal point."""
Percentage = Annotated[float, PlainValidator(percentage)]
Name = Annotated[str, AfterValidator(_name)]
Label = Annotated[str, AfterValidator(_label)]
Colour = Annotated[str, AfterValidator(_colour)]
Texts = Annotated[tuple[str, ...], BeforeValidator(listed)]
