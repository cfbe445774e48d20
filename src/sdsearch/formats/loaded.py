"""A workspace that has been read, patched and checked."""

from dataclasses import dataclass, field
from typing import Any

from sdsearch.results.base import InputFile
from sdsearch.templates import Region


@dataclass(frozen=True)
class Workspace:
    """Ready to be turned into a model. Nothing may modify `spec`: points of a scan share parts."""

    name: str
    """What results are called: the file's stem, or the signal point's name."""
    label: str
    """How messages name it: the path, and the signal point if there is one."""
    spec: dict[str, Any] = field(repr=False)
    """Valid pyhf JSON with a single measurement, whose POI is the chosen one and is not fixed."""
    digest: str
    inputs: tuple[InputFile, ...] = ()
    mass: float | None = None
    point: dict[str, float | str] = field(default_factory=dict)
    signal_yield: float | None = None
    """Signal events at POI = 1 before any selection, if the generator recorded them."""
    regions: tuple[Region, ...] = ()
    """The channels as they were built, if a manifest beside the file knows it."""
    notes: tuple[str, ...] = ()
    blind: bool = False
    """Observed counts outside the control regions were replaced by zeros, unread."""

    @property
    def auxiliary(self) -> tuple[str, ...]:
        """The built channels that hold a Poisson MC-statistics term and no events."""
        return tuple(region.name for region in self.regions if region.role == "auxiliary")
