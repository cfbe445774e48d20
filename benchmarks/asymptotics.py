"""CPU-seconds for the six asymptotic limits, from the file."""

from pathlib import Path
from typing import Any

import numpy as np
import pyhf

import sdsearch
from benchmarks.harness import COUNTING, measure, present, program, read, table


def with_jax(path: Path, stop: float) -> Any:
    workspace = pyhf.Workspace(read(path))
    model = workspace.model()
    grid = np.linspace(0, stop, 21)[1:]
    return pyhf.infer.intervals.upper_limits.upper_limit(workspace.data(model), model, grid)[0]


def _row(path: Path) -> list[Any]:
    ours = measure(lambda: sdsearch.limits(path, calctype="asymptotics"), 5)
    # Both peers need a grid (pyhf's root finder fails on JAX). They get a good range for free.
    stop = 1.2 * max(ours.value.expected)
    grid = ("--scan-start", 0, "--scan-stop", stop, "--scan-points", 21)
    peer = program("nextstat", "upper-limit", "--input", path, "--expected", *grid, "--threads", 1)
    pyhf.set_backend("jax")
    jax = measure(lambda: with_jax(path, stop))
    pyhf.set_backend("numpy")
    ratio = min(peer.cpu, jax.cpu) / ours.cpu
    return [path.stem, ours.cpu, jax.cpu, peer.cpu, ratio, ours.value.observed, float(jax.value)]


def main() -> None:
    header = ["Workspace", "sdsearch", "pyhf with JAX", "NextStat", "Ratio to the faster"]
    rows = map(_row, [COUNTING, *present("1lbb_700_250")])
    table("Asymptotic limits (CPU-seconds)", [*header, "Our limit", "pyhf's"], rows)
