"""The combination of several analyses."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sdsearch.declaring import several
from sdsearch.errors import refuse_if

if TYPE_CHECKING:
    from sdsearch.formats.combination.combine import Combination


def combine(
    sources: Sequence[Any],
    *,
    output: str | PathLike[str] | None = None,
    correlate: str | Sequence[str] = (),
    separate: str | Sequence[str] = (),
    measurement: str | Sequence[str] = (),
    poi: str | Sequence[str] = (),
    force: bool = False,
) -> "Combination":
    """Join workspaces, or their signal grids, under one POI.

    The likelihood is the product of the analyses' own, so their events must not overlap. Their
    POIs become one, whatever they were called. Other parameters of the same name are correlated,
    which means that they are one parameter with one constraint term. Per-bin ones never are.

    Example:
        >>> files = ["workspaces/mass_1000.json", "workspaces/mass_1100.json"]
        >>> combination = sdsearch.combine(files, separate="beta_A")
        >>> combination.poi, combination.separate
        ('mu', ['beta_A'])
        >>> sdsearch.limits(combination.workspace, calctype="asymptotics").observed > 0
        True

    Args:
        sources: Workspaces as paths or dicts, and for a grid the patchset of each as well.
        output: Where to write the workspace. A patchset goes beside it, as NAME.patchset.json.
        correlate: Correlate only the parameters that match these patterns, with * and ?.
        separate: Keep the parameters that match these patterns apart. "*" is all of them.
        measurement: The measurement, if not the first: one for all, or one for each workspace.
        poi: The signal strength, if not the file's: one for all, or one for each workspace.
        force: Replace files that exist.
    """
    from sdsearch.formats.combination.combine import combine_sources, save

    names = [
        several(() if value is None else value) for value in (correlate, separate, measurement, poi)
    ]
    refuse_if(
        not all(isinstance(name, str) for each in names for name in each),
        "--correlate, --separate, --measurement and --poi each take a name or a list of names.",
    )
    combination = combine_sources(sources := several(sources), *names)
    return combination if output is None else save(combination, Path(output), sources, force)
