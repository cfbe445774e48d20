"""Two terms that a build writes with free factors, because pyhf has no modifier for them.

A Poisson MC-statistics term is a factor per bin with an auxiliary channel. A uniform systematic is
a bounded factor on companion samples. The diagnostics report both as what they stand for.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from sdsearch.arrays import Flags, Floats
from sdsearch.manifest import Companion
from sdsearch.model.model import Model
from sdsearch.model.parameters import Kind


def poisson_terms(model: Model) -> Iterator[tuple[int, int, float]]:
    """The parameter gamma, the bin and the count tau of each term Pois(n | gamma * tau)."""
    for channel in model.channels:
        if channel.role == "auxiliary":
            taus = channel.samples[0].nominal
            for parameter, place in channel.bin_parameters():
                if taus[place] > 0:
                    yield parameter, model.bins[channel.name].start + place, taus[place]


def is_uniform(model: Model, companions: Sequence[Companion]) -> Flags:
    """Which parameters are uniform systematics."""
    named = np.isin(model.names, sorted({companion.systematic for companion in companions}))
    return named & np.isfinite(model.parameters.bounds).all(axis=1)


def uniform_widths(model: Model, companions: Sequence[Companion]) -> Floats:
    """How far each uniform systematic reaches from nominal, and zero for other parameters.

    That is also its error after a fit that does not constrain it.
    """
    reach = np.abs(model.parameters.bounds - model.nominal[:, None]).max(axis=1)
    return np.where(is_uniform(model, companions), reach, 0)


def meant_kinds(model: Model, companions: Sequence[Companion]) -> list[Kind]:
    kinds = list(model.parameters.kinds)
    for index in np.flatnonzero(is_uniform(model, companions)):
        kinds[index] = Kind.SYSTEMATIC
    for parameter, _, _ in poisson_terms(model):
        kinds[parameter] = Kind.MC_STATISTICS
    return kinds
