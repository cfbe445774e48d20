"""The mixture from which a study draws its pool, aimed at the tails that the pilot has found."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from sdsearch.arrays import Floats
from sdsearch.execution.runner import Request
from sdsearch.frequentist.toys import toy_cost
from sdsearch.frequentist.weighted.calculations import Calculation
from sdsearch.frequentist.weighted.design import Target
from sdsearch.frequentist.weighted.pilot import Pilot
from sdsearch.frequentist.weighted.proposal import Components, Mixture
from sdsearch.frequentist.weighted.question import TESTED, sides
from sdsearch.frequentist.weighted.ways import Approach, Ways, WaySearch


class Shares(NamedTuple):
    """Of the pool, before they are scaled to add up to one."""

    hypotheses: float
    tilts: float
    steepest: float
    """The steepest way into each tail of the tested hypothesis."""
    quantiles: float = 0.15
    """The steepest way to each quantile, from the hypothesis that sets it."""
    other_way: float = 0.2
    """Times the square root of the way's size, which is the best share for separate regions."""


SHARES = Shares(hypotheses=0.25, tilts=0.15, steepest=0.4)
FAR_SHARES = Shares(hypotheses=0.15, tilts=0.6, steepest=0.25)
"""The tilts of a far tail have been fitted to it."""
UNLIKELY = 0.3
"""Other ways to a boundary are sought from each hypothesis that passes it less often than this."""
SEARCH_COST, PUSHED_DATA = 4e5, (5, 24)
"""One datum is pushed for each time that a fit goes into so many nanoseconds, within this range."""
PUSHED_DIRECTIONS = 2
"""So many of the directions along which the statistic bends most are pushed too."""


class Aim(NamedTuple):
    mixture: Mixture
    steepest: Floats
    """The mean data of the steepest ways into the tails."""
    ways: Ways
    """The other ways."""
    mispredictions: Floats
    """The fitted less the predicted root of each of those."""


def aimed(pilot: Pilot, target: Target, tested: Floats, name: str) -> Calculation[Aim]:
    """`tested` holds the mean data of the tested hypothesis, at each POI value."""
    question, hypotheses = pilot.question, target.hypotheses
    shares, tails = FAR_SHARES if pilot.is_far else SHARES, target.tails[:, TESTED].clip(max=0.5)
    steepest = np.vstack([_steepest(pilot, hypotheses[TESTED], tail) for tail in tails])
    groups: list[tuple[float, Floats | Components]] = [
        (shares.hypotheses, np.vstack([tested, hypotheses[1:]])),
        (shares.tilts, pilot.tilts),
        (shares.steepest, steepest),
    ]
    if edges := [own for own in question.thresholds if own and own.level != 0.5]:
        points = np.vstack([_steepest(pilot, hypotheses[h], level) for h, level in edges])
        groups.append((shares.quantiles, points))
        steepest = np.vstack([steepest, points])
    searches = _searches(pilot, hypotheses, target.tails[tails.argmin()], name)
    chunks = yield [Request(search, pilot.mu, 1) for search in searches]
    found, mispredictions = [Ways.none(question.family)], [np.empty(0)]
    for search, chunk in zip(searches, chunks, strict=True):
        found.append(ways := search.ways(chunk, question.family))
        predicted = pilot.predictor(np.vstack([search.approaches[0].steepest, ways.means]))
        mispredictions.append(ways.roots - (predicted[1:] - predicted[0]))
    ways = Ways(*map(np.concatenate, zip(*found, strict=True)))
    groups += zip(shares.other_way * np.sqrt(ways.sizes), ways.means[:, None], strict=True)
    return Aim(Mixture.of(question.family, *groups), steepest, ways, np.concatenate(mispredictions))


def _steepest(pilot: Pilot, hypothesis: Floats, probability: float) -> Floats:
    """The mean data at which the steepest rise of the statistic leads into a tail, by side.

    Where systematics are large, that way differs from the tilt between the hypotheses, and the
    toys along it have the largest weights. A tail with the probability Phi(-Z) begins Z sigma away.
    """
    question, z = pilot.question, -ndtri(probability)
    directions = np.outer(sides(question.statistic), z * pilot.predictor.directions[:, 0])
    return question.family.tilted(hypothesis, directions, z**2 / 2)


def _searches(pilot: Pilot, hypotheses: Floats, tails: Floats, name: str) -> list[WaySearch]:
    """For each side of the statistic. `tails` are the tail's probabilities, by hypothesis."""
    question = pilot.question
    if hypotheses.shape[1] == 1 or tails[TESTED] > UNLIKELY:
        return []
    # Where most toys are in the tail, only a quantile hangs on the few that are not.
    unlikely = [
        (hypothesis, 1 if tail < 0.5 else -1, _steepest(pilot, hypothesis, tail))
        for hypothesis, tail in zip(hypotheses, tails.clip(max=1 - 1e-6), strict=True)
        if tail < UNLIKELY or (any(question.thresholds) and tail > 1 - UNLIKELY)
    ]
    start, searches = question.problem.generating_point(pilot.mu), []
    for place, side in enumerate(sides(question.statistic)):
        approaches = [Approach(means, sign * side, ends[place]) for means, sign, ends in unlikely]
        searches.append(WaySearch(f"{name} ways", approaches, _pushed(pilot, approaches[0]), start))
    return searches


def _pushed(pilot: Pilot, approach: Approach) -> Floats:
    """Data sets as far out as the boundary, each half way to it and pushed aside."""
    family, predictor = pilot.question.family, pilot.predictor
    hypothesis, _, steepest = approach
    deviations = family.deviations(hypothesis)
    count = int(np.clip(SEARCH_COST / toy_cost(pilot.question.problem), *PUSHED_DATA))
    data = np.argsort(-np.abs(predictor.curvatures) * deviations**2, kind="stable")[:count]
    ahead = family.direction(steepest, hypothesis) * deviations
    asides = np.zeros((len(data), len(hypothesis)))
    asides[np.arange(len(data)), data] = 1
    if len(data) < len(hypothesis):
        bends = predictor.directions[:, 3 : 3 + PUSHED_DIRECTIONS].T * deviations
        asides = np.vstack([asides, bends])
    ahead = ahead - (asides @ ahead)[:, None] * asides
    z = float(family.distance(steepest, hypothesis)) + 0.5
    directions = np.vstack([ahead / 2 + z * asides, ahead / 2 - z * asides]) / deviations
    return family.tilted(hypothesis, directions, z**2 / 2)
