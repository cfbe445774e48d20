"""Checks on the expected rates: they are finite, allow the data, and depend on the POI."""

import math
from collections.abc import Iterator

from sdsearch.formats.problems import Findings
from sdsearch.formats.workspace.parameters import Channels, each_sample, place_of
from sdsearch.formats.workspace.reading import EMPTY_BIN, Spec
from sdsearch.formats.workspace.samples import Sample

MAX_SCALE = 1e30
_FACTORS = ("lumi", "normfactor", "shapefactor", "shapesys", "staterror")


def check_rates(
    channels: Channels, observed: dict[str, Spec], config: Spec, findings: Findings
) -> None:
    """`channels` are complete, and `config` holds the chosen POI and only sound settings."""
    settings = {entry["name"]: entry for entry in config["parameters"] if "inits" in entry}
    held = {name: entry["inits"] for name, entry in settings.items() if entry.get("fixed")}
    negative = []
    for channel, samples in channels.items():
        backgrounds = [s.yields for s in samples if config["poi"] not in s.modifiers["normfactor"]]
        for index, total in enumerate(map(sum, zip(*backgrounds, strict=True))):
            if total < 0:
                negative.append(
                    f"The nominal background in channel {channel!r}, bin {index} is negative "
                    f"({total:g}). Consider merging bins."
                )
        factors = [_held_factors(sample, held) for sample in samples]
        for index, count in enumerate(observed[channel]["data"] if channel in observed else ()):
            if count >= EMPTY_BIN and not _allows_events(samples, factors, index, held):
                findings.problem(
                    f"channel {channel!r}, bin {index}",
                    f"the observed count is {count:g}, but the model allows no event there, so "
                    "the likelihood is zero. Give the bin a background, or merge it with another.",
                )
    findings.note_first(negative)
    for channel, sample in each_sample(channels):
        if sum(_initial_logs(sample, settings)) > math.log(MAX_SCALE):
            findings.problem(
                place_of(channel, sample),
                f"the initial parameter values scale it by more than the limit of {MAX_SCALE:g}. "
                'Correct the measurement\'s "inits".',
            )


def has_signal(channels: Channels, poi: str) -> bool:
    samples = (sample for _, sample in each_sample(channels))
    return any(any(sample.yields) for sample in samples if poi in sample.modifiers["normfactor"])


def _held_factors(sample: Sample, held: dict[str, list[float]]) -> list[float]:
    """In each bin, the product of the factors that the measurement fixes."""
    values = [held[name] for kind in _FACTORS for name in sample.modifiers[kind] if name in held]
    scalar = math.prod(value[0] for value in values if len(value) == 1)
    per_bin = [value for value in values if len(value) == len(sample.yields) > 1]
    return list(map(math.prod, zip([scalar] * len(sample.yields), *per_bin, strict=True)))


def _allows_events(
    samples: list[Sample], factors: list[list[float]], index: int, held: dict[str, list[float]]
) -> bool:
    """Whether some parameter values could make the bin's rate positive."""
    rates, movable = [], False
    for sample, factor in zip(samples, factors, strict=True):
        rates.append(factor[index] * sample.yields[index])
        movable |= bool(rates[-1] and sample.spec["modifiers"])
    if sum(rates) > 0 or (movable and max(rates) > 0):
        return True
    return any(
        max(data["hi_data"][index], data["lo_data"][index]) > max(sample.yields[index], 0)
        for sample in samples
        for name, data in sample.modifiers["histosys"].items()
        if held.get(name) != [0]
    )


def _initial_logs(sample: Sample, settings: dict[str, Spec]) -> Iterator[float]:
    """The logarithm of each factor by which a chosen initial value enlarges the sample."""
    for kind in (*_FACTORS, "normsys"):
        for name in sample.modifiers[kind].keys() & settings.keys():
            inits, data = settings[name]["inits"], sample.modifiers[kind][name]
            if kind == "normsys":
                yield max(0, abs(inits[0]) * math.log(data["hi" if inits[0] > 0 else "lo"]))
            else:
                yield math.log(max(1, *map(abs, inits)))
