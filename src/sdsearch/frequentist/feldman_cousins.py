"""The unified interval of Feldman and Cousins (arXiv:physics/9711021), with nuisances profiled.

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
from sdsearch.errors import NoResultError
from sdsearch.execution.runner import Session
from sdsearch.frequentist.pvalues import PValues, with_p_values
from sdsearch.frequentist.tails import Probability, Tolerance
from sdsearch.frequentist.toys import out_of_toys, rounded_poi, toy_notes
from sdsearch.results.frequentist import IntervalResult

SURE = 2.5
"""A POI value is surely accepted, or rejected, if its p-value is so many errors from the level."""
CONFIRMED = 3.5
"""Among many values, one may seem sure by chance. So the two that bracket an end need this much."""
EXACT = 1e-9
"""Stands for the error of a p-value that has none, so that it can be divided by."""
LEAST_IN_TAIL = 1.2 * SURE**2
"""With fewer toys expected at the level, not even an empty tail would surely reject a value."""
STEPS = 12
"""The first values that are tested on each side of the best fit."""
FIRST_ERROR = 0.1
"""The relative error of a first p-value that lies at the level."""
SHARPENING = 3**-0.5
"""By how much each round shrinks the errors of the values that are still unsure."""
ISLAND_STEP = 4
"""Where an accepted island could hide, tested values are at most so many tolerances apart."""
LEAST_SCALE = 0.05
"""The precision of an end near zero is relative to this share of the interval's length."""
WIDENING = 1.2
"""If the outermost value is not surely rejected, the next lies so many times as far out."""


def unified_interval(problem: Problem, session: Session) -> IntervalResult:
    """The POI runs from zero upwards, or from the model's lower bound if that is negative."""
    if (lowest := problem.model.parameters.bounds[problem.poi, 0]) < 0:
        problem = Problem(
            problem.workspace, problem.settings, (max(lowest, -POI_CEILING), POI_CEILING)
        )
    level, toys = 1 - problem.settings.cl, problem.settings.toys
    if toys and toys * level < LEAST_IN_TAIL:
        raise problem.error(
            f"this level needs at least --toys {np.ceil(LEAST_IN_TAIL / level):.0f}."
        )
    return with_p_values(
        problem, session, "two-sided", lambda source: _Construction(problem, source).result(), level
    )


class _Construction:
    def __init__(self, problem: Problem, source: PValues) -> None:
        self._problem, self._source = problem, source
        self._settings, self._level = problem.settings, 1 - problem.settings.cl
        self._lowest = float(problem.engine.bounds[problem.poi, 0])
        self._tested: dict[float, Probability] = {}
        self._wanted: dict[float, float] = {}
        """The error that the next round is to give each of these POI values."""

    def result(self) -> IntervalResult:
        problem, best = self._problem, self._problem.mu_hat
        below, above = (self._reach(side) for side in (-1, 1))
        for mu in [*np.linspace(best, below, STEPS + 1), *np.linspace(best, above, STEPS + 1)]:
            if mu != best or best == self._lowest:
                self._add(mu)
        while self._wanted:
            wanted, self._wanted = self._wanted, {}
            self._tested |= self._source.measure({m: self._tolerance(e) for m, e in wanted.items()})
            lower, upper = (self._end(side, above - below) for side in (-1, 1))
        notes, scan = toy_notes(problem), sorted(self._tested)
        if lower[0] == self._lowest < 0:
            notes.append(
                f"The lower end is the bound that the model states for {problem.poi_name}."
            )
        return IntervalResult(
            **header(problem, *notes, fits=problem.fitted_points([lower[0], upper[0]])),
            **self._source.counts(),
            lower=lower[0],
            lower_error=lower[1],
            upper=upper[0],
            upper_error=upper[1],
            mu_hat=best,
            scan_mu=scan,
            scan_p=[self._p_value(mu) for mu in scan],
        )

    def _add(self, mu: float) -> None:
        self._wanted[max(rounded_poi(mu), self._lowest)] = FIRST_ERROR * self._level

    def _tolerance(self, error: float) -> Tolerance:
        """Far from the level, a p-value only has to be surely on its side."""
        return lambda p: max(error, abs(p - self._level) / (2 * SURE))

    def _p_value(self, mu: float) -> float:
        return 0.0 if self._tested[mu].error is None else self._tested[mu].p

    def _error_at_level(self, mu: float) -> float:
        """The error that a p-value would have if it lay at the level, by the binomial formula."""
        tested, variance = self._tested[mu], self._level * (1 - self._level)
        if tested.error is None:  # The bound of an empty tail is 3 over the number of toys.
            return (variance * tested.p / 3) ** 0.5
        return max(tested.error * (variance / max(tested.p * (1 - tested.p), 1e-300)) ** 0.5, EXACT)

    def _reach(self, side: int) -> float:
        """A POI value well outside the interval, or the POI's bound."""
        problem, target = self._problem, ndtri(self._level / 2) ** 2 + 4
        distances = problem.scale * 2.0 ** np.arange(-2, 40, 0.5)
        for mus in np.split(
            (problem.mu_hat + side * distances).clip(self._lowest, POI_CEILING), 21
        ):
            at_bound = (mus == self._lowest) & (self._lowest > -POI_CEILING)
            if (outside := (problem.statistic("two-sided", mus) > target) | at_bound).any():
                return float(mus[np.argmax(outside)])
        raise self._open()

    def _open(self) -> NoResultError:
        name = self._problem.poi_name
        return self._problem.error(f"no value of {name} is excluded, so the interval is open.")

    def _end(self, side: int, length: float) -> tuple[float, float]:
        """One end as things stand, and its error. Asks for whatever would make it surer.

        The end lies between the outermost value that is surely accepted, and the first beyond
        which all are surely rejected. Its error is a quarter of that range.
        """
        best, level = self._problem.mu_hat, self._level
        tested = sorted((mu for mu in self._tested if side * (mu - best) > 0), reverse=side < 0)
        mus = np.array([best, *tested])
        shares = np.array([1.0, *map(self._p_value, tested)])
        errors = np.array([EXACT, *map(self._error_at_level, tested)])
        pulls = (shares - level) / errors
        inner, outer = np.flatnonzero(pulls > SURE)[-1], np.flatnonzero(pulls > -SURE)[-1] + 1
        if (outer == len(mus) and mus[-1] != self._lowest) or (len(mus) == 1 and side > 0):
            if abs(mus[-1]) >= POI_CEILING / WIDENING:
                raise self._open()
            self._add(best + WIDENING * (mus[-1] - best))
            return float(mus[-1]), 0.0
        span = slice(inner, outer + 1)
        end, error = _crossing(mus[span], shares[span], errors[span], level), np.ptp(mus[span]) / 4
        tolerance = self._settings.precision * max(min(abs(end), length), LEAST_SCALE * length)
        gaps = np.abs(np.diff(mus))
        places = np.arange(len(gaps))
        # Further out, a jump can make an accepted island wherever the share is still sizeable.
        coarse = (gaps > ISLAND_STEP * tolerance) & (places >= inner) & (shares[:-1] > level / 2)
        coarse |= (gaps > tolerance) & np.isin(places, [inner, outer - 1])
        for place in np.flatnonzero(coarse):
            self._add(mus[place : place + 2].mean())
        if not (coarse.any() or self._settings.toys):
            unsure = (np.abs(pulls) <= SURE) & (np.arange(len(mus)) > inner)
            doubted = (np.abs(pulls) <= CONFIRMED) & np.isin(np.arange(len(mus)), [inner, outer])
            self._sharpen(mus[unsure if error > tolerance else doubted].tolist())
        return end, float(error)

    def _sharpen(self, mus: list[float]) -> None:
        """Ask for smaller errors at these POI values.

        In a blind analysis, a median p-value may lie on the step between two event counts. More
        toys would not shrink its error, so it is left alone.
        """
        errors = {mu: self._tested[mu].error or 0 for mu in mus if not self._tested[mu].on_step}
        if not errors:
            return
        wanted = SHARPENING * max(errors.values())
        if wanted < (self._level / self._settings.max_toys) ** 0.5 / 10:
            raise out_of_toys(self._problem, "the interval")
        self._wanted |= {mu: wanted for mu, error in errors.items() if error > wanted}


def _crossing(mus: Floats, shares: Floats, errors: Floats, level: float) -> float:
    """Where the shares, made to fall steadily, cross the level; or the last value."""
    smooth = isotonic_regression(shares, weights=errors**-2, increasing=False).x
    outer = int(np.count_nonzero(smooth > level))
    pair = [min(outer, len(mus) - 1), max(outer - 1, 0)]
    return float(np.interp(level, smooth[pair], mus[pair]))
