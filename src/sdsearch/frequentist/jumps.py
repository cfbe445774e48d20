"""Finds the places where CLs jumps as the POI changes, so that no limit is interpolated across one.

With few events, many toys have the same counts. When their statistic passes the threshold, they all
enter or leave the tail at one POI value. CLs also jumps where the conditional fit to the data, at
which toys are drawn, moves to another minimum.
"""

from dataclasses import dataclass

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.engines.problem import Problem
from sdsearch.frequentist.toys import is_possible, tie_threshold

NARROW = 1e-3
"""A jump is located once the tested values beside it differ by less than this, relatively."""
LEAST_SIZE = 0.005
"""A smaller jump in ln CLs moves a limit by about 0.1 % at most, and is interpolated across."""
SIGNIFICANCE = 2.5
"""How far a jump has to stand above the scatter of toys that pass the threshold one by one."""
TIED = 3e-4
"""A toy whose root stays this close to the threshold's is tied with it, and never passes it."""
LOOK_AHEAD = 1.35
"""Up to this many times a limit, a jump of the fit is sought that could lift CLs again."""
FIT_JUMP = 0.1
"""The least change of the mean data, in standard deviations, that counts as a jump of the fit."""


@dataclass(frozen=True)
class Margins:
    """How far inside a tail each of some toys lies, at one POI value."""

    mu: float
    distances: Floats
    """sqrt(q) less the root of the threshold."""
    effects: Floats
    """About how much ln CLs rises when each toy enters the tail."""
    scatters: Floats
    """The MC error of each effect. It is the effect itself, unless a toy stands for copies."""

    @classmethod
    def of(
        cls, mu: float, q: Floats, threshold: float, effects: Floats, scatters: Floats
    ) -> "Margins":
        edge = np.sqrt(np.clip(tie_threshold(threshold), 0, 1e30))
        return cls(mu, np.sqrt(np.nan_to_num(q, posinf=1e30)) - edge, effects, scatters)


@dataclass(frozen=True)
class Discontinuity:
    below: float
    above: float
    """POI values that are expected to lie on its two sides."""
    size: float
    """The most by which ln CLs leaves a straight line."""
    rise: float = np.inf
    """The most that toys add to ln CLs on the way from one tested value to the next."""


def jump_of_toys(
    low: Margins, high: Margins, span: tuple[float, float] = (0, 1)
) -> Discontinuity | None:
    """The largest jump within `span`, where 0 is the POI value of `low` and 1 that of `high`.

    Both hold the same toys. Each toy's margin is smooth in the POI even where CLs is not, so a
    straight line says where that toy passes the threshold. Where CLs is smooth, these places are
    spread evenly. As in Kolmogorov's test, the jump is where they are furthest from that.
    """
    count = min(len(low.distances), len(high.distances))
    first, second = low.distances[:count], high.distances[:count]
    with np.errstate(all="ignore"):
        places = (first / (first - second) - span[0]) / (span[1] - span[0])
    passing = (places >= 0) & (places <= 1) & (np.maximum(np.abs(first), np.abs(second)) > TIED)
    if not passing.any():
        return None
    order = np.flatnonzero(passing)[np.argsort(places[passing])]
    places, steps = places[order], (low.effects[:count] * np.sign(second - first))[order]
    after = steps.cumsum() - places * steps.sum()
    departures = np.maximum(np.abs(after), np.abs(after - steps))
    size = float(departures.max())
    if size < max(LEAST_SIZE, SIGNIFICANCE * np.linalg.norm(low.scatters[order])):
        return None
    width, path = high.mu - low.mu, np.append(0, steps.cumsum())
    rise = float((path - np.minimum.accumulate(path)).max())
    place = departures.argmax()
    if min(abs(first[order[place]]), abs(second[order[place]])) < TIED:
        # A quantile has moved from one run of ties to another, and straight lines cannot say where.
        return Discontinuity(low.mu + width / 3, high.mu - width / 3, size, rise)
    mu = low.mu + width * (span[0] + (span[1] - span[0]) * places[place])
    reach = max(width / 20, 0.4 * NARROW * mu)
    return Discontinuity(mu - reach, mu + reach, size, rise)


def jump_of_fit(problem: Problem, low: float, high: float) -> Discontinuity | None:
    """Where the conditional fit to the data changes its minimum, found by bisection."""
    if high <= low or not (is_possible(problem, low) and is_possible(problem, high)):
        return None

    def means(mu: float) -> Floats:
        return problem.engine.expected(problem.generating_point(mu))

    widths = problem.model.data_widths
    scales = np.where(widths > 0, widths, np.sqrt(np.abs(means(low)) + 1))
    # Without a jump, the means move about in proportion to the POI.
    usual = (1 - low / high) * np.linalg.norm((means(high) - means(0.0)) / scales)
    least = max(FIT_JUMP, 1.25 * min(float(usual), 4 * (1 - low / high)))
    while True:
        middle = (low + high) / 2
        if np.linalg.norm((means(high) - means(low)) / scales) < least:
            return None
        first, second = np.diff([means(mu) / scales for mu in (low, middle, high)], axis=0)
        if np.linalg.norm(first - second) < 0.5 * np.linalg.norm(first + second):
            return None
        if high - low < NARROW * high:
            return Discontinuity(low, high, np.inf)
        is_below = np.linalg.norm(first) > np.linalg.norm(second)
        low, high = (low, middle) if is_below else (middle, high)
        least = FIT_JUMP
