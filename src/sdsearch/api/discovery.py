"""Model-independent limits and significances in discovery regions."""

from typing import Annotated

from pydantic import Field

from sdsearch.api.fit import FitRegions
from sdsearch.api.options import Analysis, OneSource
from sdsearch.declaring import Names, Option, options
from sdsearch.public import takes
from sdsearch.results.discovery import DiscoveryResult
from sdsearch.settings import Calculator, Level, Sampling


@options
class DiscoveryOptions(FitRegions, Level, Calculator, Sampling, Analysis, OneSource):
    regions: Annotated[
        Names,
        Option(
            "A region to test: a channel, whose bins are summed, or some bins, as in SR[1:]. The "
            "default is those that the config calls discovery regions.",
            "CHANNEL",
            ("--region",),
        ),
    ] = ()
    luminosity: Annotated[
        float | None,
        Field(gt=0),
        Option("In inverse femtobarns, if the config does not give it.", "L"),
    ] = None

    needs_poi = False


@takes(DiscoveryOptions)
def discovery(chosen: DiscoveryOptions) -> list[DiscoveryResult]:
    """Limit the events of any signal in each discovery region, and compute its p0.

    Each region is one bin, fitted with the control regions and with no other signal region, so
    regions may overlap. The model's own signal is set to zero, and mu events with no uncertainty
    are added to the region. `observed` and `expected` are the CLs limits on mu, known as S95. The
    visible cross section is the observed limit over the luminosity.

    Example:
        >>> (region,) = sdsearch.discovery(
        ...     "workspaces/mass_1000.json", regions="SR", luminosity=20, precision=0.03
        ... )
        >>> region.visible_cross_section == region.observed / 20
        True
    """
    from sdsearch.api.sources import open_session, workspace_of
    from sdsearch.diagnostics.discovery import discovery_problems, model_independent

    workspace = workspace_of(chosen)
    problems = discovery_problems(workspace, chosen.settings, chosen.regions, chosen.fit_regions)
    luminosity = chosen.luminosity or workspace.luminosity
    with open_session(chosen) as session:
        return [model_independent(problem, session, luminosity) for problem in problems]
