"""The regions at each mass: their bin edges, and which of them cut one distribution."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import combinations, pairwise
from typing import Any

import numpy as np

from sdsearch.errors import InputError
from sdsearch.generate.consistency import key_of
from sdsearch.generate.fields import mass_text
from sdsearch.generate.inputs import Inputs
from sdsearch.generate.schema import MAX_BINS, Config
from sdsearch.generate.sources import Source
from sdsearch.manifest import SIGNAL, Region

Layout = dict[float | None, list[Region]]
MAX_NUMBERS = 50_000_000


@contextmanager
def about(key: str, region: str, mass: float | None) -> Iterator[None]:
    """Say which part of the config an error belongs to."""
    try:
        yield
    except InputError as error:
        at = "" if mass is None else f" at mass {mass_text(mass)}"
        raise InputError(f"{key}, in region {region}{at}: {error}") from error


def background_sources(config: Config, region: str, mass: float | None) -> dict[str, Source]:
    return {
        name: config.source(process, region, mass)
        for name, process in config.processes_in(region).items()
        if name != SIGNAL
    }


def upper_edge(region: Region) -> float:
    return np.inf if region.overflow else region.edges[-1]


def overlap(first: Region, second: Region) -> bool:
    """Whether two regions are known to share events."""
    low, high = max(first.edges[0], second.edges[0]), min(upper_edge(first), upper_edge(second))
    return first.spectrum is not None and first.spectrum == second.spectrum and low < high


def lay_out(config: Config, inputs: Inputs) -> Layout:
    spectra = _spectra(config)
    layout: Layout = {}
    bins = 0
    for mass in config.points:
        layout[mass] = [
            Region(
                name=name,
                role=region.role,
                edges=_edges(config, inputs, name, mass),
                overflow=region.overflow,
                spectrum=spectra[name],
                blind=config.blind and region.role == "signal",
            )
            for name, region in config.regions.items()
        ]
        bins += sum(len(region.edges) - 1 for region in layout[mass])
        _check_size(config, bins)
        for first, second in combinations(layout[mass], 2):
            if overlap(first, second):
                with about("regions", second.name, mass):
                    raise InputError(
                        f"it overlaps {first.name}, so events would count twice. Separate their "
                        "edges or cuts, or put {region} in the names of the inputs."
                    )
    return layout


def _spectra(config: Config) -> dict[str, str | None]:
    """Regions whose data are the same events form one spectrum, named after all of them."""

    def events(region: str, mass: float | None) -> tuple[Any, ...]:
        if config.data:
            return config.source(config.data, region, mass).key()
        return tuple(s.key() for s in background_sources(config, region, mass).values())

    found = {name: {events(name, mass) for mass in config.points} for name in config.regions}
    return {
        name: " + ".join(other for other in found if found[other] == keys)
        if len(keys) == 1
        else None
        for name, keys in found.items()
    }


def _edges(config: Config, inputs: Inputs, region: str, mass: float | None) -> list[float]:
    formulae = config.regions[region].edges_at(mass)
    if formulae is None:
        return _own_edges(config, inputs, region, mass)
    edges = [formula.at(mass) for formula in formulae]
    if not all(low < high < np.inf for low, high in pairwise(edges)):
        with about("edges", region, mass):
            raise InputError(f"{edges!s:.200} do not increase. Put them in order.")
    return edges


def _own_edges(config: Config, inputs: Inputs, region: str, mass: float | None) -> list[float]:
    """The binning of a region's first histogram."""
    for name, process in config.processes_in(region).items():
        source = config.source(process, region, mass)
        if source.histogram:
            with about(key_of(name), region, mass):
                found = inputs.binned(source, np.empty(0))
                if len(found.edges) > MAX_BINS + 1:
                    raise InputError(f"{found.label}: over {MAX_BINS:,} bins. Give coarser edges.")
            return [float(f"{edge:.12g}") for edge in found.edges]
    raise InputError(f"regions.{region}: it has no histogram to take bins from. Give it edges.")


def _check_size(config: Config, bins: int) -> None:
    size = bins * len(config.processes) * (1 + len(config.systematics))
    if size > MAX_NUMBERS:
        raise InputError(
            f"bins x masses x processes x systematics is above the limit of {MAX_NUMBERS:,}. "
            "Split the masses between several configs."
        )
