"""What a manifest adds to the files beside it. A result is stale once any of that changes.

A rebuild can correct a cross section or a region's role and leave a workspace's bytes as they were.
Labels and colours are left out, because they are read anew whenever something is shown.
"""

from pathlib import Path
from typing import Any

from pydantic_core import to_json

from sdsearch.files import sha256
from sdsearch.manifest import MANIFEST_FILE, Manifest, SignalPoint, manifest_in
from sdsearch.results.base import InputFile

_USED_ONLY_BY = {"groups": "fit", "luminosity": "discovery"}
"""The facts that the results of one command depend on. All results depend on the others."""


def manifest_facts(source: InputFile) -> dict[str, str]:
    """A digest of each thing that the manifest beside an input file says of it now."""
    if not source.path or source.member or source.role not in ("workspace", "patchset"):
        return {}
    path = Path(source.path)
    real = path if manifest_in(path.parent) else path.resolve()  # It may be a link.
    manifest = manifest_in(real.parent)
    facts = _facts(manifest, real.name.removesuffix(".gz"), source.role) if manifest else {}
    return {name: sha256(to_json(value))[:16] for name, value in facts.items()}


def changed_fact(source: InputFile, now: dict[str, str], command: str) -> str | None:
    """How the facts differ `now` from those recorded, if that matters to this command."""
    for fact, digest in source.manifest.items():
        if now.get(fact) != digest and _USED_ONLY_BY.get(fact, command) == command:
            change = f"describes the {fact} differently" if now else "is missing or unreadable"
            return f"{Path(source.path).with_name(MANIFEST_FILE)} {change}"
    return None


def _facts(manifest: Manifest, name: str, role: str) -> dict[str, Any]:
    if role == "patchset":
        grid = manifest.grid
        is_built = grid and name == grid.patchset
        return {"signal": list(map(_signal, grid.points.values()))} if grid and is_built else {}
    facts: dict[str, Any] = {
        "data": [manifest.blind, manifest.sampled_data],
        "groups": manifest.groups,
        "luminosity": manifest.presentation.luminosity,
    }
    if entry := manifest.workspaces.get(name):
        regions = [r.model_dump(exclude={"axis"}, exclude_defaults=True) for r in entry.regions]
        return facts | {"regions": regions, "signal": [entry.mass, *_signal(entry)]}
    # A copy beside the built files takes only the roles of its regions from them.
    roles = {(r.name, r.role) for entry in manifest.workspaces.values() for r in entry.regions}
    return facts | {"regions": sorted(roles)}


def _signal(point: SignalPoint) -> list[float | None]:
    return [point.signal_yield, point.cross_section, point.cross_section_uncertainty]
