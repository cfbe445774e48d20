"""Results as JSON documents, and the directory that holds them."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from sdsearch import files
from sdsearch.errors import InputError
from sdsearch.results.base import Result
from sdsearch.results.bayes import BayesResult
from sdsearch.results.diagnostics import CoverageResult, FitResult
from sdsearch.results.frequentist import (
    CLsResult,
    GlobalP0Result,
    IntervalResult,
    LimitResult,
    P0Result,
)
from sdsearch.settings import Settings

SCHEMA_VERSION = 1
MAX_BYTES = 256 * 2**20
TYPES: dict[str, type[Result]] = {
    kind.model_fields["command"].default: kind
    for kind in (
        LimitResult,
        BayesResult,
        CLsResult,
        P0Result,
        GlobalP0Result,
        IntervalResult,
        CoverageResult,
        FitResult,
    )
}
"""By command, which is also the name of the directory that holds them."""

R = TypeVar("R", bound=Result)


class NewerFormatError(InputError):
    """A later release wrote the file."""


@dataclass(frozen=True)
class Stale:
    """A stored result that no longer describes its input files."""

    result: Result
    path: Path
    reason: str


@dataclass(frozen=True)
class Stored:
    current: list[Result]
    stale: list[Stale]


def document(results: Iterable[Result]) -> str:
    """Strict JSON, indented, with each list of numbers on one line."""
    entries = [result.model_dump(mode="json") for result in results]
    return _layout({"schema_version": SCHEMA_VERSION, "results": entries}, "") + "\n"


def _layout(value: Any, indent: str) -> str:
    inner = indent + "  "
    if isinstance(value, dict) and value:
        lines = (f"{inner}{json.dumps(k)}: {_layout(v, inner)}" for k, v in value.items())
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    if isinstance(value, list) and value and isinstance(value[0], dict | list):
        return "[\n" + ",\n".join(inner + _layout(v, inner) for v in value) + f"\n{indent}]"
    return json.dumps(value, allow_nan=False)


def variant(result: Result) -> tuple[str, ...]:
    """A tag for each choice that is not the default and changes what the numbers mean."""
    settings, default = result.provenance.settings, Settings()
    tags = {
        settings.calctype: settings.calctype != default.calctype,
        settings.engine: settings.engine != default.engine,
        "asimov": settings.asimov,
        "+".join(["control", *sorted(settings.control_regions)]): bool(settings.control_regions),
        f"inject{settings.inject:.12g}": settings.inject != default.inject,
        f"cl{100 * settings.cl:.12g}": settings.cl != default.cl,
    }
    if isinstance(result, BayesResult):
        tags[result.prior] = result.prior != "flat"
        tags[f"min{result.prior_min:.12g}"] = result.prior_min > 0
    if isinstance(result, CLsResult):
        tags[f"poi{result.test_poi:.12g}"] = result.test_poi != 1
    return tuple(tag for tag, applies in tags.items() if applies)


def stem(result: Result) -> str:
    """The start of the name of any file about this result."""
    return files.safe_name(".".join([result.name, *variant(result)]))


def save(result: Result, output_dir: Path) -> Path:
    """Store a result. It replaces only an earlier answer to the same question, or a stale one."""
    root = Path(output_dir).resolve()
    stored = _with_paths(result, lambda p: os.path.relpath(p.parent.resolve() / p.name, root))
    path = Path(output_dir) / result.command / f"{stem(result)}.json"
    apart = path.with_suffix(f".{files.sha256(_question(stored).encode())[:8]}.json")
    if apart.exists() or _taken(path, _question(stored), root):
        path = apart
    files.write_atomic(path, document([stored]))
    return path


def _question(result: Result) -> str:
    paths = [source.path for source in result.provenance.inputs]
    origin = paths or result.provenance.workspace_digest
    return ascii((result.name, variant(result), result.poi, result.provenance.measurement, origin))


def _taken(path: Path, question: str, root: Path) -> bool:
    """Whether the file holds a current result of another workspace, measurement or POI."""
    try:
        held = read(path)
    except NewerFormatError:
        raise
    except InputError:
        return False
    return any(
        _question(other) != question and not _staleness(_located(other, root), _digest)
        for other in held
    )


def _with_paths(result: R, change: Callable[[Path], str]) -> R:
    inputs = [
        source.model_copy(update={"path": Path(change(Path(source.path))).as_posix()})
        for source in result.provenance.inputs
    ]
    provenance = result.provenance.model_copy(update={"inputs": inputs})
    return result.model_copy(update={"provenance": provenance})


def _located(result: R, root: Path) -> R:
    return _with_paths(result, lambda path: os.path.relpath(root / path))


def read(path: Path) -> list[Result]:
    """The results in one document, unchecked against their inputs."""
    text = files.decode(files.read_bytes(path, MAX_BYTES), str(path))
    try:
        content = json.loads(text)
        if content["schema_version"] > SCHEMA_VERSION:
            raise NewerFormatError(
                f"{path}: has schema_version {content['schema_version']}, and this release reads "
                f"up to {SCHEMA_VERSION}. Upgrade sdsearch, or use another --output-dir."
            )
        return [TYPES[entry["command"]].model_validate(entry) for entry in content["results"]]
    except json.JSONDecodeError as error:
        problem = f"line {error.lineno}, column {error.colno}: {error.msg}"
    except ValidationError as error:
        first = error.errors()[0]
        problem = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    except (KeyError, TypeError, ValueError, RecursionError):
        problem = "not a results document"
    raise InputError(
        f"{path}: damaged ({problem}). Delete it, and run the command that made it again."
    )


def load(output_dir: Path | str) -> Stored:
    """Every result in a directory, with input paths relative to the working directory."""
    root, digest = Path(output_dir).resolve(), cache(_digest)
    stored = Stored([], [])
    for command in TYPES:
        for path in sorted((Path(output_dir) / command).glob("[!.]*.json")):
            for entry in read(path):
                result = _located(entry, root)
                if reason := _staleness(result, digest):
                    stored.stale.append(Stale(result, path, reason))
                else:
                    stored.current.append(result)
    return stored


def _digest(path: Path) -> str | None:
    try:
        if not path.is_file():
            return None
        with path.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    except OSError:
        return None


def _staleness(result: Result, digest: Callable[[Path], str | None]) -> str | None:
    for source in result.provenance.inputs:
        found = digest(Path(source.path))
        if found != source.sha256:
            return f"{source.path} {'has changed' if found else 'is missing or unreadable'}"
    return None
