"""The six limits, and the six values of CLs at one POI value, from plain toys."""

from collections.abc import Callable, Sequence

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.engines.problem import Problem
from sdsearch.execution.runner import Session
from sdsearch.frequentist.curves import CURVES, OPEN, Limit, SixLimits
from sdsearch.frequentist.plain.ensembles import Ensembles
from sdsearch.frequentist.plain.search import PlainSearch
from sdsearch.frequentist.tails import Probability
from sdsearch.frequentist.toys import ToyCounts
from sdsearch.quantiles import failures_matter
from sdsearch.results.base import Limits
from sdsearch.results.frequentist import ScanPoint

_FEW = "There are too few toys to place the {} limit. Raise --toys, or let --precision choose."


def plain_limits(
    problem: Problem,
    session: Session,
    asymptotic: Limits,
    grid: Sequence[float] | None,
    *,
    extend: bool,
) -> SixLimits:
    """With `extend`, a `grid` grows until it holds every limit."""
    ensembles = Ensembles(problem, session)
    search = PlainSearch(ensembles, asymptotic)
    crossings = search.around() if grid is None else search.on_grid(grid, extend=extend)
    if any(c and failures_matter(c.failure_shift, c.error) for c in crossings):
        raise ensembles.refuse_failures()
    stays_above = ensembles.estimates[-1].cls > 1 - problem.settings.cl
    limits: list[Limit | str] = [
        Limit(crossing.mu, crossing.error, crossing.error > 1.5 * crossing.reducible_error)
        if crossing
        else (OPEN if above else _FEW).format(name)
        for name, crossing, above in zip(CURVES, crossings, stays_above, strict=True)
    ]
    scan = [point.scan_point() for point in ensembles.estimates]
    return SixLimits(limits, scan, ensembles.totals())


def plain_cls(
    problem: Problem, session: Session, mu: float, tolerance: Callable[[Floats], Floats]
) -> tuple[ScanPoint, Floats, ToyCounts]:
    """Also gives the error of each of the six values. An empty tail gives a bound, and never 0."""
    ensembles = Ensembles(problem, session)
    counts = ensembles.first_counts
    while True:
        ensembles.require({mu: counts})
        (toys,) = ensembles.estimates
        allowed, errors = tolerance(toys.floored.clip(max=1)), np.array(toys.reducible_errors)
        excess = np.hypot(*errors) / allowed
        if ensembles.fixed_counts or excess.max() <= 1:
            break
        per_toy = errors * np.sqrt(counts)[:, None]
        needed = 1.1 * (per_toy * per_toy.sum(0) / allowed**2)[:, excess > 1].max(axis=1)
        counts = ensembles.grown(toys, needed, "CLs", int(excess.argmax()))
    if toys.clb[0] == 0:
        raise problem.error(
            f"none of {toys.counts[1]:,} background toys lies as far below the expectation as the "
            "data, so CLs is undefined. Raise --toys, or let --precision choose weighted toys."
        )
    relative = np.hypot(*toys.errors)
    if failures_matter(toys.failure_shift, relative):
        raise ensembles.refuse_failures()
    bounds = (Probability.bound(toys.counts[0], 0).p / toys.clb).clip(max=1)
    cls = np.where(toys.cls > 0, toys.cls, bounds)
    # A band edge lies below the next one, which may be a tighter bound on it.
    band = np.minimum.accumulate(cls[:0:-1])[::-1]
    empty = (toys.cls == 0).tolist()
    changes = {"CLs_obs": cls[0], "CLsb": cls[0] * toys.clb[0], "CLs_exp": band.tolist()}
    point = toys.scan_point().model_copy(
        update=changes | {"upper_bound": empty[0], "CLs_exp_bound": empty[1:]}
    )
    return point, toys.floored.clip(max=1) * relative, ensembles.totals()
