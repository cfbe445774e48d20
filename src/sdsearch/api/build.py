"""Building workspaces from a config."""

import tomllib
from collections.abc import Mapping
from dataclasses import field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field

from sdsearch.declaring import Assignments, Names, Option, Options, declarations, options, several
from sdsearch.errors import UsageError
from sdsearch.public import takes

if TYPE_CHECKING:
    from sdsearch.generate.build import Build


def _overrides(given: Any) -> Any:
    """In KEY=VALUE, the value is read as in TOML, except that text needs no quotes."""
    if isinstance(given, Mapping):
        return given
    found = {}
    for setting in several(given):
        key, equals, text = map(str.strip, str(setting).partition("="))
        if not equals:
            raise ValueError("Write each as KEY=VALUE")
        try:
            found[key] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            found[key] = text
    return found


@options
class BuildOptions(Options):
    config: Annotated[
        str | Path | Mapping[str, Any] | None,
        Option("A TOML config, or in Python a dict. The default is the example search.", "FILE"),
    ] = field(default=None, kw_only=False)
    output_dir: Annotated[str | Path, Option("Where the files go.", "DIR")] = field(
        default="workspaces", kw_only=False
    )
    seed: Annotated[int | None, Field(ge=0, lt=2**64), Option("Replaces the config's.", "N")] = None
    force: Annotated[bool, Option("Replace files that were edited since they were built.")] = False
    uniform: Annotated[Names, Option("A systematic to give a uniform constraint.", "SOURCE")] = ()
    mc_stat: Annotated[
        Literal["staterror", "poisson"] | None, Option("The MC-statistics term of a region.")
    ] = None
    asimov: Annotated[bool, Option("Stay blind, as with blind = true in the config.")] = False
    overrides: Annotated[
        Mapping[str, Any] | None,
        Assignments(_overrides),
        Option("Replace a key of the config, such as signal.mc_errors.", "KEY=VALUE", ("--set",)),
    ] = None
    progress: Annotated[bool, Option("Show progress on standard error.", python_only=True)] = False


@takes(BuildOptions)
def build_workspaces(chosen: BuildOptions) -> "Build":
    """Build plain pyhf workspaces from histograms, events or shapes, as a config describes them.

    The likelihood is HistFactory's (Cranmer et al., CERN-OPEN-2012-016), and docs/config.md lists
    every key. A manifest beside the workspaces holds what pyhf's schema has no place for.
    Paths in a file start at its directory, and paths in a dict at the working directory.

    Example:
        >>> import tempfile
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
    from sdsearch.generate.build import build
    from sdsearch.generate.config import config_label, load_recipe

    shortcuts = {"seed": chosen.seed, "mc_stat": chosen.mc_stat}
    keys = dict(chosen.overrides or {})
    for key, value in shortcuts.items():
        if value is not None and keys.setdefault(key, value) != value:
            flag = declarations(BuildOptions)[key].flag
            raise UsageError(f"{flag} and --set give {key} different values. Leave one out.")
    recipe = load_recipe(chosen.config, keys, chosen.uniform, chosen.asimov)
    label = config_label(chosen.config)
    return build(recipe, label, Path(chosen.output_dir), chosen.force, chosen.progress)
