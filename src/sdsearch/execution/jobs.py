"""Work on toys, cut into chunks whose numbers do not depend on where or when they run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from sdsearch.files import sha256
from sdsearch.version import __version__

_NUMERICAL_CODE = (
    "model",
    "kernels",
    "engines",
    "execution",
    "frequentist",
    "bayesian",
    "diagnostics",
)


@dataclass(frozen=True)
class Chunk:
    """What some toys gave, in single precision, so that stored and fresh chunks are equal."""

    values: NDArray[np.float32]
    retried: int = 0

    @classmethod
    def of(cls, values: Any, retried: int = 0) -> "Chunk":
        return cls(np.asarray(values, np.float32).ravel(), int(retried))


class Job(Protocol):
    """Draws toys and computes variants of something from them, such as q at several POI values."""

    @property
    def stream(self) -> str:
        """Names the random numbers. Jobs with one stream and one seed draw the same toys."""

    @property
    def key(self) -> str:
        """Names everything else that determines the values, apart from the context."""

    def __call__(
        self, context: Any, variants: Sequence[float], count: int, rng: np.random.Generator
    ) -> list[Chunk]: ...


@dataclass(frozen=True)
class Task:
    """One chunk of one job."""

    job: Job
    variants: tuple[float, ...]
    seed: int
    index: int
    count: int

    def run(self, context: Any) -> list[Chunk]:
        rng = generator(self.seed, self.job.stream, self.index)
        return self.job(context, self.variants, self.count, rng)


def generator(seed: int, stream: str, index: int = 0) -> np.random.Generator:
    """Independent random numbers for each seed, name and index."""
    name = int(sha256(stream.encode())[:32], 16)
    sequence = np.random.SeedSequence(seed, spawn_key=(name, index))
    return np.random.Generator(np.random.SFC64(sequence))


def array_digest(*arrays: NDArray[np.float64]) -> str:
    """Names some numbers, for a job's key."""
    return sha256(b"".join(array.tobytes() for array in arrays))[:32]


def chunk_sizes(largest: int, finest: int | None = None) -> Iterator[int]:
    """Small at first, for short runs, and doubling up to `largest`.

    With `finest`, they begin at that size and grow half as fast, so that a run can stop closer to
    the count that it needs.
    """
    size = finest or max(largest // 8, min(largest, 8))
    while True:
        yield from [size] * (4 if finest else 2)
        size = min(2 * size, largest)


def split(count: int, largest: int, finest: int | None = None, *, whole: bool = False) -> list[int]:
    """The chunks of `count` toys. With `whole`, the last one is filled up."""
    sizes = []
    for size in chunk_sizes(largest, finest):
        if count <= 0:
            break
        sizes.append(size if whole else min(size, count))
        count -= size
    return sizes


@cache
def code_digest() -> str:
    """Changes with anything installed that could change a toy."""
    package = Path(__file__).parents[1]
    paths = [path for name in _NUMERICAL_CODE for path in sorted((package / name).rglob("*.py"))]
    sources = b"".join(path.read_bytes() for path in paths)
    code = sha256(sources.replace(b"\r\n", b"\n"))[:12]
    return f"sdsearch {__version__} (code {code}) with NumPy {np.__version__}"
