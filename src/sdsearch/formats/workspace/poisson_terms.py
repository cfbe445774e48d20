"""Recognising a build's Poisson MC-statistics channels in a copy or a combination of its files."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from sdsearch.formats.workspace.spec import Spec, modifiers_in, without_channels
from sdsearch.model.model import Model

POISSON_SAMPLE = "mc_events"
"""A build gives such a channel one sample of this name, with a shapefactor and nothing else."""


def poisson_channels(workspace: Any) -> dict[str, str]:
    """The name of each such channel's shapefactor, by channel. The workspace may be malformed."""
    found = {}
    with suppress(LookupError, TypeError):
        for channel in workspace["channels"]:
            match channel["samples"]:
                case [{"name": name, "modifiers": [{"type": "shapefactor", "name": str(factor)}]}]:
                    if name == POISSON_SAMPLE:
                        found[channel["name"]] = factor
    return found


def with_auxiliary_roles(model: Model, names: list[str]) -> Model:
    channels = (replace(c, role="auxiliary") if c.name in names else c for c in model.channels)
    return replace(model, channels=tuple(channels))


def without_idle_terms(spec: Spec) -> Spec:
    """Without the terms that constrain no sample, such as those of a region that was left out."""
    terms = poisson_channels(spec)
    regions = [channel for channel in spec["channels"] if channel["name"] not in terms]
    used = {each["name"] for each in modifiers_in(regions)} if terms else set()
    return without_channels(spec, {name for name, factor in terms.items() if factor not in used})
