"""templates.json: the finely binned distributions that a build stores for figures."""

from pathlib import Path

from sdsearch.manifest import REBUILD, Axis, Stored
from sdsearch.versioned import read_versioned

FORMAT_VERSION = 1
TEMPLATES_FILE = "templates.json"


class SignalValues(Stored):
    mass: float | None
    values: list[float]


class DensityCurve(Stored):
    """A density, in events per unit of the observable."""

    x: list[float]
    y: list[float]


class SignalCurve(DensityCurve):
    mass: float | None


class Spectrum(Stored):
    """One distribution, for figures. Values are events per bin; bins may differ in width."""

    name: str
    axis: Axis
    edges: list[float]
    backgrounds: dict[str, list[float]]
    """In the order of the config."""
    signals: list[SignalValues]
    data: list[float | None]
    """None in the bins that a blind build hides."""
    background_curves: dict[str, DensityCurve] = {}
    """Of the backgrounds that have a shape. They share one grid, so they can be summed."""
    signal_curves: list[SignalCurve] = []


class StoredTemplates(Stored):
    """templates.json. Regions that are ranges of one observable make one spectrum."""

    format_version: int = FORMAT_VERSION
    blind: bool = False
    sampled_data: bool = False
    spectra: list[Spectrum]


def read_templates(directory: Path) -> StoredTemplates | None:
    """The distributions stored with built workspaces, or None if there are none."""
    if not (path := directory / TEMPLATES_FILE).is_file():
        return None
    validate = StoredTemplates.model_validate
    return read_versioned(path, validate, newest=FORMAT_VERSION, remedy=REBUILD)
