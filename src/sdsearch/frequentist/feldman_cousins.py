"""The unified interval of Feldman and Cousins, with nuisance parameters profiled.

A POI value belongs to it if more than 1 - CL of the toys drawn there have a likelihood ratio no
better than the data's. With few events that share jumps, so each end is found by bisection.
"""

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import ndtri

from sdsearch.arrays import Floats
from sdsearch.engines.base import POI_CEILING
from sdsearch.engines.problem import Problem
from sdsearch.engines.provenance import header
from sdsearch.execution.runner import Session
from sdsearch.frequentist.tails import Tail, count_many_tails
from sdsearch.frequentist.toys import runner_for, toy_notes, toy_statistics
from sdsearch.results.frequentist import IntervalResult

SURE = 2.5
"""Standard deviations between a share and the level."""
PILOT, STEPS = 4096, 12
"""The first toys at each value, and the first values on each side of the best fit."""


def unified_interval(problem: Problem, session: Session) -> IntervalResult:
    construction = _Construction(problem, session)
    (lower, lower_error), (upper, upper_error) = construction.ends()
    tails = dict(sorted(construction.tails.items()))
    return IntervalResult(
        **header(problem, *toy_notes(problem)),
        lower=lower,
        lower_error=lower_error,
        upper=upper,
        upper_error=upper_error,
        mu_hat=problem.mu_hat,
        scan_mu=list(tails),
        scan_p=[tail.reached / tail.toys for tail in tails.values()],
        toys=sum(tail.toys for tail in tails.values()),
        failed_toys=sum(tail.failed for tail in tails.values()),
        retried_toys=sum(tail.retried for tail in tails.values()),
    )


class _Construction:
    def __init__(self, problem: Problem, session: Session) -> None:
        self._problem, self._runner = problem, runner_for(problem, session)
        self._settings, self._level = problem.settings, 1 - problem.settings.cl
        self._first = problem.settings.toys or self._runner.round_up(max(PILOT, 50 / self._level))
        self.tails: dict[float, Tail] = {}

    def ends(self) -> list[tuple[float, float]]:
        """The lower and the upper end, each with its error."""
        problem, best = self._problem, self._problem.mu_hat
        if self._first * self._level < 5:
            raise problem.error(f"this level needs at least --toys {5 / self._level:.0f}.")
        below, above = (self._reach(side) for side in (-1, 1))
        grid = [*np.linspace(best, below, STEPS + 1), *np.linspace(best, above, STEPS + 1)]
        wanted = {_rounded(mu): self._first for mu in grid if mu != best or best == 0}
        while True:
            self._measure(wanted)
            wanted = {}
            ends = [self._end(side, wanted, above - below) for side in (-1, 1)]
            if not wanted:
                return ends

    def _reach(self, side: int) -> float:
        """A POI value well outside the interval, or zero."""
        problem, target = self._problem, ndtri(self._level / 2) ** 2 + 4
        distances = problem.scale * 2.0 ** np.arange(-2, 40, 0.5)
        for mus in np.split((problem.mu_hat + side * distances).clip(0, POI_CEILING), 21):
            outside = (problem.statistic("two-sided", mus) > target) | (mus == 0)
            if outside.any():
                return float(mus[np.argmax(outside)])
        raise problem.error(f"no value of {problem.poi_name} is excluded, so the interval is open.")

    def _measure(self, wanted: dict[float, int]) -> None:
        problem = self._problem
        observed = problem.statistic("two-sided", list(wanted)).clip(max=1e30)
        asked = [
            (toy_statistics(problem, "two-sided", mu), mu, [t], count)
            for (mu, count), t in zip(wanted.items(), observed.tolist(), strict=True)
        ]
        tails = count_many_tails(problem, self._runner, asked, self._level)
        self.tails |= {mu: tail for mu, (tail,) in zip(wanted, tails, strict=True)}

    def _end(self, side: int, wanted: dict[float, int], length: float) -> tuple[float, float]:
        """One end as things stand. Adds to `wanted` whatever would make it surer.

        It lies between the outermost value that is surely accepted, and the first beyond which
        all are surely rejected. Its error is a quarter of that range.
        """
        best, level = self._problem.mu_hat, self._level
        tested = sorted(
            (mu for mu in self.tails if side * (mu - best) > 0), key=lambda mu: side * mu
        )
        mus = np.array([best, *tested])
        toys = np.array([1e12, *(self.tails[mu].toys for mu in tested)])
        shares = np.array([1e12, *(self.tails[mu].reached for mu in tested)]) / toys
        pulls = (shares - level) / np.sqrt(level * (1 - level) / toys)
        inner, outer = np.flatnonzero(pulls > SURE)[-1], np.flatnonzero(pulls > -SURE)[-1] + 1
        if outer == len(mus) and side > 0:
            wanted[_rounded(best + 1.2 * (mus[-1] - best))] = self._first
            return float(mus[-1]), 0.0
        span = slice(inner, outer + 1)
        end, error = _crossing(mus[span], shares[span], toys[span], level), np.ptp(mus[span]) / 4
        tolerance = self._settings.precision * max(min(end, length), 0.05 * length)
        # Further out, a jump can make an accepted island wherever the share is still sizeable.
        gaps = np.abs(np.diff(mus))
        places = np.arange(len(gaps))
        coarse = (gaps > 4 * tolerance) & (places >= inner) & (shares[:-1] > level / 2)
        coarse |= (gaps > tolerance) & np.isin(places, [inner, outer - 1])
        wanted |= {_rounded(mus[i : i + 2].mean()): self._first for i in np.flatnonzero(coarse)}
        if not coarse.any() and error > tolerance and not self._settings.toys:
            unsure = (np.abs(pulls) <= SURE) & (np.arange(len(mus)) > inner)
            self._top_up(mus[unsure].tolist(), wanted)
        return end, float(error)

    def _top_up(self, mus: list[float], wanted: dict[float, int]) -> None:
        most = self._settings.max_toys
        fewest = min((self.tails[mu].toys for mu in mus), default=most)
        if fewest >= most:
            raise self._problem.error(
                "the interval needs more toys than --max-toys allows to reach a precision of "
                f"{self._settings.precision:g}. Raise one of them, or give --toys."
            )
        count = min(self._runner.round_up(3 * fewest), most)
        wanted |= {mu: count for mu in mus if self.tails[mu].toys < count}


def _crossing(mus: Floats, shares: Floats, toys: Floats, level: float) -> float:
    """Where the shares, made to fall steadily, cross the level; or the last value."""
    smooth = isotonic_regression(shares, weights=toys, increasing=False).x
    outer = int(np.count_nonzero(smooth > level))
    pair = [min(outer, len(mus) - 1), max(outer - 1, 0)]
    return float(np.interp(level, smooth[pair], mus[pair]))


def _rounded(mu: float) -> float:
    return float(f"{mu:.9g}")
