"""What the config said of a result's workspace: labels, colours, order, and the regions' axes.

It is read from the manifest when something is shown, so a new label makes no result stale.
"""

from dataclasses import dataclass, field
from pathlib import Path

from sdsearch.manifest import (
    Axis,
    Presentation,
    Region,
    manifest_in,
)
from sdsearch.present.labels import Labelled
from sdsearch.results.base import Result


@dataclass(frozen=True)
class Built:
    """A manifest's account of one workspace. It is empty for one that sdsearch did not build."""

    presentation: Presentation = field(default_factory=Presentation)
    regions: dict[str, Region] = field(default_factory=dict)
    """In the order of the config."""
    observable: Axis | None = None
    coordinates: dict[str, Axis] = field(default_factory=dict)
    sampled: bool = False
    """The build drew the data."""

    def labelled(self, name: str) -> str:
        return Labelled.of(name, self.presentation)

    def axis_of(self, region: str) -> Axis | None:
        return (region in self.regions and self.regions[region].axis) or self.observable


def built(result: Result) -> Built:
    for source in result.provenance.inputs:
        path, is_file = Path(source.path), source.path and not source.member
        manifest = manifest_in(path.parent) if is_file and source.role == "workspace" else None
        if manifest and path.name in manifest.workspaces:
            regions = {region.name: region for region in manifest.workspaces[path.name].regions}
            axes = manifest.grid.axes if manifest.grid else {}
            return Built(manifest.presentation, regions, manifest.axis, axes, manifest.sampled_data)
    return Built()
