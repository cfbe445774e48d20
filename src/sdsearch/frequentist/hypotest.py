"""CLs at one value of the POI."""

from contextlib import suppress

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.engines.problem import Problem
from sdsearch.engines.provenance import header
from sdsearch.execution.runner import Session
from sdsearch.frequentist.asymptotic import Asymptotics
from sdsearch.frequentist.curves import LOOSENESS
from sdsearch.frequentist.plain.cls import plain_cls
from sdsearch.frequentist.toys import (
    NO_TOYS,
    ToyCounts,
    impossible_point,
    is_possible,
    is_weighted,
    toy_notes,
)
from sdsearch.frequentist.weighted.cls import weighted_cls
from sdsearch.frequentist.weighted.pilot import PoorWeights
from sdsearch.results.frequentist import CLsResult, CLsValues, ScanPoint

FLOORS = np.array([1 / 3, 1, 1, 1, 1, 1])
"""Below this share of 1 - CL, a curve's error need not shrink with it: it excludes either way."""
FAR_EXCLUDED = 1e-4
"""If the formulae put every CLs below this share of the level, a few plain toys give its bound."""
GRID_LOOSENESS, LOOSEST = 3.0, 0.15
"""On a grid of signal points, a contour needs precision only where CLs is near its level. There
the error of CLs may be 3 times the precision, which puts the limit on the POI within the precision.
Each factor of two away from the level allows as much again, up to a relative error of 0.15."""


def cls_test(problem: Problem, session: Session, mu: float) -> CLsResult:
    """CLs = P(q >= q_obs | s+b) / P(q >= q_obs | b), with its expected band."""
    (formulae,) = Asymptotics(problem).points(mu)
    uses_toys = problem.settings.calctype == "toybased"
    point, errors, counts = formulae, np.zeros(6), NO_TOYS
    notes = toy_notes(problem) if uses_toys else []
    if not is_possible(problem, mu):
        point = impossible_point(mu)
        notes.append(f"The data are impossible at {problem.poi_name} = {mu:g}, so CLs is 0.")
    elif uses_toys:
        point, errors, counts = _with_toys(problem, session, formulae)
    assert point.CLs_obs is not None
    return CLsResult(
        **header(problem, *notes, fits=problem.fitted_points([0.0, mu])),
        **counts,
        CLs_obs=point.CLs_obs,
        CLs_exp=point.CLs_exp,
        CLsb=point.CLsb,
        CLb=point.CLb,
        CLs_obs_error=errors[0],
        CLs_exp_error=errors[1:].tolist(),
        upper_bound=point.upper_bound,
        CLs_exp_bound=point.CLs_exp_bound,
        test_poi=mu,
        q_obs=point.q_obs,
        q_sb=point.q_sb,
        q_b=point.q_b,
        asymptotic=CLsValues.model_validate(formulae, from_attributes=True) if uses_toys else None,
    )


def _with_toys(
    problem: Problem, session: Session, formulae: ScanPoint
) -> tuple[ScanPoint, Floats, ToyCounts]:
    settings, level, mu = problem.settings, 1 - problem.settings.cl, formulae.mu

    def tolerance(cls: Floats) -> Floats:
        """The relative error allowed for each of the six values."""
        allowed = settings.precision * LOOSENESS
        if problem.workspace.in_grid:
            widened = allowed * GRID_LOOSENESS * (1 + np.abs(np.log2(cls / level)))
            allowed = np.maximum(allowed, np.minimum(widened, LOOSEST))
        return allowed * np.clip(FLOORS * level / cls, 1, 1e3)

    largest = max(formulae.CLs_obs or 0, *formulae.CLs_exp)
    needs_bound_only = largest < FAR_EXCLUDED * level and formulae.CLb > level
    if is_weighted(settings) and mu > 0 and not needs_bound_only:
        with suppress(PoorWeights):
            return weighted_cls(problem, session, mu, tolerance)
    return plain_cls(problem, session, mu, tolerance)
