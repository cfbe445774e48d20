"""Running tasks on a Dask cluster, whose workers and scheduler may go at any time."""

import asyncio
import logging
import os
import time
from collections.abc import Coroutine, Iterator
from concurrent.futures import CancelledError, Future, wait
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, TypeVar

from sdsearch.errors import SdsearchError, UsageError, import_extra
from sdsearch.execution.jobs import Chunk, Task, code_digest
from sdsearch.execution.progress import duration
from sdsearch.execution.workers import Submit, run_tasks

log = logging.getLogger(__name__)

T = TypeVar("T")

CONNECT_SECONDS = 10
REMIND_SECONDS = 60
WAIT_VARIABLE, WAIT_MINUTES = "SDSEARCH_WORKER_WAIT", 10.0
"""How long a run waits while there is no worker, and the environment variable that changes it."""
MOST_BUNDLED = 32
RESUME = "Finished toys are kept in the store, if there is one, so the same command resumes."


class Cluster:
    """Dask's workers. The tasks of one that is lost run again elsewhere, with the same numbers."""

    def __init__(self, scheduler: Any) -> None:
        self._dask = import_extra("distributed", "dask", "Running on a cluster")
        self._closing = ExitStack()
        self._patience = 60 * _wait_minutes()
        self._empty_since: float | None = None
        self._reminded = 0.0
        if isinstance(scheduler, self._dask.Client):
            self._client, self._address = scheduler, getattr(scheduler.scheduler, "address", "")
        elif isinstance(scheduler, str) or hasattr(scheduler, "scheduler_address"):
            self._address = getattr(scheduler, "scheduler_address", scheduler)
            self._client = self._connect(scheduler)
        else:
            raise UsageError(
                "--scheduler must be an address, a Dask cluster or a distributed.Client. It is a "
                f"{type(scheduler).__name__}."
            )
        self.window = max(1024, 4 * self._threads())

    def _connect(self, scheduler: Any) -> Any:
        try:
            client = self._dask.Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise SdsearchError(
                f"Cannot reach the Dask scheduler at {self._address}: {error}. Check the address, "
                "which looks like tcp://host:8786, and that the scheduler is running."
            ) from error
        # A client that loses its scheduler logs tracebacks, and we report the loss ourselves.
        for name in ("distributed.client", "distributed.batched"):
            logger = logging.getLogger(name)
            logger.addFilter(_drop_tracebacks)
            self._closing.callback(logger.removeFilter, _drop_tracebacks)
        self._closing.callback(self._disconnect)
        return client

    def _disconnect(self) -> None:
        with suppress(OSError, CancelledError):
            self._client.close(timeout=CONNECT_SECONDS)

    @contextmanager
    def _connected(self) -> Iterator[None]:
        """Whatever Dask raises once the scheduler has gone, that loss is the error."""
        try:
            self._require_scheduler()
            yield
        except SdsearchError:
            raise
        except Exception as error:
            self._require_scheduler(lost=isinstance(error, OSError))
            raise

    def _require_scheduler(self, lost: bool = False) -> None:
        if lost or self._client.status != "running":
            raise SdsearchError(
                f"Lost the connection to the Dask scheduler at {self._address}. Start it again. "
                f"{RESUME}"
            )

    def bind(self, context: Any) -> Submit:
        shared = None

        async def outcome(future: Any) -> list[Chunk]:
            fetching = asyncio.ensure_future(self._client.gather(future, asynchronous=True))
            try:
                return await asyncio.shield(fetching)
            except asyncio.CancelledError:
                # Interrupting `gather` would log a traceback. Cancelling its task ends it quietly.
                await self._client.cancel(future, asynchronous=True)
                raise

        def submit(tasks: list[Task]) -> "Future[list[Chunk]]":
            nonlocal shared
            with self._connected():
                # As a task, and not scattered, so that Dask can make it again if its worker dies.
                if shared is None or shared.status in ("error", "cancelled"):
                    shared = self._client.submit(_Box(context), pure=False)
                future = self._client.submit(_Remote(tasks, code_digest()), shared, pure=False)
                # Dask's own executor never answers if a task fails while it is being fetched.
                return self._start(outcome(future))

        return submit

    def bundle(self, tasks: int) -> int:
        """Each submission costs the scheduler milliseconds, so make only a few per thread."""
        return max(1, min(MOST_BUNDLED, tasks // (4 * max(self._threads(), 1))))

    def _threads(self) -> int:
        """The workers' threads. `Client.nthreads` would hang if the scheduler had gone."""
        with self._connected():
            answer = self._start(self._client.scheduler.ncores())
            try:
                while not wait([answer], 0.2).done:
                    self._require_scheduler()
                return sum(answer.result().values())
            finally:
                answer.cancel()

    def _start(self, coroutine: Coroutine[Any, Any, T]) -> "Future[T]":
        return asyncio.run_coroutine_threadsafe(coroutine, self._client.loop.asyncio_loop)

    def watch(self) -> None:
        """Say so while there are no workers, and in the end give up, unless more are coming."""
        now = time.monotonic()
        if self._threads():
            self._empty_since = None
            return
        adaptive = getattr(
            getattr(self._client.cluster, "_adaptive", None), "periodic_callback", None
        )
        if self._empty_since is None:
            self._empty_since, self._reminded = now, now - REMIND_SECONDS
        waited = now - self._empty_since
        if waited >= self._patience and not adaptive:
            raise SdsearchError(
                f"The Dask scheduler at {self._address} has had no workers for {duration(waited)}. "
                "Start some, or with dask-jobqueue use cluster.adapt, which replaces the jobs that "
                f"end. {RESUME} To wait longer, set {WAIT_VARIABLE} to a number of minutes."
            )
        if now - self._reminded >= REMIND_SECONDS:
            self._reminded = now
            left = "" if adaptive else f" up to {duration(self._patience - waited)}"
            log.warning("The Dask scheduler has no workers. Waiting%s for some to join.", left)

    def result(self, future: "Future[list[Chunk]]") -> list[Chunk] | None:
        """None if Dask gave the tasks up, as it does when four workers die while holding them."""
        try:
            return future.result()
        except SdsearchError:
            raise
        except (self._dask.KilledWorker, CancelledError):
            self._threads()
            return None
        except Exception as error:
            self._threads()
            raise SdsearchError(
                f"A task failed on the Dask cluster ({type(error).__name__}: {error}). Check that "
                f"the scheduler and every worker run {code_digest()}, and run the command again."
            ) from error

    def close(self) -> None:
        self._closing.close()


def _wait_minutes() -> float:
    text = os.environ.get(WAIT_VARIABLE) or WAIT_MINUTES
    with suppress(ValueError):
        if (minutes := float(text)) >= 0:
            return minutes
    raise UsageError(f"{WAIT_VARIABLE} must be a number of minutes. It is {text!r}.")


def _drop_tracebacks(record: logging.LogRecord) -> bool:
    return not record.exc_info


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
        return run_tasks(self._tasks, context)
