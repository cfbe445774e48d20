"""`pyhf.infer.hypotest`, with the same arguments and return values."""

from typing import Any

import numpy as np
from scipy.special import ndtr

from sdsearch.api.frequentist import cls
from sdsearch.api.pyhf_models import workspace_of_model
from sdsearch.api.sources import problem_of, session_of
from sdsearch.engines.problem import Problem
from sdsearch.errors import UsageError
from sdsearch.execution.runner import Session
from sdsearch.frequentist.discovery import observed_q0
from sdsearch.frequentist.tails import Tail
from sdsearch.frequentist.toys import (
    failure_message,
    runner_for,
    statistic_request,
    tie_threshold,
)
from sdsearch.quantiles import BAND_LEVELS, quantile_rank
from sdsearch.results.base import SIGMAS


def hypotest(
    poi_test: float,
    data: Any,
    pdf: Any,
    init_pars: Any = None,
    par_bounds: Any = None,
    fixed_params: Any = None,
    calctype: str = "asymptotics",
    return_tail_probs: bool = False,
    return_expected: bool = False,
    return_expected_set: bool = False,
    return_calculator: bool = False,
    *,
    test_stat: str = "qtilde",
    ntoys: int = 2000,
    track_progress: bool = True,
    calc_base_dist: str = "normal",
    **options: Any,
) -> Any:
    """CLs at `poi_test`, or p0 with `test_stat="q0"`, and what the `return_*` flags add.

    `options` are those of `sdsearch.cls`; `precision` takes the place of `ntoys`.
    """
    for name, supported in {
        "return_calculator=True": not return_calculator,
        f"test_stat={test_stat!r}": test_stat in ("qtilde", "q0"),
        f"calc_base_dist={calc_base_dist!r}": calc_base_dist == "normal",
    }.items():
        if not supported:
            raise UsageError(f"hypotest does not support {name}. Use pyhf.infer.hypotest for it.")
    workspace = workspace_of_model(pdf, data, init_pars, par_bounds, fixed_params)
    toys = None if "precision" in options and test_stat == "qtilde" else ntoys
    options = {"calctype": calctype, "toys": toys, "progress": track_progress} | options
    if test_stat == "q0":
        with session_of(options) as session:
            value, tails, band = _discovery(problem_of(workspace, None, options), session)
    else:
        result = cls(workspace, test_poi=float(poi_test), **options)
        value, tails, band = result.CLs_obs, [result.CLsb, result.CLb], result.CLs_exp
    returned: list[Any] = [np.asarray(value)]
    returned += [list(map(np.asarray, tails))] * bool(return_tail_probs)
    returned += [np.asarray(band[2])] * bool(return_expected)
    returned += [list(map(np.asarray, band))] * bool(return_expected_set)
    return tuple(returned) if len(returned) > 1 else returned[0]


def _discovery(problem: Problem, session: Session) -> tuple[float, list[float], list[float]]:
    """p0, the same tail under a signal of strength 1, and the band of p0 under that signal."""
    q0, toys = observed_q0(problem), problem.settings.toys
    if problem.settings.calctype == "asymptotics" or not toys:
        point = problem.generating_point(1.0)
        asimov = problem.conditional(problem.engine.expected(point), point, np.zeros(1))
        root = float(np.sqrt(2 * asimov.nll[0]))
        return ndtr(-(q0**0.5)), [ndtr(root - q0**0.5)], [ndtr(s - root) for s in SIGMAS]
    requests = [statistic_request(problem, "q0", mu, 0, toys) for mu in (0.0, 1.0)]
    null, signal = (chunk.values for chunk in runner_for(problem, session).run(requests))
    if failed := int(np.isnan([null, signal]).sum()):
        raise problem.error(failure_message(failed, 2 * toys))
    quantiles = np.sort(signal)[::-1][quantile_rank(toys, BAND_LEVELS)]
    p0, *band = (Tail(int((null >= tie_threshold(q)).sum()), toys).p for q in (q0, *quantiles))
    return p0, [float((signal >= tie_threshold(q0)).mean())], band
