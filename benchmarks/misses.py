"""What the minima that toys of large models miss do to the answers.

Toys are fitted as a run would fit them, and again with the full search. The tail beyond the
observed statistic is counted both ways, on a ramp one unit wide on each side, which is less noisy
than a step. `python -m benchmarks.misses [NAME ...]` takes a few minutes.
"""

import sys
from copy import copy
from typing import Any

import numpy as np

import sdsearch
from benchmarks.harness import table
from benchmarks.limits import published
from sdsearch.api.sources import problem_of
from sdsearch.engines.minima import FULL_SEARCH
from sdsearch.engines.problem import Problem
from sdsearch.engines.profile import ProfileLikelihood

WORK, MOST_TOYS = 6e9, 20_000
"""The nanoseconds that the first fits of a set of toys may take, and the most toys in one."""
MOST_REFITTED, OTHERS = 0.25, 0.05
"""Toys with over a quarter of the observed statistic are refitted, up to the first share of all
toys. Of the others, the second share is."""


def tail_shift(
    case: ProfileLikelihood, statistic: Any, mu: float, truth: float, drawn_at: float
) -> tuple[float, float, float]:
    """Our tail probability over the full search's, less 1; its error; and the share that differ."""
    engine: Any = case.toy_engine
    rng, count = np.random.default_rng(1), min(int(WORK / engine.toy_cost), MOST_TOYS)
    count //= 1 if truth == mu != 0 else 5  # Only in that set is the tail a small part.
    point, proposal = case.generating_point(truth), case.generating_point(drawn_at)
    data, observed = engine.sample(proposal, count, rng), case.statistic(statistic, mu)[0]
    ours = engine.statistics(statistic, [mu], data, point)[0].values
    near = ours > observed / 4
    chances = np.where(near, min(MOST_REFITTED / near.mean(), 1), OTHERS)
    rows = np.flatnonzero(rng.random(count) < chances)
    data, ours, full = data[rows], ours[rows], copy(engine)
    full.search = FULL_SEARCH
    theirs = full.statistics(statistic, [mu], data, point)[0].values
    at_proposal, at_truth = (
        engine.nll(np.tile(p, (len(rows), 1)), data) for p in (proposal, point)
    )
    weights = np.exp(at_proposal - at_truth) / chances[rows]
    tails = np.nan_to_num((np.array([ours, theirs]) - observed + 1) / 2).clip(0, 1) * weights
    changes, differ = (tails[0] - tails[1]) / tails[1].sum(), np.abs(ours - theirs) > 0.1
    return changes.sum(), np.linalg.norm(changes), np.average(differ, weights=1 / chances[rows])


def _percent(shift: float, error: float) -> str:
    return f"{100 * shift:+.1f} ± {100 * error:.1f}"


def _limit_row(name: str, case: Problem) -> list[Any]:
    mu = sdsearch.limits(case.workspace, precision=0.05, jobs=1).observed
    low, high = (
        sdsearch.cls(case.workspace, test_poi=mu * factor, precision=0.1, jobs=1).CLs_obs
        for factor in (0.85, 1.15)
    )
    signal, background = (tail_shift(case, "qtilde", mu, at, at) for at in (mu, 0))
    shift, error = signal[0] - background[0], np.hypot(signal[1], background[1])
    slope = np.log(low / high) / 0.3
    differ = 50 * (signal[2] + background[2])
    return [name, mu, differ, _percent(shift, error), _percent(shift / slope, error / slope)]


def _p0_row(name: str, case: Problem) -> list[Any]:
    """With a signal in the data that the formula puts near 5 sigma."""
    engine, point = case.engine, case.generating_point(0)
    data, bins = case.data.copy(), case.model.n_bins
    for mu in case.scale * np.geomspace(3, 100, 30):
        data[:bins] = engine.rates(case.at(point, [mu]))[0].round().clip(0)
        if (excess := ProfileLikelihood(engine, data.copy(), name)).statistic("q0", 0)[0] > 24:
            break
    shift, error, differ = tail_shift(excess, "q0", 0.0, 0.0, excess.mu_hat)
    return [name, excess.statistic("q0", 0)[0] ** 0.5, 100 * differ, _percent(shift, error)]


def main(*names: str) -> None:
    models = {name: model for name, model in published().items() if not names or name in names}
    cases = {name: problem_of(model, {}) for name, model in models.items()}
    header = ["Workspace", "Limit", "Differ by 0.1 (%)", "Shift of CLs (%)", "Of the limit (%)"]
    table("At the observed limit", header, (_limit_row(*item) for item in cases.items()))
    header = ["Workspace", "√q₀", "Differ by 0.1 (%)", "Shift of p₀ (%)"]
    table("With an excess", header, (_p0_row(*i) for i in cases.items() if "1lbb" in i[0]))


if __name__ == "__main__":
    main(*sys.argv[1:])
