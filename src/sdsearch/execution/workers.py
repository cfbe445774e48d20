"""Running tasks in threads of this process, and how many of them there may be."""

import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from typing import Any

from sdsearch.execution.jobs import Chunk, Task

Submit = Callable[[list[Task]], "Future[list[Chunk]]"]

SLOT_VARIABLES = ("SLURM_CPUS_PER_TASK", "NSLOTS", "NCPUS", "PBS_NUM_PPN", "LSB_DJOB_NUMPROC")
"""Where Slurm, Grid Engine, PBS, Torque and LSF state the cores of a job."""


def available_cores() -> int:
    """The cores that CPU affinity, a cgroup's quota and a batch job's slots all allow."""
    from joblib import cpu_count

    in_htcondor = "_CONDOR_SCRATCH_DIR" in os.environ
    names = [*SLOT_VARIABLES, *["OMP_NUM_THREADS"] * in_htcondor]
    slots = [int(text) for name in names if (text := os.environ.get(name, "")).isdecimal()]
    return min([cpu_count(), *filter(None, slots)])


def run_tasks(tasks: list[Task], context: Any) -> list[Chunk]:
    return [chunk for task in tasks for chunk in task.run(context)]


class Threads:
    """The kernels release the GIL, so threads use every core and share the model."""

    def __init__(self, jobs: int | None) -> None:
        self._jobs = jobs

    @cached_property
    def jobs(self) -> int:
        return self._jobs or available_cores()

    @cached_property
    def pool(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(self.jobs, "sdsearch")

    @property
    def window(self) -> int:
        """How many tasks to keep submitted."""
        return 2 * self.jobs

    def bind(self, context: Any) -> Submit:
        return lambda tasks: self.pool.submit(run_tasks, tasks, context)

    def bundle(self, tasks: int) -> int:
        """How many of so many tasks to submit as one."""
        return 1

    def watch(self) -> None:
        """Called while no task finishes. Threads cannot be lost, so there is nothing to check."""

    def result(self, future: "Future[list[Chunk]]") -> list[Chunk] | None:
        """None would mean that the tasks were lost, and have to be submitted again."""
        return future.result()

    def close(self) -> None:
        if "pool" in vars(self):
            self.pool.shutdown(wait=False, cancel_futures=True)
