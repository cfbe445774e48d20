"""Tail probabilities, and their errors, from the fitted share of a weighted pool.

This is two-phase sampling with post-stratification (Sarndal, Swensson and Wretman, Model Assisted
Survey Sampling, chapter 9). The pool is cut into strata by the predicted statistic. A toy i of it,
with the weight w_i under some hypothesis, is fitted with the probability pi_i. Its calibrated
weight v_i is w_i / pi_i, scaled so that the fitted toys of each stratum have that stratum's share
of the pool's weight. With y_i = 1 in the tail and 0 outside, the tail's probability is T = sum v y.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import exprel, ndtr

from sdsearch.arrays import Flags, Floats, Integers
from sdsearch.engines.base import Statistic
from sdsearch.frequentist.jumps import Margins
from sdsearch.frequentist.toys import tie_threshold
from sdsearch.frequentist.weighted.question import BACKGROUND, TESTED, Quantile, statistic_of
from sdsearch.quantiles import BAND_LEVELS, STEP_TOYS

SMALLEST = 1e-300
EDGE = 0.3
"""The edge of a tail reaches this share of its probability inwards, and as far outwards."""
LEAST_LEVEL_ERROR = 1e-6
"""Weights are stored in single precision."""
UNREACHABLE = 8.0
"""A toy that lies so many errors from a quantile's level cannot be that quantile."""
STEP_REACH, STEP_PULL = 3.0, 5.0
"""A step within 3 errors of a quantile's level may be on its other side. However unlikely that is,
the quoted error is at least a fifth of the step."""


class _Term(NamedTuple):
    """To first order, the error of a result is a sum of `factor` times the error of a tail."""

    factor: float
    hypothesis: int
    inside: Flags


class Step(NamedTuple):
    """How a result may jump, if its threshold is a quantile near the end of a run of ties."""

    error: float = 0.0
    """The part of the result's relative error that comes from this."""
    size: float = 0.0
    """The largest jump of its logarithm that is within `STEP_REACH` errors of the quantile."""
    is_final: bool = False
    """The quantile is known so well that more toys would not pick a side."""


@dataclass(frozen=True)
class WeightedTail:
    """One answer: a tail probability, or for q-tilde the ratio CLs. Errors are relative."""

    value: float
    error: float
    step: Step
    q: float
    """The value of the statistic at which the tail begins."""
    tails: Floats
    """The tail's probability under each hypothesis."""
    factors: Floats
    """d ln(value) / d(tail), by hypothesis."""
    effective_toys: float
    """How many toys of equal weight the pool's tail is worth."""
    toys_at_edge: float
    """How many fitted toys of equal weight lie near the threshold. Its error rests on those."""
    failure_shift: float
    """The most that the failed toys could change the logarithm of the value."""

    @property
    def on_step(self) -> bool:
        """Whether the quantile lies between two runs of ties, so that more toys pick no side."""
        return self.step.is_final and self.step.error > max(self.error / 2, 0.02)

    @property
    def plain_variance(self) -> float:
        """error**2 times the number of plain toys, at their best split between the hypotheses."""
        spreads = np.sqrt(self.tails * (1 - self.tails).clip(min=0))
        return float(np.abs(self.factors) @ spreads) ** 2


@dataclass(frozen=True)
class WeightedToys:
    """The fitted toys at one tested POI value."""

    statistic: Statistic
    roots: Floats
    """Each toy's signed root of the statistic, or NaN if its fit failed."""
    predicted: Floats
    strata: Integers
    inclusion: Floats
    """pi: the probability with which each toy was chosen to be fitted."""
    weights: Floats
    """w, by hypothesis and toy."""
    pool_weights: Floats
    """The sum of w over the whole pool, by hypothesis and stratum."""
    expected_copies: Floats | None = None
    """If the toys are complete: how many copies of each one its pool holds on average."""
    is_monotonic: bool = False
    """CLs is taken to fall as the statistic rises, where its own order would be mostly noise."""

    @property
    def is_complete(self) -> bool:
        """Every toy of the pool is a copy of a fitted one, whose pi is 1 over the copies."""
        return self.expected_copies is not None

    @cached_property
    def q(self) -> Floats:
        """The statistic. A failed toy counts as zero here, and `failure_shift` allows for that."""
        return statistic_of(
            self.statistic, np.where(np.isnan(self.roots), 0, self.roots.clip(-1e15, 1e15))
        )

    @cached_property
    def _sizes(self) -> Integers:
        return np.bincount(self.strata, minlength=self.pool_weights.shape[1])

    def _by_stratum(self, values: Floats) -> Floats:
        if len(self._sizes) == 1:
            return values.sum(keepdims=True)
        return np.bincount(self.strata, values, len(self._sizes)).astype(float)

    @cached_property
    def _shares(self) -> Floats:
        return self.pool_weights / self.pool_weights.sum(axis=1, keepdims=True).clip(SMALLEST)

    @cached_property
    def calibrated(self) -> Floats:
        """v, by hypothesis and toy. A stratum with no fitted toy joins the nearest that has one."""
        filled = np.flatnonzero(self._sizes)
        hosts = filled[np.abs(np.arange(len(self._sizes))[:, None] - filled).argmin(axis=1)]
        rows = []
        for weights, shares in zip(self.weights, self._shares, strict=True):
            raw = weights / self.inclusion + SMALLEST
            within = raw / self._by_stratum(raw)[self.strata]
            rows.append(within * np.bincount(hosts, shares)[self.strata])
        return np.array(rows)

    def margins(self, mu: float, tail: WeightedTail) -> Margins:
        effects = tail.factors @ self.calibrated
        scatters = effects * np.sqrt(self.inclusion) if self.is_complete else effects
        return Margins.of(mu, self.q, tail.q, effects, scatters)

    def effective_pool(self, hypothesis: int) -> float:
        """The share of the pool that its toys are worth under a hypothesis (Kish's formula)."""
        weights = self.calibrated[hypothesis]
        return float(1 / (self.inclusion @ weights**2) / (1 / self.inclusion).sum())

    def tail(self, threshold: float | Quantile) -> WeightedTail:
        """The result for a tail that begins at this value of the statistic, or at this quantile."""
        terms, step = list[_Term](), Step()
        quantile = threshold if isinstance(threshold, Quantile) else None
        if isinstance(threshold, Quantile):
            threshold, terms, step = self._quantile(threshold)
        inside = self.q >= tie_threshold(threshold)
        support = self._support(TESTED, inside, inside)
        for _, hypothesis, below in terms:  # A quantile is set by its less likely side.
            side = below if quantile and quantile.level <= 0.5 else ~below
            support = np.minimum(support, self._support(hypothesis, inside, side))
        tails = (self.calibrated @ inside).clip(SMALLEST, 1)
        value = tails[TESTED]
        terms.append(_Term(1 / tails[TESTED], TESTED, inside))
        if self.statistic == "qtilde":
            value /= tails[BACKGROUND]
            terms.append(_Term(-1 / tails[BACKGROUND], BACKGROUND, inside))
        factors = np.zeros(len(tails))
        for term in terms:
            factors[term.hypothesis] += term.factor
        failed = np.isnan(self.roots) & (tie_threshold(threshold) > 0)
        return WeightedTail(
            value=1.0 if inside.all() else min(float(value), 1.0),
            error=float(np.hypot(self._error(terms), step.error)),
            step=step,
            q=threshold,
            tails=tails,
            factors=factors,
            effective_toys=float(support[0]),
            toys_at_edge=float(support[1]),
            failure_shift=float(np.abs(factors @ self.calibrated[:, failed]).sum()),
        )

    def _support(self, hypothesis: int, inside: Flags, side: Flags) -> Floats:
        """How many toys of equal weight one `side` of a threshold is worth: (sum v)**2 / sum v**2.

        That is Kish's formula. It is taken for the pool's toys there, and for the fitted toys at
        the edge, between those `inside` the tail and the others.
        """
        weights = self.calibrated[hypothesis]
        weights = weights / max(weights @ side, 1e-150)
        squares = self.inclusion[side] @ weights[side] ** 2
        in_pool = 1 / squares if squares else 0.0
        if self.is_complete or inside.all() or not inside.any():
            return np.array([in_pool, np.inf])
        weights = weights[self._descending]
        ends = weights.cumsum()
        first, last = np.searchsorted(ends, ends[inside.sum() - 1] + np.array([-EDGE, EDGE]))
        near = weights[first : last + 1]
        return np.array([in_pool, near.sum() ** 2 / (near @ near).clip(SMALLEST)])

    def _error(self, terms: Sequence[_Term]) -> float:
        """The standard deviation of a sum of tails, each times a factor c.

        Its variance has a part from the pool and a part from choosing the toys to fit,

            sum of pi [sum of c v (y - T)]**2  +  sum of (1 - pi) [sum of c v (y - Y)]**2,

        where the outer sums run over the fitted toys, and Y is the mean of y in the toy's stratum.
        """
        pool, chosen = np.zeros((2, len(self.roots)))
        unseen, filled = 0.0, np.flatnonzero(self._sizes)
        for factor, hypothesis, inside in terms:
            weights = self.calibrated[hypothesis]
            reached = self._by_stratum(weights * inside)
            means = reached / self._by_stratum(weights).clip(SMALLEST)
            pool += factor * weights * (inside - reached.sum())
            chosen += factor * weights * (inside - means[self.strata])
            if len(filled) == len(means):
                continue
            # A stratum with no fitted toy is as unsure as its neighbours are of the side it is on.
            ends = means[filled[:2]].mean(), means[filled[-2:]].mean()
            share = np.interp(np.arange(len(means)), filled, means[filled], *ends)
            spreads = factor * self._shares[hypothesis] * np.sqrt((share * (1 - share)).clip(min=0))
            unseen += (spreads[self._sizes == 0].clip(-1, 1) ** 2).sum()
        if self.is_complete:
            return float(np.sqrt(self.inclusion @ pool**2))
        sizes = self._sizes[self.strata]
        chosen_variance = ((1 - self.inclusion) * sizes / np.maximum(sizes - 1, 1)) @ chosen**2
        return float(np.sqrt(self.inclusion @ pool**2 + chosen_variance + unseen))

    @cached_property
    def _descending(self) -> Integers:
        return np.argsort(-self.q)

    @cached_property
    def _results(self) -> Floats:
        """The value that each toy would give if it were the data."""
        tails = tails_of_each(self.q[None], self.calibrated[:, None], self._descending[None])[:, 0]
        ratio = tails[TESTED] / tails[BACKGROUND] if self.statistic == "qtilde" else tails[TESTED]
        return ratio.clip(SMALLEST, 1)

    def band(self) -> Floats:
        """The five expected values of CLs, without errors."""
        order = np.argsort(self._results)
        levels = self.calibrated[BACKGROUND, order].cumsum()
        return self._results[order[np.searchsorted(levels, BAND_LEVELS * levels[-1])]]

    def _quantile(self, quantile: Quantile) -> tuple[float, list[_Term], Step]:
        """The statistic of the toy at a quantile, and what locating that toy adds to the error.

        The probability below the toy is itself a tail with an error. Over that error, the logarithm
        of the result is split into a straight line, which makes a `_Term`, and a scatter around the
        line. The line is flat inside a run of ties, and the scatter large at the end of one.
        """
        if self.statistic == "two-sided":  # Each end of an interval falls as the root rises.
            order = np.argsort(np.nan_to_num(self.roots), kind="stable")
        else:
            order = self._descending
            if not self.is_monotonic:
                order = order[np.argsort(self._results[order], kind="stable")]
        weights = self.expected_weights if self.is_complete else self.calibrated
        weights, q = weights[quantile.hypothesis, order], self.q[order]
        weights /= weights.sum()
        # A toy without ties stands for the levels that are nearest to the one at which it ends.
        differs = np.abs(np.diff(q, prepend=np.inf, append=np.inf)) > -tie_threshold(0)
        half = np.where(differs[1:] & differs[:-1] & (not self.is_complete), weights / 2, 0)
        ends = weights.cumsum() + np.append(half[1:], np.inf)
        rank = int(np.searchsorted(ends, quantile.level))
        # The quantile might jump at the nearer end of its run of ties, if other toys follow there.
        tied = np.flatnonzero(np.abs(q - q[rank]) <= q[rank] - tie_threshold(q[rank]))
        cuts = [n for n in (tied[0], tied[-1] + 1) if 0 < n < len(q)]
        if not cuts:
            return float(q[rank]), [], Step()
        cut = min(cuts, key=lambda n: abs(weights[:n].sum() - quantile.level))
        below = np.zeros(len(q), bool)
        below[order[:cut]] = True
        level_error = max(self._level_error(quantile.hypothesis, below), LEAST_LEVEL_ERROR)
        edges = (np.append(-np.inf, ends) - quantile.level) / level_error
        first, last = np.searchsorted(edges, [-UNREACHABLE, UNREACHABLE])
        edges, reachable = edges[first - 1 : last + 1], slice(first - 1, last)
        chances, logs = np.diff(ndtr(edges)), np.log(self._results[order[reachable]])
        logs -= chances @ logs
        rise = -np.diff(np.exp(-(edges**2) / 2)) @ logs / np.sqrt(2 * np.pi)
        terms = [] if self.is_complete else [_Term(-rise / level_error, quantile.hypothesis, below)]
        scatter = np.sqrt(max(chances @ logs**2 - len(terms) * rise**2, 0))
        near = (edges[1:] > -STEP_REACH) & (edges[:-1] < STEP_REACH)
        size = float(np.abs(np.diff(logs[near])).max(initial=0))
        if len(tied) == 1:
            rank = first - 1 + _typical_neighbour(q[reachable], chances, rank - first + 1)
        is_final = level_error**2 < quantile.level * (1 - quantile.level) / STEP_TOYS
        return float(q[rank]), terms, Step(max(float(scatter), size / STEP_PULL), size, is_final)

    @property
    def chances_of_absence(self) -> Floats:
        """If the toys are complete: that a pool has no copy of each."""
        assert self.expected_copies is not None
        return np.exp(-self.expected_copies)

    @cached_property
    def expected_weights(self) -> Floats:
        """The weights of complete toys, without the noise of their copies.

        Which side of a step a quantile lies on can hang on a tiny probability. A pool that holds n
        copies of a toy on average, and has at least one, is expected to have n / (1 - exp(-n)).
        That stands in for the actual copies (Horvitz and Thompson, J. Am. Stat. Assoc. 47 (1952)
        663).
        """
        assert self.expected_copies is not None
        return self.weights / exprel(-self.expected_copies) / (1 / self.inclusion).sum() + SMALLEST

    def _level_error(self, hypothesis: int, below: Flags) -> float:
        """The error of the probability of the toys `below` a quantile."""
        if not self.is_complete:
            return self._error([_Term(1, hypothesis, below)])
        weights = self.expected_weights[hypothesis]
        variance = self.chances_of_absence @ (weights * (below - weights @ below)) ** 2
        # The weights would add up to one if the pool had missed just as much as is expected.
        return float(np.sqrt(variance + (weights.sum() - 1) ** 2))


def tails_of_each(q: Floats, weights: Floats, descending: Integers) -> Floats:
    """The probability of reaching each toy's statistic, ties included.

    `q` and its `descending` order are by POI value and toy. `weights` are by hypothesis first.
    """
    starts = q.shape[1] * np.arange(len(q))[:, None]
    places, reaching = descending + starts, np.empty(q.size, np.intp)
    rising = -q.take(places)
    pairs = zip(rising, -tie_threshold(-rising), strict=True)
    ends = np.array([values.searchsorted(wanted, "right") for values, wanted in pairs])
    reaching[places] = ends + starts - 1
    sums = weights.reshape(len(weights), -1).take(places, 1).cumsum(axis=2)
    return sums.reshape(len(weights), -1).take(reaching, 1).reshape(weights.shape).clip(SMALLEST)


def _typical_neighbour(q: Floats, chances: Floats, rank: int) -> int:
    """The toy nearest to `rank` whose statistic is typical of those that may be the quantile.

    Far out in the tail, CLs is noisy and passes every value. So a few toys from there lie among
    those at the quantile. They have the same CLs, but their errors are not the quantile's.
    """
    likely = np.flatnonzero(chances > 1e-4 * chances.max())
    likely = likely[np.argsort(q[likely])]
    shares = chances[likely].cumsum()
    low, high = q[likely[np.searchsorted(shares, shares[-1] * np.array([0.2, 0.8]))]]
    typical = np.flatnonzero((low <= q) & (q <= high))
    return int(typical[np.abs(typical - rank).argmin()])
