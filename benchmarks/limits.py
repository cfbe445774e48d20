"""CPU time of a default toy limit with its band, by weighted toys and by plain ones.

Where plain toys would take over `SDSEARCH_PLAIN_SECONDS` (600 by default), their time is that of
a run of a thousand toys per hypothesis, scaled to the fewest toys that any of these models needs.
"""

import os
import statistics
from collections.abc import Iterator
from typing import Any

import numpy as np

import sdsearch
from benchmarks.harness import COUNTING, SHARED, measure, present, table

SBOTTOM = {"patchset": SHARED / "sbottom_A.patchset.json", "poi": "mu_Sig"}
PUBLISHED = ("sbottom_C", "staus", "1lbb_700_250", "trilepton_offshell", "sleptons")
OTHERS = ("dilepton_3sr", "hh_covariance")
SEEDS = 3
FEWEST_PLAIN_TOYS = 300_000


def published() -> dict[str, Any]:
    """The six published likelihoods, if they are there."""
    models = {path.stem: sdsearch.load(path) for path in present(*PUBLISHED)}
    for path in present("sbottom_A_bkg"):
        point = "sbottom_1500_205_60"
        models = {point: sdsearch.load(path, points=point, **SBOTTOM)} | models
    return models


def six(result: Any) -> np.ndarray:
    """The limits, and their errors."""
    values = [[result.observed, *result.expected], [result.observed_error, *result.expected_error]]
    return np.array(values, float)


def _row(name: str, model: Any) -> list[Any]:
    runs = [measure(lambda s=seed: sdsearch.limits(model, seed=s, jobs=1)) for seed in range(SEEDS)]
    seconds = statistics.mean(run.cpu for run in runs)
    toys = round(statistics.mean(run.value.toys for run in runs))
    allowed = float(os.environ.get("SDSEARCH_PLAIN_SECONDS", 600))
    start, few = (measure(lambda n=n: sdsearch.cls(model, toys=n, jobs=1)).cpu for n in (64, 1064))
    if (estimate := FEWEST_PLAIN_TOYS * (few - start) / 2000) > allowed:
        return [name, seconds, toys, estimate, None, estimate / seconds, None]
    plain = measure(lambda: sdsearch.limits(model, sampling="plain", jobs=1))
    ours, theirs = np.array([six(run.value) for run in runs]), six(plain.value)
    errors = np.hypot(np.linalg.norm(ours[:, 1], axis=0) / SEEDS, theirs[1])
    pull = float(np.nanmax(np.abs(ours[:, 0].mean(axis=0) - theirs[0]) / errors))
    return [name, seconds, toys, plain.cpu, plain.value.toys, plain.cpu / seconds, pull]


def _grid() -> Iterator[list[Any]]:
    for path in present("sbottom_A_bkg"):
        for analysis in (sdsearch.limits, sdsearch.cls):
            cost = measure(lambda a=analysis, p=path: list(sdsearch.each(a, p, **SBOTTOM)))
            toys = sum(result.toys for result in cost.value)
            yield [analysis.__name__, len(cost.value), cost.wall, cost.cpu, toys]


def main() -> None:
    sdsearch.limits(COUNTING)
    header = ["Workspace", "Weighted (s)", "Toys", "Plain (s)", "Toys", "Ratio"]
    header += ["Largest difference (σ)"]
    rows: list[list[Any]] = []
    each = (rows.append(row := _row(*item)) or row for item in published().items())
    table("CPU-seconds for a default limit on published likelihoods", header, each)
    if rows:
        print(
            f"\nGeometric mean of the ratios: {statistics.geometric_mean(r[5] for r in rows):.0f}"
        )
    others = (_row(path.stem, sdsearch.load(path)) for path in [COUNTING, *present(*OTHERS)])
    table("On other models", header, others)
    table("The grid of sbottom A", ["Command", "Points", "Seconds", "CPU-seconds", "Toys"], _grid())
