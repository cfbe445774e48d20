"""Writing the templates of one signal point as a pyhf workspace."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.errors import InputError
from sdsearch.formats.workspace.marks import Marks
from sdsearch.formats.workspace.spec import Spec, modifier, modifiers_in, new_workspace
from sdsearch.generate.binned import ratio, rounded, whole_if_possible
from sdsearch.generate.constraints import auxiliary_channel, companion
from sdsearch.generate.filled import FilledPoint, FilledRegion
from sdsearch.generate.points import Point
from sdsearch.generate.recipe import place
from sdsearch.generate.schema import Config, Normfactor
from sdsearch.manifest import POI, SIGNAL, Companion
from sdsearch.results.base import Observations

LUMI_REACH = 1000
"""pyhf needs bounds on a lumi. The upper one is this many sigma away, where no fit goes."""


class Assembled(NamedTuple):
    spec: Spec
    auxiliary: dict[str, str]
    """The region that each auxiliary channel constrains."""
    companions: list[Companion]


def assemble(config: Config, filled: FilledPoint) -> Assembled:
    builders = [_ChannelBuilder(config, c, filled.point) for c in filled.channels]
    channels = [builder.channel() for builder in builders]
    observed = [rounded(channel.observed) for channel in filled.channels]
    for builder in builders:
        channels += builder.auxiliary
        observed += [channel["samples"][0]["data"] for channel in builder.auxiliary]
    _check_distinct(channels, [name for builder in builders for name in builder.mc_names], config)
    _check_shapefactors(channels)
    used = {each["name"] for each in modifiers_in(channels)}
    parameters = [p for p in _parameters(config) if p["name"] in used]
    parameters += [pinned for builder in builders for pinned in builder.pinned]
    observations = [
        {"name": channel["name"], "data": list(map(whole_if_possible, counts))}
        for channel, counts in zip(channels, observed, strict=True)
    ]
    poi = POI if POI in used else ""
    spec = new_workspace(channels, observations, _measurement_name(config), poi, parameters)
    auxiliary = {c["name"]: builder.name for builder in builders for c in builder.auxiliary}
    return Assembled(spec, auxiliary, [c for builder in builders for c in builder.companions])


def _measurement_name(config: Config) -> str:
    """A name that tells any copy of the file which regions are unfitted and what its data are."""
    unfitted = [name for name, region in config.regions.items() if not region.is_fitted]
    counts: Observations = (
        "built-blind" if config.blind else "observed" if config.data else "sampled"
    )
    return str(Marks("search", unfitted, counts))


def _parameters(config: Config) -> list[Spec]:
    """A bound in the file is part of the model, so only those that were asked for are written."""

    def start(name: str, value: float, bounds: tuple[float, float] | None = None) -> Spec:
        return {"name": name, "inits": [value]} | ({"bounds": [rounded(bounds)]} if bounds else {})

    found = [start(POI, 1.0)]
    for name, factor in dict(config.all_free_factors()).items():
        if isinstance(factor, Normfactor):
            found.append(start(name, 1.0, factor.bounds))
    for name, systematic in config.systematics.items():
        if sigma := systematic.sigma:
            lumi = start("lumi", 1.0, (0, 1 + LUMI_REACH * sigma))
            found.append(lumi | {"auxdata": [1.0], "sigmas": rounded(sigma)})
        elif systematic.constraint == "uniform":
            found.append(start(name, 0.0, (-1 if systematic.is_two_sided else 0, 1)))
    return found


def _check_distinct(channels: list[Spec], mc_names: list[str], config: Config) -> None:
    parameters = [*mc_names, *dict(config.all_free_factors()), *config.systematic_parameters]
    samples = [[sample["name"] for sample in channel["samples"]] for channel in channels]
    for names in (parameters, [channel["name"] for channel in channels], *samples):
        name, count = Counter(names).most_common(1)[0]
        if count > 1:
            raise InputError(
                f"the name {name!r} is also one that sdsearch gives to a companion sample, an "
                "MC-statistics term or a part of a split. Rename the process, region or systematic."
            )


def _check_shapefactors(channels: list[Spec]) -> None:
    first: dict[str, tuple[str, int]] = {}
    for channel in channels:
        bins = len(channel["samples"][0]["data"])
        for name in (m["name"] for m in modifiers_in([channel]) if m["type"] == "shapefactor"):
            other, size = first.setdefault(name, (channel["name"], bins))
            if size != bins:
                raise InputError(
                    f"the shapefactor {name!r} acts in {other} and {channel['name']}, which "
                    "differ in their number of bins. Give it regions, or bin them alike."
                )


class _ChannelBuilder:
    """One region's samples. Building them also yields auxiliary channels and pinned widths."""

    def __init__(self, config: Config, channel: FilledRegion, point: Point) -> None:
        self.config, self.templates, self.point = config, channel.templates, point
        self.name, self.bins = channel.region.name, channel.region.size
        self.auxiliary: list[Spec] = []
        self.pinned: list[Spec] = []
        self.mc_names: list[str] = []
        self.companions: list[Companion] = []

    def channel(self) -> Spec:
        samples = {name: self._sample(name) for name in self.templates}
        errors = {name: self.config.processes[name].mc_errors for name in samples}
        for name in (name for name in samples if errors[name] == "shapesys"):
            # pyhf cannot share a shapesys with a companion; the Poisson term is its exact equal.
            kind = "poisson" if self.templates[name].shifts else "shapesys"
            self._add_mc_term(f"stat_{name}_{self.name}", kind, [samples[name]])
        shared = [name for name in samples if errors[name] == "shared"]
        is_gaussian = self.config.mc_stat == "staterror"
        term = f"{'staterror' if is_gaussian else 'mcstat'}_{self.name}"
        widths = self._add_mc_term(term, self.config.mc_stat, [samples[name] for name in shared])
        families = {name: self._family(sample) for name, sample in samples.items()}
        if is_gaussian and any(self.templates[name].shifts for name in shared):
            self._pin(term, widths, [sample for name in shared for sample in families[name]])
        return {"name": self.name, "samples": [s for f in families.values() for s in f]}

    def _sample(self, name: str) -> Spec:
        if name == SIGNAL:
            factors = [modifier(POI, "normfactor")]
        else:
            factors = [
                modifier(title, "normfactor" if isinstance(factor, Normfactor) else "shapefactor")
                for title, factor in self.config.free_factors(name, self.name)
            ]
        template = self.templates[name]
        modifiers = factors + template.modifiers
        return {"name": name, "data": rounded(template.values), "modifiers": modifiers}

    def _family(self, sample: Spec) -> list[Spec]:
        """A sample and its companions. Systematics multiply, so companions have companions too."""
        family = [sample]
        for name, (relative, absolute) in self.templates[sample["name"]].shifts.items():
            for parent in list(family):
                family.append(companion(parent, name, relative, absolute * (parent is sample)))
                names = {"sample": family[-1]["name"], "parent": parent["name"]}
                self.companions.append(Companion(channel=self.name, systematic=name, **names))
        return family

    def _add_mc_term(self, term: str, kind: str, samples: list[Spec]) -> Floats:
        """Put one factor per bin on some samples, and return its relative widths."""
        templates = [self.templates[sample["name"]] for sample in samples]
        total = sum((template.values for template in templates), np.zeros(self.bins))
        variance = sum((template.errors**2 for template in templates), np.zeros(self.bins))
        widths = ratio(np.sqrt(variance), np.maximum(total, 0))
        self.mc_names.append(term)
        for sample, template in zip(samples, templates, strict=True):
            if kind == "poisson":
                sample["modifiers"].append(modifier(term, "shapefactor"))
            else:
                sample["modifiers"].append(modifier(term, kind, rounded(template.errors)))
        if kind == "poisson" and samples:
            self.auxiliary.append(auxiliary_channel(term, widths))
        return widths

    def _pin(self, term: str, widths: Floats, carriers: list[Spec]) -> None:
        """State a staterror's widths, since pyhf would count the companions' yields in them."""
        total = np.sum([sample["data"] for sample in carriers], axis=0)
        if ((total <= 0) & (widths > 0)).any():
            raise InputError(
                f"{place('systematics', self.name, self.point)}: a uniform variation empties a "
                "bin, where pyhf would then drop the staterror. Build with --mc-stat poisson."
            )
        self.pinned.append({"name": term, "sigmas": rounded(np.where(widths > 0, widths, 1))})
