"""Results of hypothesis tests and of the intervals made from them."""

from typing import Literal

from sdsearch.results.base import Band, Histogram, Limits, Record, Result


class CLsValues(Record):
    CLs_obs: float
    CLs_exp: list[float]
    CLsb: float
    CLb: float


class ScanPoint(Record):
    """One tested POI value. CLs_obs is None if no background toy reached the observed value."""

    mu: float
    q_obs: float
    CLs_obs: float | None
    CLs_exp: list[float]
    CLsb: float
    CLb: float
    CLs_obs_error: float | None = None
    upper_bound: bool = False
    CLs_exp_bound: list[bool] = [False] * 5
    """Which expected values are 95 % upper bounds, as no s+b toy reached their tail."""
    toys_sb: int = 0
    toys_b: int = 0
    """Weighted toys serve both hypotheses, and count half to each."""
    q_sb: Histogram | None = None
    """Counts, or weights, of the test statistic in s+b toys. The last bin holds the overflow."""
    q_b: Histogram | None = None


class LimitResult(Result, Limits):
    command: Literal["limits"] = "limits"
    observed_error: float
    expected_error: Band
    observed_events: float | None = None
    expected_events: Band | None = None
    asymptotic: Limits | None = None
    """Beside a toy result: what the asymptotic formulae give."""
    scan: list[ScanPoint]


class CLsResult(Result, CLsValues):
    command: Literal["cls"] = "cls"
    CLs_obs_error: float
    CLs_exp_error: list[float]
    CLs_exp_bound: list[bool] = [False] * 5
    """Which expected values are 95 % upper bounds, as no s+b toy reached their tail."""
    upper_bound: bool = False
    """No s+b toy reached the tail, so CLs_obs and CLsb are 95 % upper bounds."""
    test_poi: float
    q_obs: float
    q_sb: Histogram | None = None
    q_b: Histogram | None = None
    asymptotic: CLsValues | None = None


class PValue(Record):
    p0: float
    significance: float
    """The one-sided Gaussian equivalent of p0, and 0 for p0 of a half or more."""


class MeasuredP0(PValue):
    p0_error: float | None = None
    significance_error: float | None = None
    upper_bound: bool = False
    """No toy reached the tail: p0 is a 95 % upper bound, and the significance a lower one."""


class P0Result(Result, MeasuredP0):
    command: Literal["p0"] = "p0"
    q0_obs: float
    mu_hat: float
    asymptotic: PValue | None = None


class LocalP0(MeasuredP0):
    name: str
    mass: float | None
    q0_obs: float


class GlobalP0Result(Result, MeasuredP0):
    """p0 and significance are the look-elsewhere corrected ones."""

    command: Literal["global-p0"] = "global-p0"
    most_significant: str
    trials_factor: float | None
    local: list[LocalP0]


class IntervalResult(Result):
    """A Feldman-Cousins interval on the POI."""

    command: Literal["interval"] = "interval"
    lower: float
    upper: float
    lower_error: float
    upper_error: float
    mu_hat: float
    scan_mu: list[float]
    scan_p: list[float]
