"""The export directory, which holds one export and never loses a user's edit."""

import json
from contextlib import suppress
from pathlib import Path

from sdsearch import files
from sdsearch.errors import InputError

INDEX = ".exported.json"


def replace_export(directory: Path, contents: dict[str, bytes], force: bool) -> list[Path]:
    """Write these files, and delete the rest of the last export. The index tells edits apart."""
    index, present = _index(directory), {}
    for name in {*contents, *index}:
        with suppress(OSError):
            present[name] = files.sha256((directory / name).read_bytes())
    new = {name: files.sha256(content) for name, content in contents.items()}
    edited = [n for n, sha in present.items() if sha not in [*index.get(n, []), new.get(n)]]
    if edited and not force:
        raise InputError(
            f"{directory / min(edited)}: was edited after it was exported. Move it elsewhere, "
            "or pass --force to replace it."
        )
    either = {n: [known[n] for known in (present, new) if n in known] for n in {*present, *new}}
    _write_index(directory, either)
    for name, content in contents.items():
        files.write_atomic(directory / name, content)
    for name in present.keys() - contents.keys():
        (directory / name).unlink()
    _write_index(directory, {name: [sha] for name, sha in new.items()})
    return [directory / name for name in contents]


def _write_index(directory: Path, digests: dict[str, list[str]]) -> None:
    files.write_atomic(directory / INDEX, json.dumps({"format_version": 1, "files": digests}))


def _index(directory: Path) -> dict[str, list[str]]:
    """Without a readable index, every file counts as the user's."""
    try:
        listed = json.loads((directory / INDEX).read_bytes())["files"]
        inside = {path.relative_to(directory).as_posix() for path in directory.rglob("*")}
        return {name: list(digests) for name, digests in listed.items() if name in inside}
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return {}
