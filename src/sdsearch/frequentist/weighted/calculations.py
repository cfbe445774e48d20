"""Runs several adaptive calculations side by side, so that their toys keep all workers busy.

A calculation is a generator. It yields the requests that it needs next, is sent their chunks, and
returns its result.
"""

from collections.abc import Generator, Sequence
from itertools import islice
from typing import TypeVar

from sdsearch.execution.jobs import Chunk
from sdsearch.execution.runner import Request, Runner

T = TypeVar("T")
Calculation = Generator[list[Request], list[Chunk], T]


def run_together(runner: Runner, calculations: Sequence[Calculation[T]]) -> list[T]:
    results: dict[int, T] = {}
    replies: dict[int, list[Chunk] | None] = dict.fromkeys(range(len(calculations)))
    while True:
        asked = {}
        for index, reply in replies.items():
            try:
                asked[index] = calculations[index].send(reply)  # type: ignore[arg-type]
            except StopIteration as stop:
                results[index] = stop.value
        if not asked:
            return [results[index] for index in range(len(calculations))]
        chunks = iter(runner.run([request for own in asked.values() for request in own]))
        replies = {index: list(islice(chunks, len(own))) for index, own in asked.items()}
