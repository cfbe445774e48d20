"""Writing templates and systematics as a pyhf workspace."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.errors import InputError
from sdsearch.generate.collect import rounded
from sdsearch.generate.constraints import (
    Json,
    Shift,
    auxiliary_channel,
    companion,
    modifier,
    ratio,
)
from sdsearch.generate.histograms import Template, Templates
from sdsearch.generate.layout import about
from sdsearch.generate.schema import Config
from sdsearch.manifest import POI, SIGNAL, Companion, Region

LUMI_REACH = 1000
"""pyhf needs bounds on a lumi. The upper one is this many sigma away, where no fit goes."""


class Assembled(NamedTuple):
    spec: Json
    regions: list[Region]
    """One for each channel, the auxiliary ones included."""
    companions: list[Companion]


def assemble(config: Config, templates: Templates) -> Assembled:
    builders = [_Channel(config, templates, region) for region in templates.regions]
    channels = [builder.channel() for builder in builders]
    observed = [rounded(templates.data[region.name]) for region in templates.regions]
    regions = list(templates.regions)
    for builder in builders:
        for channel in builder.auxiliary:
            channels.append(channel)
            observed.append(channel["samples"][0]["data"])
            name, parent = channel["name"], builder.region
            regions.append(
                Region(name=name, role="auxiliary", edges=parent.edges, parent=parent.name)
            )
    _check_distinct(channels, [name for builder in builders for name in builder.mc_names], config)
    used = {m["name"] for c in channels for s in c["samples"] for m in s["modifiers"]}
    parameters = [p for p in _parameters(config) if p["name"] in used]
    parameters += [pinned for builder in builders for pinned in builder.pinned]
    spec = {
        "channels": channels,
        "observations": [
            {"name": channel["name"], "data": [int(n) if n.is_integer() else n for n in counts]}
            for channel, counts in zip(channels, observed, strict=True)
        ],
        "measurements": [{"name": "search", "config": {"poi": POI, "parameters": parameters}}],
        "version": "1.0.0",
    }
    return Assembled(spec, regions, [c for builder in builders for c in builder.companions])


def is_two_sided(config: Config, source: str) -> bool:
    return any(effect.down is not None for effect in config.systematics[source].effects)


def _parameters(config: Config) -> list[Json]:
    """A bound in the file is part of the model, so only those that were asked for are written."""

    def start(name: str, value: float, bounds: tuple[float, float] | None = None) -> Json:
        return {"name": name, "inits": [value]} | ({"bounds": [rounded(bounds)]} if bounds else {})

    factors = {b.normfactor.name: b.normfactor for b in config.backgrounds.values() if b.normfactor}
    found = [start(POI, 1.0), *(start(name, 1.0, f.bounds) for name, f in factors.items())]
    for name, systematic in config.systematics.items():
        if sigma := systematic.sigma:
            lumi = start("lumi", 1.0, (0, 1 + LUMI_REACH * sigma))
            found.append(lumi | {"auxdata": [1.0], "sigmas": rounded(sigma)})
        elif systematic.constraint == "uniform":
            found.append(start(name, 0.0, (-1 if is_two_sided(config, name) else 0, 1)))
    return found


def _check_distinct(channels: list[Json], mc_names: list[str], config: Config) -> None:
    factors = {b.normfactor.name for b in config.backgrounds.values() if b.normfactor}
    groups = [[*mc_names, *factors, *config.systematics], [c["name"] for c in channels]]
    for names in groups + [[s["name"] for s in c["samples"]] for c in channels]:
        name, count = Counter(names).most_common(1)[0] if names else ("", 0)
        if count > 1:
            raise InputError(
                f"the name {name!r} is also one that sdsearch gives to a companion sample or an "
                "MC-statistics term. Rename the process, region or systematic."
            )


class _Channel:
    """One region's samples. Building them also yields auxiliary channels and pinned widths."""

    def __init__(self, config: Config, templates: Templates, region: Region) -> None:
        self.config, self.region, self.mass = config, region, templates.mass
        self.templates = templates.processes[region.name]
        self.auxiliary: list[Json] = []
        self.pinned: list[Json] = []
        self.mc_names: list[str] = []
        self.companions: list[Companion] = []

    def channel(self) -> Json:
        samples = {name: self._sample(name, t) for name, t in self.templates.items()}
        shifts = {name: self._uniform_shifts(name, t) for name, t in self.templates.items()}
        errors = {name: self.config.processes[name].mc_errors for name in samples}
        for name in (name for name in samples if errors[name] == "shapesys"):
            # pyhf cannot share a shapesys with a companion; the Poisson term is its exact equal.
            kind = "poisson" if shifts[name] else "shapesys"
            self._add_mc_term(f"stat_{name}_{self.region.name}", kind, [samples[name]])
        shared = [name for name in samples if errors[name] == "shared"]
        prefix = "staterror" if self.config.mc_stat == "staterror" else "mcstat"
        term = f"{prefix}_{self.region.name}"
        widths = self._add_mc_term(term, self.config.mc_stat, [samples[name] for name in shared])
        families = {name: self._family(sample, shifts[name]) for name, sample in samples.items()}
        if self.config.mc_stat == "staterror" and any(shifts[name] for name in shared):
            self._pin(term, widths, [sample for name in shared for sample in families[name]])
        return {"name": self.region.name, "samples": [s for f in families.values() for s in f]}

    def _family(self, sample: Json, shifts: dict[str, Shift]) -> list[Json]:
        """A sample and its companions. Systematics multiply, so companions have companions too."""
        family = [sample]
        for systematic, (relative, absolute) in shifts.items():
            for parent in list(family):
                family.append(
                    companion(parent, systematic, relative, absolute * (parent is sample))
                )
                names = {"sample": family[-1]["name"], "parent": parent["name"]}
                self.companions.append(
                    Companion(channel=self.region.name, systematic=systematic, **names)
                )
        return family

    def _sample(self, name: str, template: Template) -> Json:
        modifiers = []
        if name == SIGNAL:
            modifiers.append(modifier(POI, "normfactor"))
        elif factor := self.config.backgrounds[name].normfactor:
            modifiers.append(modifier(factor.name, "normfactor"))
        for source, systematic in self.config.systematics.items():
            if name in systematic.samples:
                modifiers.append(modifier("lumi", "lumi"))
            elif systematic.constraint == "gaussian" and (varied := self._varied(source, name)):
                if systematic.modifier == "normsys":
                    data: Json = dict(zip(("hi", "lo"), self._factors(source, name), strict=True))
                else:
                    data = {"hi_data": rounded(varied[0]), "lo_data": rounded(varied[1])}
                modifiers.append(modifier(source, systematic.modifier, data))
        return {"name": name, "data": rounded(template.values), "modifiers": modifiers}

    def _fractions(self, source: str, name: str) -> tuple[float, float] | None:
        """The factors of an effect that is given in percent."""
        for effect in self.config.systematics[source].effects_on(name, self.region.name):
            if isinstance(effect.up, float) and isinstance(effect.down, float | None):
                return 1 + effect.up, 1 + (-effect.up if effect.down is None else effect.down)
        return None

    def _varied(self, source: str, name: str) -> tuple[Floats, Floats] | None:
        template = self.templates[name]
        if factors := self._fractions(source, name):
            return template.values * factors[0], template.values * factors[1]
        return template.variations.get(source)

    def _factors(self, source: str, name: str) -> list[float]:
        """What a variation does to a sample's total."""
        if factors := self._fractions(source, name):
            return rounded(factors)
        template = self.templates[name]
        nominal, totals = template.values.sum(), np.sum(template.variations[source], axis=1)
        if nominal == 0 and not totals.any():
            return [1.0, 1.0]
        if nominal == 0 or (totals / nominal).min() <= 0:
            with about(f"systematics.{source}, for {name}", self.region.name, self.mass):
                raise InputError(
                    f"the totals {totals[0]:g} (up) and {totals[1]:g} (down) are not positive "
                    f'multiples of the nominal {nominal:g}. Use modifier = "histosys".'
                )
        return rounded(totals / nominal)

    def _uniform_shifts(self, name: str, template: Template) -> dict[str, Shift]:
        shifts = {}
        nominal, nothing = template.values, np.zeros_like(template.values)
        for source, systematic in self.config.systematics.items():
            if systematic.constraint != "uniform" or not (varied := self._varied(source, name)):
                continue
            two_sided = is_two_sided(self.config, source)
            change = (varied[0] - varied[1]) / 2 if two_sided else varied[0] - nominal
            if factors := self._fractions(source, name):
                shifts[source] = Shift(nothing + (factors[0] - factors[1]) / 2, nothing)
            elif systematic.modifier == "normsys":
                shifts[source] = Shift(nothing + ratio(change.sum(), nominal.sum()), nothing)
            else:
                shifts[source] = Shift(ratio(change, nominal), change * (nominal == 0))
        return shifts

    def _add_mc_term(self, term: str, kind: str, samples: list[Json]) -> Floats:
        """Put one factor per bin on some samples, and return its relative widths."""
        templates = [self.templates[sample["name"]] for sample in samples]
        empty = np.zeros(len(self.region.edges) - 1)
        total = sum((template.values for template in templates), empty)
        variance = sum((template.errors**2 for template in templates), empty)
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

    def _pin(self, term: str, widths: Floats, carriers: list[Json]) -> None:
        """pyhf would count the companions' yields in the width of a staterror."""
        total = np.sum([sample["data"] for sample in carriers], axis=0)
        if ((total <= 0) & (widths > 0)).any():
            with about("systematics", self.region.name, self.mass):
                raise InputError(
                    "a uniform variation empties a bin, where pyhf would then drop the staterror. "
                    "Build with --mc-stat poisson."
                )
        self.pinned.append({"name": term, "sigmas": rounded(np.where(widths > 0, widths, 1))})
