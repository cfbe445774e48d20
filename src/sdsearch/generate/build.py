"""From a config to a directory of workspaces."""

from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from sdsearch.execution.progress import Progress
from sdsearch.generate.output import replace_files
from sdsearch.generate.render import render_build
from sdsearch.generate.search import Search, blaming
from sdsearch.generate.variations import Adjustment
from sdsearch.manifest import Manifest


@dataclass(frozen=True)
class Build:
    """What `build_workspaces` left in a directory."""

    directory: Path
    workspaces: list[Path]
    """In order of mass. For a patchset, the background-only workspace alone."""
    patchset: Path | None
    manifest: Manifest = field(repr=False)
    removed: list[Path]
    """Unedited files of masses that the config no longer lists."""
    notes: list[str]
    adjustments: list[Adjustment] = field(repr=False)
    """Each change that smoothing, symmetrising, splitting or pruning made. pandas takes it."""


def build(search: Search, label: str, directory: Path, force: bool, progress: bool) -> Build:
    """`label` names the config in messages."""
    with blaming(label), closing(Progress(progress)) as meter:
        files, manifest, notes, adjustments = render_build(search, meter)
    removed, more_notes = replace_files(directory, files, manifest, force)
    paths = [directory / name for name in manifest.workspaces]
    patchset = directory / manifest.grid.patchset if manifest.grid else None
    return Build(directory, paths, patchset, manifest, removed, notes + more_notes, adjustments)
