"""Choosing the measurement, and checking its parameter settings."""

import math
from typing import Any

from sdsearch.formats.problems import Findings
from sdsearch.formats.workspace import schema
from sdsearch.formats.workspace.marks import marks_of
from sdsearch.formats.workspace.modifiers import Modifiers
from sdsearch.formats.workspace.reading import MODIFIER_TYPES
from sdsearch.formats.workspace.spec import Spec, name_of, names_in
from sdsearch.spelling import Typos, counted, listing, nearest, suggest

_CONSTRAINT_KEYS = {
    "histosys": ("auxdata",),
    "normsys": ("auxdata",),
    "lumi": ("auxdata", "sigmas"),
    "staterror": ("auxdata", "sigmas"),
    "shapesys": ("auxdata", "factors"),
}
_MOST_SEARCHES = 20
"""A search for a loosely similar name compares with every modifier, so only so many are made."""
_LUMI = (
    '{"name": "lumi", "auxdata": [1.0], "sigmas": [0.02], "inits": [1.0], "bounds": [[0.9, 1.1]]}'
)


def index_of(name: str | None, measurements: list[Any]) -> int | None:
    """Which measurement a name selects. It may leave out the `Marks`."""
    if name is None:
        return 0
    names = [name_of(part) or "" for part in measurements]
    if name not in names:
        names = [marks_of(each).base for each in names]
    return names.index(name) if name in names else None


def choose_measurement(raw: list[Any], name: str | None, findings: Findings) -> Spec | None:
    """The named measurement, or the first. The others play no part, and are not checked."""
    if not raw:
        return None
    known = names_in(raw)
    findings.refuse_repeats("", "measurements", known)
    if (index := index_of(name, raw)) is None:
        findings.problem("", f"there is no measurement {name!r}. {suggest(name or '', known)}")
        return None
    if name is None and len(raw) > 1:
        findings.notes.append(
            f"Using {name_of(raw[0])!r}, the first of {len(raw)} measurements. See --measurement."
        )
    place, part = list(schema.placed(raw, "measurement"))[index]
    chosen: Spec | None = schema.MEASUREMENT.check(part, place, findings)
    return chosen


def check_settings(measurement: Spec, modifiers: Modifiers, findings: Findings) -> list[Spec]:
    """The readable settings. Those of a parameter that no sample has can do no harm."""
    place, raw = f"measurement {measurement['name']!r}", measurement["config"]["parameters"]
    names = names_in(raw)
    findings.refuse_repeats(place, "parameter settings", names)
    entries = []
    for where, part in schema.placed(raw, "parameter", place):
        name = name_of(part)
        if name is not None and name not in modifiers.types:
            entries.append(schema.SETTINGS.accept(part) or {"name": name})
        elif entry := schema.SETTINGS.check(part, where, findings):
            entries.append(entry)
            if size := modifiers.sizes.get(entry["name"]):
                for fault in _faults(entry, modifiers.types[entry["name"]], size):
                    findings.problem(where, fault)
    if modifiers.types.get("lumi") == "lumi":
        given: Spec = next((part for part in raw if name_of(part) == "lumi"), {})
        if missing := [key for key in ("auxdata", "sigmas", "inits", "bounds") if key not in given]:
            findings.problem(
                place,
                f"the lumi modifier has no defaults, and lacks {listing(missing)}. "
                f'"parameters" needs an entry such as {_LUMI}.',
            )
    findings.note_first(_likely_typos(names, measurement["config"]["poi"], modifiers))
    return entries


def _faults(entry: Spec, kind: str, size: int) -> list[str]:
    allowed = ("inits", "bounds", *_CONSTRAINT_KEYS.get(kind, ()))
    faults = []
    for key, values in entry.items():
        if key in ("name", "fixed"):
            continue
        if key not in allowed:
            faults.append(
                f"a {kind} takes no {key!r}, only {listing([*allowed, 'fixed'])}. Delete it."
            )
        elif len(values) != size:
            faults.append(
                f"{key!r} has {counted(len(values), 'value')} but the parameter has "
                f"{counted(size, 'component')}. Give one for each."
            )
    if faults:
        return faults
    inits = entry.get("inits", [MODIFIER_TYPES[kind].start] * size)
    bounds = entry.get("bounds", [MODIFIER_TYPES[kind].bounds] * size)
    for index, (init, (lower, upper)) in enumerate(zip(inits, bounds, strict=True)):
        shown = f"[{lower:g}, {upper:g}]" + f" of component {index}" * (size > 1)
        if math.isnan(lower) or math.isnan(upper):
            return [f"the bounds {shown} are not numbers. Write [lower, upper]."]
        if lower > upper:
            return [f"the bounds {shown} are reversed. Write [lower, upper]."]
        if lower == upper and "inits" not in entry and math.isfinite(lower):
            init = lower  # Equal bounds hold the parameter there.
        if not lower <= init <= upper:
            return [
                f"the initial value {init:g} is outside the bounds {shown}. "
                'Set "inits" and "bounds" so that it is inside.'
            ]
        if kind == "shapesys" and (lower < 0 or init <= 0):
            return ['a shapesys scales a Poisson mean. Keep its "inits" and "bounds" positive.']
    if kind == "shapesys" and min(entry.get("auxdata", [0])) < 0:
        return ["the auxdata of a shapesys are counts. Make them 0 or more."]
    return []


def _likely_typos(names: list[str], poi: str, modifiers: Modifiers) -> list[str]:
    """Published files keep the settings of pruned parameters, so only a near match gets a note."""
    absent = [name for name in names if name not in modifiers.types and name not in (poi, "lumi")]
    unset = dict.fromkeys(sorted(modifiers.types.keys() - names))
    typos, notes = Typos(unset if absent else ()), []
    for index, name in enumerate(absent):
        bare = name.removeprefix("alpha_").removeprefix("gamma_")  # ROOT adds these prefixes.
        meant = bare if bare in unset else typos.meant(name)
        if meant := meant or nearest(name, unset if index < _MOST_SEARCHES else (), 0.8):
            notes.append(
                f"The settings for {name!r} have no effect, as no modifier has that name. "
                f"If they are meant for {meant!r}, rename them."
            )
    return notes
