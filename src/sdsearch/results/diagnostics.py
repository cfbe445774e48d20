"""Results of checks on a model: the fit and its coverage.

A field with a default may be missing from a result that version 0.1.0 stored.
"""

from typing import Literal

from sdsearch.results.base import ByName, Record, Result


class FittedParameter(Record):
    name: str
    value: float
    error: float | None
    """One error for both sides. None for a fixed parameter, or one that the data leave open."""
    error_up: float | None = None
    """How far above the value the profiled NLL has risen by 1/2, or a bound is reached."""
    error_down: float | None = None
    """The same below the value, also as a positive number."""
    fixed: bool
    at_bound: bool
    pull: float | None
    """(value - auxiliary value) / width of the constraint; None if unconstrained."""
    constraint: float | None
    """error / width of the constraint."""
    constraint_up: float | None = None
    """error_up / width of the constraint."""
    constraint_down: float | None = None


class Impact(Record):
    """The shifts of the POI with one parameter held one error up or down."""

    name: str
    prefit_up: float | None
    prefit_down: float | None
    postfit_up: float | None
    postfit_down: float | None


class GroupImpact(Record):
    """The part of the POI's error that goes when a group of parameters is held."""

    name: str
    parameters: list[str]
    impact: float


class Events(Record):
    value: float
    error: float


class RegionYields(Record):
    """The yields of a channel summed over its bins, whose correlations the errors include."""

    samples: dict[str, Events]
    total: Events
    background: Events
    significance: float | None
    """Of the summed data over the background and its error, and negative for a deficit."""


class Yields(Record):
    """The expected events in each bin of a channel."""

    samples: dict[str, list[float]]
    """A single sample can be negative, as the signal is at a negative POI."""
    total: list[float]
    """All samples, the signal included. It is never negative."""
    error: list[float]
    sample_errors: dict[str, list[float]] = {}
    background: list[float] | None = None
    """The total without the signal samples. It is never negative."""
    background_error: list[float] | None = None
    clipped: list[int] = []
    """The bins whose samples add up to zero or less, which counts as zero."""
    summed: RegionYields | None = None


class Uncertainty(Record):
    """The error that one source alone gives a region's summed background, in events."""

    name: str
    prefit: float
    postfit: float


class Variation(Record):
    """The pre-fit yields with one systematic a constraint's width above and below nominal."""

    name: str
    up: dict[str, list[float]]
    """By sample. Samples that it does not change are left out."""
    down: dict[str, list[float]]


class ChannelYields(Record):
    name: str
    data: list[float] | None
    """The Asimov data in a blind fit. None if the channel is neither fitted nor unblinded."""
    prefit: Yields
    postfit: Yields
    fitted: bool = True
    """If not, the post-fit yields are extrapolated from the fit to the other channels."""
    role: str | None = None
    """One of signal, control, validation, discovery and auxiliary, if it is known."""
    label: str | None = None
    edges: list[float] | None = None
    signal_samples: list[str] = []
    """The samples that the signal strength multiplies."""
    systematics: ByName[Uncertainty] = ByName()
    """Largest first. The per-bin parameters of one name count as one source."""
    groups: ByName[Uncertainty] = ByName()
    """Largest first. Parameters in no group are in the one called "other"."""
    variations: ByName[Variation] = ByName()


class Profile(Record):
    """The NLL above its minimum; None where the likelihood is zero. Empty with no free POI."""

    mu: list[float]
    profile: list[float | None]
    projection: list[float | None]
    """With the other parameters held at the best fit."""


class GoodnessOfFit(Record):
    statistic: float
    """Twice the NLL above that of the saturated model."""
    p_value: float
    p_value_error: float | None
    upper_bound: bool = False


class FitResult(Result):
    """`poi` is empty if the model has none. Only a free POI has impacts and a profile."""

    command: Literal["fit"] = "fit"
    background_only: bool = False
    """The signal was held at zero, and only the channels marked `fitted` were in the fit."""
    fit_regions: list[str] = []
    """The channels of a background-only fit, apart from auxiliary ones."""
    blind: bool = False
    """A background-only fit was asked to show only the counts of control and validation regions."""
    groups: dict[str, list[str]] = {}
    """The patterns of parameters that were asked for, by group."""
    nll: float
    parameters: ByName[FittedParameter]
    correlated: list[str]
    """The parameters that label the rows and columns of `correlation`."""
    correlation: list[list[float]]
    impacts: ByName[Impact]
    """Largest first."""
    group_impacts: ByName[GroupImpact]
    channels: ByName[ChannelYields]
    prefit_poi: float | None = None
    """The POI's value in the pre-fit yields."""
    signal_factor: str = ""
    """The parameter that scales the signal samples, if that is not the POI."""
    profile: Profile
    goodness_of_fit: GoodnessOfFit | None


class CoveragePoint(Record):
    method: Literal["cls", "bayes"]
    mu: float
    coverage: float
    error: float


class CoverageResult(Result):
    command: Literal["coverage"] = "coverage"
    true_poi: list[float] = []
    """The true values that were asked for. Empty if they were left to the command."""
    points: list[CoveragePoint]
