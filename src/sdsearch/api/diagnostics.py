"""Checks of a model: the fit and the coverage."""

from collections.abc import Sequence
from typing import Any, Unpack

from sdsearch.api.options import Options, require_poi_value, settings_of
from sdsearch.api.sources import Source, problem_of, refuse_no_toys, session_of
from sdsearch.diagnostics.fit import diagnose
from sdsearch.diagnostics.impacts import Groups
from sdsearch.errors import UsageError
from sdsearch.results.diagnostics import CoverageResult, FitResult


def fit(
    source: Source = None,
    data: Any = None,
    *,
    groups: Groups | None = None,
    **options: Unpack[Options],
) -> FitResult:
    """Best-fit values, pulls, correlations, impacts, yields, the profile and the goodness of fit.

    `groups` maps a name to patterns of parameters, as in `{"jets": ["JES*", "JER*"]}`.
    """
    _require_defaults(options, "fit")
    with session_of(options) as session:
        return diagnose(problem_of(source, data, options), session, groups)


def coverage(
    source: Source = None,
    data: Any = None,
    *,
    true_poi: Sequence[float] = (),
    **options: Unpack[Options],
) -> CoverageResult:
    """How often the CLs and the flat-prior Bayesian limits cover each true value of the POI."""
    from sdsearch.diagnostics.coverage import coverage_study

    _require_defaults(options, "coverage")
    refuse_no_toys(settings_of(options))
    for mu in true_poi:
        require_poi_value(mu, "--true-poi")
    with session_of(options) as session:
        return coverage_study(problem_of(source, data, options), session, true_poi)


def _require_defaults(options: Options, command: str) -> None:
    settings = settings_of(options)
    if (settings.calctype, settings.engine, options.get("shard")) != ("toybased", "compiled", None):
        raise UsageError(f"{command} takes none of --calctype, --engine and --shard.")
