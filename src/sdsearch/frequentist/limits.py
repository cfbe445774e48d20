"""Observed and expected CLs upper limits on the POI."""

from collections.abc import Sequence

import numpy as np

from sdsearch.engines.problem import Problem
from sdsearch.engines.provenance import band_in_events, header, in_events
from sdsearch.execution.runner import Session
from sdsearch.frequentist.asymptotic import Asymptotics
from sdsearch.frequentist.crossing import Crossing
from sdsearch.frequentist.ensembles import Ensembles
from sdsearch.frequentist.search import CURVES, Search
from sdsearch.frequentist.toys import toy_notes
from sdsearch.quantiles import FAILURE_SHARE
from sdsearch.results.frequentist import LimitResult

Scan = int | Sequence[float] | None
"""POI values to test, or how many evenly spaced ones above zero, or None to search."""
MARGIN = 1.25
"""An automatic grid ends this far beyond the highest asymptotic limit."""
_FEW = "There are too few toys to place the {} limit. Raise --toys, or let --precision choose."
_OPEN = (
    "There is no {} limit: its CLs stays above the level, as it does if an uncertainty lets the "
    "signal shrink to nothing. A normsys never does that, but a large histosys or staterror can."
)


def upper_limits(problem: Problem, session: Session, scan: Scan = None) -> LimitResult:
    asymptotics = Asymptotics(problem)
    limits = asymptotics.limits()
    guesses = [limits.observed, *(value for value in limits.expected if value)]
    if scan is None or isinstance(scan, int):
        grid = np.linspace(0, float(f"{MARGIN * max(guesses):.2g}"), (scan or 16) + 1).tolist()
    else:
        grid = sorted(set(map(float, scan)))
    grid = [float(f"{mu:.12g}") for mu in grid if mu > 0]
    if problem.settings.calctype == "asymptotics":
        return LimitResult(
            **header(problem, *(_OPEN.format(CURVES[i]) for i in _missing(limits.expected))),
            **dict(limits),
            observed_events=in_events(problem, limits.observed),
            expected_events=band_in_events(problem, limits.expected),
            observed_error=0,
            expected_error=[0] * 5,
            scan=asymptotics.points(grid),
        )

    ensembles = Ensembles(problem, session)
    search = Search(ensembles, limits)
    if scan is None:
        crossings = search.around()
    else:
        crossings = search.on_grid(grid, extend=isinstance(scan, int))
    observed, *band = crossings
    last = ensembles.estimates[-1].cls > 1 - problem.settings.cl
    reasons = [
        (_OPEN if above else _FEW).format(name) for name, above in zip(CURVES, last, strict=True)
    ]
    if observed is None:
        raise problem.error(reasons[0])
    if any(c and c.failure_shift > FAILURE_SHARE * c.error for c in crossings):
        raise ensembles.refuse_failures()
    expected = [crossing.mu if crossing else None for crossing in band]
    return LimitResult(
        **header(
            problem,
            *toy_notes(problem),
            *(reasons[i] for i in _missing(band)),
            *_step_notes(crossings),
        ),
        **ensembles.totals(),
        observed_events=in_events(problem, observed.mu),
        expected_events=band_in_events(problem, expected),
        observed=observed.mu,
        observed_error=observed.error,
        expected=expected,
        expected_error=[crossing.error if crossing else None for crossing in band],
        asymptotic=limits,
        scan=[point.scan_point() for point in ensembles.estimates],
    )


def _missing(band: Sequence[object]) -> list[int]:
    return [curve for curve, value in enumerate(band, 1) if value is None]


def _step_notes(crossings: Sequence[Crossing | None]) -> list[str]:
    return [
        f"The {name} limit lies on a step between two event counts, so either side of the step "
        "is right. Its error spans both."
        for name, crossing in zip(CURVES, crossings, strict=True)
        if crossing and crossing.error > 1.5 * crossing.reducible_error
    ]
