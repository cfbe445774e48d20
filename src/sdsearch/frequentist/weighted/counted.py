"""Brackets the last crossing of a curve whose toys are counts that repeat.

The `Sawtooth` says where to test. The limit lies between the last tested value that is allowed and
the next one, and those are neighbours on a lattice that is finer than the precision.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.execution.jobs import generator
from sdsearch.frequentist.curves import Limit
from sdsearch.frequentist.toys import rounded_poi
from sdsearch.frequentist.weighted.calculations import Calculation
from sdsearch.frequentist.weighted.estimator import STEP_PULL, Step
from sdsearch.frequentist.weighted.sawtooth import Sawtooth
from sdsearch.frequentist.weighted.study import Study

LATTICE = 0.0025
"""The relative step between the POI values that can be tested. It is halved until it is below the
asked precision."""
PREDICTED_NUMBERS, PREDICTED_VALUES = 20_000, (24, 80)
"""A curve is first predicted at as many POI values, in this range, as make so many toys in all."""
CLOSER_LOOKS, PARTS, MOST_CELLS = 2, 6, 4
"""Then twice, up to 4 cells in which it may reach its level are cut into 6."""
STEEPEST = 8.0
"""Between its teeth, ln CLs is taken to fall at most this fast with the logarithm of the POI."""
REPLICAS, EXAGGERATION = 256, 1.3
"""Replicas of the curve give the error. Their noise is also exaggerated, to find a rare leap."""
MOST_ROUNDS = 24


Span = tuple[float, float]


class Bracket(NamedTuple):
    limit: Limit
    tested: list[float]
    """All POI values that were tested, in order."""


def counted_limit(
    study: Study,
    tested: list[float],
    span_of: Callable[[list[float]], Span],
    precision: float,
    what: str,
) -> Calculation[Bracket | None]:
    """`span_of` says how far from some tested values the curve may be predicted.

    None if the last crossing is not found in that span.
    """
    settings = study.question.problem.settings
    level = math.log1p(-settings.cl)
    step = LATTICE / 2 ** max(math.ceil(math.log2(LATTICE / precision)), 0)
    # The lattice lies at random, so that the middle of a cell is an unbiased estimate.
    origin = math.exp(LATTICE * generator(settings.seed, what).random())
    new = ends = tested
    for _ in range(MOST_ROUNDS):
        yield from study.measure(new)
        curve = Sawtooth(study, tested := sorted({*tested, *new}))
        mus, heights = _predicted(curve, span := span_of(tested), level)
        if heights[-1] > 0 or not (heights > 0).any():
            return None
        place = np.floor(np.log(_last_crossings(mus, heights[:, None])[0] / origin) / step)
        cell = [rounded_poi(origin * math.exp(step * k)) for k in (place, place + 1)]
        if cell[0] < span[0] or cell[1] > span[1]:
            return None
        if new := _wanted(curve, mus, heights, cell, level):
            continue
        above = np.searchsorted(tested, mus[np.isin(mus, tested) & (heights > 0)][-1], "right")
        low, high = tested[above - 1 : above + 1]
        error, may_leap = _error(curve, mus, level)
        limit = Limit((low + high) / 2, math.hypot(error, (high - low) / math.sqrt(12)))
        excess = max(limit.error / (precision * limit.mu), 2 * (may_leap and study.is_cheap))
        tail = replace(study.tails(low)[0], step=Step())  # The replicas have judged its steps.
        if (shortfall := study.shortfall(tail, excess)) <= 1:
            return Bracket(limit, tested)
        study.grow(shortfall, what)
        new = tested = ends
    return None


def _predicted(curve: Sawtooth, span: Span, level: float) -> tuple[Floats, Floats]:
    """Some POI values that include the tested ones, and how far ln CLs is above its level there."""
    count = int(np.clip(PREDICTED_NUMBERS / curve.size, *PREDICTED_VALUES))
    mus = np.union1d(np.geomspace(*span, count), curve.tested)
    heights = curve(mus) - level
    for _ in range(CLOSER_LOOKS):
        last = max(np.flatnonzero(heights > 0), default=0)
        tops = (heights + curve.doubts(mus))[1:] + STEEPEST * np.diff(np.log(mus))
        tops[:last], tops[last : last + 1] = -np.inf, np.inf
        cells = np.argsort(-tops)[: min((tops > 0).sum(), MOST_CELLS)]
        if not len(cells):
            break
        new = np.linspace(mus[cells], mus[cells + 1], PARTS + 1)[1:-1].ravel()
        order = np.argsort(mus := np.append(mus, new))
        mus, heights = mus[order], np.append(heights, curve(new) - level)[order]
    return mus, heights


def _last_crossings(mus: Floats, heights: Floats) -> Floats:
    """For each column of heights, by a straight line, and within the POI values."""
    last = (len(mus) - 1 - (heights[::-1] > 0).argmax(axis=0)).clip(max=len(mus) - 2)
    last[~(heights > 0).any(axis=0)] = 0
    before, after = (np.take_along_axis(heights, place[None], 0)[0] for place in (last, last + 1))
    return mus[last] + np.diff(mus)[last] * (before / (before - after).clip(1e-30)).clip(0, 1)


def _wanted(
    curve: Sawtooth, mus: Floats, heights: Floats, cell: list[float], level: float
) -> list[float]:
    """The untested ends of the crossing's cell, and the top of a tooth that may cross later."""
    low, high = cell
    is_tested = np.isin(mus, curve.tested)
    wanted = [high]
    if not (is_tested & (heights > 0) & (mus >= low)).any():
        # A narrow tooth need not reach the lattice.
        wanted.append(low if curve(np.array([low]))[0] > level else mus[heights > 0][-1])
    tops = np.where((mus > high) & ~is_tested, heights + curve.doubts(mus), -np.inf)
    if high in curve.tested and tops.max() > 0:
        wanted.append(mus[tops.argmax()])
    return sorted(set(map(rounded_poi, wanted)) - set(curve.tested))


def _error(curve: Sawtooth, mus: Floats, level: float) -> tuple[float, bool]:
    """The scatter of the crossing over replicas, and whether a rare one leaps to another tooth."""
    noise = np.random.default_rng(0).standard_normal((curve.size, REPLICAS // 2))
    noise = np.hstack([np.zeros((curve.size, 1)), noise, -EXAGGERATION * noise])
    crossings = _last_crossings(mus, curve.replicas(mus, noise) - level)
    usual, exaggerated = np.abs(crossings[1:] - crossings[0]).reshape(2, -1)
    leap = float(max(usual.max(), exaggerated.max()))
    may_leap = leap > max(2 * STEP_PULL * np.median(usual), LATTICE * crossings[0])
    return max(float(np.sqrt(np.mean(usual**2))), leap / STEP_PULL), bool(may_leap)
