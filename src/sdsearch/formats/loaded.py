"""A workspace that has been read, patched and checked."""

from dataclasses import dataclass, field
from typing import Any

from sdsearch.manifest import Region
from sdsearch.model.model import Model
from sdsearch.results.base import InputFile


@dataclass(frozen=True)
class Workspace:
    """A model, with its default POI and what its results have to say about where it came from."""

    name: str
    """What results are called: the file's stem, or the signal point's name."""
    label: str
    """How messages name it: the path, and the signal point if there is one."""
    model: Model = field(compare=False)
    poi: str | None
    measurement: str
    spec: dict[str, Any] = field(repr=False)
    """Valid pyhf JSON with a single measurement, whose POI is the chosen one and is not fixed.
    Nothing may modify it: the points of a scan share parts."""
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
