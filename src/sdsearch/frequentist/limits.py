"""Observed and expected CLs upper limits on the POI."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from sdsearch.engines.problem import Problem
from sdsearch.engines.provenance import band_in_events, header, in_events
from sdsearch.execution.runner import Session
from sdsearch.frequentist.asymptotic import Asymptotics
from sdsearch.frequentist.curves import CURVES, OPEN, Limit, SixLimits
from sdsearch.frequentist.plain.cls import plain_limits
from sdsearch.frequentist.toys import NO_TOYS, is_weighted, outside_scan, toy_notes
from sdsearch.frequentist.weighted.cls import weighted_limits
from sdsearch.frequentist.weighted.pilot import PoorWeights
from sdsearch.results.base import Limits
from sdsearch.results.frequentist import LimitResult

Scan = int | Sequence[float] | None
"""POI values to test, or how many evenly spaced ones above zero, or None to search."""
MARGIN = 1.25
"""An automatic grid ends this far beyond the highest asymptotic limit."""
_STEP = (
    "The {} limit lies on a step between two event counts, so either side of the step is right. "
    "Its error spans both."
)


def upper_limits(problem: Problem, session: Session, scan: Scan = None) -> LimitResult:
    """Each limit is the last POI value at which its curve of CLs falls through 1 - CL."""
    asymptotics = Asymptotics(problem)
    formulae = asymptotics.limits()
    grid, uses_toys = _grid(scan, formulae), problem.settings.calctype == "toybased"
    if uses_toys:
        found = _with_toys(problem, session, formulae, scan, grid)
    else:
        values = zip(CURVES, [formulae.observed, *formulae.expected], strict=True)
        limits = [OPEN.format(name) if mu is None else Limit(mu, 0.0) for name, mu in values]
        found = SixLimits(limits, asymptotics.points(grid), NO_TOYS)
    observed, *band = found.limits
    if isinstance(observed, str):
        raise problem.error(observed)
    notes = toy_notes(problem) if uses_toys else []
    for name, limit in zip(CURVES, found.limits, strict=True):
        notes += [limit] if isinstance(limit, str) else [_STEP.format(name)] * limit.on_step
    known = [limit if isinstance(limit, Limit) else None for limit in band]
    expected = [limit.mu if limit else None for limit in known]
    fits = problem.fitted_points([0.0, observed.mu, *filter(None, expected)])
    return LimitResult(
        **header(problem, *notes, fits=fits),
        **found.counts,
        observed=observed.mu,
        observed_error=observed.error,
        observed_events=in_events(problem, observed.mu),
        expected=expected,
        expected_error=[limit.error if limit else None for limit in known],
        expected_events=band_in_events(problem, expected),
        asymptotic=formulae if uses_toys else None,
        scan=found.scan,
    )


def _grid(scan: Scan, formulae: Limits) -> list[float]:
    if scan is None or isinstance(scan, int):
        highest = max([formulae.observed, *filter(None, formulae.expected)])
        scan = np.linspace(0, float(f"{MARGIN * highest:.2g}"), (scan or 16) + 1).tolist()
    return [float(f"{mu:.12g}") for mu in sorted(set(scan)) if mu > 0]


def _with_toys(
    problem: Problem, session: Session, formulae: Limits, scan: Scan, grid: list[float]
) -> SixLimits:
    tested, may_grow = None if scan is None else grid, scan is None or isinstance(scan, int)
    if is_weighted(problem.settings):
        with suppress(PoorWeights):
            found = weighted_limits(problem, session, formulae, tested)
            for name, limit in zip(CURVES, found.limits, strict=True):
                if (
                    not may_grow
                    and isinstance(limit, Limit)
                    and not grid[0] <= limit.mu <= grid[-1]
                ):
                    up = limit.mu > grid[-1]
                    raise outside_scan(problem, name, grid[-1 if up else 0], up=up)
            return found
    return plain_limits(problem, session, formulae, tested, extend=may_grow)
