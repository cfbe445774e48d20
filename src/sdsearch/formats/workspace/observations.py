"""Blinding the observed counts, and checking them against the channels."""

from collections.abc import Collection
from typing import Any

from sdsearch.formats.problems import Findings
from sdsearch.formats.workspace import schema
from sdsearch.formats.workspace.modifiers import Channels
from sdsearch.formats.workspace.spec import Spec, list_at, name_of, names_in
from sdsearch.spelling import counted, listing, nearest

HIDDEN = "(a blinded count)"
"""Stands for each blinded count while patches apply, so that no patch can read or reveal one."""


def blinded(workspace: Any, shown: Collection[str] | None, count: Any) -> Any:
    """The workspace with `count` for the counts of all channels but those `shown`.

    None shows them all. The workspace may be malformed.
    """

    def hide(value: Any) -> Any:
        return [count] * len(value) if isinstance(value, list) else type(value)()

    def blind(part: Any) -> Any:
        if not isinstance(part, dict):
            return hide(part)
        if name_of(part) in (shown or ()):
            return part
        return {key: value if key == "name" else hide(value) for key, value in part.items()}

    if shown is None or not isinstance(workspace, dict) or "observations" not in workspace:
        return workspace
    parts = workspace["observations"]
    hidden = list(map(blind, parts)) if isinstance(parts, list) else hide(parts)
    return workspace | {"observations": hidden}


def changed_counts(before: Any, after: Spec, ignored: Collection[str]) -> bool:
    """Whether patches changed or added the observation of a channel. `after` has been checked."""
    old = list_at(before, "observations")
    used = {channel["name"] for channel in after["channels"]}.difference(ignored)
    new = [part for part in after["observations"] if part["name"] in used]
    return before is not after and any(part not in old for part in new)


def check_observations(raw: list[Any], channels: Channels, findings: Findings) -> dict[str, Spec]:
    """The sound observations, by channel. pyhf ignores those of no channel, and so do we."""
    names = names_in(raw)
    findings.refuse_repeats("", "observations", names)
    sound = {}
    for place, part in schema.placed(raw, "observation"):
        if (name := name_of(part)) is not None and name not in channels:
            continue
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
