"""How the cost grows with the size of the model."""

from typing import Any

import numpy as np

import sdsearch
from benchmarks import synthetic
from benchmarks.harness import measure, table
from sdsearch.api.sources import problem_of

SIZES = ((20, 10), (100, 50), (100, 500), (500, 100), (2000, 50), (2000, 500))


def _row(bins: int, systematics: int) -> list[Any]:
    spec = synthetic.workspace(bins, systematics)
    load = measure(lambda: problem_of(spec, {}))
    problem = load.value
    limit = measure(lambda: sdsearch.limits(problem.workspace, calctype="asymptotics"))
    engine, point, mu = problem.toy_engine, problem.generating_point(0), limit.value.observed
    count, rng = max(engine.chunk, 32), np.random.default_rng(0)
    toys = measure(lambda: engine.toys("qtilde", [mu], point, problem.data, count, rng)[0])
    failed = int(np.isnan(toys.value.values).sum())
    return [bins, systematics, len(point), load.cpu, limit.cpu, count / toys.cpu, failed]


def main() -> None:
    _row(20, 2)
    header = ["Bins", "Systematics", "Parameters", "Loading (s)", "Asymptotic limits (s)"]
    rows = (_row(*size) for size in SIZES)
    table("Synthetic models", [*header, "Toys per CPU-second", "Failed"], rows)
