"""Checking workspaces without fitting them."""

from collections.abc import Sequence
from typing import Any

from sdsearch.formats.load import Source, load_all
from sdsearch.formats.summary import Summary, summarise


def check(
    sources: Source | Sequence[Source] = (),
    *,
    asimov: bool = False,
    control_regions: Sequence[str] = (),
    **selection: Any,
) -> list[Summary]:
    """Summarise each workspace and list all its problems. A faulty one has `valid` False."""
    outcomes = load_all(
        sources, blind=asimov, control_regions=control_regions, need_poi=False, **selection
    )
    return [summarise(outcome, tuple(control_regions)) for outcome in outcomes]
