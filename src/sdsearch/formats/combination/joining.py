"""Writes the channels, observations and settings of several analyses as one pyhf workspace."""

from collections.abc import Sequence

from sdsearch.errors import InputError
from sdsearch.formats.combination.naming import LUMI, Part
from sdsearch.formats.workspace.spec import Spec, config_of, modifiers_in, new_workspace


def join(parts: Sequence[Part], specs: Sequence[Spec], poi: str, measurement: str) -> Spec:
    """Join `specs`, which has one workspace of each part: its background, or a signal point."""
    channels, observations = list[Spec](), list[Spec]()
    settings: dict[str, list[tuple[Part, Spec]]] = {}
    for part, spec in zip(parts, specs, strict=True):
        channels += [_channel(part, channel) for channel in spec["channels"]]
        observations += [o | {"name": part.channels[o["name"]]} for o in spec["observations"]]
        given = {entry["name"]: entry for entry in config_of(spec)["parameters"]}
        for name in dict.fromkeys(each["name"] for each in modifiers_in(spec["channels"])):
            entry = given.get(name, {})
            if name == LUMI and part.lumi_type != LUMI:
                entry = _converted_settings(part)
            settings.setdefault(part.parameters[name], []).append((part, entry))
    merged = [
        _poi_settings(name, entries) if name == poi else _shared_settings(name, entries)
        for name, entries in settings.items()
    ]
    stated = [entry for entry in merged if entry.keys() != {"name"}]
    return new_workspace(channels, observations, measurement, poi, stated)


def _channel(part: Part, channel: Spec) -> Spec:
    samples = [
        sample | {"modifiers": [_modifier(part, modifier) for modifier in sample["modifiers"]]}
        for sample in channel["samples"]
    ]
    return {"name": part.channels[channel["name"]], "samples": samples}


def _modifier(part: Part, modifier: Spec) -> Spec:
    name = part.parameters[modifier["name"]]
    if modifier["type"] == LUMI and part.lumi_type == "normfactor":
        return {"name": name, "type": "normfactor", "data": None}
    if modifier["type"] == LUMI and part.lumi_type == "normsys":
        (width,) = part.lumi["sigmas"]
        return {"name": name, "type": "normsys", "data": {"hi": 1 + width, "lo": 1 - width}}
    return modifier if name == modifier["name"] else modifier | {"name": name}


def _converted_settings(part: Part) -> Spec:
    """A lumi's settings for a fixed factor, or for a normsys with alpha = (lumi - 1) / width."""
    lumi = part.lumi
    if part.lumi_type == "normfactor":
        return {"inits": lumi["inits"], "fixed": True}
    (width,) = lumi["sigmas"]
    if width >= 1:
        raise InputError(f"{part.label}: the width of lumi is 100 % or more. Make it a normsys.")
    entry = {key: [(lumi[key][0] - 1) / width] for key in ("auxdata", "inits") if lumi[key] != [1]}
    bounds = [[(bound - 1) / width for bound in lumi["bounds"][0]]]
    return entry | {"bounds": bounds}


def _poi_settings(name: str, entries: list[tuple[Part, Spec]]) -> Spec:
    """The POI is free, with the widest of the bounds that the analyses give it."""
    bounds = [entry["bounds"][0] for _, entry in entries if "bounds" in entry]
    if not bounds or (len(bounds) < len(entries) and min(low for low, _ in bounds) >= 0):
        return {"name": name}
    low, high = min(low for low, _ in bounds), max(high for _, high in bounds)
    return {"name": name, "bounds": [[low, high]], "inits": [min(max(1, low), high)]}


def _shared_settings(name: str, entries: list[tuple[Part, Spec]]) -> Spec:
    """The settings of a shared parameter: one auxiliary datum, and the narrowest bounds."""
    (first, settings), *others = entries
    settings = settings | {"name": name}
    for part, entry in others:
        differing = ["auxdata"] * (entry.get("auxdata", [0]) != settings.get("auxdata", [0]))
        bounds = [each["bounds"][0] for each in (settings, entry) if "bounds" in each]
        settings = entry | settings
        if bounds:
            low, high = max(low for low, _ in bounds), min(high for _, high in bounds)
            differing += ["bounds"] * (low > high)
            settings["bounds"] = [[low, high]]
            if "inits" in settings:
                settings["inits"] = [min(max(settings["inits"][0], low), high)]
        if differing:
            own = next(old for old, new in part.parameters.items() if new == name)
            raise InputError(
                f"{first.label} and {part.label} differ in {differing[0]!r} for the parameter "
                f"{own!r}, so it cannot be one parameter. Make them agree, or add "
                f"--separate {own!r}."
            )
    return settings
