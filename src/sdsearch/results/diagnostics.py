"""Results of checks on a model: the fit and its coverage."""

from typing import Literal

from sdsearch.results.base import Record, Result


class FittedParameter(Record):
    name: str
    value: float
    error: float | None
    """None for a fixed parameter, or one that the data do not determine."""
    fixed: bool
    at_bound: bool
    pull: float | None
    """(value - auxiliary value) / width of the constraint; None if unconstrained."""
    constraint: float | None
    """error / width of the constraint."""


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


class Yields(Record):
    samples: dict[str, list[float]]
    total: list[float]
    error: list[float]


class ChannelYields(Record):
    name: str
    data: list[float]
    """The Asimov data in a blind analysis."""
    prefit: Yields
    postfit: Yields


class Profile(Record):
    """The NLL above its minimum; None where the likelihood is zero."""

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
    command: Literal["fit"] = "fit"
    nll: float
    parameters: list[FittedParameter]
    correlated: list[str]
    """The parameters that label the rows and columns of `correlation`."""
    correlation: list[list[float]]
    impacts: list[Impact]
    """Largest first."""
    group_impacts: list[GroupImpact]
    channels: list[ChannelYields]
    profile: Profile
    goodness_of_fit: GoodnessOfFit | None


class CoveragePoint(Record):
    method: Literal["cls", "bayes"]
    mu: float
    coverage: float
    error: float


class CoverageResult(Result):
    command: Literal["coverage"] = "coverage"
    points: list[CoveragePoint]
