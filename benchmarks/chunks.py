"""What storing a chunk costs, and what sending one through Dask does."""

import tempfile
import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from distributed import Client, LocalCluster

import sdsearch
from benchmarks.harness import COUNTING, measure, table
from sdsearch.execution import cluster as execution_cluster
from sdsearch.execution.jobs import Chunk
from sdsearch.execution.runner import Request, Runner, Session

CHUNKS = 2000


class Idle:
    """As many bytes as the largest chunk, for no work."""

    stream = key = "idle"

    def __call__(
        self, context: Any, variants: Sequence[float], count: int, rng: Any
    ) -> list[Chunk]:
        return [Chunk.of(np.zeros(context))]


def _store() -> Iterator[list[Any]]:
    def stored() -> None:
        with tempfile.TemporaryDirectory() as folder:
            costs["with"].append(measure(lambda: sdsearch.limits(COUNTING, store=folder)).cpu)
            costs["again"].append(measure(lambda: sdsearch.limits(COUNTING, store=folder)).cpu)

    costs: dict[str, list[float]] = {"without": [], "with": [], "again": []}
    for _ in range(25):
        costs["without"].append(measure(lambda: sdsearch.limits(COUNTING)).cpu)
        stored()
    without, with_store, again = (float(np.median(values)) for values in costs.values())
    yield [without, with_store, f"{with_store / without - 1:.1%}", again]


def _cluster() -> Iterator[list[Any]]:
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster) as client:
        for values, bundled in ((8, 1), (512, 1), (32768, 1), (512, 32), (32768, 32)):
            execution_cluster.MOST_BUNDLED = bundled
            with Session(scheduler=client) as session:
                runner, cpu = Runner(session, values, "", "", 0, 8), time.process_time()
                cost = measure(lambda runner=runner: runner.run([Request(Idle(), 0.0, 8 * CHUNKS)]))
            if values > 8:  # The first round only warms the workers up.
                central = time.process_time() - cpu
                yield [values, bundled, 1e3 * cost.wall / CHUNKS, 1e3 * central / CHUNKS]


def main() -> None:
    header = ["No store", "Storing", "Overhead", "From the store"]
    table(f"Limits on {COUNTING.stem} (CPU-seconds)", header, _store())
    header = [
        "Toys in a chunk",
        "Chunks in a task",
        "Elapsed (ms)",
        "CPU of client and scheduler (ms)",
    ]
    table("Dask's overhead per chunk", header, _cluster())
