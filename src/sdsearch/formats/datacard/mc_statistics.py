"""The parameters that `autoMCStats` gives the bins of a channel."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.formats.datacard.card import McStatistics
from sdsearch.formats.datacard.parameters import Normal, Parameter, ParameterTable, Poisson
from sdsearch.formats.datacard.shapes import FLOOR
from sdsearch.model.channels import Channel, PooledErrors, Sample
from sdsearch.model.effects import BinFactors, BinShifts, Effect, Scaling
from sdsearch.model.parameters import Kind

LEAST_SIGNIFICANCE = 0.999
"""A content below this many errors is less than one MC event, and gets no Poisson term."""


def with_mc_statistics(
    channel: Channel,
    errors: Floats,
    settings: McStatistics,
    signals: Collection[str],
    table: ParameterTable,
) -> Channel:
    """The channel with its MC-statistics parameters. `errors` is by sample and bin.

    A bin with more effective MC events than the threshold has one normal parameter. In any other,
    each process has its own: Poisson if it has at most that many events itself, and else normal. As
    in Combine, the events are counted once, at the starting values.
    """
    channel = replace(channel, floor=FLOOR)
    if settings.threshold < 0:
        return channel
    start, samples, family = table.start, channel.samples, f"prop_bin{channel.name}"
    contents = np.array([_split(sample)[0].yields(start) for sample in samples])
    counts = [[settings.with_signal or sample.name not in signals] for sample in samples]
    scales = np.array([sample.scale(start) for sample in samples]) * counts
    total, error = (scales * contents).sum(axis=0), np.linalg.norm(scales * errors, axis=0)

    def add(name: str, events: float | None = None) -> int:
        if name in table.indices:
            raise settings.line.error(f"the card already has a parameter {name!r}. Rename it.")
        parameter = Parameter(
            name, "autoMCStats", 0, Normal(), kind=Kind.MC_STATISTICS, family=family
        )
        if events is not None:
            parameter = replace(parameter, start=events, constraint=Poisson(events), lowest=0)
        return table.add(parameter)

    pooled: list[tuple[int, int]] = []
    factors, shifts = ([list[tuple[int, int, float]]() for _ in samples] for _ in range(2))
    for b in np.flatnonzero(error > 0).tolist():
        if _events(total[b], error[b]) > settings.threshold:
            pooled.append((b, add(f"{family}_bin{b}")))
            continue
        for s in np.flatnonzero(errors[:, b] > 0).tolist():
            name, events = (
                f"{family}_bin{b}_{samples[s].name}",
                _events(contents[s, b], errors[s, b]),
            )
            if contents[s, b] >= LEAST_SIGNIFICANCE * errors[s, b] and events <= settings.threshold:
                factors[s].append((b, add(name, events), events))
            else:
                shifts[s].append((b, add(name), errors[s, b]))
    if pooled:
        bins, parameters = np.array(pooled).T
        channel = replace(channel, pooled=PooledErrors(bins, parameters, errors[:, bins]))
    return replace(channel, samples=tuple(map(_with_own, samples, factors, shifts)))


def _events(content: float, error: float) -> float:
    """The number of unweighted MC events that would have this relative error."""
    return float(np.floor(0.5 + (content / error) ** 2))


def _split(sample: Sample) -> tuple[Sample, list[Effect]]:
    """The sample with its shape alone, and the effects that scale it."""
    shaping = tuple(effect for effect in sample.effects if not isinstance(effect, Scaling))
    return replace(sample, effects=shaping), list(sample.effects[len(shaping) :])


def _with_own(
    sample: Sample, factors: list[tuple[int, int, float]], shifts: list[tuple[int, int, float]]
) -> Sample:
    shaped, scaling = _split(sample)
    own: list[Effect] = []
    if factors:
        own.append(BinFactors(*map(np.array, zip(*factors, strict=True))))
    if shifts:
        own.append(BinShifts(*map(np.array, zip(*shifts, strict=True))))
    return replace(sample, effects=(*shaped.effects, *own, *scaling))
