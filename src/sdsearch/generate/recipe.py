"""A config with its signal points, which gives the complete input of every histogram."""

import itertools
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from sdsearch.errors import InputError
from sdsearch.generate.expressions import constant
from sdsearch.generate.fields import number_text
from sdsearch.generate.inputs import Input, InputKeys, Keys, kind_of, overridden
from sdsearch.generate.points import Point, signal_points
from sdsearch.generate.schema import Config, DataConfig, RegionConfig
from sdsearch.manifest import SIGNAL

COUNTING_EDGES, _COUNTING_COLUMN = (0.0, 1.0), "0.5"
"""A region of events that has no edges is one bin, into which every selected event falls."""
_PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
_MASS = re.compile(r"(?<![\w.])M(?![\w.])")
_PLAIN = re.compile(r"\s*(?P<left>[^<>=!]*?)\s*($|[<>=!]=?[-+*\d.eEM\s]+$)")
"""A lone term, or one compared with a formula. An M that is that whole term names a column."""


def place(key: str, region: str, point: Point) -> str:
    """The part of the config that a message is about."""
    return f"{key}, in region {region}{point.where}"


@contextmanager
def blaming(subject: str) -> Iterator[None]:
    """Put the subject in front of any error."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{subject}: {error}") from error


class Placeholders:
    """Fills in texts for one signal point, and notices whether any of them depends on it."""

    def __init__(self, point: Point, **fixed: str) -> None:
        self.point, self.fixed = point, fixed
        self.used_point = False
        self.doubtful_mass: str | None = None

    def text(self, text: str, bracketed: bool = False) -> str:
        """Braces round any other word stay, as in a histogram named m_{ll}."""

        def fill(match: re.Match[str]) -> str:
            if match[1] in self.fixed:
                word = self.fixed[match[1]]
                return self.text(word) if match[1] == "sample" else word  # It may hold others.
            value = self.point.placeholders.get(match[1])
            self.used_point |= value is not None or match[1] == "mass"
            if value is None:
                return match[0]
            return f"({value})" if bracketed and value.startswith("-") else value

        return _PLACEHOLDER.sub(fill, text) if "{" in text else text

    def expression(self, text: str) -> str:
        text = self.text(text, bracketed=True)
        if self.point.mass is None or "M" not in text:
            return text
        plain = _PLAIN.match(text)
        start = plain.end("left") if plain and plain["left"] in ("M", "abs(M)") else 0
        if _MASS.search(text[start : plain.end("left") if plain else None]):
            self.doubtful_mass = text
        rest, count = _MASS.subn(f"({number_text(self.point.mass)})", text[start:])
        self.used_point |= count > 0
        return text[:start] + rest

    def number(self, formula: float | str) -> float:
        if not isinstance(formula, str):
            return formula
        mass = self.point.mass
        if _MASS.search(formula):
            self.used_point = True
            if mass is None:
                raise InputError(f"{formula!r} depends on the mass. List masses at the top.")
        return constant(self.text(formula, bracketed=True), mass)


@dataclass(frozen=True, eq=False)
class InputChange:
    """The keys in which one variation of a systematic differs from the nominal input."""

    systematic: str
    keys: InputKeys


class Recipe:
    """A checked config with its signal points. The process None stands for the data."""

    def __init__(self, config: Config, base: Path) -> None:
        self.config, self.base = config, base
        self.points = signal_points(config, base)
        self._fixed_inputs: dict[tuple[Any, ...], Input] = {}
        self._varying_inputs: dict[tuple[Any, ...], Input] = {}
        self.changes = cache(self._find_changes)
        self.is_counting = cache(self._is_counting)

    def _find_changes(self, process: str, region: str) -> dict[str, list[InputChange | float]]:
        """By systematic, the variations of a process in a region. A float is a relative change."""
        return {
            name: [InputChange(name, c) if isinstance(c, InputKeys) else c for c in effect.changes]
            for name, systematic in self.config.systematics.items()
            for effect in systematic.effects_on(process, region)
        }

    def input_changes(self, process: str, region: str) -> list[InputChange]:
        """Those of the variations that have inputs of their own."""
        changes = itertools.chain(*self.changes(process, region).values())
        return [change for change in changes if isinstance(change, InputChange)]

    def input(
        self, process: str | None, region: str, point: Point, change: InputChange | None = None
    ) -> Input:
        key = (process, region, change)
        if found := self._fixed_inputs.get(key) or self._varying_inputs.get((*key, point)):
            return found
        owner = self._owner(process)
        sample = (owner.sample or process or "data").replace("{sample}", process or "data")
        systematic = change.systematic if change else ""
        fill = Placeholders(point, region=region, sample=sample, systematic=systematic)
        found = self._filled(self.keys(process, region, change), region, fill)
        scales = self.config.signal.scale_by_mass if self.config.signal else {}
        if process == SIGNAL and scales:
            found = found._replace(scale=found.scale * scales[point.mass or 0.0])
        if fill.used_point or (process == SIGNAL and scales):
            self._varying_inputs[*key, point] = found
        else:
            self._fixed_inputs[key] = found
        return found

    def varies(self, process: str | None, region: str, change: InputChange | None = None) -> bool:
        """Whether an input depends on the signal point."""
        self.input(process, region, self.points[0], change)
        return (process, region, change) not in self._fixed_inputs

    def keys(self, process: str | None, region: str, change: InputChange | None = None) -> Keys:
        """The input keys of the defaults, the process, its region and the change.

        Later ones win.
        """
        owner = self._owner(process)
        keys = {} if process is None else self.config.defaults.given()
        for table in (owner, owner.per_region.get(region), change.keys if change else None):
            if table is not None:
                keys = overridden(keys, _with_nominal(table.given(), keys))
        return keys

    def _owner(self, process: str | None) -> DataConfig:
        owner = self.config.data if process is None else self.config.processes[process]
        assert owner is not None
        return owner

    def _is_counting(self, name: str) -> bool:
        """Whether a region only counts the events that pass its cuts."""
        region = self.config.regions[name]
        kinds = {kind_of(self.keys(process, name)) for process in self.config.processes_in(name)}
        return kinds == {"events"} and not (region.edges or region.edges_from_mass or region.axes)

    def _filled(self, keys: Keys, region: str, fill: Placeholders) -> Input:
        found = Input(kind_of(keys), fill.number(keys.get("scale", 1.0)))
        if shape := keys.get("shape"):
            numbers = {name: fill.number(value) for name, value in shape.parameters().items()}
            return found._replace(
                shape=shape.model_copy(update=numbers),
                expected=keys.get("expected", 0.0),
                events=keys.get("events", InputKeys.model_fields["events"].default),
            )
        found = found._replace(files=tuple(map(fill.text, keys.get("file", ()))))
        if name := keys.get("histogram"):
            return found._replace(histogram=fill.text(name), event_weight=keys.get("event_weight"))
        renamed = {old: fill.text(new) for old, new in keys.get("replace", {}).items()}

        def expressions(*texts: str) -> tuple[str, ...]:
            return tuple(_renamed(fill.expression(text), renamed) for text in texts)

        table = self.config.regions[region]
        columns = [_COUNTING_COLUMN] if self.is_counting(region) else self._columns(keys, table)
        return found._replace(
            tree=fill.text(keys.get("tree", "")) or None,
            decimal=keys.get("decimal"),
            columns=expressions(*columns),
            weights=expressions(*keys.get("weight", ())),
            cuts=expressions(*keys.get("cuts", ()), *table.cuts),
            doubtful_mass=fill.doubtful_mass,
        )

    def _columns(self, keys: Keys, region: RegionConfig) -> list[str]:
        if not region.axes:
            column = region.column or self.config.observable.column or ""
            return [keys.get("column", column).replace("{nominal}", column)]
        if "column" in keys:
            raise InputError("column cannot stand for several axes. Use replace = { old = 'new' }.")
        return [axis.column or "" for axis in region.axes]


def _with_nominal(changes: Keys, nominal: Keys) -> Keys:
    """{nominal} stands for the value that a key would have had without the change."""
    filled = dict(changes)
    for key in ("histogram", "tree", "column"):
        if key in changes and key in nominal:
            filled[key] = changes[key].replace("{nominal}", nominal[key])
    if isinstance(changes.get("scale"), str):
        filled["scale"] = changes["scale"].replace("{nominal}", f"({nominal.get('scale', 1)})")
    for key, joint in (("weight", " * "), ("cuts", " and ")):
        if any("{nominal}" in text for text in changes.get(key, ())):
            whole = joint.join(f"({text})" for text in nominal.get(key, ())) or "1"
            filled[key] = tuple(text.replace("{nominal}", f"({whole})") for text in changes[key])
    return filled


def _renamed(expression: str, columns: dict[str, str]) -> str:
    if not columns:
        return expression
    names = "|".join(map(re.escape, sorted(columns, key=len, reverse=True)))

    def new(match: re.Match[str]) -> str:
        text = columns[match[0]]
        return text if text.isidentifier() else f"({text})"

    return re.sub(rf"(?<![\w.])(?:{names})(?![\w.])", new, expression)
