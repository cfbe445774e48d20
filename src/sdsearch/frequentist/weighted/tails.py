"""Tail probabilities at one POI value, each to its own tolerance."""

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.frequentist.weighted.calculations import Calculation
from sdsearch.frequentist.weighted.estimator import WeightedTail
from sdsearch.frequentist.weighted.planning import USUAL_PRECISION
from sdsearch.frequentist.weighted.question import Question, RelativeTolerance
from sdsearch.frequentist.weighted.study import Studies, Study

ROUGH = 10
"""With so large a relative tolerance, a result is far below anything that it is compared with."""


def begin_study(
    studies: Studies, question: Question, mu: float, tolerance: RelativeTolerance
) -> Calculation[Study]:
    def planned(values: Floats) -> Floats:
        """The usual precision, so that a run that asks for more fits the same toys."""
        allowed = tolerance(values)
        return USUAL_PRECISION * (allowed / allowed.min()).round(2)

    name = f"{question.statistic} at {mu!r}"
    pilot = yield from studies.pilot(question, mu, name)
    return (yield from studies.study(pilot, [mu], planned, name))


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
