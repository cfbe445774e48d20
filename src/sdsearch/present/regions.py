"""The regions and samples of a fit, in the order in which tables and figures show them."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable

from sdsearch.manifest import BinnedAxis
from sdsearch.present.built import Built, built
from sdsearch.results.diagnostics import ChannelYields, FitResult
from sdsearch.spelling import some_of


def regions_of(result: FitResult) -> list[ChannelYields]:
    """The channels that count events. An auxiliary one holds an MC-statistics term."""
    return [channel for channel in result.channels if channel.role != "auxiliary"]


def edges_of(region: ChannelYields, known: Built) -> list[float] | None:
    """The bin edges in the observable, unless they are unknown or only count the bins."""
    stated = known.regions.get(region.name)
    axis = known.axis_of(region.name)
    if (stated and stated.flattened) or (axis and axis.label == "Bin"):
        return None
    return region.edges if len(region.edges or []) == len(region.prefit.total) + 1 else None


def physical_axes(region: ChannelYields, known: Built) -> list[BinnedAxis]:
    """The physical axes of a region's bins, of which the last varies fastest. It may have none."""
    if (stated := known.regions.get(region.name)) is None:
        return []
    if (edges := edges_of(region, known)) and (axis := known.axis_of(region.name)):
        flows = {"overflow": stated.overflow, "underflow": stated.underflow}
        return [BinnedAxis(label=axis.label, unit=axis.unit, edges=edges, **flows)]
    bins = math.prod(len(axis.edges) - 1 for axis in stated.flattened)
    return stated.flattened if bins == len(region.prefit.total) else []


def bin_ranges(axes: list[BinnedAxis]) -> list[tuple[str, ...]]:
    """For each bin, its range along each axis, such as ("350–450", "≥ 180")."""

    def ranges(axis: BinnedAxis) -> list[str]:
        edges = [f"{edge:.10g}".replace("-", "−") for edge in axis.edges]
        found = [f"{low}–{high}" for low, high in itertools.pairwise(edges)]
        if axis.underflow:
            found[0] = f"below {edges[1]}"
        if axis.overflow:
            found[-1] = "any" if axis.underflow and not found[1:] else f"≥ {edges[-2]}"
        return found

    return list(itertools.product(*map(ranges, axes)))


def flow_note(names: Iterable[str], known: Built) -> str:
    """Says so if an outer bin of these regions also holds the events beyond its edge."""
    regions = [known.regions[name] for name in names if name in known.regions]
    flows = {"first": "underflow", "last": "overflow"}
    found = []
    for end, flow in flows.items():
        having = [region.name for region in regions if getattr(region, flow)]
        where = f" of {some_of(having)}" * (len(having) < len(regions))
        found += [f"The {end} bin{where} includes the {flow}."] if having else []
    return " ".join(found)


def shares(result: FitResult) -> dict[str, float]:
    """Each sample's share of the pre-fit events, summed over the regions."""
    found: dict[str, float] = defaultdict(float)
    for region in regions_of(result):
        sizes = {name: sum(map(abs, values)) for name, values in region.prefit.samples.items()}
        total = sum(sizes.values()) or 1
        for name, size in sizes.items():
            found[name] += size / total
    return found


def leading_systematics(result: FitResult) -> list[str]:
    """The systematics that have templates, first those that change a region's yield most."""
    changes: dict[str, float] = defaultdict(float)
    for region in regions_of(result):
        for variation in region.variations:
            moved = sum(
                abs(up - down)
                for name, ups in variation.up.items()
                for up, down in zip(ups, variation.down[name], strict=True)
            )
            share = moved / (sum(region.prefit.total) or 1)
            changes[variation.name] = max(changes[variation.name], share)
    return sorted(changes, key=lambda name: -changes[name])


def sample_order(result: FitResult) -> list[str]:
    """The samples from the bottom of a stack up: as in the config, or else the smallest first.

    It is the same for every region, before and after the fit.
    """
    size, stated = shares(result), built(result).presentation.order
    return [
        *sorted(size.keys() - set(stated), key=lambda name: (size[name], name)),
        *(name for name in stated if name in size),
    ]
