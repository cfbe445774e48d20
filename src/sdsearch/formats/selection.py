"""The options that say which files, signal points and measurement a call means."""

from collections.abc import Mapping, Sequence
from dataclasses import field
from os import PathLike
from typing import Annotated, Any

from sdsearch.declaring import ONE_OR_MORE, Names, Option, assignments, options


@options
class Selection:
    mass: Annotated[
        float | Sequence[float] | None,
        ONE_OR_MORE,
        Option("The mass of a built workspace, or of each datacard in turn.", "M"),
    ] = None
    workspace_dir: Annotated[
        str | PathLike[str], Option("Where the built workspaces are.", "DIR")
    ] = "workspaces"
    patches: Annotated[
        Sequence[Any],
        ONE_OR_MORE,
        Option("Apply a JSON patch, as pyhf does.", "FILE", ("-p", "--patch")),
    ] = ()
    patchset: Annotated[Any, Option("Signal points for a background-only file.", "FILE")] = None
    points: Annotated[
        Names,
        Option(
            "A point of the patchset, or a filter such as m2=60. The default is all.",
            "NAME",
            ("--point",),
        ),
    ] = ()
    measurement: Annotated[str | None, Option("The measurement, if not the first.", "NAME")] = None
    poi: Annotated[str | None, Option("The POI, if not the file's.", "NAME")] = None
    keyword_values: Annotated[
        Mapping[str, str | int],
        assignments("WORD=VALUE, such as ERA=2018"),
        Option(
            "The value of a $WORD in the shapes lines of a datacard.",
            "WORD=VALUE",
            ("--keyword-value",),
        ),
    ] = field(default_factory=dict)
