"""CLs limits and tests, p0, and Feldman-Cousins intervals."""

from collections.abc import Sequence
from numbers import Integral
from typing import Annotated, Any

from pydantic import PlainValidator, TypeAdapter

from sdsearch.api.options import Analysis, ManySources, OneSource, PoiValue, Sharding
from sdsearch.declaring import Option, options, several, written_as
from sdsearch.errors import refuse_if
from sdsearch.public import takes
from sdsearch.results.frequentist import (
    CLsResult,
    GlobalP0Result,
    IntervalResult,
    LimitResult,
    P0Result,
)
from sdsearch.settings import Calculator, EngineChoice, Level, Sampling

MOST_SCAN_POINTS = 1000


def _require_scan_size(count: int) -> int:
    if not 3 <= count <= MOST_SCAN_POINTS:
        raise ValueError(f"A scan needs from 3 to {MOST_SCAN_POINTS} different values")
    return count


def _scan(value: Any) -> int | list[float]:
    if isinstance(value, Integral):
        return _require_scan_size(int(value))
    grid = TypeAdapter(list[PoiValue]).validate_python(several(value))
    _require_scan_size(len(set(grid)))
    return grid


def _parse_scan(text: str) -> int | list[float]:
    if text.isdecimal():
        return int(text)
    if ":" not in text:
        return [float(value) for value in text.split(",")]
    start, stop, count = text.split(":")
    low, high, steps = float(start), float(stop), min(int(count), MOST_SCAN_POINTS + 1) - 1
    return [low + (high - low) * i / steps for i in range(steps + 1)]


@options
class HypothesisTest(Calculator, Sampling, EngineChoice, Analysis, Sharding):
    """What limits, cls and p0 share."""


@options
class LimitOptions(Level, HypothesisTest, OneSource):
    scan: Annotated[
        int | Sequence[float] | None,
        PlainValidator(_scan),
        written_as("20, as 0:2.5:20, or as 0.5,1,2", _parse_scan),
        Option("Test a fixed grid: a count (20), values (0.5,1,2) or START:STOP:COUNT.", "GRID"),
    ] = None

    def check(self) -> None:
        super().check()
        refuse_if(
            self.shard and self.scan is None,
            "--shard needs --scan, so that all shares test the same values.",
        )


@takes(LimitOptions)
def limits(chosen: LimitOptions) -> LimitResult:
    """Set observed and expected CLs upper limits.

    The limit is the POI value at which CLs = CLs+b / CLb falls to 1 - cl (Read, J. Phys. G 28
    (2002) 2693). The test statistic is q-tilde (arXiv:1007.1727, equation 16). The five expected
    limits are those of the background-only quantiles from -2 to +2 sigma.

    Example:
        >>> result = sdsearch.limits("workspaces/mass_1000.json", precision=0.03)
        >>> 0 < result.expected[0] < result.expected[4]
        True
    """
    from sdsearch.api.sources import opened
    from sdsearch.frequentist.limits import upper_limits

    with opened(chosen) as (problem, session):
        return upper_limits(problem, session, chosen.scan)


@options
class CLsOptions(Level, HypothesisTest, OneSource):
    test_poi: Annotated[PoiValue, Option("The signal strength to test.", "MU")] = 1.0


@takes(CLsOptions)
def cls(chosen: CLsOptions) -> CLsResult:
    """Compute CLs at one signal strength.

    CLs = P(q >= q_obs | s+b) / P(q >= q_obs | b), where q is the test statistic q-tilde
    (arXiv:1007.1727, equation 16) and ties count.

    Example:
        >>> result = sdsearch.cls("workspaces/mass_1000.json", test_poi=2, calctype="asymptotics")
        >>> result.CLs_obs < 0.05
        True
    """
    from sdsearch.api.sources import opened
    from sdsearch.frequentist.hypotest import cls_test

    with opened(chosen) as (problem, session):
        return cls_test(problem, session, chosen.test_poi)


@options
class BackgroundTest(HypothesisTest):
    """What the local and the global p0 share."""

    def check(self) -> None:
        super().check()
        if self.toys_b:  # All the toys of the tail are background toys.
            self.refuse_changed(self.replaced_by_toys, "on p0 beside --toys-b")
            if self.toys != self.toys_b:
                self.refuse_changed(["toys"], "on p0 beside --toys-b")


@options
class P0Options(BackgroundTest, OneSource):
    pass


@takes(P0Options)
def p0(chosen: P0Options) -> P0Result:
    """Compute the p-value and significance of an excess.

    p0 = P(q0 >= q0_obs | b), with the test statistic q0 (arXiv:1007.1727, equation 12). The
    significance is the Z at which a normal distribution has this upper tail.

    Example:
        >>> result = sdsearch.p0("workspaces/mass_1000.json", inject=2, calctype="asymptotics")
        >>> result.significance > 3
        True
    """
    from sdsearch.api.sources import opened
    from sdsearch.frequentist.discovery import p0_test

    with opened(chosen) as (problem, session):
        return p0_test(problem, session)


@options
class GlobalP0Options(BackgroundTest, ManySources):
    def check(self) -> None:
        super().check()
        refuse_if(
            self.calctype != "toybased",
            "The global p0 needs toys. Leave out --calctype asymptotics.",
        )


@takes(GlobalP0Options)
def global_p0(chosen: GlobalP0Options) -> GlobalP0Result:
    """Compute p0 with the look-elsewhere effect of testing several masses.

    It is the probability that the background alone gives, at any of the masses, a q0 as large as
    the largest one observed (Gross and Vitells, arXiv:1005.1891). It comes from toys.

    Example:
        >>> files = ["workspaces/mass_1000.json", "workspaces/mass_1100.json"]
        >>> 0 < sdsearch.global_p0(files, toys=2000).p0 <= 1
        True
    """
    from sdsearch.api.sources import open_session
    from sdsearch.engines.problem import Problem
    from sdsearch.formats.load import load_all, loaded
    from sdsearch.frequentist.look_elsewhere import global_test

    workspaces = load_all(chosen.sources, chosen, chosen.purpose)
    problems = [Problem(loaded(outcome), chosen.settings) for outcome in workspaces]
    with open_session(chosen) as session:
        return global_test(problems, session)


@options
class IntervalOptions(Level, Sampling, EngineChoice, Analysis, OneSource):
    pass


@takes(IntervalOptions)
def interval(chosen: IntervalOptions) -> IntervalResult:
    """Compute a Feldman-Cousins interval from toys.

    It holds each POI value whose profile likelihood ratio has a p-value above 1 - cl, with toys
    drawn at that value (Feldman and Cousins, arXiv:physics/9711021).

    Example:
        >>> result = sdsearch.interval("workspaces/mass_1000.json", cl=0.9, toys=2000)
        >>> 0 <= result.lower < result.upper
        True
    """
    from sdsearch.api.sources import opened
    from sdsearch.frequentist.feldman_cousins import unified_interval

    with opened(chosen) as (problem, session):
        return unified_interval(problem, session)
