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
TAIL_TOYS = 2000
MOST_REFITTED, OTHERS = 0.25, 0.05
"""Toys with over a quarter of the observed statistic are refitted, up to the first share of all
toys. Of the others, the second share is."""


def _in_full(engine: Any, *arguments: Any) -> np.ndarray:
    full = copy(engine)
    full.search = FULL_SEARCH
    return full.statistics(*arguments)[0].values


def tail_shift(case: Problem, mu: float, truth: float) -> tuple[float, float, float]:
    """Our tail probability over the full search's, less 1; its error; and the share that differ."""
    engine: Any = case.toy_engine
    rng, count = np.random.default_rng(1), min(int(WORK / engine.toy_cost), MOST_TOYS)
    count //= 1 if truth else 5  # The tail holds half of the background toys.
    point, observed = case.generating_point(truth), case.statistic("qtilde", mu)[0]
    data = engine.sample(point, count, rng)
    ours = engine.statistics("qtilde", [mu], data, point)[0].values
    near = ours > observed / 4
    chances = np.where(near, min(MOST_REFITTED / near.mean(), 1), OTHERS)
    rows = np.flatnonzero(rng.random(count) < chances)
    both = np.array([ours[rows], _in_full(engine, "qtilde", [mu], data[rows], point)])
    tails = np.nan_to_num((both - observed + 1) / 2).clip(0, 1) / chances[rows]
    changes, differ = (tails[0] - tails[1]) / tails[1].sum(), np.abs(both[0] - both[1]) > 0.1
    return changes.sum(), np.linalg.norm(changes), np.average(differ, weights=1 / chances[rows])


def _percent(shift: float, error: float) -> str:
    return f"{100 * shift:+.1f} ± {100 * error:.1f}"


def _limit_row(name: str, case: Problem) -> list[Any]:
    mu = sdsearch.limits(case.workspace, precision=0.05, jobs=1).observed
    low, high = (
        sdsearch.cls(case.workspace, test_poi=mu * factor, precision=0.1, jobs=1).CLs_obs
        for factor in (0.85, 1.15)
    )
    signal, background = (tail_shift(case, mu, truth) for truth in (mu, 0))
    shift, error = signal[0] - background[0], np.hypot(signal[1], background[1])
    slope = np.log(low / high) / 0.3
    differ = 50 * (signal[2] + background[2])
    return [name, mu, differ, _percent(shift, error), _percent(shift / slope, error / slope)]


def _p0_row(name: str, case: Problem) -> list[Any]:
    """With a signal in the data that the formula puts near 5 sigma.

    The toys of that tail look like those drawn with the signal. The shift is that of
    `audit.moves_the_answer`, since too few toys lie at the threshold to count them.
    """
    engine, point = case.engine, case.generating_point(0)
    data, bins = case.data.copy(), case.model.n_bins
    for mu in case.scale * np.geomspace(3, 100, 30):
        data[:bins] = engine.rates(case.at(point, [mu]))[0].round().clip(0)
        if (excess := ProfileLikelihood(engine, data.copy(), name)).statistic("q0", 0)[0] > 24:
            break
    toys = engine.sample(excess.best.parameters[0], TAIL_TOYS, np.random.default_rng(1))
    arguments: Any = "q0", [0.0], toys, excess.generating_point(0)
    ours = excess.toy_engine.statistics(*arguments)[0].values
    misses = (ours - _in_full(excess.toy_engine, *arguments)) / 2
    shifts = -np.sign(misses) * np.expm1(-np.abs(misses))
    differ, error = 100 * np.mean(np.abs(misses) > 0.05), shifts.std() / TAIL_TOYS**0.5
    return [name, excess.statistic("q0", 0)[0] ** 0.5, differ, _percent(shifts.mean(), error)]


def main(*names: str) -> None:
    models = {name: model for name, model in published().items() if not names or name in names}
    cases = {name: problem_of(model, {}) for name, model in models.items()}
    header = ["Workspace", "Limit", "Differ by 0.1 (%)", "Shift of CLs (%)", "Of the limit (%)"]
    table("At the observed limit", header, (_limit_row(*item) for item in cases.items()))
    header = ["Workspace", "√q₀", "Differ by 0.1 (%)", "Shift of p₀ (%)"]
    table("With an excess", header, (_p0_row(*i) for i in cases.items() if "1lbb" in i[0]))


if __name__ == "__main__":
    main(*sys.argv[1:])
