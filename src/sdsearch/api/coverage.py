"""The coverage of upper limits."""

from collections.abc import Sequence
from typing import Annotated

from sdsearch.api.options import Analysis, OneSource, PoiValue
from sdsearch.declaring import ONE_OR_MORE, Option, options, several
from sdsearch.public import takes
from sdsearch.results.diagnostics import CoverageResult
from sdsearch.settings import Level, Sampling, ToyCount


@options
class CoverageOptions(Level, Sampling, Analysis, OneSource):
    replaced_by_toys = ("precision",)

    true_poi: Annotated[
        Sequence[PoiValue] | float,
        ONE_OR_MORE,
        Option("A true signal strength. The default is four around the expected limit.", "MU"),
    ] = ()
    toys: Annotated[
        ToyCount, Option("A fixed number of pseudo-experiments per true value.", "N")
    ] = None


@takes(CoverageOptions)
def coverage(chosen: CoverageOptions) -> CoverageResult:
    """Measure how often the CLs and Bayesian limits cover a true signal strength.

    The coverage is the share of pseudo-experiments, drawn at a true signal strength, whose upper
    limit is not below it. The Bayesian limit has a flat prior.

    Example:
        >>> result = sdsearch.coverage("workspaces/mass_1000.json", true_poi=0.5, toys=20)
        >>> len(result.points)
        2
    """
    from sdsearch.api.sources import opened
    from sdsearch.diagnostics.coverage import coverage_study

    with opened(chosen) as (problem, session):
        return coverage_study(problem, session, several(chosen.true_poi))
