"""The directory that holds results: saving them, and finding those that are still current."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any, TypeVar, overload

from sdsearch import files
from sdsearch.errors import InputError, refuse_if
from sdsearch.results import migration
from sdsearch.results.base import InputFile, Result, each_of
from sdsearch.results.documents import document, read, result_types
from sdsearch.results.identity import BUILD_FOLDER, Identity, Series, identity
from sdsearch.results.manifest_facts import changed_fact, manifest_facts
from sdsearch.versioned import NewerFormatError
from sdsearch.writer import RECEIPTS, Output, OutputDirectory, Written, file_digest

DERIVED = ("plots", "export", "report.html")
"""The outputs that show stored results, and go out of date with them."""

R = TypeVar("R", bound=Result)


@dataclass(frozen=True)
class Stale:
    """A stored result that no longer describes its input files."""

    result: Result
    path: Path
    reason: str


@dataclass(frozen=True)
class StoredResults:
    current: list[Result]
    stale: list[Stale]
    skipped: list[str] = field(default_factory=list)
    """A sentence about each file among the results that is not used."""
    files: dict[int, tuple[Path, str]] = field(default_factory=dict, compare=False, repr=False)
    """The path and digest of each current result's file, by the `id` of the result."""


@overload
def save(result: Result, output_dir: Path | str) -> Path: ...
@overload
def save(result: Sequence[Result] | Iterator[Result], output_dir: Path | str) -> list[Path]: ...
def save(result: Any, output_dir: Path | str) -> Path | list[Path]:
    """Store a result for `sdsearch plot`, `report` and `export`, and return its path.

    Several results, as from `sdsearch.each` or `sdsearch.discovery`, give a list of paths.

    A result replaces only an earlier, unedited answer to the same question. Figures and exports
    that showed that answer, or its scan without it, are deleted unless they were edited.
    """
    refuse_if(
        isinstance(result, str | Path), "save takes the result first, and then the directory."
    )
    store = ResultStore(output_dir)
    return store.save(result) if isinstance(result, Result) else [*map(store.save, each_of(result))]


def load(output_dir: Path | str) -> StoredResults:
    """Every result in a directory, with input paths relative to the working directory."""
    return ResultStore(output_dir).load()


class ResultStore:
    """The results in an output directory."""

    def __init__(self, output_dir: Path | str) -> None:
        self.path = Path(output_dir)
        self._root = self.path.resolve()
        self._project_file = self.path / RECEIPTS / "project"
        self._extended: set[tuple[str, Series]] = set()

    @cached_property
    def project(self) -> Path:
        """The directory from which input folders are named. The first command that writes fixes
        it, so that later ones give the same names from any working directory."""
        with suppress(OSError, ValueError):
            return (self._root / self._project_file.read_text("utf-8").strip()).resolve()
        above = [part for part in Path(os.path.normpath(self.path)).parts if part == ".."]
        return Path(*above).resolve()

    @cached_property
    def outputs(self) -> OutputDirectory:
        """The writer of everything in this directory."""
        outputs = OutputDirectory(self.path)
        if not self._project_file.exists():
            if inherited := [name for name in self._names() if self._is_inherited(name)]:
                migration.adopt_outputs(outputs, inherited)
            files.write_atomic(self._project_file, _relative(self.project, self._root) + "\n")
        return outputs

    def name_of(self, path: Path | str) -> str:
        """A file as receipts name it: from this directory, even if it lies outside."""
        return _relative(Path(path).parent.resolve() / Path(path).name, self._root)

    def placed(self, result: R) -> R:
        """The result with the identity that it has in this directory."""

        def from_project(path: str) -> str | None:
            return None if (found := self.project_path(Path(path))) == path else found

        return _with_paths(result, "project_path", from_project)

    def project_path(self, path: Path) -> str:
        folder = path.parent.resolve()
        if folder == (self.project / BUILD_FOLDER).resolve():  # It may be a symbolic link.
            return f"{BUILD_FOLDER}/{path.name}"
        return _relative(folder / path.name, self.project)

    def save(self, result: Result) -> Path:
        def holds_same_question(path: Path) -> bool:
            return set(self._questions(self.name_of(path))) == {question}

        question = identity(self.placed(result))
        name = f"{result.command}/{question.stem}.json"
        content = document([_with_paths(result, "path", self.name_of)]).encode()
        is_new = not (self.path / name).exists()
        path = self.outputs.write(name, Output(content, {}), may_replace=holds_same_question)
        digest = files.text_digest(content)
        renamed = self._inherited.pop(question, [])
        self.outputs.remove(old for old in renamed if self.path / old != path)
        if is_new and (result.point or result.mass is not None):
            self._withdraw_scan(question)
        for replaced in {self.name_of(self.path / name), self.name_of(path), *renamed}:
            shown = self._shown_in.pop(replaced, [])
            self.outputs.withdraw(each for each in shown if each.shows[replaced] != digest)
            self._shown_in[replaced] = [each for each in shown if each.shows[replaced] == digest]
        return path

    def _withdraw_scan(self, question: Identity) -> None:
        """Delete the outputs that show several points of a scan to which one has been added."""
        if (scan := (question.command, question.series)) in self._extended:
            return
        self._extended.add(scan)
        points = {
            name
            for name in self._shown_in
            if name.startswith(f"{question.command}/")
            and any(other.series == question.series for other in self._questions(name))
        }
        shown = {output.receipt: output for name in points for output in self._shown_in[name]}
        self.outputs.withdraw(each for each in shown.values() if len(points & {*each.shows}) > 1)

    def _questions(self, name: str) -> list[Identity]:
        """What a file answers. The list is empty if it is gone or holds no result."""
        with suppress(InputError):
            return list(map(identity, self._read(self.path / name)))
        return []

    @cached_property
    def _inherited(self) -> dict[Identity, list[str]]:
        """The files of 0.1.0, which may have other names than today's answers, by question."""
        found = defaultdict(list)
        for written in self.outputs.written(*result_types()):
            for question in self._questions(written.name) if written.inherited else []:
                found[question].append(written.name)
        return found

    @cached_property
    def _shown_in(self) -> dict[str, list[Written]]:
        """For each result's file, the outputs that show it."""
        found = defaultdict(list)
        for output in self.outputs.written(*DERIVED):
            for name in output.shows:
                found[name].append(output)
        return found

    def load(self, commands: Iterable[str] = ()) -> StoredResults:
        """The results of the commands, or of all."""
        stored, digest, facts = StoredResults([], []), cache(_input_digest), cache(manifest_facts)
        changes_counts = cache(migration.changes_counts)
        answers: dict[Identity, list[tuple[str, Result, str | None]]] = defaultdict(list)
        digests = {}
        for name in self._names(commands):
            try:
                digests[name] = file_digest(self.path / name) or ""
                for result in self._read(self.path / name):
                    reason = _staleness(result, digest, facts)
                    labelled = result if reason else migration.labelled(result, changes_counts)
                    answers[identity(result)].append((name, labelled, reason))
            except NewerFormatError:
                raise
            except InputError as error:
                stored.skipped.append(f"Left out {error}")
        for same in answers.values():
            if same[1:]:
                same.sort(key=lambda answer: (answer[2] is not None, *self._rank(answer[0])))
            (name, result, reason), *others = same
            stored.skipped.extend(
                f"Left out {self.path / other}, which answers the same question as "
                f"{self.path / name}. Move or delete one of them."
                for other, _, _ in others
            )
            if reason:
                stored.stale.append(Stale(result, self.path / name, reason))
            else:
                stored.current.append(result)
                stored.files[id(result)] = self.path / name, digests[name]
        return stored

    def _rank(self, name: str) -> tuple[bool, bool, float]:
        """Orders several answers to one question: the last one that sdsearch wrote comes first."""
        edited = not OutputDirectory(self.path).is_unedited(name)
        return edited, self._is_inherited(name), -(self.path / name).stat().st_mtime

    def _names(self, commands: Iterable[str] = ()) -> Iterator[str]:
        limits_first = sorted(result_types(), key=lambda command: (command != "limits", command))
        for command in commands or limits_first:
            paths = sorted((self.path / command).glob("[!.]*.json"))
            yield from (f"{command}/{path.name}" for path in paths if path.is_file())

    def _read(self, path: Path) -> list[Result]:
        """The results in a file, with the paths of their inputs from the working directory."""
        moved = (_with_paths(r, "path", lambda p: _relative(self._root / p)) for r in read(path))
        return list(map(self.placed, moved))

    def _is_inherited(self, name: str) -> bool:
        with suppress(InputError):
            return any(result.provenance.from_first_release for result in read(self.path / name))
        return False


def _relative(path: Path, start: Path = Path()) -> str:
    return Path(os.path.relpath(path, start)).as_posix()


def _with_paths(result: R, field: str, convert: Callable[[str], str | None]) -> R:
    """The result with a field of each input file set to `convert` of that file's path."""
    inputs = [
        source.model_copy(update={field: convert(source.path)}) if source.path else source
        for source in result.provenance.inputs
    ]
    provenance = result.provenance.model_copy(update={"inputs": inputs})
    return result.model_copy(update={"provenance": provenance})


def _input_digest(path: Path) -> str | None:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as stream:
                return hashlib.file_digest(stream, "sha256").hexdigest()
    return None


def _staleness(
    result: Result,
    digest: Callable[[Path], str | None],
    facts: Callable[[InputFile], dict[str, str]],
) -> str | None:
    for source in result.provenance.inputs:
        if source.path and (found := digest(Path(source.path))) != source.sha256:
            return f"{source.path} {'has changed' if found else 'is missing or unreadable'}"
        if change := changed_fact(source, facts(source), result.command):
            return change
    return None
