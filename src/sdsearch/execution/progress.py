"""Progress on stderr: a bar on a terminal, an occasional line in a log, nothing in short runs."""

import sys
import time
from typing import Any

from sdsearch.files import printable

BAR_AFTER, LINE_EVERY = 1.0, 10.0
"""Seconds."""


class Progress:
    def __init__(self, enabled: bool) -> None:
        self._enabled = enabled
        self._started = self._printed = self._stage_started = time.monotonic()
        self._bar: Any = None
        self._label, self._unit, self._done, self._total = "", "", 0, 0

    def begin(self, label: str, total: int, unit: str = "toys") -> None:
        self._label = printable(label)
        self._unit, self._done, self._total = unit, 0, total
        self._stage_started = time.monotonic()

    def advance(self, count: int) -> None:
        self._done += count
        now = time.monotonic()
        if not self._enabled or not self._done or now - self._started < BAR_AFTER:
            return
        left = (now - self._stage_started) * (self._total - self._done) / self._done
        text = (
            f"{self._done:,} of {self._total:,} {self._unit}, {duration(left)} left in this round"
        )
        if sys.stderr.isatty():
            self._draw(text)
        elif now - self._printed > LINE_EVERY:
            self._printed = now
            print(f"{self._label}: {text}", file=sys.stderr, flush=True)

    def _draw(self, text: str) -> None:
        if self._bar is None:
            from rich import console, progress

            self._bar = progress.Progress(
                progress.TextColumn("{task.description}", markup=False),
                progress.BarColumn(),
                progress.TextColumn("{task.fields[text]}", markup=False),
                console=console.Console(stderr=True),
                transient=True,
                redirect_stdout=False,
            )
            self._bar.add_task("", text="")
            self._bar.start()
        fields = {"completed": self._done, "total": self._total, "text": text}
        self._bar.update(self._bar.task_ids[0], description=self._label, **fields)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.stop()
            self._bar = None


def duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} s"
