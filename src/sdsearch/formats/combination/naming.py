"""Which parameters of several analyses are one parameter, and what everything is then called."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from sdsearch.errors import InputError
from sdsearch.formats.workspace.reading import MODIFIER_TYPES, PER_BIN_TYPES, Spec
from sdsearch.spelling import listing

LUMI = "lumi"


@dataclass
class Part:
    """One analysis of a combination."""

    name: str
    label: str
    background: Spec
    """Its workspace, without any signal point."""
    points: list[Spec]
    """That workspace with each of the signal points that all parts have."""
    channels: dict[str, str] = field(default_factory=dict)
    """Each channel's name in the combination."""
    parameters: dict[str, str] = field(default_factory=dict)
    """Each modifier's name in the combination."""
    lumi_as_normsys: bool = False

    @property
    def specs(self) -> list[Spec]:
        return [self.background, *self.points]

    @property
    def pois(self) -> set[str]:
        return {config_of(spec)["poi"] for spec in self.specs} - {""}

    def modifier_types(self) -> dict[str, str]:
        """Of all but the POI."""
        samples = {
            id(sample): sample
            for spec in self.specs
            for channel in spec["channels"]
            for sample in channel["samples"]
        }
        types = {m["name"]: m["type"] for sample in samples.values() for m in sample["modifiers"]}
        pois = self.pois
        return {name: kind for name, kind in types.items() if name not in pois}


@dataclass(frozen=True)
class Correlations:
    """The names that occur in several parts, by what became of them."""

    correlated: list[str]
    separate: list[str]


def config_of(spec: Spec) -> Spec:
    config: Spec = spec["measurements"][0]["config"]
    return config


def name_channels(parts: Sequence[Part]) -> None:
    """A name that several parts use gets each part's name in front."""
    own = [
        list(dict.fromkeys(channel["name"] for spec in part.specs for channel in spec["channels"]))
        for part in parts
    ]
    uses = Counter(name for names in own for name in names)
    taken = set(uses)
    for part, names in zip(parts, own, strict=True):
        part.channels = {n: n if uses[n] == 1 else _unused(part, n, taken) for n in names}


def name_parameters(
    parts: Sequence[Part], poi: str, correlate: Sequence[str], separate: Sequence[str]
) -> Correlations:
    """Modifiers of one name are one parameter, unless the patterns say otherwise.

    Per-bin parameters never are, since each belongs to the bins of one analysis.
    """
    own = [part.modifier_types() for part in parts]
    kinds: dict[str, list[str]] = {}
    for types in own:
        for name, kind in types.items():
            kinds.setdefault(name, []).append(kind)
    common = sorted(name for name, each in kinds.items() if len(each) > 1 and name != poi)
    possible = [name for name in common if not set(kinds[name]) & set(PER_BIN_TYPES)]
    chosen = _matching(possible, correlate, "--correlate") if correlate else set(possible)
    chosen -= _matching(common, separate, "--separate")
    for name in sorted(chosen):
        if len({(MODIFIER_TYPES[kind].kind, kind == LUMI) for kind in kinds[name]}) > 1:
            raise InputError(
                f"{name!r} is of the types {listing(dict.fromkeys(kinds[name]))} in the "
                f"workspaces, so it cannot be one parameter. Add --separate {name!r}."
            )
    # pyhf has room for one lumi modifier, with one width.
    with_lumi = [part for part, types in zip(parts, own, strict=True) if types.get(LUMI) == LUMI]
    widths = {repr(lumi_settings(part).get(key)) + key for part in with_lumi for key in _LUMI_KEYS}
    converts = len(with_lumi) > 1 and (LUMI not in chosen or len(widths) > len(_LUMI_KEYS))
    taken = {*kinds, poi}
    shared_lumi = _unused(None, "luminosity", taken)
    for part, types in zip(parts, own, strict=True):
        clashing = {poi, *common} - chosen
        part.parameters = {n: _unused(part, n, taken) if n in clashing else n for n in types}
        part.parameters |= dict.fromkeys(part.pois, poi)
        part.lumi_as_normsys = converts and types.get(LUMI) == LUMI
        if part.lumi_as_normsys and LUMI in chosen:
            part.parameters[LUMI] = shared_lumi
    return Correlations(sorted(chosen), [name for name in possible if name not in chosen])


_LUMI_KEYS = ("auxdata", "sigmas")


def lumi_settings(part: Part) -> Spec:
    entries = (entry for spec in part.specs for entry in config_of(spec)["parameters"])
    return next(entry for entry in entries if entry["name"] == LUMI)


def _matching(names: Iterable[str], patterns: Sequence[str], flag: str) -> set[str]:
    found: set[str] = set()
    for pattern in patterns:
        matches = {name for name in names if name == pattern or fnmatchcase(name, pattern)}
        if not matches and pattern != "*":
            raise InputError(
                f"{flag} {pattern!r} matches no parameter that the workspaces could share. Those "
                f"are: {listing(names) or 'none'}."
            )
        found |= matches
    return found


def _unused(part: Part | None, name: str, taken: set[str]) -> str:
    """The name behind that of its part, with a number if that too is taken."""
    new = base = f"{part.name}_{name}" if part else name
    number = 1
    while new in taken:
        number += 1
        new = f"{base}_{number}"
    taken.add(new)
    return new
