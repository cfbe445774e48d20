"""The result of a Bayesian limit."""

from typing import Literal

from sdsearch.results.base import Band, Histogram, Record, Result


class ChainSummary(Record):
    """Lengths and times are in steps of each walker. The time and the samples are the POI's."""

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
    """A Bayesian upper limit on the POI, with its expected band and its posterior."""

    command: Literal["bayes"] = "bayes"
    prior: str
    prior_min: float = 0.0
    """Where the prior on the POI begins."""
    prior_min_is_default: bool = False
    """Whether sdsearch chose that for a log-uniform prior. It then differs from mass to mass."""
    observed: float
    """In a blind analysis, the median of the limit over toys at the injected signal strength."""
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
    """Counts of the limit over background toys. An integrated toy may stand for several."""
