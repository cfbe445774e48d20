"""Gathers the diagnostics of one fit into a result."""

from dataclasses import replace
from functools import partial

import numpy as np

from sdsearch.arrays import Floats, Integers
from sdsearch.diagnostics.bestfit import BestFit, at_lowest_minimum, finite, lowest_fit, one_error
from sdsearch.diagnostics.built_terms import meant_kinds, poisson_terms
from sdsearch.diagnostics.goodness import goodness_of_fit
from sdsearch.diagnostics.groups import Groups, group_members
from sdsearch.diagnostics.impacts import group_impacts, rank
from sdsearch.diagnostics.minos import SIDES, Minimum, linear_paths
from sdsearch.diagnostics.notes import fit_notes, minima_notes
from sdsearch.diagnostics.other_minima import OtherMinimum, other_minima, outermost_sides
from sdsearch.diagnostics.plan import FitPlan
from sdsearch.diagnostics.regions import region_yields
from sdsearch.diagnostics.sparsity import batches
from sdsearch.engines.compiled import CompiledEngine
from sdsearch.engines.provenance import header
from sdsearch.execution.runner import Session
from sdsearch.frequentist.tails import Tail
from sdsearch.results.base import ByName
from sdsearch.results.diagnostics import FitResult, FittedParameter, GroupImpact, Impact, Profile

DEFAULT_TOYS = 2000
MOST_CORRELATED = 300
"""Of a larger model, the matrix keeps the POI and the most strongly correlated parameters."""
CANDIDATES = 2000
"""Among how many parameters those are looked for, starting with the ones in the most bins."""
PROFILE_REACH, PROFILE_POINTS = 3.5, 15
"""How many errors the profile extends to on each side, and with how many points."""


def best_minimum(plan: FitPlan) -> Minimum:
    """The fit from the nominal point and, with a free signal, from no signal and a visible one."""
    problem, starts = plan.problem, [plan.problem.model.nominal]
    if problem.poi == plan.signal and not problem.model.parameters.fixed[problem.poi]:
        starts += list(problem.at(starts[0], [problem.settings.inject, problem.scale]))
    return lowest_fit(CompiledEngine(problem.model), problem.data, np.array(starts), problem.label)


def diagnose(plan: FitPlan, session: Session, groups: Groups | None) -> FitResult:
    return at_lowest_minimum(
        lambda minimum: _result(plan, BestFit(minimum, plan.poi), session, groups),
        best_minimum(plan),
        plan.problem.label,
    )


def _result(plan: FitPlan, fit: BestFit, session: Session, groups: Groups | None) -> FitResult:
    problem, poi, whole = plan.problem, fit.poi, plan.whole
    others = other_minima(fit)
    sides = outermost_sides(fit, others)
    companions = problem.workspace.companions
    kinds = meant_kinds(whole, companions)
    ungrouped = None if plan.signal_factor else plan.signal  # It has an impact on another POI.
    members = group_members(whole, kinds, fit.free, groups, problem.label, ungrouped)
    impacts, by_group = ByName[Impact](), ByName[GroupImpact]()
    profile, ranked = Profile(mu=[], profile=[], projection=[]), fit
    if poi is not None:
        profile, ranked = _profile(fit, poi, others), _for_ranking(plan, fit, poi)
        impacts, by_group = rank(ranked, poi), group_impacts(ranked, poi, members)
    order = {name: place for place, name in enumerate(problem.workspace.channel_order)}
    channels = region_yields(fit, whole, plan.signal, plan.counts, members, companions)
    channels.sort(key=lambda channel: order.get(channel.name, len(order)))
    goodness, tail = None, Tail(0, 0)
    if problem.settings.toys != 0 and not problem.settings.asimov:  # Asimov data fit perfectly.
        toys = problem.settings.toys or DEFAULT_TOYS
        goodness, tail = goodness_of_fit(problem, session, fit.minimum, toys)
    notes = [*minima_notes(fit, others), *fit_notes(plan, fit, ranked, channels)]
    common = header(problem, *notes, fits=[fit.point])
    common["poi"] = plan.poi_name
    correlated = _most_correlated(fit)
    return FitResult(
        **common,
        toys=tail.toys,
        failed_toys=tail.failed,
        retried_toys=tail.retried,
        background_only=bool(plan.fit_regions),
        fit_regions=list(plan.fit_regions),
        blind=plan.blind,
        groups={name: list(patterns) for name, patterns in (groups or {}).items()},
        nll=fit.minimum.nll,
        parameters=_parameters(fit, sides),
        correlated=[whole.names[index] for index in correlated],
        correlation=_correlations(fit, correlated)[:, correlated].round(5).tolist(),
        impacts=impacts,
        group_impacts=by_group,
        channels=ByName(channels),
        prefit_poi=whole.nominal[whole.names.index(common["poi"])] if common["poi"] else None,
        signal_factor=plan.signal_factor,
        profile=profile,
        goodness_of_fit=goodness,
    )


def _for_ranking(plan: FitPlan, fit: BestFit, poi: int) -> BestFit:
    """Asimov data without signal put the POI on its bound, which would hide half of each impact.

    So a blind ranking lets the POI go below that bound.
    """
    bounds = fit.engine.bounds.copy()
    if not plan.problem.settings.asimov or plan.signal != poi or np.isinf(bounds[poi, 0]):
        return fit
    bounds[poi, 0] = -np.inf
    released = replace(fit.minimum, engine=fit.engine.within(bounds))
    return at_lowest_minimum(partial(BestFit, poi=poi), released, plan.problem.label)


def _parameters(fit: BestFit, sides: Floats) -> ByName[FittedParameter]:
    model, centres = fit.model, np.zeros(len(fit.point))
    constraints = model.constraints
    centres[constraints.parameters] = fit.minimum.data[model.n_bins :] / constraints.factors
    for parameter, place, tau in poisson_terms(model):
        centres[parameter] = fit.minimum.data[place] / tau
    widths = np.where(fit.prefit_errors > 0, fit.prefit_errors, np.nan)
    widened = one_error(sides, fit.minimum.room(np.arange(len(sides))))
    symmetric = np.where((sides > fit.sides).any(axis=1), widened, fit.errors)
    errors = np.where(fit.free, [symmetric, *sides.T], np.nan)
    (error, up, down), (share, share_up, share_down) = (
        map(finite, table) for table in (errors, errors / widths)
    )
    pulls = finite((fit.point - centres) / widths)
    return ByName(
        FittedParameter(
            name=name,
            value=fit.point[i],
            error=error[i],
            error_up=up[i],
            error_down=down[i],
            fixed=not fit.free[i],
            at_bound=bool(fit.at_bound[i]),
            pull=pulls[i],
            constraint=share[i],
            constraint_up=share_up[i],
            constraint_down=share_down[i],
        )
        for i, name in enumerate(model.names)
    )


def _correlations(fit: BestFit, indices: Integers) -> Floats:
    """These rows of the correlation matrix, with zeros for parameters that have no error."""
    errors = fit.covariance.errors
    scale = np.divide(1, errors, out=np.zeros(len(errors)), where=(errors > 0) & (fit.errors > 0))
    return (fit.covariance.rows(indices) * scale * scale[indices, None]).clip(-1, 1)


def _most_correlated(fit: BestFit) -> Integers:
    known = np.flatnonzero((fit.errors > 0) & (fit.covariance.errors > 0))
    if len(known) <= MOST_CORRELATED:
        return known
    reach = fit.dependence.links.sum(axis=0)
    candidates = known[np.argsort(-reach[known], kind="stable")[:CANDIDATES]]
    strength = np.zeros(len(fit.point))
    for batch in batches(len(candidates), len(strength)):
        rows = np.abs(_correlations(fit, own := candidates[batch]))
        rows[np.arange(len(own)), own] = 0
        strength = np.maximum(strength, rows.max(axis=0))
        strength[own] = np.maximum(strength[own], rows.max(axis=1))
    strength[np.arange(len(strength)) == fit.poi] = np.inf
    return np.sort(known[np.argsort(-strength[known], kind="stable")[:MOST_CORRELATED]])


def _profile(fit: BestFit, poi: int, others: list[OtherMinimum]) -> Profile:
    """Each side has its own scale, so that the curve is resolved on both sides of a kink."""
    minimum, index = fit.minimum, np.array([poi])
    sides = np.where(np.isnan(fit.sides[poi]), fit.curvature.sizes[poi], fit.sides[poi])
    reach = SIDES * np.minimum(PROFILE_REACH * sides, minimum.room(index)[0])
    moves = np.unique(np.outer(reach, np.linspace(0, 1, PROFILE_POINTS + 1)))
    if far := [(other.point - fit.point)[poi] for other in others if other.errors_away[poi] > 1]:
        room_up, room_down = minimum.room(index)[0]
        low, high = max(min(*far, 0) + reach[1], -room_down), min(max(*far, 0) + reach[0], room_up)
        moves = np.unique([*moves, *far, *np.linspace(low, high, 2 * PROFILE_POINTS + 1)])
    held = index.repeat(len(moves))
    rises, _ = minimum.refit(held, moves, linear_paths(fit.parabola, held), minimum.poi_effort)
    points = np.tile(fit.point, (len(moves), 1))
    points[:, poi] = (fit.point[poi] + moves).clip(*fit.engine.bounds[poi])
    projection = (fit.engine.nll(points, minimum.data) - minimum.nll).clip(0)
    return Profile(mu=points[:, poi].tolist(), profile=finite(rises), projection=finite(projection))
