"""The models behind some results, as one archive with a README."""

import gzip
import io
import json
import os
import shlex
import tarfile
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sdsearch import files
from sdsearch.errors import InputError
from sdsearch.formats.archives import read_file
from sdsearch.formats.workspace.marks import marks_in
from sdsearch.present import wording
from sdsearch.present.built import built
from sdsearch.results.base import InputFile, Result
from sdsearch.results.identity import MODEL_ROLES, identity
from sdsearch.version import __version__

PYHF_ROLES = {
    "workspace": "A pyhf workspace",
    "patchset": "A pyhf patchset of signal points",
    "patch": "A JSON patch",
}
DATACARD_ROLES = {"datacard": "A Combine datacard", "shapes": "The histograms of a datacard"}
_USAGE = {
    "workspace": "pyhf cls {0}",
    "patchset": "pyhf patchset apply {0} {1} --name {point} | pyhf cls",
    "datacard": "sdsearch limits {0}",
}
_WITH_PRUNING = {
    "workspace": "pyhf prune {0} {channels} | pyhf cls",
    "patchset": "pyhf patchset apply {0} {1} --name {point} | pyhf prune {channels} | pyhf cls",
}
_ON_PRUNING = (
    "Validation and discovery regions are not part of the likelihood, and may share events with "
    "the other regions. pyhf fits every channel of a file, so remove them first with `pyhf prune`."
)


def tar_gz(contents: Mapping[str, bytes]) -> bytes:
    """An archive with no dates or owners in it, so that equal contents give equal bytes."""
    stream = io.BytesIO()
    with (
        gzip.GzipFile(fileobj=stream, mode="wb", compresslevel=6, mtime=0) as packed,
        tarfile.open(fileobj=packed, mode="w") as archive,
    ):
        for name, content in sorted(contents.items()):
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return stream.getvalue()


class _Member(NamedTuple):
    """One file of the archive, with the first result that was computed from it."""

    name: str
    source: InputFile
    result: Result
    content: bytes
    unfitted: list[str]


_Members = dict[tuple[str, str | None], _Member]
"""By the path and the archive member that each was read from."""


def archive(results: Sequence[Result], roles: Mapping[str, str]) -> bytes | None:
    """The input files with these roles, in their own folders. None if there are none."""
    if not (members := _members(results, roles)):
        return None
    ordered = sorted(members.values(), key=lambda member: member.name)
    runnable = sorted(ordered, key=lambda member: member.source.role != "patchset")
    example = next(filter(None, (_example(member, members) for member in runnable)), None)
    readme = [
        "# Statistical models",
        "",
        f"These are the files from which sdsearch {__version__} computed this record's results.",
        "",
        "| File | Holds | SHA-256 |",
        "|---|---|---|",
        *(_row(member, roles[member.source.role]) for member in ordered),
        *(["", _ON_PRUNING] if any(member.unfitted for member in ordered) else []),
        *(["", "For example:", "", f"    {example}"] if example else []),
    ]
    packed = {member.name: member.content for member in ordered}
    return tar_gz(packed | {"README.md": "\n".join([*readme, ""]).encode()})


def _members(results: Sequence[Result], roles: Collection[str]) -> _Members:
    used = {
        (source.path, source.member): (source, result)
        for result in reversed(results)
        for source in result.provenance.inputs
        if source.path and source.role in roles
    }
    uses = Counter(_unpacked_path(source) for source, _ in used.values())
    places = {key: _unpacked_path(s, uses[_unpacked_path(s)] > 1) for key, (s, _) in used.items()}
    top, members = os.path.commonpath([path.parent for path in places.values()] or [Path()]), {}
    for key, (source, result) in used.items():
        name, content = places[key].relative_to(top).as_posix(), _content(source)
        members[key] = _Member(name, source, result, content, _unfitted(source, result, content))
    return members


def _row(member: _Member, what: str) -> str:
    """The README's line on one file."""
    if member.unfitted:
        what += f"; do not fit {', '.join(member.unfitted)}"
    counts = member.result.provenance.observations
    holders = ["patch"] if counts == "patched" else MODEL_ROLES  # The files that hold such counts
    if counts != "observed" and member.source.role in holders:
        what += f"; its results are on {wording.DATA_PHRASES[counts]}"
    return files.printable(f"| `{member.name}` | {what} | {files.sha256(member.content)} |")


def _example(member: _Member, members: _Members) -> str | None:
    """A command that uses a file, if all the other files of its result are in the archive too."""
    keys = [(each.path, each.member) for each in member.result.provenance.inputs]
    if member.source.role not in _USAGE or not members.keys() >= set(keys):
        return None
    pruned = " ".join(f"--channel {shlex.quote(name)}" for name in members[keys[0]].unfitted)
    usage = (_WITH_PRUNING if pruned else _USAGE)[member.source.role]
    names, point = [members[key].name for key in keys], shlex.quote(identity(member.result).subject)
    return files.printable(usage.format(*map(shlex.quote, names), point=point, channels=pruned))


def _unfitted(source: InputFile, result: Result, content: bytes) -> list[str]:
    """The channels of a workspace file that the results left out of the likelihood."""
    if source.role != "workspace":
        return []
    names = {name for name, region in built(result).regions.items() if not region.is_fitted}
    with suppress(ValueError, LookupError, TypeError):
        spec = json.loads(content)
        names = names.union(*(marks.unfitted for marks in marks_in(spec)))
        return [channel["name"] for channel in spec["channels"] if channel["name"] in names]
    return []


def _unpacked_path(source: InputFile, apart: bool = False) -> Path:
    """A member of an archive lies in a folder named after it.

    `apart` is for files that would unpack to one path, such as ws.json.gz beside ws.json.
    """
    path = Path(os.path.normpath(Path(source.path).absolute()))
    name = path.name.removesuffix(".gz")
    if source.member is None and (name == path.name or not apart):
        return path.with_name(name)
    folder = f"{path.name}.unpacked" if apart else path.name.partition(".")[0] or "archive"
    inside = [part for part in Path(source.member or name).parts if part not in ("/", "..")]
    return path.with_name(folder).joinpath(*inside)


def _content(source: InputFile) -> bytes:
    read = read_file(Path(source.path, source.member or ""), source.role)
    if read.record.sha256 != source.sha256:
        raise InputError(f"{source.path}: changed during the export. Run the export again.")
    return read.content
