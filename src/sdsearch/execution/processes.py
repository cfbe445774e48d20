"""Running work that holds the GIL in several processes."""

import gc
import os
import signal
import threading
import time
import warnings
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import BrokenExecutor
from typing import TypeVar

from sdsearch.errors import SdsearchError

T = TypeVar("T")
U = TypeVar("U")


def in_processes(
    function: Callable[[T], U], items: Iterable[T], count: int
) -> Generator[U, None, None]:
    """`map`, in order, in `count` processes. Closing the generator stops their work.

    Unlike multiprocessing, joblib does not run the user's script again in each process.
    """
    from joblib import Parallel, delayed
    from joblib.externals.loky import get_reusable_executor

    pool = Parallel(
        count,
        backend="loky",
        return_as="generator",
        batch_size=1,
        max_nbytes=None,  # Or it would hand large arrays over as read-only files.
        initializer=_follow,
        initargs=(os.getpid(),),
    )
    results = pool(delayed(function)(item) for item in items)
    try:
        for result in results:  # noqa: UP028 (`yield from` would close it before the filter is on)
            yield result
    except BrokenExecutor as error:
        raise SdsearchError(
            "A worker process died, most likely for lack of memory. Run it again with fewer --jobs."
        ) from error
    finally:
        with warnings.catch_warnings(action="ignore"):  # It warns of the tasks that it cancels.
            results.close()
        # joblib would keep the processes, and their memory, for five minutes more.
        get_reusable_executor(reuse=True).shutdown()


def _follow(parent: int) -> None:
    """Make a process leave Ctrl-C to its parent, and end when that does."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.set_threshold(100_000)  # As in the command's own process, for quicker imports.
    threading.Thread(target=watch, daemon=True).start()
