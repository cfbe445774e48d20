"""Gathers the diagnostics of one fit into a result."""

from typing import Any

import numpy as np

from sdsearch.diagnostics.bestfit import BestFit, finite
from sdsearch.diagnostics.goodness import goodness_of_fit
from sdsearch.diagnostics.impacts import Groups, group_impacts, rank
from sdsearch.diagnostics.yields import channel_yields
from sdsearch.engines.problem import Problem
from sdsearch.engines.provenance import header
from sdsearch.execution.runner import Session
from sdsearch.results.diagnostics import FitResult, FittedParameter, GoodnessOfFit, Profile

DEFAULT_TOYS = 2000
MOST_CORRELATED = 300
"""Of a larger model, the matrix keeps the POI and the most strongly correlated parameters."""


def diagnose(problem: Problem, session: Session, groups: Groups | None) -> FitResult:
    fit = BestFit(problem)
    strength = np.abs(fit.correlation - np.diag(fit.correlation.diagonal())).max(axis=1)
    strength[problem.poi] = 2
    shown = np.sort([i for i in np.argsort(-strength)[:MOST_CORRELATED] if fit.errors[i] > 0])
    shown = shown.astype(np.intp)
    return FitResult(
        **header(problem, *_notes(fit)),
        nll=fit.nll,
        group_impacts=group_impacts(fit, groups),
        parameters=_parameters(fit),
        correlated=[problem.model.names[i] for i in shown],
        correlation=fit.correlation[np.ix_(shown, shown)].round(5).tolist(),
        impacts=rank(fit),
        channels=channel_yields(fit),
        profile=_profile(fit),
        **_goodness(fit, session),
    )


def _goodness(fit: BestFit, session: Session) -> dict[str, Any]:
    toys = fit.problem.settings.toys
    if toys == 0 or fit.problem.settings.asimov:  # Asimov data fit perfectly.
        return {"goodness_of_fit": None}
    statistic, tail = goodness_of_fit(fit, session, toys or DEFAULT_TOYS)
    result = GoodnessOfFit(
        statistic=statistic, p_value=tail.p, p_value_error=tail.error, upper_bound=tail.is_bound
    )
    return {"goodness_of_fit": result} | tail.totals()


def _parameters(fit: BestFit) -> list[FittedParameter]:
    model, centres = fit.model, np.zeros(len(fit.point))
    centres[model.constraints.parameters] = (
        fit.problem.data[model.n_bins :] / model.constraints.factors
    )
    widths = np.where(fit.prefit_errors > 0, fit.prefit_errors, np.nan)
    errors = np.where(fit.errors > 0, fit.errors, np.nan)
    pulls, constraints = finite((fit.point - centres) / widths), finite(errors / widths)
    return [
        FittedParameter(
            name=model.names[i],
            value=fit.point[i],
            error=error,
            fixed=not fit.engine.free[i],
            at_bound=bool(fit.at_bound[i]),
            pull=pulls[i],
            constraint=constraints[i],
        )
        for i, error in enumerate(finite(errors))
    ]


def _profile(fit: BestFit) -> Profile:
    problem, poi = fit.problem, fit.problem.poi
    reach = 3.5 * (fit.errors[poi] if fit.errors[poi] > 0 else problem.scale)
    low = max(fit.point[poi] - reach, fit.engine.bounds[poi, 0])
    mus = np.union1d(np.linspace(low, fit.point[poi] + reach, 31), fit.point[poi])
    points = problem.at(fit.point, mus)
    fits = fit.engine.fit(np.tile(problem.data, (len(mus), 1)), points, poi, effort="thorough")
    curves = np.where(fits.converged, fits.nll, np.nan), fit.engine.nll(points, problem.data)
    profile, projection = (finite((curve - fit.nll).clip(0)) for curve in curves)
    return Profile(mu=mus.tolist(), profile=profile, projection=projection)


def _notes(fit: BestFit) -> list[str]:
    notes, names = [], np.array(fit.model.names)
    if fit.at_bound[fit.problem.poi]:
        notes.append(
            f"{fit.problem.poi_name} lies on its lower bound, which hides most impacts. To rank "
            "them, allow negative values in the measurement's bounds, or use --inject."
        )
    if len(unknown := names[np.isnan(fit.errors)]):
        more = f" and {len(unknown) - 5} more" if len(unknown) > 5 else ""
        notes.append(
            f"The NLL does not curve upwards in {', '.join(unknown[:5])}{more}, so they have no "
            "error and are left out of the errors on yields."
        )
    return notes
