"""manifest.json: what is known of built workspaces, and has no place in pyhf's schema.

Labels here come from the user's config, and may hold mathtext between dollars.
Names of regions, samples and parameters are plain text.
"""

import math
from collections.abc import Hashable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from sdsearch.errors import InputError
from sdsearch.versioned import read_versioned

FORMAT_VERSION = 2
MANIFEST_FILE = "manifest.json"
SIGNAL = "signal"
"""The name of the signal sample in every built workspace."""
POI = "mu"
CrossSectionUnit = Literal["ab", "fb", "pb", "nb"]
FEMTOBARNS = {"ab": 1e-3, "fb": 1.0, "pb": 1e3, "nb": 1e6}
REBUILD = "Restore it, or delete it and run sdsearch build-workspaces again."
"""The remedy for a damaged file of a build."""


class Stored(BaseModel):
    """A part of a file that is stored beside the workspaces."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)


class Axis(Stored):
    label: str = "Observable"
    unit: str = ""


class BinnedAxis(Axis):
    edges: list[float]
    overflow: bool = False
    """The last bin also holds everything above the last edge."""
    underflow: bool = False
    """The first bin also holds everything below the first edge."""


class Region(Stored):
    """One channel of a workspace."""

    name: str
    role: Literal["signal", "control", "validation", "discovery", "auxiliary"]
    """A discovery region is one inclusive bin, which may overlap other regions. An auxiliary
    channel holds a Poisson MC-statistics term: its counts are not events."""
    edges: list[float]
    """Bin edges in the observable. An auxiliary channel repeats those of its `parent`."""
    overflow: bool = False
    """The last bin also holds everything above the last edge."""
    underflow: bool = False
    """The first bin also holds everything below the first edge."""
    spectrum: str | None = None
    """Regions with the same name here, at any mass, are ranges of one distribution of events,
    so they share events exactly where their edges overlap. None for an auxiliary channel, and
    where the selection itself changes with the mass, so that the overlap is unknown."""
    parent: str | None = None
    """The region that an auxiliary channel constrains."""
    blind: bool = False
    """In some or all bins, the observation is the expected background and not data."""
    axis: Axis | None = None
    """What the edges measure, if it is not the manifest's own axis."""
    flattened: list[BinnedAxis] = []
    """The two or three axes of a flattened histogram, of which the last varies fastest.
    `edges` then only counts the bins: 0, 1, 2 and so on."""

    @property
    def is_fitted(self) -> bool:
        """Validation and discovery regions are predicted, and stay out of the likelihood."""
        return self.role not in ("validation", "discovery")

    @property
    def open_edges(self) -> list[float]:
        """The edges, with an infinite end where the outer bin takes the underflow or overflow."""
        low = -math.inf if self.underflow else self.edges[0]
        return [low, *self.edges[1:-1], math.inf if self.overflow else self.edges[-1]]


class Companion(Stored):
    """A sample that holds the shift of its parent under a systematic with a uniform constraint."""

    channel: str
    sample: str
    parent: str
    systematic: str


class SignalPoint(Stored):
    """One signal hypothesis, at POI = 1."""

    signal_yield: float
    """Its events. Zero for a background-only workspace."""
    signal: dict[str, list[float]]
    """The signal sample's yields as built, by channel: shows whether an edit has rescaled it."""
    cross_section: float | None = None
    """In femtobarns."""
    cross_section_uncertainty: float | None = None
    """Relative. It is not in the likelihood: it gives the theory lines on an observed limit."""
    companions: list[Companion] | None = None
    """None in format 1, which did not list them. Use `companions_in`."""

    def companions_in(self, spec: dict[str, Any]) -> list[Companion]:
        """The companions that the build wrote. `spec` is the workspace, already checked."""
        return _companions_of_format_1(spec) if self.companions is None else self.companions


class ManifestEntry(SignalPoint):
    """One workspace file."""

    mass: float | None
    """None if the config lists no masses."""
    regions: list[Region]
    """In the order of the file's channels, which is that of the config."""
    digest: str


class GridPoint(SignalPoint):
    """One patch. Its companions include those of the backgrounds."""

    coordinates: dict[str, float]
    auxiliary: list[Region] = []
    """The channels that the patch adds after those of the background-only workspace."""


class Grid(Stored):
    """Signal points that are stored as a patchset."""

    background: str
    """The name of the background-only file, which is the one entry of `Manifest.workspaces`."""
    patchset: str
    """The name of the patchset's file."""
    digest: str
    axes: dict[str, Axis]
    """By coordinate, in the order of the patchset's labels."""
    points: dict[str, GridPoint]
    """By the name of the patch."""


class Presentation(Stored):
    """How figures, tables and a HEPData submission present the search."""

    labels: dict[str, str] = {}
    """By the name of a sample, region, modifier, group or coordinate."""
    colours: dict[str, str] = {}
    """By sample: any colour that Matplotlib knows."""
    order: list[str] = []
    """The samples that the config puts in order, from the bottom of a stack up."""
    experiment: str = ""
    status: str = ""
    """Such as Preliminary."""
    energy: float | None = None
    """The centre-of-mass energy in TeV."""
    luminosity: float | None = None
    """In inverse femtobarns."""
    abstract: str = ""
    keywords: dict[str, list[str | float]] = {}
    """HEPData's `observables`, `phrases` and `cmenergies`."""
    reactions: list[str] = []


def mathtext_fault(label: str) -> str | None:
    """Why Matplotlib cannot draw a label, or None if it can."""
    if "$" in label:
        from matplotlib.mathtext import MathTextParser

        try:
            MathTextParser("path").parse(label)
        except (ValueError, RecursionError) as error:
            return str(error).strip().splitlines()[-1]
    return None


class Manifest(Stored):
    format_version: int = FORMAT_VERSION
    seed: int
    axis: Axis
    blind: bool = False
    """The signal regions hold the background expectation in place of data."""
    sampled_data: bool = False
    """The build drew the data from the backgrounds: they are pseudo-data."""
    presentation: Presentation = Presentation()
    groups: dict[str, list[str]] = {}
    """The names of the modifiers in each group of systematics. None is in two groups."""
    workspaces: dict[str, ManifestEntry]
    """By file name, such as mass_1000.json, in order of mass."""
    grid: Grid | None = None
    templates_digest: str | None = None
    unfinished: dict[str, list[str]] = {}
    """Only while a build replaces files: the digests that each may have without being an edit."""


def signal_by_channel(spec: dict[str, Any]) -> dict[str, list[float]]:
    """The yields of the sample that a build calls the signal."""
    scaling = {"name": POI, "type": "normfactor", "data": None}
    return {
        channel["name"]: sample["data"]
        for channel in spec["channels"]
        for sample in channel["samples"]
        if sample["name"] == SIGNAL and scaling in sample["modifiers"]
    }


def read_manifest(directory: Path, *, allow_unfinished: bool = False) -> Manifest | None:
    """The manifest of a directory of built workspaces, or None if there is none."""
    if not (path := directory / MANIFEST_FILE).is_file():
        return None
    status = path.stat()
    manifest = _parsed(path, (path.absolute(), status.st_ino, status.st_mtime_ns, status.st_size))
    if manifest.unfinished and not allow_unfinished:
        raise InputError(
            f"{directory}: the last build did not finish, so old and new workspaces may be "
            "mixed. Run sdsearch build-workspaces again."
        )
    return manifest


def manifest_in(directory: Path) -> Manifest | None:
    """As `read_manifest`, but None also if it cannot be read."""
    with suppress(OSError, InputError):
        return read_manifest(directory)
    return None


@lru_cache(maxsize=16)
def _parsed(path: Path, state: Hashable) -> Manifest:
    """`state` changes with the file, so that a scan parses it once and a rebuild is noticed."""
    manifest = read_versioned(path, Manifest.model_validate, newest=FORMAT_VERSION, remedy=REBUILD)
    return _from_format_1(manifest) if manifest.format_version == 1 else manifest


def _from_format_1(manifest: Manifest) -> Manifest:
    """Format 1 had one flag for the blinding of all signal regions."""
    workspaces = {}
    for name, entry in manifest.workspaces.items():
        regions = [
            region.model_copy(update={"blind": manifest.blind and region.role == "signal"})
            for region in entry.regions
        ]
        workspaces[name] = entry.model_copy(update={"regions": regions})
    return manifest.model_copy(update={"format_version": FORMAT_VERSION, "workspaces": workspaces})


def _companions_of_format_1(spec: dict[str, Any]) -> list[Companion]:
    """A build of that time bounded no other normfactor to [0, 1] or [-1, 1]."""
    uniform = {
        settings["name"]
        for settings in spec["measurements"][0]["config"]["parameters"]
        if settings.get("bounds") in ([[0, 1]], [[-1, 1]])
    }
    return [
        Companion(channel=channel["name"], sample=sample["name"], parent=parent, systematic=name)
        for channel in spec["channels"]
        for sample in channel["samples"]
        for name in (m["name"] for m in sample["modifiers"] if m["type"] == "normfactor")
        if name in uniform and (parent := sample["name"].removesuffix(f"_{name}")) != sample["name"]
    ]
