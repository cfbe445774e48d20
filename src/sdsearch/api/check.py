"""Checking workspaces without fitting them."""

from typing import TYPE_CHECKING

from sdsearch.api.options import Inputs, ManySources
from sdsearch.declaring import options
from sdsearch.public import takes
from sdsearch.settings import Fixing

if TYPE_CHECKING:
    from sdsearch.formats.summary import Summary


@options
class CheckOptions(Fixing, Inputs, ManySources):
    needs_poi = False


@takes(CheckOptions)
def check(chosen: CheckOptions) -> list["Summary"]:
    """List all the problems of workspaces, and summarise their yields and parameters.

    It fits nothing. A faulty workspace raises no error: its summary has `valid` False.

    Example:
        >>> (summary,) = sdsearch.check("workspaces/mass_1000.json")
        >>> summary.valid, summary.poi
        (True, 'mu')
    """
    from sdsearch.formats.load import load_all
    from sdsearch.formats.summary import summarise

    outcomes = load_all(chosen.sources, chosen, chosen.purpose, whole_grid=True)
    return [summarise(outcome, chosen.fix) for outcome in outcomes]
