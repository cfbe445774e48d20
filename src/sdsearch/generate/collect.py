"""From the filled histograms to the templates and observed counts of each signal point."""

from functools import cache

import numpy as np

from sdsearch.arrays import Flags, Floats
from sdsearch.errors import InputError
from sdsearch.formats.workspace.spec import modifier
from sdsearch.generate.binned import TEMPLATE_DIGITS, Binned, rounded
from sdsearch.generate.filled import FilledPoint, FilledRegion
from sdsearch.generate.flows import FlowCheck
from sdsearch.generate.histograms import Histograms
from sdsearch.generate.points import Point
from sdsearch.generate.recipe import InputChange, blaming, place
from sdsearch.generate.regions import BinnedRegion
from sdsearch.generate.schema import key_of
from sdsearch.generate.variations import Adjuster, Adjustment, Template
from sdsearch.manifest import SIGNAL


class Collector:
    """Makes the templates of each signal point. Points share those that are the same."""

    def __init__(self, histograms: Histograms) -> None:
        self._histograms, self._regions = histograms, histograms.regions
        self.recipe, self.config = histograms.recipe, histograms.recipe.config
        self.adjustments: list[Adjustment] = []
        self._made = cache(self._make_template)
        self._observed = cache(self._find_observed)
        self._flows = FlowCheck(histograms, self._refilled)

    def filled(self, point: Point) -> FilledPoint:
        channels = []
        for region in self._regions.at[point]:
            names = self.config.processes_in(region.name)
            templates = {n: self._template(n, region, point) for n in names}
            backgrounds = self.config.backgrounds_in(region.name)
            varies = any(self._histograms.varies(name, region.name) for name in backgrounds)
            first = point if varies else self._regions.versions[region.name][region]
            channels.append(FilledRegion(region, templates, *self._observed(region, first)))
        self._flows.check(point, channels)
        return FilledPoint(point, self._signal_yield(point, channels), channels)

    def _refilled(self, channel: FilledRegion, region: BinnedRegion, point: Point) -> FilledRegion:
        """A channel as it would be with the outer bins of `region`. No workspace holds it."""
        recorded = len(self.adjustments)
        try:
            templates = {
                name: self._made(
                    name, region, self._histograms.first_point(name, channel.region, point)
                )
                for name in channel.templates
            }
        finally:
            del self.adjustments[recorded:]
        background = sum(templates[n].values for n in self.config.backgrounds_in(region.name))
        counts = channel.observed
        if not channel.hidden.any() and (found := self._histograms.data(region.name, point)):
            counts = _in_bins(found, region)
        elif not channel.hidden.all():  # The flows of the data may be hidden too.
            kept = sum(channel.templates[n].values for n in self.config.backgrounds_in(region.name))
            counts = counts + background - kept
        observed = np.where(channel.hidden, background, counts)
        return FilledRegion(region, templates, observed, channel.hidden)

    def _template(self, process: str, region: BinnedRegion, point: Point) -> Template:
        return self._made(process, region, self._histograms.first_point(process, region, point))

    def _make_template(self, process: str, region: BinnedRegion, point: Point) -> Template:
        with blaming(place(key_of(process), region.name, point)):
            found = self._histograms.of(process, region.name, point)
            values = self._yields(process, region, point)
            if not found.has_errors and self.config.processes[process].mc_errors != "none":
                raise InputError(
                    f"{found.label}: it has no sums of squared weights, or ones that Sumw2 or "
                    "Scale made from its contents afterwards, and it does not count its entries. "
                    "So its MC errors are unknown. Call Sumw2 before filling it; or give "
                    "event_weight, the weight that all its events have in the stored contents (1 "
                    'gives the root of the content); or set mc_errors = "none".'
                )
            template = Template(values, _template_digits(found.errors(region.axes)))
        changes = self.recipe.changes(process, region.name)
        own_point = point.name if len(self.recipe.points) > 1 else None
        if not (self._histograms.varies(process, region.name) or self._regions.varies(region.name)):
            own_point = None
        for name, systematic in self.config.systematics.items():
            if systematic.modifier == "lumi" and process in systematic.samples:
                template.modifiers.append(modifier("lumi", "lumi"))
            for effect in systematic.effects_on(process, region.name):
                with blaming(place(key_of(process, name), region.name, point)):
                    varied = [
                        self._yields(process, region, point, c) if isinstance(c, InputChange) else c
                        for c in changes[name]
                    ]
                    adjuster = Adjuster(name, systematic, effect, template, varied)
                    adjuster.add(region.shape)
                self.adjustments += [
                    Adjustment(name, step, process, region.name, own_point, rounded(size, 4)[0])
                    for step, size in adjuster.steps
                ]
        return template

    def _yields(
        self, process: str, region: BinnedRegion, point: Point, change: InputChange | None = None
    ) -> Floats:
        found = self._histograms.of(process, region.name, point, change)
        values = _template_digits(_in_bins(found, region))
        if values.sum() < 0 and not self.config.processes[process].allow_negative:
            raise InputError(
                f"{found.label}: its total is negative ({values.sum():g}). Check the weights, "
                "merge it with another process, or set allow_negative = true on the process."
            )
        return values

    def _find_observed(self, region: BinnedRegion, point: Point) -> tuple[Floats, Flags]:
        names = self.config.backgrounds_in(region.name)
        templates = [self._template(n, region, point) for n in names]
        background = np.sum([template.values for template in templates], axis=0)
        with blaming(place("backgrounds", region.name, point)):
            _check_not_negative("their total", background, region)
        hidden = self._histograms.hidden_bins(region)
        found = None if hidden.all() else self._histograms.data(region.name, point)
        with blaming(place("data", region.name, point)):
            if found is None and not (self.config.blind or hidden.all()):
                raise InputError("there are none. Add a [data] table, or build with --asimov.")
            if found is None:
                return background, np.ones_like(hidden)
            counts = np.where(hidden, background, _in_bins(found, region))
            _check_not_negative(f"{found.label}: the count", counts, region)
        return counts, hidden

    def _signal_yield(self, point: Point, channels: list[FilledRegion]) -> float:
        signal = self.config.signal
        if signal is None:
            return 0.0
        channels = [channel for channel in channels if SIGNAL in channel.templates]
        total = sum(c.templates[SIGNAL].values.sum() for c in channels if c.region.is_fitted)
        if total <= 0:
            fitted = " or ".join(r.name for r in self._regions.at[point] if r.is_fitted)
            raise InputError(
                f"{place(SIGNAL, fitted, point)}: it has no events. Check its input and the "
                "regions' edges, or remove the point."
            )
        wanted = self.recipe.input(SIGNAL, channels[0].region.name, point)
        if wanted.shape and not signal.per_region:
            total = wanted.expected * wanted.scale
        return rounded(total)[0]


def _template_digits(values: Floats) -> Floats:
    return np.array(rounded(values, TEMPLATE_DIGITS))


def _in_bins(found: Binned, region: BinnedRegion) -> Floats:
    for axis in region.axes_from_input if found.is_stored else ():
        found.check_same_bins(axis, region.axes[axis])
    return found.yields(region.axes)


def _check_not_negative(what: str, values: Floats, region: BinnedRegion) -> None:
    for index in np.flatnonzero(values < 0):
        places = zip(region.axes, np.unravel_index(index, region.shape), strict=True)
        span = " and ".join(f"from {b.edges[i]:g} to {b.edges[i + 1]:g}" for b, i in places)
        raise InputError(
            f"{what} is negative ({values[index]:g}) in bin {index + 1}, {span}. Merge that bin "
            "with a neighbour, or check the weights."
        )
