"""The fit to the data, with its diagnostics."""

from collections.abc import Mapping, Sequence
from typing import Annotated

from sdsearch.api.options import Analysis, OneSource
from sdsearch.api.public import takes
from sdsearch.declaring import Option, assignments, options, written_as
from sdsearch.results.diagnostics import FitResult
from sdsearch.settings import ToyCount

Patterns = Annotated[Sequence[str], written_as("PATTERN,PATTERN", lambda text: text.split(","))]


@options
class FitOptions(Analysis, OneSource):
    groups: Annotated[
        Mapping[str, Patterns] | None,
        assignments("NAME=PATTERN,PATTERN, such as 'jets=JES*,JER*'"),
        Option(
            "Parameters whose joint impact to report, such as jets=JES*,JER*.",
            "NAME=PATTERNS",
            flags=("--group",),
            repeatable=True,
        ),
    ] = None
    toys: Annotated[
        ToyCount, Option("Toys for the goodness of fit: 2000 by default, and 0 skips it.", "N")
    ] = None

    needs_poi = False
    toys_are_optional = True


@takes(FitOptions)
def fit(chosen: FitOptions) -> FitResult:
    """Fit the data: pulls, impacts, yields, the profile and the goodness of fit.

    The best fit minimises -ln L. An error is the distance at which the profile of -ln L has risen
    by 1/2.

    Example:
        >>> result = sdsearch.fit("workspaces/mass_1000.json", toys=0)
        >>> [channel.name for channel in result.channels]
        ['CR', 'SR']
    """
    from sdsearch.api.sources import opened
    from sdsearch.diagnostics.fit import diagnose

    with opened(chosen) as (problem, session):
        return diagnose(problem, session, chosen.groups)
