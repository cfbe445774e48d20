"""CPU time of a default toy limit with its band, from the file: weighted, plain and in 0.1.0.

`SDSEARCH_RELEASE` names the src folder of the release to compare with. A comparison that would take
over `SDSEARCH_PLAIN_SECONDS` (600 by default) is not run to the end. Its time is then that of a few
toys, scaled to the fewest that any of these models needs.
"""

import json
import os
import statistics
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import sdsearch
from benchmarks.harness import COUNTING, ROOT, SHARED, measure, present, program, table

SBOTTOM = {"patchset": str(SHARED / "sbottom_A.patchset.json"), "poi": "mu_Sig"}
PUBLISHED = ("sbottom_C", "staus", "1lbb_700_250", "trilepton_offshell", "sleptons")
OTHERS = ("dilepton_3sr", "hh_covariance")
TOO_HARD_FOR_THE_RELEASE = ("hh_covariance",)
SEEDS = 5
FEWEST_PLAIN_TOYS = 300_000

Source = dict[str, Any]
"""The keywords that select a model."""


def _sources() -> dict[str, Source]:
    """The six published likelihoods, if they are there."""
    sources: dict[str, Source] = {}
    for path in present("sbottom_A_bkg"):
        sources["sbottom"] = {"source": str(path), "points": ["sbottom_1500_205_60"], **SBOTTOM}
    return sources | {path.stem: {"source": str(path)} for path in present(*PUBLISHED)}


def published() -> dict[str, Any]:
    return {name: sdsearch.load(**source) for name, source in _sources().items()}


def six(result: Any) -> np.ndarray:
    """The limits, and their errors."""
    values = [[result.observed, *result.expected], [result.observed_error, *result.expected_error]]
    return np.array(values, float)


def plain(source: Source, **options: Any) -> tuple[float, list[list[float]] | None]:
    """The CPU-seconds of a limit from plain toys, and its six values if it was run to the end."""
    sdsearch.limits(COUNTING, precision=0.1)  # So that no compilation is timed.
    sdsearch.cls(**source, toys=8)
    few, more = (measure(lambda n=n: sdsearch.cls(**source, toys=n, jobs=1)).cpu for n in (8, 264))
    estimate = FEWEST_PLAIN_TOYS * (more - few) / 512
    if estimate > float(os.environ.get("SDSEARCH_PLAIN_SECONDS", 600)):
        return estimate, None
    started = time.process_time()
    result = sdsearch.limits(**source, jobs=1, **options)
    return time.process_time() - started, six(result).tolist()


def _in_release(source: Source) -> float | None:
    if not (release := os.environ.get("SDSEARCH_RELEASE")):
        return None
    code = "import json, sys, benchmarks.limits as b; print(b.plain(json.loads(sys.argv[1]))[0])"
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(Path(release)), str(ROOT)])}
    return float(program("python", "-c", code, json.dumps(source), env=environment).value)


def _row(name: str, source: Source) -> list[Any]:
    released = None if name in TOO_HARD_FOR_THE_RELEASE else _in_release(source)
    slow, theirs = plain(source, sampling="plain")
    runs = [measure(lambda s=s: sdsearch.limits(**source, seed=s, jobs=1)) for s in range(SEEDS)]
    seconds = statistics.mean(run.cpu for run in runs)
    toys = round(statistics.mean(run.value.toys for run in runs))
    ours, pull = np.array([six(run.value) for run in runs]), None
    if theirs:
        errors = np.hypot(np.linalg.norm(ours[:, 1], axis=0) / SEEDS, theirs[1])
        pull = float(np.nanmax(np.abs(ours[:, 0].mean(axis=0) - theirs[0]) / errors))
    ratios = [other and other / seconds for other in (released, slow)]
    return [name, seconds, toys, released, ratios[0], slow, ratios[1], pull]


def _grid() -> Iterator[list[Any]]:
    for path in present("sbottom_A_bkg"):
        for analysis in (sdsearch.limits, sdsearch.cls):
            cost = measure(lambda a=analysis, p=path: list(sdsearch.each(a, p, **SBOTTOM)))
            toys = sum(result.toys for result in cost.value)
            yield [analysis.__name__, len(cost.value), cost.wall, cost.cpu, toys]


def main() -> None:
    sdsearch.limits(COUNTING)
    header = ["Workspace", "Weighted (s)", "Toys", "0.1.0 (s)", "Ratio", "Plain (s)", "Ratio"]
    header += ["Largest difference from plain (σ)"]
    rows: list[list[Any]] = []
    each = (rows.append(row := _row(*item)) or row for item in _sources().items())
    table("CPU-seconds for a default limit on published likelihoods", header, each)
    for name, column in (("0.1.0", 4), ("plain toys", 6)):
        if rows and rows[0][column]:
            mean = statistics.geometric_mean(row[column] for row in rows)
            print(f"\nGeometric mean of the ratios to {name}: {mean:.0f}")
    others = (_row(path.stem, {"source": str(path)}) for path in [COUNTING, *present(*OTHERS)])
    table("On other models", header, others)
    table("The grid of sbottom A", ["Command", "Points", "Seconds", "CPU-seconds", "Toys"], _grid())
