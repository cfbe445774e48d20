"""Turns a checked pyhf workspace into a `Model`, with its parameters in pyhf's order."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sdsearch.arrays import Floats, Integers
from sdsearch.formats.workspace.spec import Spec, config_of
from sdsearch.model import interpolation
from sdsearch.model.channels import Channel, Sample
from sdsearch.model.effects import Effect, Factors, Morphing, Normalisation
from sdsearch.model.model import Model
from sdsearch.model.parameters import Constraints, Kind, Parameters


class ModifierType(NamedTuple):
    """What pyhf's modifiers of one type have in common."""

    kind: Kind
    start: float
    pyhf_bounds: tuple[float, float]
    """pyhf's default bounds. They only serve its minimisers, and must not shape a result."""
    per_bin: bool = False

    @property
    def bounds(self) -> tuple[float, float]:
        """The bounds if the file states none: a factor stays positive, and nothing else is set."""
        return self.pyhf_bounds[0] if self.pyhf_bounds[0] >= 0 else -np.inf, np.inf


MODIFIER_TYPES = {
    "histosys": ModifierType(Kind.SYSTEMATIC, 0, (-5, 5)),
    "lumi": ModifierType(Kind.SYSTEMATIC, 1, (0, 10)),
    "normfactor": ModifierType(Kind.FREE_FACTOR, 1, (0, 10)),
    "normsys": ModifierType(Kind.SYSTEMATIC, 0, (-5, 5)),
    "shapefactor": ModifierType(Kind.FREE_FACTOR, 1, (0, 10), per_bin=True),
    "shapesys": ModifierType(Kind.MC_STATISTICS, 1, (1e-10, 10), per_bin=True),
    "staterror": ModifierType(Kind.MC_STATISTICS, 1, (1e-10, 10), per_bin=True),
}
PER_BIN_TYPES = tuple(name for name, kind in MODIFIER_TYPES.items() if kind.per_bin)
INTERPOLATIONS = {
    "histosys": {
        "code0": interpolation.piecewise_linear,
        "code2": interpolation.quadratic_with_jumps,
        "code4p": interpolation.polynomial_linear,
    },
    "normsys": {
        "code1": interpolation.piecewise_exponential,
        "code4": interpolation.polynomial_exponential,
    },
}
"""Our interpolation for each of pyhf's codes."""
WORKSPACE_CODES = {"histosys": "code4p", "normsys": "code4"}
"""The codes that pyhf uses for a workspace. Only a `pyhf.Model` can have others."""
EMPTY_BIN = 1e-6
"""Observed counts below this are zero: HistFitter writes an empty bin as 1e-8."""

_Uses = dict[str, list[tuple[Spec, Spec]]]
"""For each channel, the (sample, modifier) pairs that use one name."""


@dataclass(frozen=True)
class _Family:
    """The parameters of one modifier name."""

    name: str
    types: tuple[str, ...]
    """Two if a histosys and a normsys share the name."""
    uses: _Uses
    settings: dict[str, list[Any]]
    """One value per parameter, under the keys of a measurement's settings."""

    @property
    def type(self) -> ModifierType:
        return MODIFIER_TYPES[self.types[0]]

    def __len__(self) -> int:
        return len(self.settings["inits"])


def build_model(spec: Spec) -> Model:
    """The model of a checked workspace, with the settings of its first measurement."""
    observed = {entry["name"]: np.array(entry["data"], float) for entry in spec["observations"]}
    return read_channels(spec["channels"], observed, config_of(spec)["parameters"], WORKSPACE_CODES)


def read_channels(
    channels: list[Spec],
    observed: Mapping[str, Floats],
    settings: list[Spec],
    codes: Mapping[str, str],
) -> Model:
    channels = sorted(channels, key=lambda channel: channel["name"])
    families = list(_families(channels, {entry["name"]: entry for entry in settings}))
    places = _places(families)
    return Model(
        _parameters(families),
        _constraints(families),
        tuple(
            Channel(
                name := channel["name"],
                tuple(_sample(sample, name, places, codes) for sample in channel["samples"]),
                np.where(observed[name] < EMPTY_BIN, 0, observed[name]),
            )
            for channel in channels
        ),
    )


def modifier_settings(model: Model) -> dict[str, dict[str, str]]:
    """The argument of that name with which pyhf interpolates as this model does."""
    effects = (e for channel in model.channels for s in channel.samples for e in s.effects)
    used = {getattr(effect, "interpolation", None) for effect in effects}
    codes = dict(WORKSPACE_CODES)
    for kind, by_code in INTERPOLATIONS.items():
        codes[kind] = next((code for code, ours in by_code.items() if ours in used), codes[kind])
    return {kind: {"interpcode": code} for kind, code in codes.items()}


def _families(channels: list[Spec], settings: Mapping[str, Spec]) -> Iterator[_Family]:
    """The families in pyhf's order: by type and first use, but the staterrors by name."""
    found: dict[str, dict[str, _Uses]] = {kind: {} for kind in MODIFIER_TYPES}
    for channel in channels:
        for sample in sorted(channel["samples"], key=lambda sample: sample["name"]):
            for modifier in sorted(sample["modifiers"], key=lambda modifier: modifier["name"]):
                uses = found[modifier["type"]].setdefault(modifier["name"], {})
                uses.setdefault(channel["name"], []).append((sample, modifier))
    found["staterror"] = dict(sorted(found["staterror"].items()))
    for kind, by_name in found.items():
        for name, uses in by_name.items():
            if kind == "normsys" and name in found["histosys"]:
                continue
            own = _default_settings(kind, uses)
            for key, value in settings.get(name, {}).items():
                own[key] = [value] * len(own["inits"]) if key == "fixed" else value
            both = kind == "histosys" and name in found["normsys"]
            yield _Family(name, (kind, "normsys") if both else (kind,), uses, own)


def _default_settings(kind: str, uses: _Uses) -> dict[str, list[Any]]:
    sample, modifier = next(iter(uses.values()))[0]
    scale = np.ones(len(sample["data"]) if kind in PER_BIN_TYPES else 1)
    fixed = np.zeros(len(scale), bool)
    if kind in ("shapesys", "staterror"):
        nominal = np.concatenate([_data(pairs, 0).sum(0) for pairs in uses.values()])
        variance = np.concatenate([(_data(pairs, 1) ** 2).sum(0) for pairs in uses.values()])
        fixed = (nominal <= 0) | (variance == 0)
        if kind == "shapesys":
            fixed |= np.array(modifier["data"]) < 0
        tau = np.divide(nominal**2, variance, out=np.ones(len(fixed)), where=~fixed)
        scale = tau if kind == "shapesys" else tau**-0.5
    starts = [MODIFIER_TYPES[kind].start] * len(scale)
    return {
        "inits": starts,
        "fixed": fixed.tolist(),
        "auxdata": scale.tolist() if kind == "shapesys" else starts,
        "factors" if kind == "shapesys" else "sigmas": scale.tolist(),
    }


def _data(pairs: list[tuple[Spec, Spec]], which: int) -> Floats:
    """The yields of the samples (0), or the uncertainties that their modifiers give (1)."""
    return np.array([pair[which]["data"] for pair in pairs], float)


def _parameters(families: list[_Family]) -> Parameters:
    each = [(family, i) for family in families for i in range(len(family))]
    given = np.array([["bounds" in family.settings] for family, _ in each])
    bounds = np.array(
        [f.settings["bounds"][i] if "bounds" in f.settings else f.type.bounds for f, i in each],
        float,
    )
    pinned = bounds[:, 0] == bounds[:, 1]
    return Parameters(
        names=[f"{f.name}[{i}]" if f.type.per_bin else f.name for f, i in each],
        families=[f.name for f, _ in each],
        kinds=[f.type.kind for f, _ in each],
        descriptions=["+".join(f.types) for f, _ in each],
        start=np.where(pinned, bounds[:, 0], [f.settings["inits"][i] for f, i in each]),
        bounds=bounds,
        stated=given & np.isfinite(bounds),
        fixed=pinned | np.array([f.settings["fixed"][i] for f, i in each], bool),
    )


def _constraints(families: list[_Family]) -> Constraints:
    each = [(family, i) for family in families for i in range(len(family))]
    indices = np.flatnonzero([family.type.kind != Kind.FREE_FACTOR for family, _ in each])
    terms = [(each[index][0].settings, each[index][1]) for index in indices]
    return Constraints(
        parameters=indices,
        is_poisson=np.array(["factors" in own for own, _ in terms], bool),
        scale=np.array([(own.get("factors") or own["sigmas"])[i] for own, i in terms], float),
        auxdata=np.array([own["auxdata"][i] for own, i in terms], float),
    )


_Places = dict[str | tuple[str, str], int]
"""The first parameter of each modifier name, and of each per-bin (name, channel)."""


def _places(families: list[_Family]) -> _Places:
    places: _Places = {}
    first = 0
    for family in families:
        places[family.name] = place = first
        for channel, pairs in family.uses.items() if family.type.per_bin else ():
            places[family.name, channel] = place
            if family.type.kind != Kind.FREE_FACTOR:  # Channels share a shapefactor bin by bin.
                place += len(pairs[0][0]["data"])
        first += len(family)
    return places


def _sample(sample: Spec, channel: str, places: _Places, codes: Mapping[str, str]) -> Sample:
    """Modifiers that change nothing are left out."""
    nominal = np.array(sample["data"], float)
    shapes, norms, factors = list[Any](), list[Any](), list[Integers]()
    for modifier in sample["modifiers"]:
        name, kind, data = modifier["name"], modifier["type"], modifier["data"]
        if kind == "histosys":
            if not data["hi_data"] == data["lo_data"] == sample["data"]:
                shapes.append((places[name], data["hi_data"], data["lo_data"]))
        elif kind == "normsys":
            if not data["hi"] == data["lo"] == 1:
                norms.append((places[name], data["hi"], data["lo"]))
        elif kind in PER_BIN_TYPES:
            factors.append(places[name, channel] + np.arange(len(nominal)))
        else:
            factors.append(np.full(len(nominal), places[name]))
    effects: list[Effect] = []
    if shapes:
        parameters, up, down = map(np.array, zip(*shapes, strict=True))
        shift = INTERPOLATIONS["histosys"][codes["histosys"]]
        effects.append(Morphing(parameters, up - nominal, down - nominal, shift))
    if norms:
        parameters, up, down = map(np.array, zip(*norms, strict=True))
        factor = INTERPOLATIONS["normsys"][codes["normsys"]]
        effects.append(Normalisation(parameters, up, down, factor))
    if factors:
        effects.append(Factors(np.array(factors)))
    return Sample(sample["name"], nominal, tuple(effects))
