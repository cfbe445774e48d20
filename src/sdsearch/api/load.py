"""Loading a model, to evaluate it or to run several analyses on it."""

from dataclasses import field
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BeforeValidator

from sdsearch.api.options import Data, Inputs, OneSource
from sdsearch.declaring import Option, options
from sdsearch.public import takes

if TYPE_CHECKING:
    from sdsearch.formats.loaded import Workspace


def _not_data(mass: Any) -> Any:
    if isinstance(mass, list):
        raise ValueError("It takes one mass. Pass the data of a pyhf.Model as `data`")
    return mass


@options
class LoadOptions(Inputs, OneSource):
    mass: Annotated[
        float | None,
        BeforeValidator(_not_data),
        Option("The mass of a built workspace, or of a datacard's $MASS."),
    ] = field(default=None, kw_only=False)
    data: Data = None

    needs_poi = False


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
