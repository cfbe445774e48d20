"""Finds the other ways into a tail, besides the steepest one.

A tail's probability gathers around the points of its boundary that lie nearest to the hypothesis.
There can be several, as when a large fluctuation of one auxiliary datum scales the signal up. Toys
that are not aimed at such a point reach it rarely and with huge weights, so an error that is
estimated from them is too small.

The search is that for design points in structural reliability (Rackwitz and Fiessler, Computers &
Structures 9 (1978) 489). A fitted data set gives the root r and its gradient, and so a plane that
stands for the boundary. The next data set is the point of that plane which is nearest to the
hypothesis. The first ones are each pushed far aside, most of them in a single datum.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr

from sdsearch.arrays import Floats, Integers
from sdsearch.engines.base import Engine
from sdsearch.execution.jobs import Chunk, array_digest
from sdsearch.frequentist.weighted.proposal import Family
from sdsearch.frequentist.weighted.roots import Roots, fitted_roots

ROUNDS, MOST_WAYS = 3, 8
APART = 1.0
"""Points within this many standard deviations of each other are the same way."""
FURTHEST, SHORT = 2.5, 0.5
"""A way is sought up to 2.5 sigma beyond the steepest, and may end 0.5 short of the boundary."""
LEAST_SIZE = 0.003
"""A way with a smaller share of its tail's probability is ignored."""
NO_EVENTS = 0.03
"""A smaller count is fitted as none, which is what nearly all of its toys have."""


class Ways(NamedTuple):
    means: Floats
    sizes: Floats
    """The probability around each way, over that around the steepest."""
    roots: Floats
    """The fitted root of each way, less that of the steepest."""

    @classmethod
    def none(cls, family: Family) -> "Ways":
        return cls(np.empty((0, len(family.widths))), np.empty(0), np.empty(0))


class Approach(NamedTuple):
    """How one hypothesis reaches the boundary."""

    hypothesis: Floats
    side: int
    """The sign with which the root changes on the way."""
    steepest: Floats
    """Where the steepest way ends. The root there marks the boundary."""


@dataclass(frozen=True)
class WaySearch:
    """A job of one unit. A row of its table is a way's size, its root, and its offset."""

    stream: str
    approaches: Sequence[Approach] = field(repr=False)
    """Offsets and roots count from the first one's steepest way."""
    first_data: Floats = field(repr=False)
    start: Floats = field(repr=False)

    @property
    def key(self) -> str:
        return array_digest(*map(np.hstack, self.approaches), self.first_data, self.start)

    def __call__(
        self, context: Engine, variants: Sequence[float], count: int, rng: np.random.Generator
    ) -> list[Chunk]:
        family = Family.of(context.model)
        known = steepest = np.array([approach.steepest for approach in self.approaches])
        data, rounds = np.vstack([steepest[:1], self.first_data]), list[Roots]()
        while len(rounds) < ROUNDS and len(data):
            data = np.where((family.widths > 0) | (data > NO_EVENTS), data, 0)
            roots = fitted_roots(context, data, self.start, variants[0])
            if roots is None or not (rounds or np.array_equal(roots.data[0], data[0])):
                break
            rounds.append(roots)
            steps = [_step(family, own, roots, rounds[0].values[0]) for own in self.approaches]
            data, beyond = map(np.concatenate, zip(*steps, strict=True))
            data = data[_different(family, data, -beyond, known, APART / 2)]
            known = np.vstack([known, data])
        if not rounds:
            return [Chunk.of([])]
        roots = Roots(*map(np.concatenate, zip(*rounds, strict=True)))
        sizes = np.max([_sizes(family, own, roots) for own in self.approaches], axis=0)
        ways = _different(family, roots.data, sizes, steepest, APART)
        ways = ways[sizes[ways] > LEAST_SIZE]
        table = [sizes, roots.values - roots.values[0], roots.data - steepest[0]]
        return [Chunk.of(np.column_stack(table)[ways])]

    def ways(self, chunk: Chunk, family: Family) -> Ways:
        table = chunk.values.astype(float).reshape(-1, len(family.widths) + 2)
        means = self.approaches[0].steepest + table[:, 2:]
        return Ways(np.where(family.widths > 0, means, means.clip(min=0)), *table.T[:2])


def _step(
    family: Family, approach: Approach, roots: Roots, boundary: float
) -> tuple[Floats, Floats]:
    """The nearest points of those planes that are in reach, and their divergences."""
    hypothesis, side, steepest = approach
    slopes = side * roots.gradients
    advances = side * (boundary - roots.values) + ((roots.data - hypothesis) * slopes).sum(axis=1)
    reach = float(family.distance(steepest, hypothesis)) + FURTHEST
    points = family.tilted(hypothesis, slopes, reach**2 / 2, advances)
    is_met = (advances > 0) & (((points - hypothesis) * slopes).sum(axis=1) > 0.9 * advances)
    return points[is_met], family.divergence(points[is_met], hypothesis)


def _sizes(family: Family, approach: Approach, roots: Roots) -> Floats:
    """Phi(-Z) for each data set that lies Z sigma away, over the same for the steepest way."""
    hypothesis, side, steepest = approach
    lengths = np.linalg.norm(roots.gradients * family.deviations(hypothesis), axis=1)
    short = (side * (roots.values[0] - roots.values) / (lengths + 1e-30)).clip(0, 2 * SHORT)
    logs = log_ndtr(-family.distance(roots.data, hypothesis) - short)
    logs -= log_ndtr(-family.distance(steepest, hypothesis))
    return np.where(short < SHORT, np.exp(logs.clip(max=0)), 0)


def _different(
    family: Family, points: Floats, merits: Floats, known: Floats, least: float
) -> Integers:
    """The best of the points that lie `least` sigma from the known ones and from each other."""
    deviations = family.deviations(known[0])
    places, chosen = points / deviations, list[int]()
    room = np.linalg.norm(places - known[:, None] / deviations, axis=2).min(axis=0)
    while len(chosen) < MOST_WAYS and len(free := np.flatnonzero(room > least)):
        chosen.append(int(free[merits[free].argmax()]))
        room = np.minimum(room, np.linalg.norm(places - places[chosen[-1]], axis=1))
    return np.array(chosen, np.intp)
