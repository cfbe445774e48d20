"""Blinding the observed counts, and checking them against the channels."""

from collections.abc import Collection
from typing import Any

from sdsearch.formats.problems import Findings, counted
from sdsearch.formats.workspace import schema
from sdsearch.formats.workspace.parameters import Channels
from sdsearch.formats.workspace.reading import Spec
from sdsearch.spelling import listing, nearest


def blinded(raw: list[Any], control_regions: Collection[str]) -> list[Any]:
    """Zeros in place of all but the control regions' counts, even in a malformed entry."""

    def hide(value: Any) -> Any:
        return (
            [0] * len(value) if isinstance(value, list) else {} if isinstance(value, dict) else ""
        )

    def blind(part: Any) -> Any:
        if not isinstance(part, dict):
            return hide(part)
        return {key: value if key == "name" else hide(value) for key, value in part.items()}

    return [part if schema.name_of(part) in control_regions else blind(part) for part in raw]


def check_observations(raw: list[Any], channels: Channels, findings: Findings) -> dict[str, Spec]:
    """The sound observations, by channel. pyhf ignores those of no channel, and so do we."""
    names = [name for name in map(schema.name_of, raw) if name is not None]
    findings.refuse_repeats("", "observations", names)
    sound = {}
    for place, part in schema.placed(raw, "observation"):
        observation = schema.OBSERVATION.check(part, place, findings)
        if observation and (samples := channels.get(observation["name"])):
            given, bins = len(observation["data"]), len(samples[0].yields)
            if given == bins:
                sound[observation["name"]] = observation
            else:
                findings.problem(
                    place,
                    f"it has {counted(given, 'count')} but the channel has "
                    f"{counted(bins, 'bin')}. Give one count per bin.",
                )
    spare, named = [name for name in names if name not in channels], set(names)
    for channel in channels:
        if channel not in named and len(names) == len(raw):
            typed = nearest(channel, spare, 0.5)
            remedy = f"Did you mean {channel!r} for the observation {typed!r}?"
            if typed is None:
                remedy = 'Add an entry with its name and counts to "observations".'
                remedy += f" These match no channel: {listing(spare)}." * bool(spare)
            findings.problem(f"channel {channel!r}", f"it has no observation. {remedy}")
    return sound
