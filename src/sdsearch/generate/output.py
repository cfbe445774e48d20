"""Replacing the files of a build without ever losing an edit."""

import json
import re
from pathlib import Path
from typing import Any

from sdsearch.errors import InputError
from sdsearch.files import read_text, removing, sha256, write_atomic
from sdsearch.manifest import MANIFEST_FILE, Manifest, read_manifest
from sdsearch.templates import TEMPLATES_FILE
from sdsearch.versioned import to_json
from sdsearch.writer import Replacement

BACKGROUND_FILE, PATCHSET_FILE = "background.json", "patchset.json"
_PATTERNS = ("mass_*.json", "workspace.json")


def replace_files(
    directory: Path, files: dict[str, bytes], manifest: Manifest, force: bool
) -> tuple[list[Path], list[str]]:
    """Write a build and retire what it supersedes. Returns the removed files, and notes."""
    known = _known_digests(directory, force)
    found = {path.name for pattern in _PATTERNS for path in directory.glob(pattern)}
    change = Replacement(directory, files, found | known.keys(), lambda n, d: d in known.get(n, ()))
    # A file such as mass_1000_old.json is no mass point, and is the user's alone.
    edited = [name for name in change.edited if name in files or _is_point(name)]
    if not force:
        manifest_is_edited = known and _manifest_is_edited(directory / MANIFEST_FILE)
        change.refuse(edited + [MANIFEST_FILE] * bool(manifest_is_edited))
    # Until the last write, the manifest vouches for both the old and the new content.
    unfinished = {name: [digest] for name, digest in change.ours.items()}
    for name, digest in change.new.items():
        unfinished.setdefault(name, []).append(digest)
    _write_manifest(directory, manifest.model_copy(update={"unfinished": unfinished}))
    removed = change.apply()
    with removing():
        notes = [_set_aside(directory / name) for name in edited if name not in files]
    _write_manifest(directory, manifest)
    return removed, notes


def _is_point(name: str) -> bool:
    """Whether a build could give this name to a workspace or patchset."""
    return name in ("workspace.json", BACKGROUND_FILE, PATCHSET_FILE) or bool(
        re.fullmatch(r"mass_[-+\d.e]+\.json", name)
    )


def _known_digests(directory: Path, force: bool) -> dict[str, list[str]]:
    try:
        old = read_manifest(directory, allow_unfinished=True)
    except InputError:
        if not force:
            raise
        old = None
    if old is None:
        return {}
    known = {name: [entry.digest] for name, entry in old.workspaces.items()}
    known |= {old.grid.patchset: [old.grid.digest]} if old.grid else {}
    known |= {TEMPLATES_FILE: [old.templates_digest or ""]} | old.unfinished
    # A name that no build writes, such as ../data.json, must never be deleted.
    return {name: known[name] for name in known if name == TEMPLATES_FILE or _is_point(name)}


def _set_aside(path: Path) -> str:
    """An edited file of a dropped mass has no replacement, so even --force keeps its content."""
    target = path.with_name(f"{path.name}.bak")
    while target.exists():
        target = target.with_name(f"{target.name}.bak")
    path.rename(target)
    return f"{path.name} is no file of this config, and was renamed to {target.name}."


def _write_manifest(directory: Path, manifest: Manifest) -> None:
    content = manifest.model_dump(exclude={"unfinished"} if not manifest.unfinished else None)
    write_atomic(directory / MANIFEST_FILE, to_json(content | {"digest": _seal(content)}))


def _seal(content: dict[str, Any]) -> str:
    """The manifest's digest of itself."""
    return sha256(json.dumps(content, sort_keys=True).encode())


def _manifest_is_edited(path: Path) -> bool:
    content = json.loads(read_text(path))
    digest = content.pop("digest", None)
    return digest is not None and digest != _seal(content)
