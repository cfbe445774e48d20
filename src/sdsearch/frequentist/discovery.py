"""p0: how often background alone gives an excess like the observed one."""

from scipy.special import ndtr

from sdsearch.engines.problem import Problem
from sdsearch.engines.provenance import header
from sdsearch.execution.runner import Session
from sdsearch.frequentist.curves import z_per_log
from sdsearch.frequentist.pvalues import PValues, with_p_values
from sdsearch.frequentist.tails import Probability, Tolerance, significance
from sdsearch.frequentist.toys import ToyCounts, is_weighted, tie_threshold, toy_cost, toy_notes
from sdsearch.results.frequentist import P0Result, PValue
from sdsearch.settings import Settings

SMALLEST = 1e-300
LARGEST_Q0 = 35.0**2
"""Beyond this, p0 is too small for double precision, and no toys are drawn."""
PATIENCE, ROUGHEST = 10, 0.05
"""After fits worth about 10 CPU-seconds, p0 may stop short of its precision, but not above 5 %."""


def observed_q0(problem: Problem) -> float:
    """Zero if there is no excess."""
    if place := problem.signal_only_bin():
        raise problem.error(
            f"{place} has events and signal but no background, so the likelihood is 0 at "
            f"{problem.poi_name} = 0 and p0 is exactly 0. Give that bin a background estimate."
        )
    q0 = float(problem.statistic("q0", 0)[0])
    return q0 if tie_threshold(q0) > 0 else 0.0


def p0_tolerance(settings: Settings) -> Tolerance:
    """A median p0 of a half or more may jump to 1, and its significance is zero either way."""
    return lambda p: 0.3 if settings.asimov and p > 0.45 else settings.precision * p


def _rough(asked: Tolerance) -> Tolerance:
    """The error in p0 that makes the asked relative error an absolute one of the significance."""

    def tolerance(p: float) -> float:
        per_sigma = 1 / float(z_per_log(significance(p)))
        return max(asked(p), min(asked(p) * per_sigma, ROUGHEST * p))

    return tolerance


def toy_p0(problem: Problem, session: Session) -> tuple[Probability, ToyCounts]:
    """p0 to the asked precision or, where that would take long, the significance to it."""
    asked, weighted = p0_tolerance(problem.settings), is_weighted(problem.settings)

    def calculation(p_values: PValues) -> tuple[Probability, ToyCounts]:
        result = p_values.measure({0.0: _rough(asked) if weighted else asked})[0.0]
        if weighted and result.error:
            seconds = 1e-9 * p_values.counts()["toys"] * toy_cost(problem)
            reachable = result.error / result.p * (seconds / PATIENCE) ** 0.5
            result = p_values.measure({0.0: lambda p: max(asked(p), reachable * p)})[0.0]
        return result, p_values.counts()

    return with_p_values(problem, session, "q0", calculation)


def precision_notes(problem: Problem, result: Probability) -> list[str]:
    if not is_weighted(problem.settings) or result.on_step or not result.error:
        return []
    if result.error <= p0_tolerance(problem.settings)(result.p):
        return []
    return [
        f"The fits of this model are slow, so p0 stops at an MC error of "
        f"{result.error / result.p:.1%}. A lower --precision adds toys."
    ]


def p0_test(problem: Problem, session: Session) -> P0Result:
    """p0 = P(q0 >= q0_obs | b). Asymptotically it is 1 - Phi(sqrt(q0_obs)) (arXiv:1007.1727)."""
    q0, settings, fits = observed_q0(problem), problem.settings, problem.fitted_points([0.0])
    p0 = max(float(ndtr(-(q0**0.5))), SMALLEST) if q0 else 1.0
    if settings.calctype == "asymptotics":
        return P0Result(
            **header(problem, fits=fits),
            q0_obs=q0,
            mu_hat=problem.mu_hat,
            p0=p0,
            p0_error=0,
            significance=q0**0.5,
            significance_error=0,
            upper_bound=p0 == SMALLEST,
        )
    if q0 > LARGEST_Q0 and not (settings.toys or settings.toys_b):
        raise problem.error(
            f"an excess of {q0**0.5:.0f} sigma is beyond what toys can weigh. "
            "Use --calctype asymptotics."
        )
    result, counts = toy_p0(problem, session)
    return P0Result(
        **header(problem, *toy_notes(problem), *precision_notes(problem, result), fits=fits),
        **counts,
        **result.as_p0(),
        q0_obs=result.q,
        mu_hat=problem.mu_hat,
        asymptotic=PValue(p0=p0, significance=q0**0.5),
    )
