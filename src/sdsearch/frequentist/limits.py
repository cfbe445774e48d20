"""Observed and expected CLs upper limits on the POI."""

from collections.abc import Sequence

import numpy as np

from sdsearch.engines.problem import Problem
from sdsearch.execution.runner import Session
from sdsearch.frequentist.asymptotic import Asymptotics
from sdsearch.frequentist.crossing import Crossing
from sdsearch.frequentist.ensembles import Ensembles
from sdsearch.frequentist.search import CURVES, Search
from sdsearch.frequentist.toys import toy_notes
from sdsearch.quantiles import FAILURE_SHARE
from sdsearch.results.frequentist import LimitResult

Scan = int | Sequence[float] | None
"""POI values to test, or how many evenly spaced ones from zero, or None to search."""
MARGIN = 1.25
"""An automatic grid ends this far beyond the highest asymptotic limit."""


def upper_limits(problem: Problem, session: Session, scan: Scan = None) -> LimitResult:
    asymptotics = Asymptotics(problem)
    limits = asymptotics.limits()
    guesses = [limits.observed, *(value for value in limits.expected if value)]
    if scan is None or isinstance(scan, int):
        grid = np.linspace(0, float(f"{MARGIN * max(guesses):.2g}"), scan or 17).tolist()
    else:
        grid = sorted(set(map(float, scan)))
    grid = [float(f"{mu:.12g}") for mu in grid if mu > 0]
    if problem.settings.calctype == "asymptotics":
        return LimitResult(
            **problem.identity(),
            **dict(limits),
            **problem.in_events(limits.observed, limits.expected),
            observed_error=0,
            expected_error=[0] * 5,
            scan=asymptotics.points(grid),
        )

    ensembles = Ensembles(problem, session)
    search = Search(ensembles)
    if scan is None:
        crossings = search.around(guesses)
    else:
        crossings = search.on_grid(grid, extend=isinstance(scan, int))
    observed, *band = crossings
    if observed is None:
        raise problem.error(
            "too few toys reach the observed tail to place the limit. Raise --toys, or leave it "
            "out to let --precision choose."
        )
    if any(c and c.failure_shift > FAILURE_SHARE * c.error for c in crossings):
        raise ensembles.refuse_failures()
    expected = [crossing and crossing.mu for crossing in band]
    return LimitResult(
        **problem.identity(*toy_notes(problem), *_notes(crossings)),
        **ensembles.totals(),
        **problem.in_events(observed.mu, expected),
        observed=observed.mu,
        observed_error=observed.error,
        expected=expected,
        expected_error=[crossing and crossing.error for crossing in band],
        asymptotic=limits,
        scan=[point.scan_point() for point in ensembles.estimates],
    )


def _notes(crossings: Sequence[Crossing | None]) -> list[str]:
    notes = []
    for name, crossing in zip(CURVES, crossings, strict=True):
        if crossing is None:
            notes.append(f"The toys are too few to place the {name} limit. Raise --toys.")
        elif crossing.error > 1.5 * crossing.reducible_error:
            notes.append(
                f"The {name} limit lies on a step between two event counts, so either side of "
                "the step is right. Its error spans both."
            )
    return notes
