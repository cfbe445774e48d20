"""What the config said of a result's workspace: labels, colours, order, and the regions' axes.

It is read from the manifest when something is shown, so a new label makes no result stale.
"""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from sdsearch.errors import InputError
from sdsearch.manifest import MANIFEST_FILE, Axis, Manifest, Presentation, Region, read_manifest
from sdsearch.results.base import Result


@dataclass(frozen=True)
class Built:
    """Empty for a workspace that sdsearch did not build."""

    presentation: Presentation = field(default_factory=Presentation)
    regions: dict[str, Region] = field(default_factory=dict)
    """In the order of the config."""
    observable: Axis | None = None
    coordinates: dict[str, Axis] = field(default_factory=dict)
    sampled: bool = False
    """The build drew the data."""

    def axis_of(self, region: str) -> Axis | None:
        return (region in self.regions and self.regions[region].axis) or self.observable


def built(result: Result) -> Built:
    for source in result.provenance.inputs:
        if source.role == "workspace" and source.path and not source.member:
            path = Path(source.path)
            if (manifest := manifest_in(path.parent)) and path.name in manifest.workspaces:
                regions = {region.name: region for region in manifest.workspaces[path.name].regions}
                coordinates = manifest.grid.axes if manifest.grid else {}
                return Built(
                    manifest.presentation,
                    regions,
                    manifest.axis,
                    coordinates,
                    manifest.sampled_data,
                )
    return Built()


def manifest_in(directory: Path) -> Manifest | None:
    """None also if it cannot be read: names then serve as labels."""
    with suppress(OSError, InputError):
        status = (directory / MANIFEST_FILE).stat()
        return _read(directory.absolute(), (status.st_ino, status.st_mtime_ns, status.st_size))
    return None


@lru_cache(maxsize=16)
def _read(directory: Path, version: tuple[int, ...]) -> Manifest | None:
    return read_manifest(directory)
