"""The files of a build, made in memory so that a failure writes none of them."""

from typing import NamedTuple

import numpy as np

from sdsearch.execution.progress import Progress
from sdsearch.files import text_digest
from sdsearch.generate import describe
from sdsearch.generate.assemble import Assembled, assemble, modifier_names
from sdsearch.generate.collect import Collector, FilledPoint
from sdsearch.generate.constraints import Json
from sdsearch.generate.notes import notes
from sdsearch.generate.output import to_json
from sdsearch.generate.patchset import BACKGROUND_FILE, PATCHSET_FILE, patch, patchset
from sdsearch.generate.search import Search
from sdsearch.generate.spectra import stored_templates
from sdsearch.generate.variations import Adjustment
from sdsearch.manifest import Axis, Grid, GridPoint, Manifest, ManifestEntry
from sdsearch.templates import TEMPLATES_FILE


class Rendered(NamedTuple):
    files: dict[str, bytes]
    manifest: Manifest
    notes: list[str]
    adjustments: list[Adjustment]


def render_build(search: Search, progress: Progress) -> Rendered:
    # Weights may overflow, which the checks for finite contents then report.
    with np.errstate(over="ignore", invalid="ignore"):
        return _Renderer(search, progress).render()


class _Renderer:
    def __init__(self, search: Search, progress: Progress) -> None:
        self.search, self.config, self.progress = search, search.config, progress
        self.collector = Collector(search, progress)
        self.files: dict[str, bytes] = {}
        self.entries: dict[str, ManifestEntry] = {}
        self.modifiers: dict[str, None] = {}

    def render(self) -> Rendered:
        config, collector, total = self.config, self.collector, len(self.search.points)
        points, background, patches, grid_points = [], None, [], {}
        for point in self.progress.over(self.search.points, "Building", total, "signal points"):
            points.append(histograms := collector.histograms(point))
            if not config.is_patchset:
                self._add_workspace(histograms)
                continue
            background = background or self._add_workspace(histograms.without_signal())
            full = self._assemble(histograms)
            patches.append(patch(point, background.spec, full.spec))
            added = full.auxiliary.keys() - background.auxiliary.keys()
            regions = describe.regions(collector, histograms, full) if added else []
            grid_points[point.name] = GridPoint(
                coordinates=point.coordinates,
                auxiliary=[region for region in regions if region.name in added],
                **describe.signal_point(histograms, full),
            )
        grid = self._add_grid(background, patches, grid_points) if background else None
        manifest = Manifest(
            seed=config.seed,
            axis=describe.main_axis(config),
            blind=bool(config.blind),
            sampled_data=collector.has_sampled_data,
            presentation=describe.presentation(config),
            groups=describe.groups(config, self.modifiers),
            workspaces=self.entries,
            grid=grid,
            templates_digest=self._add(
                TEMPLATES_FILE, stored_templates(collector, points).model_dump()
            ),
        )
        adjustments = collector.adjustments
        return Rendered(self.files, manifest, notes(config, points, adjustments), adjustments)

    def _assemble(self, histograms: FilledPoint) -> Assembled:
        assembled = assemble(self.config, histograms)
        self.modifiers |= modifier_names(assembled.spec["channels"])
        return assembled

    def _add(self, name: str, content: Json) -> str:
        """Returns the file's digest."""
        self.files[name] = (to_json(content) + "\n").encode()
        return text_digest(self.files[name])

    def _add_workspace(self, histograms: FilledPoint) -> Assembled:
        assembled, name = self._assemble(histograms), f"{histograms.point.name}.json"
        self.entries[name] = ManifestEntry(
            mass=histograms.point.mass,
            regions=describe.regions(self.collector, histograms, assembled),
            digest=self._add(name, assembled.spec),
            **describe.signal_point(histograms, assembled),
        )
        return assembled

    def _add_grid(
        self, background: Assembled, patches: list[Json], points: dict[str, GridPoint]
    ) -> Grid:
        assert self.config.grid
        coordinates = self.config.grid.coordinates
        return Grid(
            background=BACKGROUND_FILE,
            patchset=PATCHSET_FILE,
            digest=self._add(PATCHSET_FILE, patchset(self.config, background.spec, patches)),
            axes={
                name: Axis(label=c.label or name, unit=c.unit) for name, c in coordinates.items()
            },
            points=points,
        )
