"""The templates and observed counts of one signal point."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from sdsearch.arrays import Flags, Floats
from sdsearch.generate.points import Point
from sdsearch.generate.regions import BinnedRegion
from sdsearch.generate.variations import Template
from sdsearch.manifest import SIGNAL


class FilledRegion(NamedTuple):
    """One region at one signal point."""

    region: BinnedRegion
    templates: dict[str, Template]
    """By process, with the signal last."""
    observed: Floats
    hidden: Flags
    """The bins whose observation is the expected background."""


@dataclass(frozen=True)
class FilledPoint:
    """All that goes into one workspace."""

    point: Point
    signal_yield: float
    channels: list[FilledRegion]

    def without_signal(self) -> "FilledPoint":
        channels = [
            channel._replace(templates={n: t for n, t in channel.templates.items() if n != SIGNAL})
            for channel in self.channels
        ]
        return replace(self, point=Point("background"), signal_yield=0.0, channels=channels)
