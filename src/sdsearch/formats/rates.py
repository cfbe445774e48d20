"""Checks on the expected rates of a model in any format."""

from collections.abc import Iterator

import numpy as np

from sdsearch.arrays import Flags, Floats
from sdsearch.formats.problems import Findings
from sdsearch.model.channels import Channel
from sdsearch.model.model import Model
from sdsearch.model.parameters import Kind

REACH = 5.0
"""How far each parameter is moved in search of a positive rate: 5 sigma for a systematic."""


def check_rates(model: Model, freed: str | None, findings: Findings) -> None:
    """Report each observed event in a bin where the likelihood is zero for all parameter values.

    `freed` is a POI that will vary even if it is marked fixed.
    """
    parameters = model.parameters
    free = ~parameters.fixed | np.equal(parameters.names, freed or "")
    is_factor = np.not_equal(parameters.kinds, Kind.SYSTEMATIC)
    switched_off = (~free & is_factor & (parameters.start <= 0)).any()
    for channel in model.channels:
        nominal = sum(sample.nominal for sample in channel.samples)
        suspect = (channel.observed > 0) & ((nominal <= 0) | switched_off)
        if suspect.any():
            start = np.where(free & is_factor & (parameters.start == 0), 1, parameters.start)
            suspect &= ~_can_have_events(channel, _probes(channel, start, free, parameters.bounds))
        for index in np.flatnonzero(suspect):
            findings.problem(
                f"channel {channel.name!r}, bin {index}",
                f"the observed count is {channel.observed[index]:g}, but the model allows no event "
                "there, so the likelihood is zero. Give the bin a background, or merge it.",
            )


def _probes(channel: Channel, start: Floats, free: Flags, bounds: Floats) -> Iterator[Floats]:
    """The start, and then the start with each free parameter of the channel moved down and up."""
    yield start
    for index in channel.parameters[free[channel.parameters]]:
        for step in (-REACH, REACH):
            point = start.copy()
            point[index] = np.clip(start[index] + step, *bounds[index])
            yield point


def _can_have_events(channel: Channel, probes: Iterator[Floats]) -> Flags:
    """A bin is given the benefit of the doubt if a sample is positive and the total can change."""
    possible, first = channel.observed == 0, None
    for point in probes:
        samples = np.array([sample.yields(point) for sample in channel.samples])
        total = channel.yields(point)
        first = total if first is None else first
        possible |= (total > 0) | ((samples > 0).any(axis=0) & (total != first))
        if possible.all():
            break
    return possible


def negative_backgrounds(model: Model, poi: str | None) -> list[str]:
    index = model.names.index(poi) if poi else None
    is_strength = index is not None and model.parameters.kinds[index] == Kind.FREE_FACTOR
    notes = []
    for channel in model.channels:
        if not any((sample.nominal < 0).any() for sample in channel.samples):
            continue
        samples = [s for s in channel.samples if not (is_strength and s.is_scaled_by(index or 0))]
        totals = sum((sample.nominal for sample in samples), np.zeros_like(channel.observed))
        notes += [
            f"The nominal background in channel {channel.name!r}, bin {i} is negative "
            f"({totals[i]:g}). Consider merging bins."
            for i in np.flatnonzero(totals < 0)
        ]
    return notes
