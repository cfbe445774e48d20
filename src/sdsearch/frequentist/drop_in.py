"""The tests of `pyhf.infer.hypotest`, in pyhf's conventions."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from sdsearch.engines.problem import Problem
from sdsearch.execution.runner import Session
from sdsearch.frequentist.asymptotic import Asymptotics
from sdsearch.frequentist.discovery import SMALLEST, observed_q0
from sdsearch.frequentist.hypotest import cls_test
from sdsearch.frequentist.tails import Tail
from sdsearch.frequentist.toys import refuse_failures, runner_for, statistic_request, tie_threshold
from sdsearch.quantiles import BAND_LEVELS, failures_matter, quantile_rank
from sdsearch.results.base import SIGMAS


@dataclass(frozen=True)
class PyhfAnswer:
    value: float
    tails: list[float]
    band: list[float]


NO_SIGNAL = PyhfAnswer(1.0, [1.0, 1.0], [1.0] * 5)
"""If the signal has no events, the statistic is always zero, and every toy reaches it."""


def qmu_test(problem: Problem, session: Session, mu: float, *, bounded: bool) -> PyhfAnswer:
    """CLs, with CLs+b and CLb. Toys give q or q-tilde by the POI's range alone."""
    if problem.settings.calctype == "toybased":
        result = cls_test(problem, session, mu)
        band = np.maximum(result.CLs_exp, SMALLEST).tolist()  # It is 0 at an impossible value.
        return PyhfAnswer(result.CLs_obs, [result.CLsb, result.CLb], band)
    (point,) = Asymptotics(problem, bounded=bounded).points(mu)
    return PyhfAnswer(point.CLs_obs or 0.0, [point.CLsb, point.CLb], point.CLs_exp)


def q0_test(problem: Problem, session: Session) -> PyhfAnswer:
    """p0, the same tail under a signal of strength 1, and the band of p0 under that signal."""
    q0, toys = observed_q0(problem), problem.settings.toys
    if not toys:
        point = problem.generating_point(1.0)
        asimov = problem.conditional(problem.engine.expected(point), point, np.zeros(1))
        root = float(np.sqrt(2 * asimov.nll[0]))
        p0, *band = ndtr([-(q0**0.5), *np.subtract(SIGMAS, root)]).clip(SMALLEST).tolist()
        return PyhfAnswer(p0, [ndtr(root - q0**0.5)], band)
    counts = {0.0: problem.settings.toys_b or toys, 1.0: toys}
    requests = [statistic_request(problem, "q0", mu, 0, count) for mu, count in counts.items()]
    chunks = runner_for(problem, session).run(requests)
    null, signal = (np.sort(chunk.values[~np.isnan(chunk.values)]) for chunk in chunks)
    drawn = sum(counts.values())
    failed = drawn - len(null) - len(signal)
    if failures_matter(failed, np.sqrt(max((null >= tie_threshold(q0)).sum(), 1))):
        raise refuse_failures(problem, failed, drawn)
    quantiles = signal[::-1][quantile_rank(len(signal), BAND_LEVELS)]

    def tail(values: np.ndarray, q: float) -> float:
        return Tail(int((values >= tie_threshold(q)).sum()), len(values)).p

    # The bound of an empty tail may lie above the share of a tail with a toy or two.
    band = np.minimum.accumulate([tail(null, q) for q in quantiles[::-1]])[::-1]
    return PyhfAnswer(tail(null, q0), [tail(signal, q0)], band.tolist())
