"""Bayesian limits: their cost beside an earlier release, their pulls, and the band's errors.

python -m benchmarks.bayes speed [SOURCE_OF_THE_RELEASE [PRECISION]]
python -m benchmarks.bayes example [SOURCE_OF_THE_RELEASE]
python -m benchmarks.bayes pulls [MODELS [FAMILY...]]
python -m benchmarks.bayes band [SEEDS [MODEL...]]
"""

import json
import os
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import sdsearch
from benchmarks.harness import COUNTING, ROOT, SHARED, Cost, measure, program, table
from tests import posteriors

PUBLISHED = {
    "sbottom": [
        SHARED / "sbottom_A_bkg.json",
        *("--patchset", SHARED / "sbottom_A.patchset.json"),
        *("--point", "sbottom_1500_205_60", "--poi", "mu_Sig"),
    ],
    "1lbb": [SHARED / "1lbb_700_250.json"],
    "ttbar_ljets": [SHARED / "ttbar_ljets.json"],
}
RELEASE = os.environ.get("SDSEARCH_RELEASE", "")
FAMILIES = {f.__name__: f for f in (*posteriors.FAMILIES, posteriors.ring, posteriors.funnel)}
BAND_MODELS = {
    "counting": COUNTING,
    "two-modes": posteriors.modes(np.random.default_rng(3), sources=1).spec,
    "bounded": posteriors.bounded(np.random.default_rng(1)).spec,
}


def _command(source: Path, *words: object) -> Cost:
    """`sdsearch bayes` on one core, from the package in the folder `source`."""
    with tempfile.TemporaryDirectory() as folder:
        options = ["--json", "--jobs", 1, "--no-plots", "--no-store", "--output-dir", folder]
        environment = os.environ | {"PYTHONPATH": str(source)}
        return program("python", "-m", "sdsearch", "bayes", *words, *options, env=environment)


def _cells(cost: Cost) -> list[object]:
    (result,) = json.loads(cost.value)["results"]
    return [f"{result['observed']:.4g} ± {result['observed_error']:.2g}", cost.cpu]


def speed(release: str = RELEASE, precision: float = 0.01) -> None:
    """`release` is the src folder of the release to compare with."""
    sources = [ROOT / "src", *([Path(release)] if release else [])]
    for source in sources:  # So that no compilation is timed.
        _command(source, COUNTING, "--toys", 0, "--precision", 0.1)

    def row(name: str) -> list[object]:
        words = [*PUBLISHED[name], "--toys", 0, "--precision", precision, "--max-minutes", 600]
        costs = [_command(source, *words) for source in sources]
        cells = [cell for cost in costs for cell in _cells(cost)]
        return [name, *cells, *([costs[1].cpu / costs[0].cpu] if release else [])]

    header = ["Workspace", "Limit", "CPU-seconds"]
    header += ["Release: limit", "CPU-seconds", "Ratio"] if release else []
    table("The observed Bayesian limit", header, map(row, PUBLISHED if SHARED.is_dir() else []))


def example(release: str = RELEASE) -> None:
    """The plain command on the example's masses, with its bands and figures."""

    def row(source: Path) -> list[object]:
        with tempfile.TemporaryDirectory() as folder:
            place = {"cwd": folder, "env": os.environ | {"PYTHONPATH": str(source)}}
            run = partial(program, "python", "-m", "sdsearch", **place)
            run("build-workspaces")
            run("bayes", "--mass", 1000, "--output-dir", "first")  # So no compilation is timed.
            return [source, run("bayes", "--jobs", 1).cpu]

    sources = [ROOT / "src", *([Path(release)] if release else [])]
    table("`sdsearch bayes` on the example", ["Source", "CPU-seconds"], map(row, sources))


def pulls(models: int = 50, *families: str) -> None:
    def row(family: str) -> list[object]:
        found, errors = [], []
        for seed in range(int(models)):
            case = FAMILIES[family](np.random.default_rng(seed))
            result = sdsearch.bayes(case.spec, toys=0, seed=seed, jobs=1)
            found.append((result.observed - case.limit()) / result.observed_error)
            errors.append(100 * result.observed_error / result.observed)
        summary = np.mean(found), np.std(found), np.abs(found).max(), np.mean(errors)
        return [family, *map(float, summary)]

    table(
        f"Pulls of the Bayesian limit against quadrature, on {models} random models each",
        ["Family", "Mean", "Width", "Largest", "Mean error (%)"],
        map(row, families or FAMILIES),
    )


def band(seeds: int = 60, *models: str) -> None:
    for name in models or BAND_MODELS:
        _band(name, int(seeds))


def _band(name: str, seeds: int) -> None:
    run = partial(sdsearch.bayes, sdsearch.load(BAND_MODELS[name]), jobs=1)
    runs = measure(lambda: [run(seed=seed) for seed in range(seeds)])
    every = measure(lambda: run(toys=500 * seeds, seed=seeds))
    bands = np.array([result.expected for result in runs.value])
    errors = np.array([result.expected_error for result in runs.value])
    toys = np.mean([result.toys for result in runs.value])
    rows = {
        f"Every one of {every.value.toys:,} toys ({every.cpu:.2g} s)": every.value.expected,
        "Its error": every.value.expected_error,
        f"Two phases, mean of {seeds} seeds ({toys:.0f} toys, {runs.cpu / seeds:.2g} s each)": (
            bands.mean(axis=0)
        ),
        "Scatter over quoted error": bands.std(axis=0, ddof=1) / np.sqrt((errors**2).mean(axis=0)),
    }
    table(
        f"The Bayesian band of the model {name}",
        ["", "-2σ", "-1σ", "Median", "+1σ", "+2σ"],
        ([label, *(f"{value:.3f}" for value in values)] for label, values in rows.items()),
    )


def main() -> None:
    speed()
    example()
    pulls()
    band()


if __name__ == "__main__":
    {"speed": speed, "example": example, "pulls": pulls, "band": band}[sys.argv[1]](*sys.argv[2:])
