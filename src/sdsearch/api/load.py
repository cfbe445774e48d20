"""Loading a model, to evaluate it or to run several analyses on it."""

from collections.abc import Mapping
from dataclasses import field
from typing import TYPE_CHECKING, Annotated, Any, Self

from sdsearch.api.options import Data, Inputs, OneSource
from sdsearch.declaring import Option, options
from sdsearch.public import takes

if TYPE_CHECKING:
    from sdsearch.formats.loaded import Workspace


@options
class LoadOptions(Inputs, OneSource):
    mass: Annotated[
        float | None,
        Option("The mass of a built workspace, or of a datacard's $MASS."),
    ] = field(default=None, kw_only=False)
    data: Data = None

    needs_poi = False

    @classmethod
    def of(cls, given: Mapping[str, Any], function: str) -> Self:
        """As in the analyses, a pyhf.Model may be followed by its data."""
        if hasattr(given.get("source"), "logpdf") and given.get("data") is None:
            given = {**given, "data": given.get("mass"), "mass": None}
        return super().of(given, function)


@takes(LoadOptions)
def load(chosen: LoadOptions) -> "Workspace":
    """Read and check the model of any source. Every analysis accepts what this returns.

    `model.nll(values)` is -ln L up to a constant, and `model.yields(values)` is the expected counts
    by channel. Parameters that `values` does not name stay at their start values.

    Example:
        >>> model = sdsearch.load("workspaces/mass_1000.json")
        >>> model.nll({"mu": 2.0}) > model.nll({"mu": 0.0})
        True
        >>> list(model.yields({"mu": 0.0}))
        ['CR', 'SR']
    """
    from sdsearch.api.sources import workspace_of

    return workspace_of(chosen)
