"""Progress on stderr: a bar on a terminal, an occasional line in a log, nothing in short runs."""

import sys
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

from sdsearch.files import printable

BAR_AFTER, LINE_EVERY = 1.0, 10.0
"""Seconds."""

T = TypeVar("T")


@dataclass
class _Count:
    label: str
    total: int
    unit: str
    done: int = 0
    started: float = field(default_factory=lambda: time.monotonic())

    def text(self, scope: str) -> str:
        counted = f"{self.done:,} of {self.total:,} {self.unit}"
        if not self.done:
            return counted
        left = (time.monotonic() - self.started) * max(self.total - self.done, 0) / self.done
        return f"{counted}, {duration(left)} left{scope}"


class Progress:
    """Counts a scan over many items, and within the present item a round of toys or steps."""

    def __init__(self, enabled: bool) -> None:
        self._enabled = enabled
        self._started = self._printed = time.monotonic()
        self._bar: Any = None
        self._scan: _Count | None = None
        self._round: _Count | None = None

    def over(self, items: Iterable[T], label: str, total: int, unit: str) -> Iterator[T]:
        """Yield the items, and count each as done when the next is asked for."""
        self._scan = scan = _Count(printable(label), total, unit)
        try:
            for item in items:
                yield item
                scan.done, self._round = scan.done + 1, None
                if scan.done < total:
                    self._show()
        finally:
            self._scan = None
            self.close()

    def begin(self, label: str, total: int, unit: str = "toys") -> None:
        self._round = _Count(printable(label), total, unit)

    def advance(self, count: int) -> None:
        if self._round:
            self._round.done += count
            self._show()

    def _show(self) -> None:
        now = time.monotonic()
        if not self._enabled or now - self._started < BAR_AFTER:
            return
        scan = self._scan if self._scan and self._scan.total > 1 else None
        scopes = ((scan, ""), (self._round, " in this round"))
        if not (counts := [(count, scope) for count, scope in scopes if count]):
            return
        text = "; ".join(f"{count.label}: {count.text(scope)}" for count, scope in counts)
        if sys.stderr.isatty():
            self._draw(counts[0][0], text)
        elif now - self._printed > LINE_EVERY:
            self._printed = now
            print(text, file=sys.stderr, flush=True)

    def _draw(self, count: _Count, text: str) -> None:
        if self._bar is None:
            from rich import console, progress

            self._bar = progress.Progress(
                progress.BarColumn(bar_width=20),
                progress.TextColumn("{task.description}", markup=False),
                console=console.Console(stderr=True),
                transient=True,
                redirect_stdout=False,
            )
            self._bar.add_task("")
            self._bar.start()
        task = self._bar.task_ids[0]
        self._bar.update(task, description=text, completed=count.done, total=count.total)

    def close(self) -> None:
        """Take the bar away, so that something else can be printed."""
        if self._bar is not None:
            self._bar.stop()
            self._bar = None


def duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} s"
