"""Gathering the histograms of every process, variation and region into templates."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sdsearch.arrays import Floats
from sdsearch.errors import InputError
from sdsearch.execution.progress import Progress
from sdsearch.generate.binned import Binned
from sdsearch.generate.consistency import key_of
from sdsearch.generate.fields import mass_text
from sdsearch.generate.histograms import Template, Templates
from sdsearch.generate.inputs import Inputs
from sdsearch.generate.layout import Layout, about, background_sources
from sdsearch.generate.schema import Config
from sdsearch.generate.sources import Source
from sdsearch.manifest import SIGNAL, Region

TEMPLATE_DIGITS = 7
"""Far finer than any MC error, and far coarser than the differences between machines."""
DERIVED_DIGITS = 12
"""For numbers computed from rounded templates, which must stay in step with them."""
MAX_SHARED_EDGES = 4096
"""Past this, a signal is binned for its own mass alone, or memory would grow quadratically."""


def rounded(values: ArrayLike, digits: int = DERIVED_DIGITS) -> list[float]:
    return [float(f"{value:.{digits}g}") + 0.0 for value in np.ravel(values).tolist()]


def _template_values(values: Floats) -> Floats:
    return np.array(rounded(values, TEMPLATE_DIGITS))


class Collector:
    """Fills each input once, at every edge that any region or figure needs."""

    def __init__(self, config: Config, inputs: Inputs, layout: Layout) -> None:
        self.config, self.inputs, self.layout = config, inputs, layout
        self.has_sampled_data = False
        self.plot_edges: list[float] = []
        if span := config.observable.range:
            spacing = np.geomspace if config.observable.plot_spacing == "log" else np.linspace
            inner = rounded(spacing(*span, config.observable.plot_bins + 1)[1:-1], 5)
            self.plot_edges = sorted({*span, *(e for e in inner if span[0] < e < span[1])})
        self._edges = self._union([region for regions in layout.values() for region in regions])
        # Regions of another spectrum than the first hold other events, from their own streams.
        regions = next(iter(layout.values()))
        spectra = {region.name: region.spectrum or region.name for region in regions}
        first = spectra[regions[0].name]
        self._streams = {name: [] if s == first else [s] for name, s in spectra.items()}

    def templates(self, progress: Progress) -> list[Templates]:
        found: dict[float | None, dict[str, dict[str, Template]]] = {
            mass: {name: {} for name in self.config.regions} for mass in self.layout
        }
        progress.begin("Reading", len(self.config.processes) * len(self.layout), "samples")
        # One process at a time, since each tends to have its own file.
        for name in self.config.processes:
            places = [r for r in self.config.regions if name in self.config.processes_in(r)]
            varies = {region: self._varies_with_mass(name, region) for region in places}
            made: dict[tuple[Any, ...], Template] = {}
            for mass, regions in self.layout.items():
                for region in (region for region in regions if region.name in varies):
                    key = (region.name, mass if varies[region.name] else None, *region.edges)
                    if key not in made:
                        made[key] = self._template(name, region, mass)
                    found[mass][region.name][name] = made[key]
                progress.advance(1)
        return [self._with_data(mass, processes) for mass, processes in found.items()]

    def process(
        self, name: str, region: str, mass: float | None, variation: Source | None = None
    ) -> Binned:
        source = self.config.source(self.config.processes[name], region, mass, variation)
        point = [mass_text(mass)] if name == SIGNAL and mass is not None else []
        edges = self._edges
        if point and len(edges) > MAX_SHARED_EDGES:
            edges = self._union(self.layout[mass])
        return self.inputs.binned(source, edges, name, *point, *self._streams[region])

    def data(self, region: str, mass: float | None) -> Binned | None:
        """The user's data, or else data drawn from the backgrounds if they all have shapes."""
        if self.config.data:
            source = self.config.source(self.config.data, region, mass)
            return self.inputs.binned(source, self._edges)
        sources = background_sources(self.config, region, mass)
        if not all(source.shape for source in sources.values()):
            return None
        self.has_sampled_data = True
        parts = [
            self.inputs.pseudo_data(source, self._edges, name, *self._streams[region])
            for name, source in sources.items()
        ]
        counts = np.sum([part.sums for part in parts], axis=0)
        return Binned("the data", self._edges, counts, counts)

    def _union(self, regions: list[Region]) -> Floats:
        return np.unique(np.concatenate([self.plot_edges, *(region.edges for region in regions)]))

    def _varies_with_mass(self, name: str, region: str) -> bool:
        effects = [e for s in self.config.systematics.values() for e in s.effects_on(name, region)]
        changes = [c for e in effects for c in (e.up, e.down) if isinstance(c, Source)]
        source = partial(self.config.source, self.config.processes[name], region)
        return name == SIGNAL or any(
            source(1.0, change).key() != source(2.0, change).key() for change in [None, *changes]
        )

    def _rebin(self, found: Binned, region: Region, mass: float | None) -> tuple[Floats, Floats]:
        if found.fixed_bins and self.config.regions[region.name].edges_at(mass) is None:
            found.check_same_binning(region.edges)
        return found.rebin(region.edges, region.overflow)

    def _template(self, name: str, region: Region, mass: float | None) -> Template:
        with about(key_of(name), region.name, mass):
            values, errors = self._yields(name, region, mass)
        variations = {}
        for key, systematic in self.config.systematics.items():
            for effect in systematic.effects_on(name, region.name):
                if isinstance(effect.up, Source) or isinstance(effect.down, Source):
                    with about(f"systematics.{key}, for {name}", region.name, mass):
                        up = self._varied(name, region, mass, effect.up, values)
                        down = 2 * values - up
                        if effect.down is not None:
                            down = self._varied(name, region, mass, effect.down, values)
                    variations[key] = (up, down)
        return Template(values, errors, variations)

    def _varied(
        self, name: str, region: Region, mass: float | None, change: Source | float, nominal: Floats
    ) -> Floats:
        if isinstance(change, Source):
            return self._yields(name, region, mass, change)[0]
        return nominal * (1 + change)

    def _yields(
        self, name: str, region: Region, mass: float | None, variation: Source | None = None
    ) -> tuple[Floats, Floats]:
        found = self.process(name, region.name, mass, variation)
        values, errors = map(_template_values, self._rebin(found, region, mass))
        if values.sum() < 0 and not self.config.processes[name].allow_negative:
            raise InputError(
                f"{found.label}: its total is negative ({values.sum():g}). Check the weights, "
                "merge it with another process, or set allow_negative = true on the process."
            )
        return values, errors

    def _with_data(self, mass: float | None, found: dict[str, dict[str, Template]]) -> Templates:
        data = {}
        for region in self.layout[mass]:
            parts = [t.values for name, t in found[region.name].items() if name != SIGNAL]
            background = np.sum(parts, axis=0)
            with about("backgrounds", region.name, mass):
                _check_not_negative("their total", background, region)
            with about("data", region.name, mass):
                data[region.name] = self._observed(region, mass, background)
        total = sum(p[SIGNAL].values.sum() for p in found.values() if SIGNAL in p)
        if total <= 0:
            with about(SIGNAL, " or ".join(found), mass):
                raise InputError("it has no events. Check its input and the regions' edges.")
        source = self.config.source(self.config.signal, self.layout[mass][0].name, mass)
        if source.expected and not self.config.signal.per_region:
            total = source.expected * source.scale
        return Templates(mass, rounded(total)[0], self.layout[mass], found, data)

    def _observed(self, region: Region, mass: float | None, background: Floats) -> Floats:
        if self.config.blind and region.role == "signal":
            return background
        found = self.data(region.name, mass)
        if found is None and self.config.blind:
            return background
        if found is None:
            raise InputError("there are none. Add a [data] table, or build with --asimov.")
        counts = self._rebin(found, region, mass)[0]
        _check_not_negative(f"{found.label}: the count", counts, region)
        return counts


def _check_not_negative(what: str, values: Floats, region: Region) -> None:
    for index in np.flatnonzero(values < 0):
        low, high = region.edges[index : index + 2]
        raise InputError(
            f"{what} is negative ({values[index]:g}) in bin {index + 1}, from {low:g} to "
            f"{high:g}. Merge that bin with a neighbour, or check the weights."
        )
