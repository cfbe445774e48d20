"""The mixture from which a study draws its pool, aimed at the tails that the pilot has found."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from sdsearch.arrays import Floats
from sdsearch.frequentist.weighted.estimator import WeightedTail
from sdsearch.frequentist.weighted.pilot import Pilot
from sdsearch.frequentist.weighted.proposal import Components, Mixture
from sdsearch.frequentist.weighted.question import TESTED, sides

FEW_DATA = 12
"""With more data than this, three planes cover ever less, and the detours get a smaller share."""
DETOURS, TURNS = 3, np.radians([-90, -45, 45, 90])
"""Toys are also drawn at these angles to the steepest way into a tail, in three planes."""


def aimed_mixture(pilot: Pilot, each: Floats, tails: Sequence[WeightedTail]) -> Mixture:
    """`each` holds the mean data of the hypotheses, for each POI value that is to be tested."""
    question, hypotheses = pilot.question, each.mean(axis=0)
    tested = [(TESTED, min(tail.tails[TESTED], 0.5)) for tail in tails]
    edges = [own for own in question.thresholds if own and own.level != 0.5]
    detours = 0.25 * float(np.clip(FEW_DATA / hypotheses.shape[1], 0.2, 1))
    groups: list[tuple[float, Floats | Components]] = [
        (0.15 if pilot.is_far else 0.25, np.vstack([each[:, TESTED], hypotheses[1:]])),
        # Those of a far tail have been fitted to it.
        (0.6 if pilot.is_far else 0.15, pilot.tilts),
        (0.25 if pilot.is_far else 0.4, _nearest_points(pilot, hypotheses, tested)),
        (detours, _detours(pilot, hypotheses[TESTED], tails)),
    ]
    if edges:
        groups.append((0.15, _nearest_points(pilot, hypotheses, edges)))
    return Mixture.of(question.family, *groups)


def _nearest_points(pilot: Pilot, hypotheses: Floats, tails: Sequence[tuple[int, float]]) -> Floats:
    """The mean data at which the steepest rise of the statistic leads into each tail.

    Where systematics are large, that way differs from the tilt between the hypotheses, and the
    toys along it have the largest weights. A tail is given by a hypothesis and its probability
    there, Phi(-Z), and it begins Z sigma away.
    """
    question, gradient, points = pilot.question, pilot.predictor.directions[:, 0], []
    for hypothesis, probability in tails:
        z = -ndtri(probability)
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
