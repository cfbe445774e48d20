"""Which files a call means, and distinct names for their results."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from sdsearch.errors import InputError
from sdsearch.files import printable
from sdsearch.formats.document import Source, path_of, stem_of
from sdsearch.manifest import read_manifest

_MASS_FILE = re.compile(r"mass_(-?\d+(?:\.\d+)?(?:e[+-]?\d+)?)\.json")


def mass_in_name(path: Path) -> float | None:
    match = _MASS_FILE.fullmatch(path.name)
    return float(match[1]) if match and math.isfinite(float(match[1])) else None


def built_files(directory: Path, mass: float | None) -> list[Path]:
    """The workspace of one mass, or of all in order. A built file that is gone is included."""
    manifest = read_manifest(directory)
    masses = {
        path: m for path in directory.glob("mass_*.json") if (m := mass_in_name(path)) is not None
    }
    built = (
        {directory / Path(n).name: e.mass for n, e in manifest.workspaces.items()}
        if manifest
        else {}
    )
    found = {**masses, **built}
    if not found:
        raise InputError(
            f"{directory}: there are no mass_<M>.json workspaces here. Run sdsearch "
            "build-workspaces, pass --workspace-dir, or name a workspace file."
        )
    paths = sorted(found, key=lambda path: (found[path] or 0, path))
    chosen = [path for path in paths if mass in (None, found[path])]
    if not chosen:
        known = ", ".join(f"{found[path]:g}" for path in paths if found[path] is not None)
        raise InputError(
            f"{directory}: there is no workspace for mass {mass:g}. "
            + (f"Choose from {known}, or add it to the config." if known else "Leave out --mass.")
        )
    return chosen


def distinct_names(sources: Sequence[Source]) -> list[str]:
    """Stems; where they clash, with the directory in front, and failing that a number behind."""
    stems = [stem_of(source, "workspace") for source in sources]
    uses = Counter(stem.casefold() for stem in stems)
    names, taken = [], {stem for stem, count in uses.items() if count == 1}
    for source, stem in zip(sources, stems, strict=True):
        name = stem
        if uses[stem.casefold()] > 1:
            path = path_of(source)
            folder = printable(path.resolve().parent.name) if path else ""
            name = base = f"{folder}_{stem}" if folder else stem
            number = 1
            while name.casefold() in taken:
                number += 1
                name = f"{base}_{number}"
            taken.add(name.casefold())
        names.append(name)
    return names
