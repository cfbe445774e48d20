"""The fit to the data, with its diagnostics."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from sdsearch.api.options import Analysis, OneSource
from sdsearch.declaring import Names, Option, assignments, options, written_as
from sdsearch.errors import refuse_if
from sdsearch.public import takes
from sdsearch.results.diagnostics import FitResult
from sdsearch.settings import ToyCount

if TYPE_CHECKING:
    from sdsearch.formats.purpose import Purpose

Patterns = Annotated[Sequence[str], written_as("PATTERN,PATTERN", lambda text: text.split(","))]


@options
class FitRegions:
    fit_regions: Annotated[
        Names,
        Option(
            "A control region to fit. The default is those that the config calls control regions.",
            "CHANNEL",
            ("--fit-region",),
        ),
    ] = ()


@options
class FitOptions(FitRegions, Analysis, OneSource):
    background_only: Annotated[
        bool, Option("Fit the control regions alone, with no signal, and predict the others.")
    ] = False
    blind: Annotated[
        bool, Option("In a background-only fit, show only control and validation counts.")
    ] = False
    groups: Annotated[
        Mapping[str, Patterns] | None,
        assignments("NAME=PATTERN,PATTERN, such as 'jets=JES*,JER*'"),
        Option(
            "Parameters to report together, such as jets=JES*,JER*.", "NAME=PATTERNS", ("--group",)
        ),
    ] = None
    toys: Annotated[
        ToyCount, Option("Toys for the goodness of fit: 2000 by default, and 0 skips it.", "N")
    ] = None

    toys_are_optional = True
    needs_poi = False

    @property
    def purpose(self) -> "Purpose":
        return replace(super().purpose, fit_regions=self.fit_regions if self.blind else None)

    def check(self) -> None:
        refuse_if(
            self.background_only and (self.asimov or self.control_regions),
            "--background-only fits the real data of the control regions, so it takes none of "
            "--asimov, --inject and --control-region. Choose its regions with --fit-region, and "
            "hide the counts of the signal regions with --blind.",
        )
        refuse_if(
            self.fit_regions and not self.background_only, "--fit-region needs --background-only."
        )
        refuse_if(
            self.blind and not self.background_only,
            "--blind needs --background-only. For a blind fit of all regions, use --asimov.",
        )
        refuse_if(
            self.asimov and self.toys,
            "--toys has no effect with --asimov, whose data need no goodness of fit. Leave it out.",
        )
        if self.asimov or self.toys == 0:
            reason = "with --asimov" if self.asimov else "with --toys 0"
            self.refuse_changed(("seed", "scheduler"), f"on a fit {reason}, which draws no toys")
        super().check()


@takes(FitOptions)
def fit(chosen: FitOptions) -> FitResult:
    """Fit the data: pulls, impacts, yields, the profile and the goodness of fit.

    The best fit minimises -ln L within the bounds that the model states. `error_up` and
    `error_down` are the distances at which the profile of -ln L has risen by 1/2. The model needs
    no POI, a fixed one stays fixed, and any parameter can be the POI.

    A background-only fit holds the signal at zero and fits the control regions alone. The yields
    of the other regions follow from its parameters, with errors by linear propagation.

    Example:
        >>> result = sdsearch.fit("workspaces/mass_1000.json", toys=0)
        >>> round(result.parameters["beta_A"].error_up, 2)
        0.05
        >>> result = sdsearch.fit("workspaces/mass_1000.json", background_only=True, toys=0)
        >>> [(channel.name, channel.fitted) for channel in result.channels]
        [('CR', True), ('SR', False)]
    """
    from sdsearch.api.sources import open_session, workspace_of
    from sdsearch.diagnostics.fit import diagnose
    from sdsearch.diagnostics.plan import background_fit, whole_fit

    workspace = workspace_of(chosen)
    if chosen.background_only:
        plan = background_fit(workspace, chosen.settings, chosen.fit_regions, chosen.blind)
    else:
        plan = whole_fit(workspace, chosen.settings)
    with open_session(chosen) as session:
        return diagnose(plan, session, chosen.groups)
