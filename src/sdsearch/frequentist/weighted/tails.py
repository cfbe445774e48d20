"""Tail probabilities at one POI value, each to its own tolerance."""

from collections.abc import Callable

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.frequentist.weighted.calculations import Calculation
from sdsearch.frequentist.weighted.design import USUAL_PRECISION
from sdsearch.frequentist.weighted.estimator import WeightedTail
from sdsearch.frequentist.weighted.question import Question
from sdsearch.frequentist.weighted.study import Studies, Study

RelativeTolerance = Callable[[Floats], Floats]
"""The relative error allowed for each result, given roughly what the results are."""
ROUGH = 10
"""With so large a relative tolerance, a result is far below anything that it is compared with."""


def begin_study(
    studies: Studies, question: Question, mu: float, tolerance: RelativeTolerance
) -> Calculation[Study]:
    name = f"{question.statistic} at {mu!r}"
    pilot = yield from studies.pilot(question, mu, name)
    predicted = pilot.predicted_tails(pilot.toys(question.hypotheses(mu)))
    allowed = tolerance(np.array([tail.value for tail in predicted]))
    # Planned for the usual precision, so that a run that asks for more fits the same toys.
    return studies.study(pilot, [mu], USUAL_PRECISION * (allowed / allowed.min()).round(2), name)


def sharpen(
    study: Study, mu: float, tolerance: RelativeTolerance, what: str
) -> Calculation[list[WeightedTail]]:
    """Add toys until every result is within its tolerance."""
    while True:
        yield from study.measure([mu])
        tails = study.tails(mu)
        allowed = tolerance(np.array([tail.value for tail in tails]))
        pairs = zip(tails, allowed.tolist(), strict=True)
        shortfall = max(
            study.shortfall(tail, tail.error / most, only_magnitude=most > ROUGH)
            for tail, most in pairs
        )
        if shortfall <= 1:
            return tails
        study.grow(shortfall, what)


def precise_tails(
    studies: Studies, question: Question, mu: float, tolerance: RelativeTolerance, what: str
) -> Calculation[tuple[Study, list[WeightedTail]]]:
    study = yield from begin_study(studies, question, mu, tolerance)
    return study, (yield from sharpen(study, mu, tolerance, what))
