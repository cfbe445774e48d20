"""Toy test statistics per CPU-second: `cls` at POI = 1, with as many s+b as b toys.

Each tool also runs with one toy, and that start-up is deducted.
"""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pyhf

import sdsearch
from benchmarks.harness import COUNTING, Cost, measure, present, program, read, table

TOYS = {"dilepton_3sr": (1_000_000, 20_000, 30), "1lbb_700_250": (6000, 12, 0)}
"""Per hypothesis, for sdsearch, NextStat and pyhf."""


def _rate(run: Callable[[int], Cost], toys: int, base: int = 1) -> tuple[float, float]:
    start = run(base).cpu
    return 2 * (toys - base) / (run(toys).cpu - start), start


def ours(path: Path, toys: int, jobs: int = 1) -> Cost:
    return measure(lambda: sdsearch.cls(path, toys=toys, jobs=jobs), 3)


def nextstat(path: Path, toys: int) -> Cost:
    options = ("--mu", 1, "--n-toys", toys, "--threads", 1)
    return program("nextstat", "hypotest-toys", "--input", path, *options)


def plain_pyhf(path: Path, toys: int) -> Cost:
    workspace = pyhf.Workspace(read(path))
    model = workspace.model()
    calculator = pyhf.infer.calculators.ToyCalculator(
        workspace.data(model), model, ntoys=toys, track_progress=False
    )
    return measure(lambda: calculator.distributions(1.0))


def _row(path: Path) -> list[Any]:
    counts = TOYS.get(path.stem, (2_000_000, 4000, 60))
    rate, start = _rate(lambda toys: ours(path, toys), counts[0], 64)
    peer, peer_start = _rate(lambda toys: nextstat(path, toys), counts[1])
    slow = _rate(lambda toys: plain_pyhf(path, toys), counts[2])[0] if counts[2] else None
    return [path.stem, rate, peer, rate / peer, slow, slow and rate / slow, start, peer_start]


def _cores() -> Iterator[list[float]]:
    one, two = (8e6 / ours(COUNTING, 4_000_000, jobs).wall for jobs in (1, 2))
    yield [one, two, two / one]


def main() -> None:
    sdsearch.cls(COUNTING, toys=5000)
    header = ["Workspace", "sdsearch", "NextStat", "Ratio", "pyhf", "Ratio"]
    paths = [COUNTING, *present(*TOYS)]
    header += ["Our start-up (s)", "NextStat's (s)"]
    table("Toys per CPU-second", header, map(_row, paths))
    table(f"Toys per second on {COUNTING.stem}", ["One core", "Two cores", "Ratio"], _cores())
