"""From a config to a directory of workspaces."""

from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from sdsearch.execution.progress import Progress
from sdsearch.generate.output import replace_files
from sdsearch.generate.recipe import Recipe, blaming
from sdsearch.generate.render import Renderer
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


def build(recipe: Recipe, label: str, directory: Path, force: bool, progress: bool) -> Build:
    """Make all files in memory, and then write them. `label` names the config in messages."""
    # Weights may overflow, which the checks for finite contents then report.
    quiet = np.errstate(over="ignore", invalid="ignore")
    with blaming(label), closing(Progress(progress)) as meter, quiet:
        renderer = Renderer(recipe, meter)
        manifest = renderer.render()
    removed, renamings = replace_files(directory, renderer.files, manifest, force)
    notes, adjustments = renderer.notes + renamings, renderer.collector.adjustments
    paths = [directory / name for name in manifest.workspaces]
    patchset = directory / manifest.grid.patchset if manifest.grid else None
    return Build(directory, paths, patchset, manifest, removed, notes, adjustments)
