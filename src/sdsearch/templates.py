"""Histograms on their way into a workspace, and the two files stored beside the workspaces."""

from __future__ import annotations

import codecs
import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from sdsearch.errors import InputError
from sdsearch.files import decode, read_bytes, sha256

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

FORMAT_VERSION = 1
MANIFEST_FILE = "manifest.json"
TEMPLATES_FILE = "templates.json"
MAX_BYTES = 256 * 2**20
SIGNAL = "signal"
"""The name of the signal sample in every built workspace."""
POI = "mu"


class _Stored(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Axis(_Stored):
    """The label and unit are the user's text, to be shown as plain text."""

    label: str = "Observable"
    unit: str = ""


class Region(_Stored):
    """One channel of a workspace."""

    name: str
    role: Literal["signal", "control", "auxiliary"]
    """An auxiliary channel holds a Poisson MC-statistics term: its counts are not events."""
    edges: list[float]
    """Bin edges in the observable. An auxiliary channel repeats those of its `parent`."""
    overflow: bool = False
    """The last bin also holds everything above the last edge."""
    spectrum: str | None = None
    """Regions with the same name here, at any mass, are ranges of one distribution of events,
    so they share events exactly where their edges overlap. None for an auxiliary channel, and
    where the selection itself changes with the mass, so that the overlap is unknown."""
    parent: str | None = None
    """The region that an auxiliary channel constrains."""


@dataclass(frozen=True)
class Template:
    """One process in one region."""

    values: NDArray[np.float64]
    errors: NDArray[np.float64]
    """The MC error of each bin: the root of the sum of squared weights."""
    variations: dict[str, tuple[NDArray[np.float64], NDArray[np.float64]]]
    """Up and down yields, for each systematic that is given by templates."""


@dataclass(frozen=True)
class Templates:
    """All the histograms of one workspace, whether sampled or read from the user's files."""

    mass: float | None
    signal_yield: float
    regions: list[Region]
    processes: dict[str, dict[str, Template]]
    """By region name, then by process name."""
    data: dict[str, NDArray[np.float64]]


class ManifestEntry(_Stored):
    mass: float | None
    """None if the config lists no masses."""
    signal_yield: float
    """Signal events at POI = 1."""
    regions: list[Region]
    """In the order of the file's channels."""
    signal: dict[str, list[float]]
    """The signal sample's yields as built, by channel: shows whether an edit has rescaled it."""
    digest: str

    def is_unedited(self, content: bytes) -> bool:
        """Whether a file with this content is still as it was built."""
        return text_digest(content) == self.digest


class Manifest(_Stored):
    """manifest.json: what pyhf's schema has no place for."""

    format_version: int = FORMAT_VERSION
    seed: int
    axis: Axis
    blind: bool = False
    """The signal regions hold the background expectation in place of data."""
    workspaces: dict[str, ManifestEntry]
    """By file name, such as mass_1000.json, in order of mass."""
    templates_digest: str | None = None
    unfinished: dict[str, list[str]] = {}
    """Only while a build replaces files: the digests that each may have without being an edit."""


class SignalValues(_Stored):
    mass: float | None
    values: list[float]


class Curve(_Stored):
    """A density, in events per unit of the observable."""

    x: list[float]
    y: list[float]


class SignalCurve(Curve):
    mass: float | None


class Spectrum(_Stored):
    """One distribution, for figures. Values are events per bin; bins may differ in width."""

    name: str
    axis: Axis
    edges: list[float]
    backgrounds: dict[str, list[float]]
    """In the order of the config."""
    signals: list[SignalValues]
    data: list[float | None]
    """None in the bins that a blind build hides."""
    background_curves: dict[str, Curve] = {}
    """Of the backgrounds that have a shape. They share one grid, so they can be summed."""
    signal_curves: list[SignalCurve] = []


class StoredTemplates(_Stored):
    """templates.json. Regions that are ranges of one observable make one spectrum."""

    format_version: int = FORMAT_VERSION
    blind: bool = False
    spectra: list[Spectrum]


def signal_by_channel(spec: dict[str, Any]) -> dict[str, list[float]]:
    """The yields of the sample that a build calls the signal."""
    scaling = {"name": POI, "type": "normfactor", "data": None}
    return {
        channel["name"]: sample["data"]
        for channel in spec["channels"]
        for sample in channel["samples"]
        if sample["name"] == SIGNAL and scaling in sample["modifiers"]
    }


def text_digest(content: bytes) -> str:
    """A digest that ignores a byte order mark and the line endings that git may convert."""
    return sha256(content.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n"))


def read_manifest(directory: Path, *, allow_unfinished: bool = False) -> Manifest | None:
    """The manifest of a directory of built workspaces, or None if there is none."""
    manifest = _read(directory / MANIFEST_FILE, Manifest)
    if manifest and manifest.unfinished and not allow_unfinished:
        raise InputError(
            f"{directory}: the last build did not finish, so old and new workspaces may be "
            "mixed. Run sdsearch build-workspaces again."
        )
    return manifest


def read_templates(directory: Path) -> StoredTemplates | None:
    """The distributions stored with built workspaces, or None if there are none."""
    return _read(directory / TEMPLATES_FILE, StoredTemplates)


_File = TypeVar("_File", Manifest, StoredTemplates)


def _read(path: Path, kind: type[_File]) -> _File | None:
    if not path.is_file():
        return None
    text = decode(read_bytes(path, MAX_BYTES), str(path))
    remedy = "Restore it, or delete it and run sdsearch build-workspaces again."
    try:
        content = json.loads(text)
        version = content.get("format_version") if isinstance(content, dict) else None
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise InputError(
                f"{path}: written in format {version}, and this release reads up to format "
                f"{FORMAT_VERSION}. Upgrade sdsearch."
            )
        return kind.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "top level"
        raise InputError(f"{path}: damaged at {place}: {first['msg']}. {remedy}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON ({error}). {remedy}") from error
