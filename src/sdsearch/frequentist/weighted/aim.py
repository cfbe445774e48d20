"""The mixture from which a study draws its pool, aimed at the tails that the pilot has found."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from sdsearch.arrays import Floats
from sdsearch.frequentist.weighted.estimator import WeightedTail
from sdsearch.frequentist.weighted.pilot import Pilot
from sdsearch.frequentist.weighted.proposal import Components, Mixture
from sdsearch.frequentist.weighted.question import TESTED, sides

SHARES, FAR_SHARES = (0.25, 0.17, 0.33, 0.25), (0.15, 0.55, 0.2, 0.1)
"""Of the hypotheses, the pilot's tilts, the nearest points and the detours. In a far tail the tilts
have been fitted to that tail, so they get the most."""
DETOURS, TURNS = 3, np.radians([-90, -45, 45, 90])
"""Toys are also drawn at these angles to the steepest way into a tail, in three planes."""


def aimed_mixture(pilot: Pilot, each: Floats, tails: Sequence[WeightedTail]) -> Mixture:
    """`each` holds the mean data of the hypotheses, for each POI value that is to be tested."""
    hypotheses = each.mean(axis=0)
    groups: tuple[Floats | Components, ...] = (
        np.vstack([each[:, TESTED], hypotheses[1:]]),
        pilot.tilts,
        _nearest_points(pilot, hypotheses, tails),
        _detours(pilot, hypotheses[TESTED], tails),
    )
    shares = FAR_SHARES if pilot.is_far else SHARES
    return Mixture.of(pilot.question.family, *zip(shares, groups, strict=True))


def _nearest_points(pilot: Pilot, hypotheses: Floats, tails: Sequence[WeightedTail]) -> Floats:
    """The mean data at which the steepest rise of the statistic leads to each threshold.

    Where systematics are large, that way differs from the tilt between the hypotheses, and the
    toys along it have the largest weights. A tail of probability Phi(-Z) begins Z sigma away. So
    does a quantile at that level, from its own hypothesis.
    """
    question, gradient, points = pilot.question, pilot.predictor.directions[:, 0], []
    for threshold, tail in zip(question.thresholds, tails, strict=True):
        starts = [(TESTED, min(tail.tails[TESTED], 0.5))] + ([threshold] if threshold else [])
        for hypothesis, level in starts:
            z = -ndtri(level)
            points += [
                question.family.tilted(hypotheses[hypothesis], side * z * gradient, z**2 / 2)
                for side in sides(question.statistic)
            ]
    return np.array(points)


def _detours(pilot: Pilot, tested: Floats, tails: Sequence[WeightedTail]) -> Floats:
    """Mean data as far out as the smallest tail, but aside from the steepest way into it.

    A statistic that bends can have a second way into its tail. It bends most along the first few
    directions of the predictor's subspace.
    """
    question, directions = pilot.question, pilot.predictor.directions
    z = -ndtri(min(0.5, *(tail.tails[TESTED] for tail in tails)))
    deviations = question.family.deviations(tested)[:, None]
    axes = np.linalg.qr(directions[:, [0, *range(2, directions.shape[1])]] * deviations)[0]
    asides = (axes / deviations).T[1 : 1 + DETOURS] if len(tested) > 1 else np.zeros((1, 1))
    return np.array(
        [
            question.family.tilted(tested, side * cos * directions[:, 0] + sin * aside, z**2 / 2)
            for aside in asides
            for cos, sin in zip(np.cos(TURNS), np.sin(TURNS), strict=True)
            for side in sides(question.statistic)
        ]
    )
