"""The combination of several analyses."""

from dataclasses import field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

if TYPE_CHECKING:
    from sdsearch.formats.combination.combine import Combination

from sdsearch.declaring import Names, Option, Options, options, several
from sdsearch.errors import refuse_if
from sdsearch.public import takes


@options
class CombineOptions(Options):
    sources: Annotated[
        Any, Option("Workspaces as paths or dicts, and the patchset of each.", checked=False)
    ] = field(default=(), kw_only=False)
    output: Annotated[
        str | Path | None,
        Option(
            "The file to write. A grid goes beside it, as NAME.patchset.json.",
            "FILE",
            ("-o", "--output"),
        ),
    ] = None
    correlate: Annotated[Names, Option("Correlate only these, such as 'JES*'.", "PATTERN")] = ()
    separate: Annotated[Names, Option("Keep these parameters apart; '*' is all.", "PATTERN")] = ()
    measurement: Annotated[Names, Option("One for all workspaces, or one for each.", "NAME")] = ()
    poi: Annotated[Names, Option("One for all workspaces, or one for each.", "NAME")] = ()
    force: Annotated[bool, Option("Replace files that exist.")] = False


@takes(CombineOptions)
def combine(chosen: CombineOptions) -> "Combination":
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
    """
    from sdsearch.formats.combination.combine import combine_sources, write_combination

    refuse_if(chosen.force and chosen.output is None, "--force needs --output.")
    sources = several(chosen.sources)
    combination = combine_sources(
        sources, chosen.correlate, chosen.separate, chosen.measurement, chosen.poi
    )
    if chosen.output is None:
        return combination
    return write_combination(combination, Path(chosen.output), sources, chosen.force)
