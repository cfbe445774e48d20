"""Clocks, inputs and tables for the benchmarks."""

import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
SHARED = Path(os.environ.get("SDSEARCH_SHARED", ROOT.parent / "shared")) / "workspaces"
PROGRAMS = Path(sys.executable).parent
COUNTING = SHARED / "counting_1000.json" if SHARED.is_dir() else ROOT / "workspaces/mass_1000.json"


@dataclass(frozen=True)
class Cost:
    cpu: float
    wall: float
    value: Any = None
    megabytes: float = 0


def _cpu() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def measure(work: Callable[[], Any], repeats: int = 1) -> Cost:
    """The median cost, child processes included."""
    costs = []
    for _ in range(repeats):
        cpu, wall = _cpu(), time.perf_counter()
        value = work()
        costs.append((_cpu() - cpu, time.perf_counter() - wall))
    return Cost(*map(statistics.median, zip(*costs, strict=True)), value)


def program(*words: object, **options: Any) -> Cost:
    """Run an installed program. The value is its output."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        started = time.perf_counter()
        line = [str(PROGRAMS / str(words[0])), *map(str, words[1:])]
        process = subprocess.Popen(line, stdout=output, stderr=errors, **options)
        _, status, usage = os.wait4(process.pid, 0)
        wall, process.returncode = time.perf_counter() - started, status
        output.seek(0)
        errors.seek(0)
        if status:
            raise RuntimeError(f"{' '.join(line)} failed:\n{errors.read()}")
        return Cost(usage.ru_utime + usage.ru_stime, wall, output.read(), usage.ru_maxrss / 1024)


def present(*names: str) -> list[Path]:
    """Those of the published workspaces that are there."""
    return [path for name in names if (path := SHARED / f"{name}.json").exists()]


def read(path: Path) -> dict[str, Any]:
    return json.loads(path.read_text())


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Markdown, a row at a time."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(_cell, row))} |", flush=True)


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{float(f'{value:.3g}'):,.10g}"
    return f"{value:,}" if isinstance(value, int) else "–" if value is None else str(value)
