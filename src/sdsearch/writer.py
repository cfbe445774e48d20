"""The one writer: it replaces or deletes only what sdsearch wrote and nobody has edited since.

A file is recognised by the digest of its content. A build keeps these digests in its manifest, and
an output directory keeps a receipt for each file.
"""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from pydantic import BaseModel

from sdsearch.errors import InputError
from sdsearch.files import removing, text_digest, write_atomic
from sdsearch.spelling import some_of
from sdsearch.versioned import read_versioned

RECEIPTS = ".sdsearch"
INHERITED = "from-0.1.0"
"""Where a file of release 0.1.0, which kept no receipts, goes in place of being overwritten."""

Digests = Mapping[str, str]
"""The digests of some files, by their paths from the output directory."""


def file_digest(path: Path) -> str | None:
    """The digest of a file: None if nothing is there, and "" if it cannot be read."""
    with suppress(OSError):
        if path.is_file():
            return text_digest(path.read_bytes())
    return "" if os.path.lexists(path) else None


class Replacement:
    """New contents for some files of a directory, compared with what is there now.

    `superseded` names the files of the last run that may be left over. `was_written(name, digest)`
    says whether sdsearch wrote that content under that name.
    """

    def __init__(
        self,
        directory: Path,
        contents: Mapping[str, bytes],
        superseded: Iterable[str],
        was_written: Callable[[str, str], bool],
    ) -> None:
        self.directory, self.contents = directory, contents
        self.new = {name: text_digest(content) for name, content in contents.items()}
        found = {name: file_digest(directory / name) for name in sorted({*contents, *superseded})}
        self.ours = {
            name: digest
            for name, digest in found.items()
            if digest and (digest == self.new.get(name) or was_written(name, digest))
        }
        """The digest of each file that is there as sdsearch wrote it."""
        self.edited = [
            n for n, digest in found.items() if digest is not None and n not in self.ours
        ]
        """The other files that are there, whether they are to be replaced or are superseded."""

    def refuse(self, names: Iterable[str]) -> None:
        """Stop, before anything is written, if there are any of these edited files."""
        if listed := ", ".join(names):
            raise InputError(
                f"{self.directory}: nothing was written, because these files were edited or are "
                f"not from the last run: {listed}. Move them, choose another --output-dir, or add "
                "--force to replace them."
            )

    def apply(self) -> list[Path]:
        """Write every file, and delete the superseded ones that are unedited. Returns those."""
        for name, content in self.contents.items():
            if self.ours.get(name) != self.new[name]:
                write_atomic(self.directory / name, content)
        removed = [self.directory / name for name in self.ours if name not in self.new]
        with removing():
            for path in removed:
                path.unlink(missing_ok=True)
        return removed


class _Receipt(BaseModel):
    format_version: int = 1
    shows: dict[str, str] = {}
    """The files, such as stored results, whose content this one shows."""
    inherited: bool = False


@dataclass(frozen=True)
class Output:
    """A file to write, and the stored files that it shows."""

    content: bytes
    shows: Digests


@dataclass(frozen=True)
class Written:
    """A file as it was once written."""

    name: str
    receipt: Path
    shows: Digests
    inherited: bool
    """Release 0.1.0 wrote it."""


class OutputDirectory:
    """The results, figures, chains and exports under one root. Names are paths from that root.

    The receipt of NAME is the file .sdsearch/NAME.DIGEST.receipt. It is written before NAME, and
    the old one is deleted after. So a kill at any moment leaves a file that is still recognised,
    and runs that share the directory need no lock.
    """

    def __init__(self, root: Path) -> None:
        self.root = root
        self.kept: list[tuple[Path, Path]] = []
        """Each file of the user's that was in the way, and where the output went instead."""
        self.withdrawn: list[Path] = []
        """The outputs that were deleted because they were out of date."""

    def write(
        self,
        name: str,
        output: Output,
        *,
        force: bool = False,
        may_replace: Callable[[Path], bool] = lambda path: True,
    ) -> Path:
        """Write one file. If the user's is in the way, x.pdf goes beside it as x.new.pdf.

        `may_replace` can also protect an unedited file.
        """
        passed, spare = None, _beside(name, "new")
        for candidate in _names_beside(name):
            change, path = self._replacement({candidate: output}), self.root / candidate
            if force or not (change.edited or (change.ours and not may_replace(path))):
                break
            passed = passed or path
        self._apply(change, {candidate: output})
        if passed:
            self.kept.append((passed, path))
        elif (self.root / spare).exists() and may_replace(self.root / spare):
            self.remove([spare])  # An earlier run left it, when the user's file was in the way.
        return path

    def messages(self) -> list[str]:
        """What the user should know of the files that were kept or deleted."""
        found = []
        if self.kept:
            (theirs, ours), more = self.kept[0], len(self.kept) - 1
            found.append(
                f"{theirs} was edited or holds something else, so it was kept, and the new file "
                f"is {ours}." + f" The same goes for {more} more." * bool(more)
            )
        if gone := [path for path in self.withdrawn if not path.exists()]:
            found.append(
                f"Deleted {some_of(gone, 1)}, which showed results that no longer hold. "
                "sdsearch plot, report and export make them again."
            )
        return found

    def replace_folders(
        self, folders: Iterable[str], outputs: Mapping[str, Output], force: bool
    ) -> list[Path]:
        """Make these the only outputs in the folders, or if one was edited, change nothing."""
        old = [name for folder in folders for name, _ in self._receipts(folder)]
        change = self._replacement(outputs, old)
        if not force:
            change.refuse(name for name in change.edited if name in outputs)
        self._apply(change, outputs)
        return [self.root / name for name in outputs]

    def remove(self, names: Iterable[str]) -> list[Path]:
        """Delete those of the files that are unedited."""
        return self._apply(self._replacement({}, names), {})

    def withdraw(self, outdated: Iterable[Written]) -> None:
        """Delete these outputs, unless they have been edited or written anew since."""
        for output in outdated:
            digest = file_digest(self.root / output.name) or ""
            if self._receipt(output.name, digest) == output.receipt:
                self.withdrawn += self.remove([output.name])
            with suppress(OSError):
                output.receipt.unlink()

    def written(self, *places: str) -> list[Written]:
        """The outputs of these names, or in these folders, that have receipts."""
        receipts = [receipt for place in places for receipt in self._receipts(place)]
        read = ((name, path, _read_receipt(path)) for name, path in receipts)
        return [Written(name, path, each.shows, each.inherited) for name, path, each in read]

    def is_unedited(self, name: str) -> bool:
        return bool(self._replacement({}, [name]).ours)

    def adopt(self, name: str, digest: str, shows: Digests, *, inherited: bool) -> None:
        """Count a file of 0.1.0 as written here. If `inherited`, it may have been edited."""
        receipt = _Receipt(shows=dict(shows), inherited=inherited)
        write_atomic(self._receipt(name, digest), receipt.model_dump_json())

    def _receipt(self, name: str, digest: str) -> Path:
        return self.root / RECEIPTS / f"{name}.{digest[:16]}.receipt"

    def _receipts(self, place: str) -> Iterator[tuple[str, Path]]:
        top = self.root / RECEIPTS
        for path in sorted([*(top / place).rglob("*.receipt"), *top.glob(f"{place}.*.receipt")]):
            yield path.relative_to(top).as_posix().rsplit(".", 2)[0], path

    def _replacement(self, outputs: Mapping[str, Output], old: Iterable[str] = ()) -> Replacement:
        contents = {name: output.content for name, output in outputs.items()}
        return Replacement(self.root, contents, old, lambda n, d: self._receipt(n, d).exists())

    def _apply(self, change: Replacement, outputs: Mapping[str, Output]) -> list[Path]:
        old = {n: self._receipt(n, d) for n, d in change.ours.items() if d != change.new.get(n)}
        for name, receipt in old.items():
            if _read_receipt(receipt).inherited:
                with removing():
                    write_atomic(self.root / INHERITED / name, (self.root / name).read_bytes())
        for name, output in outputs.items():
            content = _Receipt(shows=dict(output.shows)).model_dump_json()
            write_atomic(self._receipt(name, change.new[name]), content)
        removed = change.apply()
        with removing():
            for receipt in old.values():
                receipt.unlink(missing_ok=True)
        return removed


def _read_receipt(path: Path) -> _Receipt:
    """A receipt that is damaged, or that another run has just deleted, says nothing more."""
    try:
        return read_versioned(path, _Receipt.model_validate, newest=1, remedy="")
    except InputError:
        return _Receipt()


def _beside(name: str, word: str) -> str:
    path = PurePosixPath(name)
    return str(path.with_suffix(f".{word}{path.suffix}"))


def _names_beside(name: str) -> Iterator[str]:
    yield from (name, _beside(name, "new"))
    yield from (_beside(name, f"new{number}") for number in itertools.count(2))
