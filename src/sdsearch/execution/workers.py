"""Where tasks run: threads of this process, or a Dask cluster."""

import logging
import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from sdsearch.errors import SdsearchError, import_extra
from sdsearch.execution.jobs import Chunk, Task, code_digest

log = logging.getLogger(__name__)

Submit = Callable[[list[Task]], "Future[list[Chunk]]"]
CONNECT_SECONDS = 10
MOST_BUNDLED = 32


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _run(tasks: list[Task], context: Any) -> list[Chunk]:
    return [chunk for task in tasks for chunk in task.run(context)]


class Threads:
    """The kernels release the GIL, so threads use every core and share the model."""

    def __init__(self, jobs: int) -> None:
        self.pool = ThreadPoolExecutor(jobs, "sdsearch")
        self.window = 2 * jobs
        """How many tasks to keep submitted."""

    def bind(self, context: Any) -> Submit:
        return lambda tasks: self.pool.submit(_run, tasks, context)

    def bundle(self, tasks: int) -> int:
        """How many of so many tasks to submit as one."""
        return 1

    def result(self, future: "Future[list[Chunk]]") -> list[Chunk]:
        return future.result()

    def close(self) -> None:
        self.pool.shutdown(wait=False, cancel_futures=True)


class Cluster:
    """Dask runs a lost worker's tasks again elsewhere, and they give the same numbers."""

    def __init__(self, scheduler: Any) -> None:
        distributed = import_extra("distributed", "dask", "Running on a cluster")
        self._owned = isinstance(scheduler, str)
        try:
            self._client = (
                distributed.Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
                if self._owned
                else scheduler
            )
        except (OSError, ValueError, TypeError) as error:
            raise SdsearchError(
                f"Cannot reach the Dask scheduler at {scheduler}: {error}. Check the address, "
                "which looks like tcp://host:8786, and that the scheduler is running."
            ) from error
        self._executor = self._client.get_executor(pure=False)
        threads = self._threads()
        self.window = max(1024, 4 * threads)
        if not threads:
            log.warning("The Dask scheduler has no workers yet. Waiting for some to join.")

    def bind(self, context: Any) -> Submit:
        # As a task, and not scattered, so that Dask can make it again if its worker dies.
        shared = self._client.submit(_Box(context), pure=False)
        return lambda tasks: self._executor.submit(_Remote(tasks, code_digest()), shared)

    def bundle(self, tasks: int) -> int:
        """Each submission costs the scheduler milliseconds, so make only a few per thread."""
        return max(1, min(MOST_BUNDLED, tasks // (4 * max(self._threads(), 1))))

    def _threads(self) -> int:
        return sum(self._client.nthreads().values())

    def result(self, future: "Future[list[Chunk]]") -> list[Chunk]:
        try:
            return future.result()
        except SdsearchError:
            raise
        except Exception as error:
            raise SdsearchError(
                f"A task failed on the Dask cluster ({type(error).__name__}: {error}). Check that "
                f"the scheduler and every worker run {code_digest()}, and run the command again."
            ) from error

    def close(self) -> None:
        self._executor.shutdown(wait=False)
        if self._owned:
            self._client.close()


class _Box:
    """Opaque to Dask, which would otherwise search the model's dicts and lists for tasks."""

    def __init__(self, content: Any) -> None:
        self._content = content

    def __call__(self) -> Any:
        return self._content


class _Remote:
    def __init__(self, tasks: list[Task], code: str) -> None:
        self._tasks, self._code = tasks, code

    def __call__(self, context: Any) -> list[Chunk]:
        if code_digest() != self._code:
            raise SdsearchError(
                f"A Dask worker runs {code_digest()}, but this process runs {self._code}, so "
                "their toys could differ. Install the same versions on all of them."
            )
        return _run(self._tasks, context)
