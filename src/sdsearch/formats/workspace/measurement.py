"""Choosing the measurement and its POI, and checking its parameter settings."""

import math
from typing import Any

from sdsearch.formats.problems import Findings, counted
from sdsearch.formats.workspace import schema
from sdsearch.formats.workspace.parameters import Parameters
from sdsearch.formats.workspace.reading import MODIFIER_TYPES, Spec
from sdsearch.spelling import Slips, listing, nearest, suggest

_CONSTRAINT_KEYS = {
    "histosys": ("auxdata",),
    "normsys": ("auxdata",),
    "lumi": ("auxdata", "sigmas"),
    "staterror": ("auxdata", "sigmas"),
    "shapesys": ("auxdata", "factors"),
}
_LUMI = (
    '{"name": "lumi", "auxdata": [1.0], "sigmas": [0.02], "inits": [1.0], "bounds": [[0.9, 1.1]]}'
)


def choose_measurement(raw: list[Any], name: str | None, findings: Findings) -> Spec | None:
    """The named measurement, or the first, without its unreadable settings."""
    if not raw:
        return None
    names = [schema.name_of(part) for part in raw]
    known = [name for name in names if name is not None]
    findings.refuse_repeats("", "measurements", known)
    checked = []
    for place, part in schema.placed(raw, "measurement"):
        checked.append(measurement := schema.MEASUREMENT.check(part, place, findings))
        if measurement:
            entries = schema.placed(measurement["config"]["parameters"], "parameter", place)
            measurement["config"]["parameters"] = [
                schema.SETTINGS.check(entry, where, findings) or _name_only(entry)
                for where, entry in entries
            ]
    if name is not None and name not in known:
        findings.problem("", f"there is no measurement {name!r}. {suggest(name, known)}")
        return None
    if name is None and len(raw) > 1:
        findings.notes.append(
            f"Using {names[0]!r}, the first of {len(raw)} measurements. See --measurement."
        )
    chosen: Spec | None = checked[0 if name is None else names.index(name)]
    return chosen


def _name_only(entry: Any) -> Spec:
    return {"name": schema.name_of(entry) or "", "unreadable": True}


def check_settings(measurement: Spec, parameters: Parameters, findings: Findings) -> list[Spec]:
    """Returns the sound settings of parameters that exist."""
    place, entries = f"measurement {measurement['name']!r}", measurement["config"]["parameters"]
    findings.refuse_repeats(place, "parameter settings", (entry["name"] for entry in entries))
    settings = {entry["name"]: entry for entry in entries}
    if parameters.types.get("lumi") == "lumi" and "unreadable" not in settings.get("lumi", {}):
        needed = ("auxdata", "sigmas", "inits", "bounds")
        if missing := [key for key in needed if key not in settings.get("lumi", {})]:
            findings.problem(
                place,
                f"the lumi modifier has no defaults, and lacks {listing(missing)}. "
                f'"parameters" needs an entry such as {_LUMI}.',
            )
    sound = []
    for name, entry in settings.items():
        if name in parameters.sizes and "unreadable" not in entry:
            faults = _faults(entry, parameters.types[name], parameters.sizes[name])
            for fault in faults:
                findings.problem(f"{place}, parameter {name!r}", fault)
            sound += [] if faults else [entry]
    _check_absent(settings, measurement, parameters, findings)
    return sound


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
    bounds = entry.get("bounds", [(MODIFIER_TYPES[kind].lowest, math.inf)] * size)
    for index, (init, (lower, upper)) in enumerate(zip(inits, bounds, strict=True)):
        shown = f"[{lower:g}, {upper:g}]" + f" of component {index}" * (size > 1)
        if lower > upper:
            return [f"the bounds {shown} are reversed. Write [lower, upper]."]
        if lower == upper and not entry.get("fixed"):
            return [f'the bounds {shown} leave no room. Widen them, or hold it with "fixed": true.']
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


def _check_absent(
    settings: dict[str, Spec], measurement: Spec, parameters: Parameters, findings: Findings
) -> None:
    """Published files keep settings of pruned parameters, so only likely slips are refused."""
    expected = (measurement["config"]["poi"], "lumi", "")
    absent = [name for name in settings if name not in parameters.types and name not in expected]
    if not absent:
        return
    unset = dict.fromkeys(name for name in parameters.types if name not in settings)
    slips, notes = Slips(unset), []
    for index, name in enumerate(absent):
        bare = name.removeprefix("alpha_").removeprefix("gamma_")
        if bare not in unset and (meant := slips.meant(name)):
            findings.problem(
                f"measurement {measurement['name']!r}, parameter {name!r}",
                f"no modifier has this name. Did you mean {meant!r}? Rename or delete the entry.",
            )
        elif meant := bare if bare in unset else nearest(name, unset if index < 20 else (), 0.8):
            notes.append(
                f"The settings for {name!r} have no effect, as no modifier has that name. "
                f"If they are meant for {meant!r}, rename them."
            )
    findings.note_first(notes)


def choose_poi(
    measurement: Spec, poi: str | None, types: dict[str, str], needed: bool, findings: Findings
) -> str:
    """The POI, which is freed if it was fixed; "" if there is none that can be used."""
    config = measurement["config"]
    name: str = config["poi"] if poi is None else poi
    kind = types.get(name) if name else None
    if kind == "normfactor":
        for entry in config["parameters"]:
            if entry["name"] == name and entry.get("fixed"):
                entry["fixed"] = False
                findings.notes.append(f"The POI {name!r} is marked fixed; it was freed.")
        return name
    factors = [factor for factor, its in types.items() if its == "normfactor"]
    meant = Slips(factors).meant(name) if kind is None else None
    fault = f"is a {kind}, and a limit needs a normfactor" if kind else "is on no sample"
    if meant:
        remedy = f"Did you mean {meant!r}? Correct the file, or pass --poi {meant!r}."
    elif poi is not None:
        remedy = f"--poi takes the name of a normfactor. {suggest(name, factors)}"
    else:
        remedy = "If the workspace is background-only, add a signal with --patchset or -p"
        remedy += f"; or name a normfactor with --poi: {listing(factors)}." if factors else "."
    if needed or meant or poi is not None or kind in ("shapefactor", "shapesys", "staterror"):
        findings.problem(
            f"measurement {measurement['name']!r}", f"the POI {name!r} {fault}. {remedy}"
        )
    else:
        findings.notes.append(
            f"No limit can be set as it stands: the POI {name!r} {fault}. {remedy}"
        )
    return ""
