"""CLs by the formulae of Cowan, Cranmer, Gross and Vitells (arXiv:1007.1727), as pyhf has them."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_ndtr

from sdsearch.arrays import Floats
from sdsearch.engines.base import POI_CEILING
from sdsearch.engines.problem import Problem
from sdsearch.frequentist.curves import linearised
from sdsearch.frequentist.discovery import SMALLEST
from sdsearch.frequentist.toys import LARGEST_Q, is_possible
from sdsearch.results.base import SIGMAS, Limits
from sdsearch.results.frequentist import ScanPoint

TOLERANCE = 1e-5
"""Relative, on a limit."""
OPEN = 1000
"""A band edge this many times the lowest one counts as not existing."""


class Asymptotics:
    """CLs+b = 1 - Phi(t + sqrt(q_A)) and CLb = 1 - Phi(t), where q_A is q of the Asimov data.

    t = sqrt(q) - sqrt(q_A), or (q - q_A) / (2 sqrt(q_A)) if q > q_A and the POI is `bounded` at
    zero (equations 65 and 66 of that paper). For the expected band t is 2, 1, 0, -1 and -2.
    """

    def __init__(self, problem: Problem, *, bounded: bool = True) -> None:
        self._problem, self._bounded = problem, bounded
        self._background = problem.generating_point(0)
        self._asimov = problem.engine.expected(self._background)
        self._logs: dict[float, tuple[float, Floats, Floats]] = {}

    def _evaluate(self, mus: Floats) -> None:
        """Store q, and log CLs+b and log CLb of the observed curve and the five expected ones."""
        problem = self._problem
        mus = np.setdiff1d(mus, list(self._logs))
        if not len(mus):
            return
        q = problem.statistic("qtilde", mus).clip(0, LARGEST_Q)
        # The Asimov data are fitted exactly at zero, where the NLL is that of the saturated model.
        q_asimov = 2 * problem.conditional(self._asimov, self._background, mus).nll
        q_asimov = q_asimov.clip(1e-300, LARGEST_Q)
        root = np.sqrt(q_asimov)
        at_bound = (q > q_asimov) & self._bounded
        observed = np.where(at_bound, (q - q_asimov) / (2 * root), np.sqrt(q) - root)
        observed = observed.clip(max=1e6)
        for i, mu in enumerate(mus.tolist()):
            shifts = np.array([-observed[i], *SIGMAS])
            self._logs[mu] = (q[i], log_ndtr(shifts - root[i]), log_ndtr(shifts))

    def points(self, mus: ArrayLike) -> list[ScanPoint]:
        """A value too small for a float is given as an upper bound, and not as zero."""
        self._evaluate(mus := np.atleast_1d(np.asarray(mus, float)))
        points = []
        for mu in mus.tolist():
            q, log_sb, log_b = self._logs[mu]
            cls = np.exp(log_sb - log_b)
            sb, b = np.exp([log_sb[0], log_b[0]])
            is_bound = cls < SMALLEST
            if is_bound[0] and not is_possible(self._problem, mu):  # Then zero is exact.
                is_bound[0] = False
            observed, *band = np.where(is_bound, SMALLEST, cls).tolist()
            point = ScanPoint(
                mu=mu,
                q_obs=q,
                CLs_obs=observed,
                CLs_exp=band,
                CLsb=SMALLEST if is_bound[0] else sb,
                CLb=b,
                upper_bound=bool(is_bound[0]),
                CLs_exp_bound=is_bound[1:].tolist(),
            )
            points.append(point)
        return points

    def limits(self) -> Limits:
        """Where the six curves cross. All six are sought together, so their fits share lanes."""
        level = linearised(np.log1p(-self._problem.settings.cl))
        guesses = self._problem.scale * np.array([1.0, 2.0, 4.0, 8.0])
        for attempt in range(100):
            self._evaluate(guesses)
            mus = np.array([0.0, *sorted(mu for mu in self._logs if mu)])
            curves = [
                np.zeros(6),
                *(linearised(np.subtract(*self._logs[mu][1:])) for mu in mus[1:]),
            ]
            roots, done = np.transpose(
                [
                    _next_guess(mus, curve - level, attempt % 8 == 7)
                    for curve in np.transpose(curves)
                ]
            )
            # A band edge far beyond the others is open: the signal can shrink to nothing.
            open_ = (done == 0) & (roots > min(OPEN * roots[1], POI_CEILING / 100))
            open_[0] = roots[0] > POI_CEILING / 100
            if open_[0]:
                break
            if not len(guesses := roots[(done == 0) & ~open_]):
                band = [None if far else root for root, far in zip(roots, open_, strict=True)]
                return Limits(observed=roots[0], expected=band[1:])
        raise self._problem.error(
            f"no value of {self._problem.poi_name} up to {mus[-1]:.3g} is excluded. Check that it "
            "scales a signal with events, and that no free parameter can mimic or cancel it."
        )


def _next_guess(mus: Floats, excess: Floats, bisect: bool) -> tuple[float, bool]:
    """A secant step towards the last zero of `excess`, kept inside its bracket."""
    last = np.flatnonzero(excess < 0)[-1]
    if last == len(mus) - 1:
        return 4 * mus[-1], False
    low, high = mus[last : last + 2]
    a, b = np.argsort(np.abs(excess))[:2]
    with np.errstate(all="ignore"):
        guess = mus[a] - excess[a] * (mus[b] - mus[a]) / (excess[b] - excess[a])
    if bisect or not low <= guess <= high:
        return (low + high) / 2, high - low < TOLERANCE * high
    return guess, abs(guess - mus[a]) < TOLERANCE * guess and abs(excess[a]) < 1e-3
