"""From a config to a directory of workspaces."""

from collections.abc import Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from numbers import Integral
from pathlib import Path
from typing import Any, Literal

from sdsearch.errors import InputError, UsageError
from sdsearch.execution.progress import Progress
from sdsearch.files import write_atomic
from sdsearch.generate.config import label_of, load_search, packaged_config
from sdsearch.generate.output import replace_files
from sdsearch.generate.render import render
from sdsearch.generate.search import about
from sdsearch.generate.variations import Adjustment
from sdsearch.manifest import Manifest


@dataclass(frozen=True)
class Build:
    """What `build_workspaces` left in a directory."""

    directory: Path
    workspaces: list[Path]
    """In order of mass. For a patchset, the background-only workspace alone."""
    patchset: Path | None
    manifest: Manifest = field(repr=False)
    removed: list[Path]
    """Unedited files of masses that the config no longer lists."""
    notes: list[str]
    adjustments: list[Adjustment] = field(repr=False)
    """Each change that smoothing, symmetrising, splitting or pruning made. pandas takes it."""


def build_workspaces(
    config: str | Path | Mapping[str, Any] | None = None,
    output_dir: str | Path = "workspaces",
    *,
    seed: int | None = None,
    force: bool = False,
    uniform: str | Iterable[str] = (),
    mc_stat: Literal["staterror", "poisson"] | None = None,
    asimov: bool = False,
    overrides: Mapping[str, Any] | None = None,
    progress: bool = False,
) -> Build:
    """Build plain pyhf workspaces from histograms, events or shapes, as a config describes them.

    The likelihood is HistFactory's (Cranmer et al., CERN-OPEN-2012-016), and docs/config.md lists
    every key. A manifest beside the workspaces holds what pyhf's schema has no place for.

    Args:
        config: A TOML file, or the same content as a dict. Paths in a file start at its
            directory, and paths in a dict at the working directory. None builds the example.
        output_dir: Where the files go.
        seed: Replaces the config's seed, which decides every sampled number.
        force: Replace files that were edited since they were built. Otherwise such a file
            stops the build before anything is written.
        uniform: The systematics that get a uniform constraint.
        mc_stat: Replaces the config's kind of shared MC-statistics term.
        asimov: Build blind, as with ``blind = true`` in the config.
        overrides: Keys of the config to replace, as in ``{"signal.mc_errors": "shared"}``.
        progress: Report on stderr how far a long build has come.

    Returns:
        The paths of the workspaces, their manifest, and notes on what the build found.

    Example:
        >>> import sdsearch, tempfile
        >>> config = {
        ...     "masses": [400, 600],
        ...     "observable": {"range": [0, 1000]},
        ...     "regions": {"SR": {"role": "signal", "edges": ["M - 50", "M + 50"]}},
        ...     "backgrounds": {"continuum": {"shape": {"type": "flat"}, "yield": 50}},
        ...     "signal": {"shape": {"type": "gaussian", "mean": "M", "sigma": 20}, "yield": 10},
        ... }
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     built = sdsearch.build_workspaces(config, directory)
        >>> [path.name for path in built.workspaces]
        ['mass_400.json', 'mass_600.json']
    """
    if seed is not None and not (isinstance(seed, Integral) and 0 <= seed < 2**64):
        raise UsageError("--seed: give a whole number from 0 to 2^64 - 1.")
    if mc_stat not in (None, "staterror", "poisson"):
        raise UsageError("--mc-stat: choose staterror or poisson.")
    directory = Path(output_dir)
    shortcuts = {"seed": seed, "mc_stat": mc_stat}
    keys = {
        **(overrides or {}),
        **{k: value for k, value in shortcuts.items() if value is not None},
    }
    search = load_search(config, keys, [uniform] if isinstance(uniform, str) else uniform, asimov)
    with about(label_of(config)), closing(Progress(progress)) as meter:
        files, manifest, notes, adjustments = render(search, meter)
    removed, more_notes = replace_files(directory, files, manifest, force)
    paths = [directory / name for name in manifest.workspaces]
    patchset = directory / manifest.grid.patchset if manifest.grid else None
    return Build(directory, paths, patchset, manifest, removed, notes + more_notes, adjustments)


def write_config(
    path: str | Path = "search.toml",
    template: Literal["example", "histograms", "events", "grid"] = "example",
    *,
    force: bool = False,
) -> Path:
    """Write a commented config to start from."""
    target = Path(path)
    if target.exists() and not force:
        raise InputError(f"{target}: it already exists. Give another name, or add --force.")
    write_atomic(target, packaged_config(template))
    return target
