"""What the figures show of weighted toys: the statistic's distributions, and all six curves.

A study fits many toys at its own threshold and few elsewhere, which is right for its result and
would make a ragged figure. So everything else is drawn from the pilot's pool, in which each toy is
given its prediction plus the residual of a fitted toy nearby. No result depends on this.
"""

from dataclasses import replace

import numpy as np

from sdsearch.frequentist.toys import histogram_edges, impossible_point
from sdsearch.frequentist.weighted.estimator import WeightedTail, WeightedToys
from sdsearch.frequentist.weighted.question import BACKGROUND, TESTED, Question
from sdsearch.frequentist.weighted.study import LEAST_SHOWN, Study
from sdsearch.results.base import Histogram
from sdsearch.results.frequentist import ScanPoint

NEIGHBOURS = 8
"""A residual comes from one of this many fitted toys with the nearest predictions."""


def scan_point(study: Study, mu: float, measured: dict[int, WeightedTail]) -> ScanPoint:
    """`measured` holds the curves that the study is for."""
    if mu not in study.measured:
        return impossible_point(mu)
    fitted, question = study.measured[mu][0], study.question
    shown = fitted if fitted.is_complete else _smoothed(study, mu)
    (own,) = Question.of(question.problem, "qtilde").thresholds
    # Only a study of the first curve has its toys weighted to an injected signal.
    threshold = own if own and own.hypothesis < len(shown.weights) else question.observed(mu)
    first = measured.get(0) or shown.tail(threshold)
    band = [measured[c].value if c in measured else cls for c, cls in enumerate(shown.band(), 1)]
    error = first.error if 0 in measured else max(first.error, fitted.tail(first.q).error)
    is_reached = first.effective_toys >= LEAST_SHOWN
    signal, background = _histograms(shown, first.q)
    return ScanPoint(
        mu=mu,
        q_obs=first.q,
        CLs_obs=first.value if is_reached else None,
        CLs_obs_error=first.value * min(error, 1) if is_reached else None,
        CLs_exp=sorted(band),
        CLsb=first.tails[TESTED],
        CLb=first.tails[BACKGROUND],
        toys_sb=len(fitted.roots) // 2,
        toys_b=len(fitted.roots) - len(fitted.roots) // 2,
        q_sb=signal,
        q_b=background,
    )


def _smoothed(study: Study, mu: float) -> WeightedToys:
    fitted, pilot = study.measured[mu][0], study.pilot
    usable = np.flatnonzero(np.isfinite(fitted.roots))
    usable = usable[np.argsort(fitted.predicted[usable], kind="stable")]
    predicted, roots = fitted.predicted[usable], fitted.roots[usable]
    # The predictor was trained at another POI value, so its scale differs a little.
    tested = np.column_stack([predicted, np.ones(len(roots))])[roots > 0]
    slope = np.linalg.lstsq(tested, roots[roots > 0], rcond=None)[0][0] if len(tested) else 0
    offsets = np.arange(len(pilot.predicted)) % NEIGHBOURS - NEIGHBOURS // 2
    near = (np.searchsorted(predicted, pilot.predicted) + offsets).clip(0, len(roots) - 1)
    moved = roots[near] + slope * (pilot.predicted - predicted[near])
    toys = pilot.toys(study.question.hypotheses(mu))
    return replace(toys, roots=np.where(roots[near] > 0, moved, np.minimum(moved, pilot.simulated)))


def _histograms(toys: WeightedToys, q_obs: float) -> list[Histogram]:
    order, size = np.argsort(toys.q), (1 / toys.inclusion).sum()
    last = np.searchsorted(toys.calibrated[BACKGROUND, order].cumsum(), 0.999)
    edges = histogram_edges(float(toys.q[order[min(int(last), len(order) - 1)]]), q_obs)
    places = np.searchsorted(edges[1:-1], toys.q, "right")
    counts = (
        np.bincount(places, size * toys.calibrated[h], len(edges) - 1) for h in (TESTED, BACKGROUND)
    )
    return [Histogram(edges=edges.tolist(), values=values.round(3).tolist()) for values in counts]
