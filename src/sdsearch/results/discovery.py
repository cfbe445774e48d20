"""The model-independent result for one discovery region."""

from typing import Literal

from sdsearch.results.base import Band, Limits, Result
from sdsearch.results.frequentist import MeasuredP0


class DiscoveryResult(Result, Limits, MeasuredP0):
    """`observed` and `expected` are S95: upper limits on the signal events in the region."""

    command: Literal["discovery"] = "discovery"
    region: str
    label: str | None = None
    fit_regions: list[str]
    """The control regions that were fitted with it."""
    events: float | None
    """The observed count. None in a blind analysis."""
    background: float
    """What the background-only fit to the control regions predicts."""
    background_error: float
    observed_error: float
    expected_error: Band
    luminosity: float | None
    """In inverse femtobarns, if it is known."""
    visible_cross_section: float | None
    """The observed S95 over the luminosity, in femtobarns."""
    CLb: float
    """At the observed limit."""
