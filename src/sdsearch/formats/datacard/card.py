"""What a datacard says, before any histogram is read."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from sdsearch.formats.problems import Findings


class LineError(Exception):
    """A fault of one line. `reported` turns it into one of the card's problems."""


@contextmanager
def reported(findings: Findings) -> Iterator[None]:
    try:
        yield
    except LineError as error:
        line, message = error.args
        if f"line {line.number}: {message}" not in findings.problems:
            findings.problem(f"line {line.number}", message)


class Line(NamedTuple):
    number: int
    words: list[str]

    def error(self, message: str) -> LineError:
        return LineError(self, message)

    def value(self, word: str, what: str, secret: bool = False) -> float:
        """A `secret` word is left out of the message."""
        try:
            value = float(word)
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            shown = "not a number" if secret else repr(word[:40])
            raise self.error(f"{what} is {shown}. Write a number, such as 1.05.")
        return value

    def expect(self, least: int, most: int, form: str) -> None:
        if not least <= len(self.words) <= most:
            raise self.error(f"it has {len(self.words)} words. Write it as: {form}")


class CardColumn(NamedTuple):
    channel: str
    process: str

    def __str__(self) -> str:
        return f"process {self.process!r} in channel {self.channel!r}"


Entry = float | tuple[float, float]
"""One column of a systematic's line: a number, or kappa at -1 and at +1."""
Range = tuple[float, float]


@dataclass(eq=False)
class Nuisance:
    """A line with an entry for each column. Lines with one name share a parameter."""

    line: Line
    name: str
    type: str
    entries: dict[CardColumn, Entry] = field(default_factory=dict)
    """Columns with a dash or a zero are left out."""
    events: int = 0
    """The N of a gmN."""
    old_names: dict[CardColumn, str] = field(default_factory=dict)
    """After a renaming, the name that the histograms still have."""

    @property
    def is_shape(self) -> bool:
        return self.type.startswith("shape")


@dataclass
class Measured:
    """A `param` line."""

    line: Line
    name: str
    mean: float
    below: float
    above: float
    range: Range | None


@dataclass
class Free:
    """An `extArg`, or a `rateParam` with a value."""

    line: Line = field(compare=False)
    name: str
    start: float
    range: Range | None
    constant: bool = False


@dataclass
class Derived:
    """A `rateParam` with a formula."""

    line: Line = field(compare=False)
    name: str
    formula: str
    arguments: list[str]


class McStatistics(NamedTuple):
    """An `autoMCStats` line."""

    line: Line
    threshold: float
    with_signal: bool
    splits_normalisation: bool
    """True in mode 1. In mode 2 the varied histograms are morphed as they are."""


@dataclass
class Card:
    rates: dict[CardColumn, float]
    rate_line: Line
    signals: set[str]
    channels: list[str]
    observed: dict[str, float] | None
    observation_line: Line
    shapes: dict[CardColumn, Line]
    """The channel or process may be "*"."""
    systematics: list[Nuisance] = field(default_factory=list)
    measured: list[Measured] = field(default_factory=list)
    external: list[Free] = field(default_factory=list)
    rate_parameters: dict[CardColumn, list[Free | Derived]] = field(default_factory=dict)
    mc_statistics: dict[str, McStatistics] = field(default_factory=dict)
    groups: dict[str, dict[str, Line]] = field(default_factory=dict)
    """The line that names each member."""
    flat: dict[str, Line] = field(default_factory=dict)
    frozen: set[str] = field(default_factory=set)

    @property
    def unconstrained(self) -> list[Free | Derived]:
        """In the order in which Combine defines them. A name's first definition holds."""
        listed = [each for own in self.rate_parameters.values() for each in own]
        return [*self.external, *sorted(listed, key=lambda each: isinstance(each, Derived))]
