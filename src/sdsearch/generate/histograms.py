"""The histograms of one workspace, on their way from the inputs to pyhf's JSON."""

from dataclasses import dataclass

from sdsearch.arrays import Floats
from sdsearch.manifest import Region


@dataclass(frozen=True)
class Template:
    """One process in one region."""

    values: Floats
    errors: Floats
    """The MC error of each bin: the root of the sum of squared weights."""
    variations: dict[str, tuple[Floats, Floats]]
    """Up and down yields, for each systematic that is given by templates."""


@dataclass(frozen=True)
class Templates:
    """All the histograms of one workspace, whether sampled or read from the user's files."""

    mass: float | None
    signal_yield: float
    regions: list[Region]
    processes: dict[str, dict[str, Template]]
    """By region name, then by process name."""
    data: dict[str, Floats]
