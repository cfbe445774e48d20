"""Bias, scatter and worst pull of weighted limits over many seeds, in units of the quoted error.

The truth is exact where the data can be summed over. Otherwise it is a run at a tenth of the error,
which shows any bias that comes from having few toys; `limits` compares with plain toys.
`SDSEARCH_SEEDS` sets the number of seeds, 200 by default, and `SDSEARCH_MODELS` picks models by
name.
"""

import os
import sys
import time
from collections.abc import Callable
from typing import Any
from unittest.mock import patch

import numpy as np

import sdsearch
from benchmarks.harness import COUNTING, ROOT, table
from benchmarks.limits import published, six
from sdsearch.frequentist.weighted import crossing

sys.path.insert(0, str(ROOT / "tests"))
from builders import counting, exact_band, exact_limit, histosys, normsys
from differential.families import FAMILIES
from enumeration import Constrained, KnownBackground, OnOff, SameSided

FINER, FINEST = 10, 4e-4
"""A limit at a jump of the fit is never located better than that."""
Case = Callable[[], tuple[Any, list[float] | None]]
"""Gives a model, and its six exact limits if they are known."""


def _count(b: float, n: int) -> Case:
    return lambda: (counting(b, n), [exact_limit(b, n), *exact_band(b)])


def _summed(make: Callable[[], Any], low: float, high: float, steps: int) -> Case:
    def case() -> tuple[Any, list[float]]:
        model = make()
        return model.spec, model.limits(low, high, steps=steps)

    return case


def _precise(make: Callable[[], Any]) -> Case:
    return lambda: (make(), None)


def _precise_limits(model: Any, relative_errors: np.ndarray) -> np.ndarray:
    """Six limits, each with a tenth of its usual error, and their errors."""
    relative_errors = relative_errors.clip(min=FINER * FINEST)
    precision = relative_errors.min() / FINER
    with patch.object(crossing, "LOOSENESS", relative_errors / relative_errors.min()):
        return six(sdsearch.limits(model, precision=precision, seed=2, jobs=1))


def _second_way() -> dict[str, Any]:
    """A tenth of the -2 sigma tail has an auxiliary datum near +3 sigma, away from the rest."""
    shape = histosys("a", [3.76, 4.08], [1.49, 3.74])
    spec = counting([1.85, 3.18], [1, 5], shape, signal=[1.17, 0.44])
    spec["channels"][0]["samples"][0]["modifiers"].append(normsys("a", 1.8, 0.86))
    return spec


def _cases() -> dict[str, Case]:
    cases = {
        "b=3 n=3": _count(3, 3),
        "b=0.5 n=0": _count(0.5, 0),
        "b=30 n=8": _count(30, 8),
        "two bins": _summed(
            lambda: KnownBackground([1, 2], [2.5, 0.4], [5, 0], [36, 30]), 0.5, 12, 600
        ),
        "beside a step": _summed(
            lambda: KnownBackground([1, 0.9], [4, 0.3], [1, 2], [40, 34]), 0.5, 14, 900
        ),
        "on/off": _summed(lambda: OnOff(2, [9, 5], [50, 36]), 2, 24, 400),
        "constrained": _summed(lambda: Constrained(6.0, 1.5, 13, 60), 2, 24, 40),
        "jumping fit": _precise(lambda: SameSided(20, (2, 7), 0.7, 15, 55).spec),
        "second way": _precise(_second_way),
        COUNTING.stem: _precise(lambda: COUNTING),
    }
    cases |= {n: _precise(lambda f=f: f(np.random.default_rng(0))) for n, f in FAMILIES.items()}
    return cases | {n: _precise(lambda m=model: m) for n, model in published().items()}


def _row(name: str, case: Case) -> list[Any]:
    started, (source, truth) = time.process_time(), case()
    model, seeds = sdsearch.load(source), int(os.environ.get("SDSEARCH_SEEDS", 200))
    results = [sdsearch.limits(model, seed=seed, jobs=1) for seed in range(1000, 1000 + seeds)]
    values, errors = np.array([six(result) for result in results]).transpose(1, 0, 2)
    quoted = np.sqrt((errors**2).mean(axis=0))
    true, true_error = (
        (np.array(truth), 0) if truth else _precise_limits(model, quoted / values.mean(axis=0))
    )
    bias, scatter = (values.mean(axis=0) - true) / quoted, values.std(axis=0, ddof=1) / quoted
    worst = np.nanmax(np.abs(values - true) / np.hypot(errors, true_error))
    rows = [
        " ".join(f"{x:{form}}" for x in row) for row, form in ((bias, "+.2f"), (scatter, ".2f"))
    ]
    toys = round(np.mean([result.toys for result in results]))
    return [name, seeds, toys, *rows, float(worst), round(time.process_time() - started)]


def main() -> None:
    cases = _cases()
    names = os.environ.get("SDSEARCH_MODELS", ",".join(cases)).split(",")
    header = ["Model", "Seeds", "Toys", "Bias of the six limits", "Scatter", "Worst pull"]
    header += ["CPU-seconds"]
    table("Weighted limits over seeds", header, (_row(name, cases[name]) for name in names))
