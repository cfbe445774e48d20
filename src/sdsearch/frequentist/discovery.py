"""p0: how often background alone gives an excess like the observed one."""

from typing import Any

from scipy.special import ndtr

from sdsearch.engines.problem import Problem
from sdsearch.engines.provenance import header
from sdsearch.execution.runner import Session
from sdsearch.frequentist.tails import count_tails
from sdsearch.frequentist.toys import runner_for, tie_threshold, toy_notes, toy_statistics
from sdsearch.results.frequentist import P0Result, PValue

DEFAULT_TOYS = 200_000
SMALLEST = 1e-300


def observed_q0(problem: Problem) -> float:
    """Zero if there is no excess."""
    if place := problem.signal_only_bin():
        raise problem.error(
            f"{place} has events and signal but no background, so the likelihood is 0 at "
            f"{problem.poi_name} = 0 and p0 is exactly 0. Give that bin a background estimate."
        )
    q0 = float(problem.statistic("q0", 0)[0])
    return q0 if tie_threshold(q0) > 0 else 0.0


def toy_count(problem: Problem) -> int:
    return problem.settings.toys_b or problem.settings.toys or DEFAULT_TOYS


def p0_test(problem: Problem, session: Session) -> P0Result:
    q0 = observed_q0(problem)
    observed: dict[str, Any] = {"q0_obs": q0, "mu_hat": problem.mu_hat}
    p0 = max(float(ndtr(-(q0**0.5))), SMALLEST) if q0 else 1.0
    asymptotic = PValue(p0=p0, significance=q0**0.5)
    if problem.settings.calctype == "asymptotics":
        return P0Result(
            **header(problem), **observed, **dict(asymptotic),
            p0_error=0, upper_bound=p0 == SMALLEST,
        )  # fmt: skip
    if not q0:  # Every toy would count, so none is needed.
        return P0Result(
            **header(problem, *toy_notes(problem)), **observed, **dict(asymptotic),
            p0_error=0, asymptotic=asymptotic,
        )  # fmt: skip
    runner, job = runner_for(problem, session), toy_statistics(problem, "q0", 0)
    (tail,) = count_tails(problem, runner, job, [q0], toy_count(problem))
    return P0Result(
        **header(problem, *toy_notes(problem)), **observed, **tail.fields(), asymptotic=asymptotic
    )
