"""Checks on modifier names that samples share, and the parameters that result."""

from collections.abc import Iterator
from dataclasses import dataclass

from sdsearch.formats.problems import Findings, check_size
from sdsearch.formats.workspace.reading import MODIFIER_TYPES, PER_BIN_TYPES
from sdsearch.formats.workspace.samples import CheckedSample
from sdsearch.spelling import counted, folded, listing

Channels = dict[str, list[CheckedSample]]


@dataclass(frozen=True)
class Modifiers:
    """The modifier names of a whole workspace."""

    types: dict[str, str]
    """The modifier type of each name; histosys if it is a normsys too."""
    sizes: dict[str, int]
    """How many parameters each sound name has."""


def each_sample(channels: Channels) -> Iterator[tuple[str, CheckedSample]]:
    return ((channel, sample) for channel, samples in channels.items() for sample in samples)


def place_of(channel: str, sample: CheckedSample) -> str:
    return f"channel {channel!r}, sample {sample.name!r}"


def check_modifiers(channels: Channels, whole: bool, findings: Findings) -> Modifiers:
    """Check how names are shared. Unless the channels are `whole`, a missing use is no fault."""
    types: dict[str, str] = {}
    unsound, idle = set(), list[str]()
    for kind in MODIFIER_TYPES:
        names = set[str]().union(*(sample.modifiers[kind] for _, sample in each_sample(channels)))
        for name in sorted(names):
            first = types.setdefault(name, kind)
            if first != kind and (first, kind) != ("histosys", "normsys"):
                unsound.add(name)
                findings.problem(
                    f"modifier {name!r}",
                    f"it is a {first} in {_first_use(channels, first, name)} but a {kind} in "
                    f"{_first_use(channels, kind, name)}. Only histosys and normsys can share a "
                    "name. Rename one.",
                )
    sizes = dict.fromkeys(types, 1)
    for (kind, name), uses in _per_bin_uses(channels).items():
        widths = {channel: len(sample.yields) for channel, sample in uses}
        sizes[name] = max(widths.values()) if kind == "shapefactor" else sum(widths.values())
        fault = _sharing_fault(kind, uses, whole)
        if fault:
            findings.problem(f"modifier {name!r}", fault)
        if fault or (not whole and len(widths) > 1):
            unsound.add(name)
        elif kind != "shapefactor":
            idle += _without_effect(kind, name, uses)
    findings.note_first(idle)
    findings.note_first(_look_alikes(types))
    check_size(sum(sizes.values()), findings)
    return Modifiers(types, {name: size for name, size in sizes.items() if name not in unsound})


_Uses = list[tuple[str, CheckedSample]]


def _first_use(channels: Channels, kind: str, name: str) -> str:
    return next(place_of(*use) for use in each_sample(channels) if name in use[1].modifiers[kind])


def _per_bin_uses(channels: Channels) -> dict[tuple[str, str], _Uses]:
    uses: dict[tuple[str, str], _Uses] = {}
    for channel, sample in each_sample(channels):
        for kind in PER_BIN_TYPES:
            for name in sample.modifiers[kind]:
                uses.setdefault((kind, name), []).append((channel, sample))
    return uses


def _sharing_fault(kind: str, uses: _Uses, whole: bool) -> str | None:
    if kind == "shapesys" and len(uses) > 1:
        return (
            f"this shapesys is in {place_of(*uses[0])} and in {place_of(*uses[1])}, but a "
            "shapesys cannot be shared. Give each its own name."
        )
    carriers: dict[str, set[str]] = {}
    for channel, sample in uses:
        carriers.setdefault(channel, set()).add(sample.name)
    first, width = uses[0][0], len(uses[0][1].yields)
    for channel, sample in uses:
        if kind == "shapefactor" and len(sample.yields) != width:
            return (
                f"this shapefactor is shared by channel {first!r}, with {counted(width, 'bin')}, "
                f"and channel {channel!r}, with {len(sample.yields)}. Give each its own name."
            )
    for channel, names in carriers.items():
        if kind == "staterror" and whole and names != carriers[first]:
            return (
                f"this staterror is on {listing(sorted(carriers[first]))} in channel {first!r} "
                f"but on {listing(sorted(names))} in channel {channel!r}, which pyhf cannot "
                "build. Give each channel's staterror its own name."
            )
    return None


def _without_effect(kind: str, name: str, uses: _Uses) -> Iterator[str]:
    """Notes on bins whose yield is not positive, where pyhf silently fixes the parameter."""
    by_channel: dict[str, list[CheckedSample]] = {}
    for channel, sample in uses:
        by_channel.setdefault(channel, []).append(sample)
    for channel, samples in by_channel.items():
        totals = map(sum, zip(*(sample.yields for sample in samples), strict=True))
        for index, total in enumerate(totals):
            if total <= 0 and any(sample.modifiers[kind][name][index] for sample in samples):
                yield (
                    f"The uncertainty of {kind} {name!r} has no effect in channel {channel!r}, "
                    f"bin {index}: its yield there is {total:g}, so pyhf fixes the parameter."
                )


def _look_alikes(types: dict[str, str]) -> list[str]:
    seen: dict[tuple[str, str], str] = {}
    return [
        f"The modifiers {other!r} and {name!r} are separate parameters. If they are meant to "
        "be one, spell them alike."
        for name, kind in types.items()
        if (other := seen.setdefault((folded(name), kind), name)) != name
    ]
