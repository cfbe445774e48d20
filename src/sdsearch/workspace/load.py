"""From files and options to workspaces."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jsonpatch

from sdsearch.errors import SdsearchError, UsageError
from sdsearch.files import decode, read_bytes, sha256
from sdsearch.workspace.loaded import Workspace

Source = str | Path | dict[str, Any]


@dataclass(frozen=True)
class Failure:
    name: str
    error: SdsearchError


def _read(source: Any) -> Any:
    if isinstance(source, str | Path):
        return json.loads(decode(read_bytes(Path(source), 2**28), str(source)))
    return json.loads(json.dumps(source))


def load_all(
    sources: Sequence[Source] = (), *, mass: float | None = None,
    workspace_dir: str | Path = "workspaces", patches: Sequence[Any] = (),
    patchset: Source | None = None, points: Sequence[str] = (), measurement: str | None = None,
    poi: str | None = None, blind: bool = False, control_regions: Sequence[str] = (),
    need_poi: bool = True,
) -> Iterator[Workspace | Failure]:  # fmt: skip
    found = Path(workspace_dir).glob("mass_*.json" if mass is None else f"mass_{mass:g}.json")
    entries = _read(patchset)["patches"] if patchset else [{"patch": [], "metadata": {}}]
    for source in sources or sorted(found, key=lambda path: float(path.stem[5:])):
        label = "workspace" if isinstance(source, dict) else str(source)
        for entry in entries:
            name = entry["metadata"].get("name", Path(label).stem)
            if points and name not in points:
                continue
            spec = _read(source)
            for patch in [entry["patch"], *map(_read, patches)]:
                spec = jsonpatch.apply_patch(spec, patch, in_place=True)
            chosen = next(m for m in spec["measurements"] if measurement in (None, m["name"]))
            spec["measurements"] = [chosen]
            chosen["config"]["poi"] = poi or chosen["config"]["poi"]
            for observed in spec["observations"]:
                if blind and observed["name"] not in control_regions:
                    observed["data"] = [0] * len(observed["data"])
            at = None if sources else float(Path(label).stem[5:])
            digest = sha256(json.dumps(spec).encode())
            yield Workspace(name, label, spec, digest, mass=at, blind=blind)


def load(source: Source | None = None, **options: Any) -> Workspace:
    first, *others = load_all(() if source is None else [source], **options)
    if others:
        raise UsageError("Choose one workspace.")
    if isinstance(first, Failure):
        raise first.error
    return first
