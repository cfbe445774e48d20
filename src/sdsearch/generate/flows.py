"""The underflow and overflow of stored histograms, which are never dropped on a guess.

An end of a region is open if a stored histogram ends there too, and the config does not say what
becomes of the events beyond it. The build goes on only if the answer makes no difference.
"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from sdsearch.errors import InputError
from sdsearch.generate.binned import Binned, Bins
from sdsearch.generate.filled import FilledRegion
from sdsearch.generate.histograms import Histograms
from sdsearch.generate.points import Point
from sdsearch.generate.recipe import place
from sdsearch.generate.regions import BinnedRegion
from sdsearch.generate.schema import key_of
from sdsearch.generate.sensitivity import Sensitivity, sensitivity
from sdsearch.manifest import SIGNAL

NEGLIGIBLE = 0.01
"""A relative change of a limit or a yield that does not matter."""
SIGNAL_SHARE = 0.1
"""A flow with more of the signal changes the limit in events, wherever the sensitivity lies."""
OUTER_BINS = {"underflow": 0, "overflow": -1}


class End(NamedTuple):
    region: BinnedRegion
    axis: int
    side: str


class Flow(NamedTuple):
    """What one input has beyond an open end."""

    process: str | None
    """None for the data."""
    systematic: str | None
    label: str
    events: float


class FlowCheck:
    """`refill` gives a channel at a point in other bins."""

    def __init__(
        self,
        histograms: Histograms,
        refill: Callable[[FilledRegion, BinnedRegion, Point], FilledRegion],
    ) -> None:
        self._histograms, self._refill = histograms, refill
        self._config = histograms.config
        self._inputs, self._flows = cache(self._find_inputs), cache(self._find_flows)
        self._widened = cache(_widened)

    def check(self, point: Point, channels: list[FilledRegion]) -> None:
        """Stop if the config is silent on a flow that matters at this signal point."""
        ends = {end: (c, flows) for c in channels for end, flows in self._open_ends(c, point)}
        fitted = [channel for channel in channels if channel.region.is_fitted]
        signal = sum(c.templates[SIGNAL].values.sum() for c in fitted if SIGNAL in c.templates)
        for end, (channel, flows) in ends.items():
            for flow in flows:
                is_signal = flow.process == SIGNAL and not flow.systematic
                if is_signal and abs(flow.events) > SIGNAL_SHARE * abs(signal):
                    raise _refusal(end, flow, point)
            others = [flow for flow in flows if flow.process != SIGNAL]
            if others and self._yields_are_results(end.region):
                share, flow = _largest(end, channel, others)
                if share > NEGLIGIBLE:
                    raise _refusal(end, flow, point)
        in_fit = [end for end in ends if end.region.is_fitted]
        if not (in_fit and signal > 0):
            return
        before = sensitivity(self._config, fitted)
        if self._change(before, fitted, in_fit, point) > NEGLIGIBLE:
            end = max(in_fit, key=lambda end: self._change(before, fitted, [end], point))
            _, flow = _largest(end, *ends[end])
            raise _refusal(end, flow, point)

    def _yields_are_results(self, region: BinnedRegion) -> bool:
        """Whether a region serves anything else than the fit of the config's own signal."""
        roles = {table.role for table in self._config.regions.values()}
        for_discovery = "discovery" in roles and region.table.role == "control"
        return self._config.signal is None or not region.is_fitted or for_discovery

    def _change(
        self, before: Sensitivity, channels: list[FilledRegion], ends: Collection[End], point: Point
    ) -> float:
        """How much the results change if the outer bins at these ends take their flows."""
        changed = []
        for channel in channels:
            own = tuple(end for end in ends if end.region is channel.region)
            try:
                changed.append(self._refill(channel, self._widened(own), point) if own else channel)
            except InputError:  # The flows make a template unusable.
                return np.inf
        return before.distance(sensitivity(self._config, changed))

    def _open_ends(self, channel: FilledRegion, point: Point) -> Iterator[tuple[End, list[Flow]]]:
        """Those that have anything beyond them. Hidden data are not looked at."""
        region, histograms = channel.region, self._histograms
        owners: list[tuple[str | None, Point]] = [
            (name, histograms.first_point(name, region, point)) for name in channel.templates
        ]
        if self._config.data and not channel.hidden.any():
            owners.append((None, point))
        inputs = [found for owner in owners for _, found in self._inputs(region.name, *owner)]
        ends = [
            End(region, axis, side)
            for axis, side in product(range(len(region.axes)), OUTER_BINS)
            if getattr(region.axes[axis], side) is None
            and any(each.is_stored and each.ends_with(region.axes, axis, side) for each in inputs)
        ]
        for end in ends:
            # A corner lies beyond the ends of two axes, and counts for both.
            across = tuple(other for other in ends if other.axis != end.axis)
            axes = (self._widened(across) if across else region).axes
            if flows := [flow for owner in owners for flow in self._flows(end, axes, *owner)]:
                yield end, flows

    def _find_inputs(
        self, region: str, process: str | None, point: Point
    ) -> list[tuple[str | None, Binned]]:
        """The nominal histogram and the variations, each with its systematic."""
        histograms = self._histograms
        if process is None:
            data = histograms.data(region, point)
            return [(None, data)] if data else []
        return [
            (change.systematic if change else None, histograms.of(process, region, point, change))
            for change in (None, *histograms.recipe.input_changes(process, region))
        ]

    def _find_flows(
        self, end: End, axes: tuple[Bins, ...], process: str | None, point: Point
    ) -> list[Flow]:
        return [
            Flow(process, systematic, found.label, events)
            for systematic, found in self._inputs(end.region.name, process, point)
            if (events := found.beyond(axes, end.axis, end.side))
        ]


def _widened(ends: tuple[End, ...]) -> BinnedRegion:
    """The region of these ends, with outer bins that take all beyond them."""
    axes = list(ends[0].region.axes)
    for _, axis, side in ends:
        axes[axis] = axes[axis].opened(side)
    return replace(ends[0].region, axes=tuple(axes))


def _largest(end: End, channel: FilledRegion, flows: list[Flow]) -> tuple[float, Flow]:
    """The flow that adds the largest share to the signal, background or data of its outer bin."""
    outer: dict[str | None, float] = {
        name: values.reshape(end.region.shape).take(OUTER_BINS[end.side], end.axis).sum()
        for name, values in [
            *((name, template.values) for name, template in channel.templates.items()),
            (None, channel.observed),
        ]
    }
    background = sum(kept for name, kept in outer.items() if name not in (None, SIGNAL))
    of_backgrounds = [flow for flow in flows if flow.process not in (None, SIGNAL)]
    nominal = {flow.process: flow.events for flow in of_backgrounds if not flow.systematic}

    def share(flow: Flow) -> float:
        if flow.process in (None, SIGNAL):
            return abs(flow.events) / max(abs(outer[flow.process]), 1e-100)
        others = sum(events for name, events in nominal.items() if name != flow.process)
        return abs(flow.events + others) / max(abs(background), 1e-100)

    flow = max(flows, key=lambda flow: (round(share(flow), 9), abs(flow.events)))
    return share(flow), flow


def _refusal(end: End, flow: Flow, point: Point) -> InputError:
    region, axis, side = end
    what = {None: "the data", SIGNAL: "the signal"}.get(flow.process, "the background")
    what = f"a variation of {what}" if flow.systematic else what
    key = key_of(flow.process, flow.systematic) if flow.process else "data"
    along = f" of axis {axis + 1}" * (len(region.axes) > 1)
    return InputError(
        f"{place(key, region.name, point)}: {flow.label}: its {side}{along} holds a part of {what} "
        f"that matters, and the config does not say where it belongs. In [regions.{region.name}], "
        f"set {side} = true to add it to the outer bin, or {side} = false to leave it out."
    )
