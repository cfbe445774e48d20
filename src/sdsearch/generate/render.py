"""The files of a build, made in memory so that a failure writes none of them."""

from sdsearch.execution.progress import Progress
from sdsearch.files import text_digest
from sdsearch.formats.workspace.patchset_writing import new_patch, new_patchset
from sdsearch.formats.workspace.spec import Spec, modifiers_in
from sdsearch.generate import describe
from sdsearch.generate.assemble import Assembled, assemble
from sdsearch.generate.binned import whole_if_possible
from sdsearch.generate.collect import Collector
from sdsearch.generate.filled import FilledPoint
from sdsearch.generate.histograms import Histograms
from sdsearch.generate.notes import notes
from sdsearch.generate.output import BACKGROUND_FILE, PATCHSET_FILE
from sdsearch.generate.recipe import Recipe
from sdsearch.generate.schema import GridConfig
from sdsearch.generate.spectra import stored_templates
from sdsearch.manifest import Axis, Grid, GridPoint, Manifest, ManifestEntry
from sdsearch.templates import TEMPLATES_FILE
from sdsearch.versioned import to_json


class Renderer:
    """`render` fills in `files` and `notes`, and returns the manifest that describes them."""

    def __init__(self, recipe: Recipe, progress: Progress) -> None:
        self.recipe, self.config, self.progress = recipe, recipe.config, progress
        self.histograms = Histograms(recipe, progress)
        self.collector = Collector(self.histograms)
        self.files: dict[str, bytes] = {}
        self.notes: list[str] = []
        self._entries: dict[str, ManifestEntry] = {}
        self._modifiers: dict[str, None] = {}

    def render(self) -> Manifest:
        config, collector, total = self.config, self.collector, len(self.recipe.points)
        counted = self.progress.over(self.recipe.points, "Building", total, "signal points")
        every = list(map(collector.filled, counted))
        grid = self._add_grid(config.grid, every) if config.grid and config.is_patchset else None
        for filled in [] if grid else every:
            self._add_workspace(filled)
        self.notes = notes(config, every, collector.adjustments)
        templates = stored_templates(self.histograms, every)
        return Manifest(
            seed=config.seed,
            axis=describe.main_axis(config),
            blind=bool(config.blind),
            sampled_data=self.histograms.has_sampled_data,
            presentation=describe.presentation(config),
            groups=describe.groups(config, self._modifiers),
            workspaces=self._entries,
            grid=grid,
            templates_digest=self._add(TEMPLATES_FILE, templates.model_dump()),
        )

    def _assemble(self, filled: FilledPoint) -> Assembled:
        assembled = assemble(self.config, filled)
        self._modifiers |= {each["name"]: None for each in modifiers_in(assembled.spec["channels"])}
        return assembled

    def _add(self, name: str, content: Spec) -> str:
        """Returns the file's digest."""
        self.files[name] = to_json(content).encode()
        return text_digest(self.files[name])

    def _add_workspace(self, filled: FilledPoint) -> Assembled:
        assembled, name = self._assemble(filled), f"{filled.point.name}.json"
        self._entries[name] = ManifestEntry(
            mass=filled.point.mass,
            regions=describe.regions(self.histograms, filled, assembled),
            digest=self._add(name, assembled.spec),
            **describe.signal_point(filled, assembled),
        )
        return assembled

    def _add_grid(self, table: GridConfig, every: list[FilledPoint]) -> Grid:
        """A background-only workspace, and a patchset with a patch for each point."""
        background, patches, points = self._add_workspace(every[0].without_signal()), [], {}
        for filled in every:
            point, full = filled.point, self._assemble(filled)
            values = list(map(whole_if_possible, point.coordinates.values()))
            size = point.cross_section, point.cross_section_uncertainty
            patches.append(new_patch(background.spec, full.spec, point.name, values, *size))
            added = full.auxiliary.keys() - background.auxiliary.keys()
            regions = describe.regions(self.histograms, filled, full) if added else []
            points[point.name] = GridPoint(
                coordinates=point.coordinates,
                auxiliary=[region for region in regions if region.name in added],
                **describe.signal_point(filled, full),
            )
        axes = {
            name: Axis(label=c.label or name, unit=c.unit) for name, c in table.coordinates.items()
        }
        about = f"Signal points for {BACKGROUND_FILE}. Cross sections are in femtobarns."
        patchset = new_patchset(
            background.spec, patches, list(axes), about, self.config.hepdata.inspire
        )
        digest = self._add(PATCHSET_FILE, patchset)
        return Grid(
            background=BACKGROUND_FILE,
            patchset=PATCHSET_FILE,
            digest=digest,
            axes=axes,
            points=points,
        )
