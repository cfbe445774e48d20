"""A curve of CLs where toys are counts that repeat, at the tested POI values and between them.

All copies of a toy enter or leave the tail at once, so the curve is a sawtooth. Each toy's root and
the logarithm of its probability are smooth in the POI, though. Straight lines through them predict
the whole curve, with its teeth. The probabilities have none of the noise of the copies (see
`WeightedToys.expected_weights`), so the curve is all but exact at the tested values.
"""

from typing import NamedTuple

import numpy as np

from sdsearch.arrays import Flags, Floats, Integers
from sdsearch.frequentist.toys import tie_threshold
from sdsearch.frequentist.weighted.estimator import SMALLEST, tails_of_each
from sdsearch.frequentist.weighted.question import BACKGROUND, TESTED
from sdsearch.frequentist.weighted.study import Study

BENDING = 6.0
"""At relative distances a and b from the two tested values that it rests on, a prediction of
ln CLs may be off by this times a b."""


class _Ranking(NamedTuple):
    """The toys in the order of the CLs that each would give, by POI value."""

    q: Floats
    log_cls: Floats
    levels: Floats
    """The probability of the toys up to each one."""


class Sawtooth:
    def __init__(self, study: Study, tested: list[float]) -> None:
        toys, question = [study.measured[mu][0] for mu in tested], study.question
        self.tested, (self._quantile,) = np.array(tested), question.thresholds
        self._roots = np.sqrt([own.q for own in toys])
        self._observed = np.sqrt([[question.observed(mu)] for mu in tested])
        self._logs = np.log([own.expected_weights for own in toys]).swapaxes(0, 1)
        self._spreads = np.sqrt(toys[0].chances_of_absence)
        self.size = len(self._spreads)
        """How many different toys it has."""

    def __call__(self, mus: Floats) -> Floats:
        """ln CLs."""
        q, weights = self._toys(mus)
        if not self._quantile:
            tails = (weights * self._inside(q, mus, None)).sum(axis=2).clip(SMALLEST)
            return np.log(tails[TESTED] / tails[BACKGROUND])
        ranking = self._ranking(q, weights)
        return _at_levels(ranking.log_cls, ranking, np.full((len(mus), 1), self._quantile.level))[
            :, 0
        ]

    def doubts(self, mus: Floats) -> Floats:
        """How far off each prediction of ln CLs may be."""
        low, high = (self.tested[ends] for ends in self._neighbours(mus))
        return BENDING * np.abs((mus - low) * (mus - high)) / (low * high)

    def replicas(self, mus: Floats, noise: Floats) -> Floats:
        """ln CLs as other pools might have given it, by POI value and replica, to first order.

        `noise` is normal, by toy and replica. A toy that a pool lacks with the probability a has a
        weight with the relative variance a.
        """
        q, weights = self._toys(mus)
        noise = self._spreads[:, None] * noise

        def shift(hypothesis: int, chosen: Flags) -> tuple[Floats, Floats]:
            """The probability of some toys, and how it changes in each replica."""
            chance = (weights[hypothesis] * chosen).sum(axis=1, keepdims=True).clip(SMALLEST)
            return chance, (weights[hypothesis] * (chosen - chance)) @ noise

        ranking = self._ranking(q, weights) if self._quantile else None
        inside = self._inside(q, mus, ranking)
        signal, of_signal = shift(TESTED, inside)
        background, of_background = shift(BACKGROUND, inside)
        changes = of_signal / signal - of_background / background
        if not (ranking and self._quantile):
            return np.log(signal / background) + changes
        levels = self._quantile.level - shift(self._quantile.hypothesis, inside)[1]
        return _at_levels(ranking.log_cls, ranking, levels) + changes

    def _neighbours(self, mus: Floats) -> tuple[Integers, Integers]:
        """The places of the tested values on both sides, or beyond them of the first and last."""
        above, last = np.searchsorted(self.tested, mus), len(self.tested) - 1
        is_within = (above > 0) & (above <= last)
        return np.where(is_within, above - 1, 0), np.where(is_within, above, last)

    def _along(self, values: Floats, mus: Floats) -> Floats:
        """The last two axes of `values` are by tested POI value and toy."""
        low, high = self._neighbours(mus)
        share = ((mus - self.tested[low]) / (self.tested[high] - self.tested[low]))[:, None]
        return values.take(low, -2) * (1 - share) + values.take(high, -2) * share

    def _toys(self, mus: Floats) -> tuple[Floats, Floats]:
        """The statistics by POI value and toy, and their probabilities under each hypothesis."""
        weights = np.exp(self._along(self._logs, mus).clip(max=0))
        q = self._along(self._roots, mus).clip(min=0) ** 2
        return q, weights / weights.sum(axis=2, keepdims=True)

    def _inside(self, q: Floats, mus: Floats, ranking: _Ranking | None) -> Flags:
        if ranking and self._quantile:
            threshold = _at_levels(ranking.q, ranking, np.full((len(mus), 1), self._quantile.level))
        else:
            threshold = self._along(self._observed, mus).clip(min=0) ** 2
        return q >= tie_threshold(threshold)

    def _ranking(self, q: Floats, weights: Floats) -> _Ranking:
        assert self._quantile
        tails = tails_of_each(q, weights[:2], np.argsort(-q))
        log_cls = np.log(tails[TESTED] / tails[BACKGROUND])
        places = np.argsort(log_cls) + self.size * np.arange(len(q))[:, None]
        levels = weights[self._quantile.hypothesis].take(places).cumsum(axis=1)
        return _Ranking(q.take(places), log_cls.take(places), levels)


def _at_levels(values: Floats, ranking: _Ranking, levels: Floats) -> Floats:
    """The values of the toys at some quantiles, by POI value and level."""
    rows = np.arange(len(levels))[:, None]
    # Levels lie between 0 and 1, so adding 2 for each row puts all rows into one order.
    places = np.searchsorted(
        (ranking.levels + 2 * rows).ravel(), levels.clip(0, 1 - 1e-9) + 2 * rows
    )
    return values.take(places)
