"""Which tail probabilities weighted toys are to estimate."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.engines.base import Statistic
from sdsearch.engines.problem import Problem
from sdsearch.frequentist.weighted.proposal import Family
from sdsearch.quantiles import BAND_LEVELS

TESTED, BACKGROUND = 0, 1
"""Places among the hypotheses. Only CLs has the background there, as its denominator."""
APART = 5.0
"""Hypotheses within this many standard deviations of each other always share toys."""


class Quantile(NamedTuple):
    """A threshold that toys set: the `level` quantile of the result under one hypothesis."""

    hypothesis: int
    level: float


Threshold = Quantile | None
"""Where a tail begins. None is the observed value of the statistic."""
RelativeTolerance = Callable[[Floats], Floats]
"""The relative error allowed for each result, given roughly what the results are."""


@dataclass(frozen=True)
class Question:
    """P(q >= threshold) under the tested POI value, for each of some thresholds.

    For q-tilde it is divided by the same probability under the background, which makes it CLs.
    """

    problem: Problem
    statistic: Statistic
    other_mus: tuple[float, ...]
    """The POI values of the hypotheses after the tested one."""
    thresholds: tuple[Threshold, ...]
    _known_means: dict[float, Floats] = field(default_factory=dict, repr=False, compare=False)

    @classmethod
    def of(cls, problem: Problem, statistic: Statistic, curves: Sequence[int] = (0,)) -> "Question":
        """Curve 0 is the observed result, and curves 1 to 5 are the expected band of CLs.

        In a blind analysis, curve 0 is the median under the injected signal.
        """
        settings, others = problem.settings, [0.0] if statistic == "qtilde" else []
        first: Threshold = None
        if settings.asimov and 0 in curves:
            others = list(dict.fromkeys([*others, settings.inject]))
            first = Quantile(len(others), 0.5)
        thresholds = [first, *(Quantile(BACKGROUND, level) for level in BAND_LEVELS.tolist())]
        return cls(problem, statistic, tuple(others), tuple(thresholds[c] for c in curves))

    @cached_property
    def family(self) -> Family:
        return Family.of(self.problem.model)

    def hypotheses(self, mu: float) -> Floats:
        """The mean data of each hypothesis, at its conditional fit to the data."""
        return np.array([self._means(each) for each in (mu, *self.other_mus)])

    def _means(self, mu: float) -> Floats:
        if mu not in self._known_means:
            self._known_means[mu] = self.problem.engine.expected(self.problem.generating_point(mu))
        return self._known_means[mu]

    def observed(self, mu: float) -> float:
        return float(self.problem.statistic(self.statistic, mu)[0])

    def has_hypotheses_apart(self, mu: float) -> bool:
        """Whether s+b and b are fitted to the data in unrelated minima.

        Then their likelihood ratio says nothing about the statistic, and no toy serves both. It
        shows in a distance between them that is far above the root of the Asimov data's q.
        """
        if self.statistic != "qtilde":
            return False
        problem, background = self.problem, self._means(0.0)
        distance = self.family.distance(background, self._means(mu))
        if distance < APART or not np.all(self._means(mu)[background > 0] > 0):
            return False
        asimov = problem.conditional(background, problem.generating_point(0), np.array([mu]))
        return bool(distance > APART + 2 * np.sqrt(2 * asimov.nll[0]))

    def direction(self, mu: float) -> Floats:
        """The tilt from the tested hypothesis towards the one that it is best told from."""
        problem = self.problem
        other = 0.0 if self.statistic == "qtilde" else problem.mu_hat
        if abs(other - mu) > 1e-3 * problem.scale:
            return self.family.direction(self._means(other), self._means(mu))
        nearby = problem.at(problem.generating_point(mu), mu + problem.scale)
        return self.family.direction(problem.engine.expected(nearby), self._means(mu))

    def tilts(self, mu: float) -> Floats:
        """Mean data around which toys land near each threshold."""
        family, data = self.family, self.problem.data
        hypotheses, direction = self.hypotheses(mu), self.direction(mu)
        tested, tilts = hypotheses[TESTED], []
        for threshold in self.thresholds:
            if threshold is None:
                distance = float(family.divergence(data, tested))
                tilts.append(
                    family.tilted(tested, direction, distance, (data - tested) @ direction)
                )
            else:  # The higher a quantile of CLs, the closer it lies to the tested hypothesis.
                sigmas = NormalDist().inv_cdf(threshold.level)
                base = hypotheses[threshold.hypothesis]
                tilts.append(family.tilted(base, -np.sign(sigmas) * direction, sigmas**2 / 2))
            if self.statistic == "two-sided":
                distance = float(family.divergence(tilts[-1], tested))
                tilts.append(family.tilted(tested, -direction, distance))
        return np.array(tilts)


def statistic_of(statistic: Statistic, roots: Floats) -> Floats:
    """The test statistic that belongs to each signed root, sign(mu - mu_hat) sqrt(t_mu)."""
    return np.max([side * roots for side in sides(statistic)], axis=0).clip(min=0) ** 2


def sides(statistic: Statistic) -> tuple[int, ...]:
    """The signs of the signed root at which a statistic has its tail."""
    return {"qtilde": (1,), "q0": (-1,), "two-sided": (-1, 1)}[statistic]
