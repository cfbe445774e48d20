"""The models behind some results, as one archive with a README."""

import gzip
import io
import json
import os
import shlex
import tarfile
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from sdsearch import files
from sdsearch.errors import InputError
from sdsearch.formats.archives import read_file
from sdsearch.formats.workspace.marks import marks_in
from sdsearch.present import wording
from sdsearch.present.built import built
from sdsearch.results.base import InputFile, Result
from sdsearch.results.identity import identity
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


def archive(results: Sequence[Result], roles: Mapping[str, str]) -> bytes | None:
    """The input files with these roles, in their own folders. None if there are none."""
    used = {
        (source.path, source.member): (source, result)
        for result in reversed(results)
        for source in result.provenance.inputs
        if source.path and source.role in roles
    }
    if not used:
        return None
    places = {key: _unpacked_path(source) for key, (source, _) in used.items()}
    uses = Counter(places.values())
    for key, (source, _) in used.items():
        if uses[places[key]] > 1:
            places[key] = _unpacked_path(source, apart=True)
    top = os.path.commonpath([path.parent for path in places.values()])
    names = {key: path.relative_to(top).as_posix() for key, path in places.items()}
    contents, rows = {key: _content(source) for key, (source, _) in used.items()}, []
    unfitted = {key: _unfitted(*used[key], content) for key, content in contents.items()}
    commands: dict[str, str] = {}
    for key, (source, result) in sorted(used.items(), key=lambda item: names[item[0]]):
        content, what = contents[key], roles[source.role]
        if unfitted[key]:
            what += f"; do not fit {files.printable(', '.join(unfitted[key]))}"
        if source.role in ("workspace", "datacard", "patch") and (
            phrase := wording.DATA_PHRASES.get(result.provenance.observations)
        ):
            what += f"; its results are on {phrase}" if _is_cause(source, result) else ""
        rows.append(f"| `{files.printable(names[key])}` | {what} | {files.sha256(content)} |")
        inputs = [names.get((each.path, each.member)) for each in result.provenance.inputs]
        if source.role in _USAGE and None not in inputs:
            words = [shlex.quote(files.printable(str(word))) for word in inputs]
            point = shlex.quote(files.printable(identity(result).subject))
            model = result.provenance.inputs[0]
            pruned = [shlex.quote(files.printable(n)) for n in unfitted[model.path, model.member]]
            usage = (_WITH_PRUNING if pruned else _USAGE)[source.role]
            channels = " ".join(f"--channel {name}" for name in pruned)
            commands.setdefault(source.role, usage.format(*words, point=point, channels=channels))
    example = commands.get("patchset") or next(iter(commands.values()), None)
    readme = [
        "# Statistical models",
        "",
        f"These are the files from which sdsearch {__version__} computed this record's results.",
        "",
        "| File | Holds | SHA-256 |",
        "|---|---|---|",
        *rows,
        *(["", _ON_PRUNING] if any(unfitted.values()) else []),
        *(["", "For example:", "", f"    {example}"] if example else []),
    ]
    packed = {names[key]: content for key, content in contents.items()}
    return tar_gz(packed | {"README.md": "\n".join([*readme, ""]).encode()})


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


def _is_cause(source: InputFile, result: Result) -> bool:
    """Whether it is this file, and not another of the result's, that holds the pseudo-data."""
    return (source.role == "patch") == (result.provenance.observations == "patched")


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
