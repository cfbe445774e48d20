"""The options of plot, report and export."""

from collections.abc import Sequence
from dataclasses import field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field

from sdsearch.declaring import ONE_OR_MORE, Names, Option, Options, options

if TYPE_CHECKING:
    from sdsearch.present.cross_sections import CrossSections


@options
class PublishOptions(Options):
    output_dir: Annotated[
        str | Path, Option("Where the results are, and where the output goes.", "DIR")
    ] = field(default="results", kw_only=False)
    cross_sections: Annotated[
        Any, Option("Luminosity, efficiencies and a theory curve, from a TOML file.", "FILE")
    ] = None
    luminosity: Annotated[float | None, Option("In inverse femtobarns.", "L")] = None
    efficiency: Annotated[float | None, Option("One signal efficiency for all masses.", "E")] = None
    unit: Annotated[str | None, Option("Of the mass (default GeV), or of the coordinates.")] = None
    axes: Annotated[
        Sequence[str], Option("Of contours: coordinates, or differences such as m1-m2.", "X Y")
    ] = ()
    boundary: Annotated[
        str | None, Option("A line to draw on contours, such as 'm2 = m1 - 125'.", "EQUATION")
    ] = None
    jobs: Annotated[
        int | None, Field(ge=1), Option("How many processes draw. The default is one a core.", "N")
    ] = None
    asimov: Annotated[bool, Option("Stay blind: show only blind results, and no data.")] = False
    force: Annotated[bool, Option("Replace output files that you have edited.")] = False
    progress: Annotated[bool, Option("Show progress on standard error.", python_only=True)] = False

    @cached_property
    def inputs(self) -> "CrossSections | None":
        """What turns limits into cross sections, if any of it was given."""
        from sdsearch.present.cross_sections import read_cross_sections

        given = self.cross_sections, self.luminosity, self.efficiency
        return None if given == (None, None, None) else read_cross_sections(*given)


@options
class PlotOptions(PublishOptions):
    workspace_dir: Annotated[str | Path, Option("Where the build is.", "DIR")] = "workspaces"
    masses: Annotated[
        Sequence[float], ONE_OR_MORE, Option("A mass to get figures of its own.", "M", ("--mass",))
    ] = ()
    points: Annotated[Names, Option("The same, for a signal point.", "NAME", ("--point",))] = ()
    compare: Annotated[str | Path | None, Option("Other results to draw over these.", "DIR")] = None
    compare_label: Annotated[str | None, Option("Their name in the legend.")] = None


@options
class ReportOptions(PlotOptions):
    title: Annotated[str, Option("The page's heading.")] = "Search results"


@options
class ExportOptions(PublishOptions):
    formats: Annotated[
        Sequence[Literal["csv", "latex", "hepdata"]],
        ONE_OR_MORE,
        Option("What to write. The default is all three.", flags=("--format",)),
    ] = field(default=(), kw_only=False)
