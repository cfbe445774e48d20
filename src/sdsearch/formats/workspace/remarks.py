"""Oddities of a workspace that only `check` mentions, since they are often deliberate."""

from collections import Counter
from collections.abc import Collection, Iterator
from itertools import islice

from sdsearch.formats.workspace.spec import Spec, config_of, modifiers_in
from sdsearch.spelling import Typos, listing

MOST_TYPOS, MOST_STRANDED = 5, 3


def remarks(spec: Spec, known: Collection[str], notes: list[str]) -> list[str]:
    """`known` are the names of all its modifiers. What `notes` say already is not repeated."""
    uses = Counter((each["name"], each["type"]) for each in modifiers_in(spec["channels"]))
    found = []
    absent = [each["name"] for each in config_of(spec)["parameters"] if each["name"] not in known]
    if absent := [name for name in absent if not any(repr(name) in note for note in notes)]:
        found.append(f"Settings for parameters that no sample has are ignored: {listing(absent)}.")
    common = Typos(name for (name, _), count in uses.items() if count > 1)
    for (name, kind), count in uses.items():
        meant = common.meant(name) if count == 1 and len(name) > 3 else None
        if meant and (meant, kind) in uses and len(found) < MOST_TYPOS:
            found.append(f"The {kind} {name!r} is on one sample only. Did you mean {meant!r}?")
    return [*found, *islice(_stranded(spec), MOST_STRANDED)]


def _stranded(spec: Spec) -> Iterator[str]:
    """Samples whose yield was probably changed without their histosys templates."""
    for channel in spec["channels"]:
        for sample in channel["samples"]:
            nominal = sum(sample["data"])
            pairs = [
                sorted(map(sum, modifier["data"].values()))
                for modifier in sample["modifiers"]
                if modifier["type"] == "histosys"
            ]
            if pairs and all(
                low < high and max(low - nominal, nominal - high) > 0.01 * abs(nominal)
                for low, high in pairs
            ):
                yield (
                    f"The yield of sample {sample['name']!r} in channel {channel['name']!r} lies "
                    "outside all its histosys templates. If you changed it, scale them too."
                )
