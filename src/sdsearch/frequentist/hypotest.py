"""CLs at one value of the POI."""

import numpy as np

from sdsearch.engines.problem import Problem
from sdsearch.engines.provenance import header
from sdsearch.execution.runner import Session
from sdsearch.frequentist.asymptotic import Asymptotics
from sdsearch.frequentist.ensembles import LOOSENESS, Ensembles, Estimate
from sdsearch.frequentist.tails import Tail
from sdsearch.frequentist.toys import toy_notes
from sdsearch.quantiles import FAILURE_SHARE
from sdsearch.results.frequentist import CLsResult, CLsValues

FLOORS = np.array([1 / 3, 1, 1, 1, 1, 1])
"""Below this share of 1 - CL, a curve's error need not shrink with it: it excludes either way."""


def cls_test(problem: Problem, session: Session, mu: float) -> CLsResult:
    (point,) = Asymptotics(problem).points(mu)
    asymptotic = CLsValues.model_validate(point, from_attributes=True)
    if problem.settings.calctype == "asymptotics":
        return CLsResult(
            **header(problem),
            **dict(asymptotic),
            CLs_obs_error=0,
            CLs_exp_error=[0] * 5,
            test_poi=mu,
            q_obs=point.q_obs,
        )

    ensembles = Ensembles(problem, session)
    toys = _sharpened(ensembles, mu)
    if toys.clb[0] == 0:
        raise problem.error(
            f"none of {toys.counts[1]:,} background toys lies as far below the expectation as the "
            "data, so CLs is undefined. Raise --toys, or use --calctype asymptotics."
        )
    relative = np.hypot(*toys.errors)
    if (toys.failure_shift > FAILURE_SHARE * relative).any():
        raise ensembles.refuse_failures()
    bound = bool(toys.cls[0] == 0)
    clsb = Tail(0, toys.counts[0]).p if bound else toys.cls[0] * toys.clb[0]
    errors = toys.floored.clip(max=1) * relative
    return CLsResult(
        **header(problem, *toy_notes(problem)),
        **ensembles.totals(),
        CLs_obs=min(clsb / toys.clb[0], 1),
        CLs_exp=toys.cls[1:].tolist(),
        CLsb=clsb,
        CLb=toys.clb[0],
        CLs_obs_error=errors[0],
        CLs_exp_error=errors[1:].tolist(),
        upper_bound=bound,
        test_poi=mu,
        q_obs=toys.q[0],
        q_sb=toys.histograms[0],
        q_b=toys.histograms[1],
        asymptotic=asymptotic,
    )


def _sharpened(ensembles: Ensembles, mu: float) -> Estimate:
    settings, counts = ensembles.problem.settings, ensembles.first_counts
    while True:
        ensembles.require({mu: counts})
        (toys,) = ensembles.estimates
        cls = toys.floored.clip(max=1)
        tolerance = settings.precision * LOOSENESS * np.maximum(1, FLOORS * (1 - settings.cl) / cls)
        errors = np.array(toys.reducible_errors)
        excess = np.hypot(*errors) / tolerance
        if ensembles.fixed_counts or excess.max() <= 1:
            return toys
        per_toy = errors * np.sqrt(counts)[:, None]
        needed = 1.1 * (per_toy * per_toy.sum(0) / tolerance**2)[:, excess > 1].max(axis=1)
        counts = ensembles.grown(toys, needed, "CLs", int(excess.argmax()))
