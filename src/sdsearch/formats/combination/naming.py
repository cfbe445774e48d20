"""Which parameters of several analyses are one parameter, and what everything is then called."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property

from sdsearch.errors import InputError
from sdsearch.formats.workspace.reading import MODIFIER_TYPES, PER_BIN_TYPES
from sdsearch.formats.workspace.spec import Spec, config_of
from sdsearch.spelling import claim, listing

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
    lumi_type: str = LUMI
    """The type that its lumi modifier has in the combination."""

    @property
    def specs(self) -> list[Spec]:
        return [self.background, *self.points]

    @property
    def pois(self) -> set[str]:
        return {config_of(spec)["poi"] for spec in self.specs} - {""}

    @property
    def settings(self) -> Iterator[Spec]:
        return (entry for spec in self.specs for entry in config_of(spec)["parameters"])

    @cached_property
    def fixed(self) -> set[str]:
        return {entry["name"] for entry in self.settings if entry.get("fixed")}

    @property
    def lumi(self) -> Spec:
        """The settings of its lumi modifier."""
        return next(entry for entry in self.settings if entry["name"] == LUMI)

    def modifier_types(self) -> dict[str, str]:
        """The type of each modifier but the POI, by name."""
        samples = {
            id(sample): sample
            for spec in self.specs
            for channel in spec["channels"]
            for sample in channel["samples"]
        }
        types = {m["name"]: m["type"] for sample in samples.values() for m in sample["modifiers"]}
        pois = self.pois
        return {name: kind for name, kind in types.items() if name not in pois}


def name_channels(parts: Sequence[Part]) -> None:
    """A name that several parts use gets each part's name in front."""
    own = [
        list(dict.fromkeys(channel["name"] for spec in part.specs for channel in spec["channels"]))
        for part in parts
    ]
    uses = Counter(name for names in own for name in names)
    taken = set(uses)
    for part, names in zip(parts, own, strict=True):
        part.channels = {n: n if uses[n] == 1 else claim(f"{part.name}_{n}", taken) for n in names}


def name_parameters(
    parts: Sequence[Part], poi: str, correlate: Sequence[str], separate: Sequence[str]
) -> tuple[list[str], list[str]]:
    """Modifiers of one name are one parameter, unless the patterns say otherwise.

    A per-bin parameter belongs to the bins of one analysis, and a fixed one is a constant of its
    analysis, so neither is ever shared. Of the names that could be shared, it returns those that
    now are, and the others.
    """
    own = [part.modifier_types() for part in parts]
    uses = Counter(name for types in own for name in types)
    common = sorted(name for name, count in uses.items() if count > 1)
    kinds: dict[str, list[str]] = {}
    for part, types in zip(parts, own, strict=True):
        for name in types.keys() - part.fixed - {poi}:
            kinds.setdefault(name, []).extend({types[name]} - set(PER_BIN_TYPES))
    possible = [name for name in common if len(kinds.get(name, ())) > 1]
    chosen = _matching(possible, correlate, "--correlate") if correlate else set(possible)
    chosen -= _matching(common, separate, "--separate")
    for name in sorted(chosen):
        if len({(MODIFIER_TYPES[kind].kind, kind == LUMI) for kind in kinds[name]}) > 1:
            raise InputError(
                f"{name!r} is of the types {listing(dict.fromkeys(kinds[name]))} in the "
                f"workspaces, so it cannot be one parameter. Add --separate {name!r}."
            )
    taken = {*uses, poi}
    for part, types in zip(parts, own, strict=True):
        per_bin = {name for name, kind in types.items() if kind in PER_BIN_TYPES}
        clashing = {poi, *common} - (chosen - part.fixed - per_bin)
        part.parameters = {
            n: claim(f"{part.name}_{n}", taken) if n in clashing else n for n in types
        }
        part.parameters |= dict.fromkeys(part.pois, poi)
    with_lumi = [part for part, types in zip(parts, own, strict=True) if types.get(LUMI) == LUMI]
    _fit_in_lumis(with_lumi, LUMI in chosen, taken)
    return sorted(chosen), [name for name in possible if name not in chosen]


def _fit_in_lumis(parts: list[Part], is_correlated: bool, taken: set[str]) -> None:
    """Give the lumi modifiers other types if they do not fit the one lumi that pyhf allows."""
    free = [part for part in parts if LUMI not in part.fixed]
    terms = {(*part.lumi["auxdata"], *part.lumi["sigmas"]) for part in free}
    has_room = len(free) == 1 or (is_correlated and len(terms) == 1)
    shared = claim("luminosity", taken)
    for part in parts:
        if LUMI in part.fixed:
            part.lumi_type = LUMI if part.parameters[LUMI] == LUMI else "normfactor"
        elif has_room:
            part.parameters[LUMI] = LUMI
        else:
            part.lumi_type = "normsys"
            part.parameters[LUMI] = shared if is_correlated else part.parameters[LUMI]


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
