"""Which files a call means, and distinct names for their results."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from itertools import repeat
from pathlib import Path
from typing import Any, NamedTuple

from sdsearch.errors import InputError, UsageError, refuse_if
from sdsearch.files import printable
from sdsearch.formats.document import path_of, stem_of
from sdsearch.formats.loaded import Workspace
from sdsearch.manifest import read_manifest
from sdsearch.spelling import claim

_NUMBER = re.compile(r"\d+(?:\.\d+)?")
_MASS_FILE = re.compile(r"mass_(-?\d+(?:\.\d+)?(?:e[+-]?\d+)?)\.json")


def mass_in_name(path: Path) -> float | None:
    match = _MASS_FILE.fullmatch(path.name)
    return float(match[1]) if match and math.isfinite(float(match[1])) else None


def built_grid(directory: Path) -> tuple[Path, Path] | None:
    """The background-only workspace and the patchset, if the directory was built as a grid."""
    manifest = read_manifest(directory)
    if manifest is None or (grid := manifest.grid) is None:
        return None
    return directory / Path(grid.background).name, directory / Path(grid.patchset).name


def built_files(directory: Path, wanted: Sequence[float]) -> list[Path]:
    """The workspaces of these masses, or of all, in order, with any built file that is gone."""
    manifest = read_manifest(directory)
    masses = {path: mass_in_name(path) for path in directory.glob("mass_*.json")}
    found: dict[Path, float | None] = {path: m for path, m in masses.items() if m is not None}
    built = manifest.workspaces if manifest else {}
    found |= {directory / Path(name).name: entry.mass for name, entry in built.items()}
    if not found:
        raise InputError(
            f"{directory}: there are no mass_<M>.json workspaces here. Run sdsearch "
            "build-workspaces, pass --workspace-dir, or name a workspace file."
        )
    paths = sorted(found, key=lambda path: (found[path] or 0, path))
    for mass in set(wanted) - set(found.values()):
        known = ", ".join(f"{found[path]:g}" for path in paths if found[path] is not None)
        raise InputError(
            f"{directory}: there is no workspace for mass {mass:g}. "
            + (f"Choose from {known}, or add it to the config." if known else "Leave out --mass.")
        )
    return [path for path in paths if not wanted or found[path] in wanted]


class NamedSource(NamedTuple):
    """One source to read."""

    source: Any
    name: str
    mass: float | None = None
    is_scan: bool = False
    """Whether the same datacard is read at other masses too."""


def named_sources(sources: Sequence[Any], masses: Sequence[float]) -> list[NamedSource]:
    """Each source with its name and, if it is a datacard, with the mass that it was given."""
    names = distinct_names(sources)
    if len(masses) <= 1:
        return list(map(NamedSource, sources, names, repeat(masses[0] if masses else None)))
    if len(sources) == 1:
        return [
            NamedSource(sources[0], f"{names[0]}_{m:g}", m, True) for m in dict.fromkeys(masses)
        ]
    refuse_if(
        len(masses) != len(sources),
        f"There are {len(sources)} files and {len(masses)} masses. Give --mass once, or once for "
        "each file.",
    )
    # A shell lists card_1000.txt before card_200.txt, so the numbers in the paths come first.
    paths = [str(path_of(source)) for source in sources]
    parts = [set(Path(path).parts) for path in paths]
    shared = set.intersection(*parts)  # A folder that all paths have tells no card from another.
    found = [set(masses) & set(map(float, _NUMBER.findall(" ".join(p - shared)))) for p in parts]
    if all(len(own) == 1 for own in found) and set().union(*found) == set(masses):
        masses = [own.pop() for own in found]
    else:
        for path, own, mass in zip(paths, found, masses, strict=True):
            if own and mass not in own:
                raise UsageError(
                    f"In order, {printable(path)} would get --mass {mass:g}, but "
                    f"its path says {min(own):g}. Check the masses, and give them in the order of "
                    "the files."
                )
    return list(map(NamedSource, sources, names, masses))


def distinct_names(sources: Sequence[object]) -> list[str]:
    """The stem of each. Equal stems get their directory in front, or else a number behind."""
    stems = [s.name if isinstance(s, Workspace) else stem_of(s, "workspace") for s in sources]
    uses = Counter(stem.casefold() for stem in stems)
    names, taken = [], {stem for stem, count in uses.items() if count == 1}
    for source, stem in zip(sources, stems, strict=True):
        if uses[stem.casefold()] > 1:
            folder = printable(path.resolve().parent.name) if (path := path_of(source)) else ""
            stem = claim(f"{folder}_{stem}" if folder else stem, taken, str.casefold)
        names.append(stem)
    return names
