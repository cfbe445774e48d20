"""Gets the toys that an analysis asks for: from memory, from the store, or from the workers."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from sdsearch.errors import SdsearchError
from sdsearch.execution.jobs import Chunk, Job, Task, code_digest, split
from sdsearch.execution.progress import Progress
from sdsearch.execution.store import ToyStore
from sdsearch.execution.workers import Submit, Threads
from sdsearch.files import sha256

if TYPE_CHECKING:
    from sdsearch.execution.cluster import Cluster

MOST_RESUBMISSIONS = 5
"""Tasks that are lost this often, while no other finishes, are what kills the workers."""

T = TypeVar("T")
U = TypeVar("U")


class ShardDone(SdsearchError):
    """A batch job has stored its share of the toys. That is all it was asked for."""


class Session(AbstractContextManager["Session"]):
    """The resources of one call. None of them changes a number."""

    def __init__(
        self,
        jobs: int | None = None,
        scheduler: Any = None,
        store: str | Path | None = None,
        shard: tuple[int, int] | None = None,
        progress: bool = False,
    ) -> None:
        self.threads = Threads(jobs)
        self.workers: Threads | Cluster = self.threads
        if scheduler is not None:
            from sdsearch.execution import cluster

            self.workers = cluster.Cluster(scheduler)
        self.store = None if store is None else ToyStore(Path(store))
        self.shard = shard
        self.progress = Progress(progress)

    def map(self, function: Callable[[T], U], items: Iterable[T]) -> list[U]:
        """Local work that releases the GIL, such as sorting."""
        return list(self.threads.pool.map(function, items))

    def __exit__(self, *exception: object) -> None:
        self.progress.close()
        self.workers.close()
        self.threads.close()


@dataclass(frozen=True)
class Request:
    job: Job
    variant: float
    count: int


@dataclass
class Runner:
    """Runs jobs on one context: the model, sent to each worker once."""

    session: Session
    context: Any
    identity: str
    """Names the context."""
    label: str
    seed: int
    chunk: int
    """The largest chunk."""
    serial: bool = False
    """Whether threads of one process would only get in each other's way."""
    finest: int | None = None
    """The first chunk, if not the usual one. See `chunk_sizes`."""

    def __post_init__(self) -> None:
        self._known: dict[str, Chunk] = {}

    @cached_property
    def _submit(self) -> Submit:
        return self.session.workers.bind(self.context)

    def round_up(self, count: float) -> int:
        """A count that ends with a whole chunk, so that a longer run can reuse every toy."""
        return sum(split(int(np.ceil(count)), self.chunk, self.finest, whole=True))

    def run(self, requests: Sequence[Request]) -> list[Chunk]:
        """The values of each request, joined in the order of its chunks."""
        names: list[list[str]] = []
        missing: dict[tuple[str, str, int, int], tuple[Job, dict[float, str]]] = {}
        for request in requests:
            names.append([])
            job = request.job
            for index, count in enumerate(split(request.count, self.chunk, self.finest)):
                place = (job.stream, job.key, index, count)
                text = repr((code_digest(), self.identity, self.seed, request.variant, place))
                names[-1].append(name := sha256(text.encode())[:32])
                if not self._recall(name):
                    missing.setdefault(place, (job, {}))[1][request.variant] = name
        shard, shards = self.session.shard or (1, 1)
        self._compute(
            [
                (Task(job, tuple(variants), self.seed, index, count), list(variants.values()))
                for (stream, _, index, count), (job, variants) in missing.items()
                if (index + int(sha256(stream.encode()), 16)) % shards == shard - 1
            ]
        )
        if self.session.shard:
            raise ShardDone(f"{self.label}: stored share {shard} of {shards} of the toys.")
        return [self._join(parts) for parts in names]

    def _recall(self, name: str) -> bool:
        store = self.session.store
        if name not in self._known and store and (chunk := store.get(name)):
            self._known[name] = chunk
        return name in self._known

    def _join(self, names: list[str]) -> Chunk:
        chunks = [self._known[name] for name in names]
        values = np.concatenate([chunk.values for chunk in chunks])
        return Chunk(values, sum(chunk.retried for chunk in chunks))

    def _compute(self, tasks: list[tuple[Task, list[str]]]) -> None:
        if not tasks:
            return
        session, workers = self.session, self.session.workers
        window = 1 if self.serial and workers is session.threads else workers.window
        session.progress.begin(self.label, sum(task.count * len(names) for task, names in tasks))
        # The longest first, so that no core waits for the last one.
        tasks.sort(key=lambda item: -item[0].count * len(item[1]))
        count = -(-len(tasks) // workers.bundle(len(tasks)))
        bundles = deque(tasks[first::count] for first in range(count))
        running: dict[Future[list[Chunk]], list[tuple[Task, list[str]]]] = {}
        losses: Counter[int] = Counter()
        try:
            while bundles or running:
                while bundles and len(running) < window:
                    bundle = bundles.popleft()
                    running[self._submit([task for task, _ in bundle])] = bundle
                if not (done := wait(running, 0.5, FIRST_COMPLETED).done):
                    workers.watch()
                for future in done:
                    bundle = running.pop(future)
                    if (chunks := workers.result(future)) is None:
                        losses[id(bundle)] += 1
                        self._refuse_if_hopeless(losses[id(bundle)])
                        bundles.append(bundle)
                        continue
                    losses.clear()
                    parts = [(task, name) for task, names in bundle for name in names]
                    for (task, name), chunk in zip(parts, chunks, strict=True):
                        self._known[name] = chunk
                        if session.store:
                            session.store.put(name, chunk)
                        session.progress.advance(task.count)
        finally:
            for future in running:
                future.cancel()

    def _refuse_if_hopeless(self, losses: int) -> None:
        if losses > MOST_RESUBMISSIONS:
            raise SdsearchError(
                f"{self.label}: every Dask worker that takes these toys dies. Give the workers "
                "more memory or a longer walltime, and see their logs."
            )
