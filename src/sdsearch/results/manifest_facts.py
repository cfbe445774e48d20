"""What a manifest adds to the files beside it. A result is stale once any of that changes.

A rebuild can correct a cross section or a region's role and leave a workspace's bytes as they were.
Labels and colours are left out, because they are read anew whenever something is shown.
"""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from sdsearch.errors import InputError
from sdsearch.files import sha256
from sdsearch.manifest import MANIFEST_FILE, Manifest, SignalPoint, read_manifest
from sdsearch.results.base import InputFile

_USED_ONLY_BY = {"groups": "fit", "luminosity": "discovery"}
"""The facts that the results of one command depend on. All results depend on the others."""


class ManifestFacts:
    """Reads each manifest once."""

    def __init__(self) -> None:
        self._manifests: dict[Path, Manifest | None] = {}
        self._digests: dict[Path, dict[str, str]] = {}

    def recorded(self, inputs: Iterable[InputFile]) -> tuple[InputFile, ...]:
        """The inputs, each with what the manifest beside it says of it now."""
        return tuple(each.model_copy(update={"manifest": self._of(each)}) for each in inputs)

    def change(self, source: InputFile, command: str) -> str | None:
        """How the manifest has changed, if that matters to a result of this command."""
        now = self._of(source) if source.manifest else {}
        for fact, digest in source.manifest.items():
            if now.get(fact) != digest and _USED_ONLY_BY.get(fact, command) == command:
                manifest = Path(source.path).with_name(MANIFEST_FILE)
                change = f"describes the {fact} differently" if now else "is missing or unreadable"
                return f"{manifest} {change}"
        return None

    def _of(self, source: InputFile) -> dict[str, str]:
        if not source.path or source.member or source.role not in ("workspace", "patchset"):
            return {}
        path = Path(source.path)
        if path not in self._digests:
            real = path if self._manifest(path.parent) else path.resolve()  # It may be a link.
            manifest = self._manifest(real.parent)
            facts = _facts(manifest, real.name.removesuffix(".gz"), source.role) if manifest else {}
            self._digests[path] = {name: sha256(to_json(v))[:16] for name, v in facts.items()}
        return self._digests[path]

    def _manifest(self, folder: Path) -> Manifest | None:
        if folder not in self._manifests:
            self._manifests[folder] = None
            with suppress(InputError):
                self._manifests[folder] = read_manifest(folder)
        return self._manifests[folder]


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
