"""The result of a Bayesian limit."""

from typing import Literal

from sdsearch.results.base import Band, Histogram, Record, Result


class ChainSummary(Record):
    walkers: int
    steps: int
    burn_in: int
    autocorrelation_time: float
    effective_samples: float
    acceptance: float
    """Of the Hamiltonian steps."""
    modes: int | None = None
    """How many modes the walkers started in."""
    r_hat: float | None = None
    """The largest R-hat of any parameter, between groups that started in different modes."""


class Corner(Record):
    """A thinned sample of the POI and the parameters most correlated with it."""

    names: list[str]
    samples: list[list[float]]
    """One row per draw."""


class BayesResult(Result):
    command: Literal["bayes"] = "bayes"
    prior: str
    prior_min: float = 0.0
    observed: float
    observed_error: float
    expected: Band | None
    """None if the band was skipped."""
    expected_error: Band | None
    observed_events: float | None = None
    expected_events: Band | None = None
    chain: ChainSummary
    posterior: Histogram
    """The POI's marginal density."""
    corner: Corner
    toy_limits: Histogram | None = None
    """Counts of the limit over background toys."""
