"""What the manifest says of a build's regions, signal points, labels and groups."""

from collections.abc import Collection
from typing import Any

from sdsearch.errors import InputError
from sdsearch.generate.assemble import Assembled
from sdsearch.generate.filled import FilledPoint
from sdsearch.generate.histograms import Histograms
from sdsearch.generate.recipe import Recipe
from sdsearch.generate.regions import BinnedRegion
from sdsearch.generate.schema import AxisConfig, Config
from sdsearch.generate.wildcards import matching
from sdsearch.manifest import Axis, BinnedAxis, Presentation, Region, signal_by_channel

GEV_PER_TEV = 1000


def main_axis(config: Config) -> Axis:
    return Axis(label=config.observable.label, unit=config.observable.unit)


def axis_of(recipe: Recipe, region: BinnedRegion) -> Axis:
    """What the edges of a region's channel measure."""
    if len(region.axes) > 1 or recipe.is_counting(region.name):
        return Axis(label="Bin")
    table, observable = region.table, recipe.config.observable
    is_own = table.label or table.column not in (None, observable.column)
    return Axis(
        label=table.label or (table.column if is_own else None) or observable.label,
        unit=table.unit or ("" if is_own else observable.unit),
    )


def regions(histograms: Histograms, filled: FilledPoint, assembled: Assembled) -> list[Region]:
    """One for each channel of a workspace."""
    found = {}
    for region, _, _, hidden in filled.channels:
        axis, is_flattened = axis_of(histograms.recipe, region), len(region.axes) > 1
        found[region.name] = Region(
            name=region.name,
            role=region.table.role,
            edges=region.edges,
            overflow=bool(region.axes[0].overflow) and not is_flattened,
            underflow=bool(region.axes[0].underflow) and not is_flattened,
            spectrum=histograms.regions.spectra[region.name],
            blind=bool(hidden.any()),
            axis=None if axis == main_axis(histograms.config) else axis,
            flattened=_flattened(region) if is_flattened else [],
        )
    return [*found.values()] + [
        Region(name=name, role="auxiliary", edges=found[parent].edges, parent=parent)
        for name, parent in assembled.auxiliary.items()
    ]


def _flattened(region: BinnedRegion) -> list[BinnedAxis]:
    tables = region.table.axes or [AxisConfig()] * len(region.axes)
    return [
        BinnedAxis(
            label=t.label or t.column or name,
            unit=t.unit or "",
            edges=list(bins.edges),
            overflow=bool(bins.overflow),
            underflow=bool(bins.underflow),
        )
        for name, t, bins in zip("xyz", tables, region.axes, strict=False)
    ]


def signal_point(filled: FilledPoint, assembled: Assembled) -> dict[str, Any]:
    """The fields of a `SignalPoint`."""
    return {
        "signal_yield": filled.signal_yield,
        "signal": signal_by_channel(assembled.spec),
        "cross_section": filled.point.cross_section,
        "cross_section_uncertainty": filled.point.cross_section_uncertainty,
        "companions": assembled.companions,
    }


def presentation(config: Config) -> Presentation:
    labels = {name: region.title for name, region in config.regions.items()}
    named: list[tuple[str, str | None]] = [(n, f.label) for n, f in config.all_free_factors()]
    for name, systematic in config.systematics.items():
        parameters = systematic.parameters(name)
        parts = [" (norm.)", " (shape)"] if len(parameters) > 1 else [""]
        label = systematic.label and systematic.label.replace("{systematic}", name)
        named += [(p, label and label + part) for p, part in zip(parameters, parts, strict=True)]
    named += [(name, process.label) for name, process in config.processes.items()]
    named += [(name, c.label) for name, c in config.grid.coordinates.items()] if config.grid else []
    labels |= {name: label for name, label in named if label}
    experiment, hepdata = config.experiment, config.hepdata
    keywords: dict[str, list[str | float]] = {
        "observables": [*hepdata.observables],
        "phrases": [*hepdata.phrases],
        "cmenergies": [round(experiment.energy * GEV_PER_TEV, 6)] if experiment.energy else [],
    }
    return Presentation(
        labels={name: label for name, label in labels.items() if label},
        colours={name: p.colour for name, p in config.processes.items() if p.colour},
        order=list(config.order),
        experiment=experiment.name,
        status=experiment.status,
        energy=experiment.energy,
        luminosity=experiment.luminosity,
        abstract=hepdata.abstract,
        keywords={name: values for name, values in keywords.items() if values},
        reactions=list(hepdata.reactions),
    )


def groups(config: Config, modifiers: Collection[str]) -> dict[str, list[str]]:
    """A `group` key comes before [groups], where the first group that matches a name has it."""
    meanings = {name: [name] for name in modifiers}
    meanings |= {name: table.parameters(name) for name, table in config.systematics.items()}
    own = [(name, factor.group) for name, factor in config.all_free_factors()]
    own += [(p, table.group) for name, table in config.systematics.items() for p in meanings[name]]
    group_of = {name: group for name, group in own if group}
    for group, patterns in config.groups.items():
        try:
            names = matching(patterns, meanings, "systematic")
        except ValueError as error:
            raise InputError(f"groups.{group}: {error}") from None
        for parameter in (parameter for name in names for parameter in meanings[name]):
            group_of.setdefault(parameter, group)
    found: dict[str, list[str]] = {}
    for name in (name for name in group_of if name in modifiers):
        found.setdefault(group_of[name], []).append(name)
    return found
