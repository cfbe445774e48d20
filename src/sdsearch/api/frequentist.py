"""CLs limits and tests, p0, and Feldman-Cousins intervals."""

from collections.abc import Sequence
from typing import Any, Unpack

from sdsearch.api.options import Options, require_poi_value, settings_of
from sdsearch.api.sources import (
    Source,
    loading,
    problem_of,
    refuse_no_toys,
    require_toys,
    session_of,
)
from sdsearch.engines.problem import Problem
from sdsearch.errors import UsageError
from sdsearch.formats.load import Failure, load_all
from sdsearch.frequentist.discovery import p0_test
from sdsearch.frequentist.hypotest import cls_test
from sdsearch.frequentist.limits import Scan, upper_limits
from sdsearch.results.frequentist import (
    CLsResult,
    GlobalP0Result,
    IntervalResult,
    LimitResult,
    P0Result,
)

MOST_SCAN_POINTS = 1000


def limits(
    source: Source = None, data: Any = None, *, scan: Scan = None, **options: Unpack[Options]
) -> LimitResult:
    """The observed and the five expected CLs upper limits on the POI.

    `scan` is for a fixed grid: its POI values, or how many to space evenly above zero.
    """
    refuse_no_toys(settings_of(options))
    if scan is not None:
        count = scan if isinstance(scan, int) else len(set(scan))
        if not 3 <= count <= MOST_SCAN_POINTS:
            raise UsageError(f"--scan needs from 3 to {MOST_SCAN_POINTS} values.")
        for mu in () if isinstance(scan, int) else scan:
            require_poi_value(mu, "--scan")
    elif options.get("shard"):
        raise UsageError("--shard needs --scan, so that all shares test the same values.")
    with session_of(options) as session:
        return upper_limits(problem_of(source, data, options), session, scan)


def cls(
    source: Source = None, data: Any = None, *, test_poi: float = 1.0, **options: Unpack[Options]
) -> CLsResult:
    """CLs, observed and expected, at one value of the POI."""
    refuse_no_toys(settings_of(options))
    require_poi_value(test_poi, "--test-poi")
    with session_of(options) as session:
        return cls_test(problem_of(source, data, options), session, float(test_poi))


def p0(source: Source = None, data: Any = None, **options: Unpack[Options]) -> P0Result:
    """The local p-value of the background-only hypothesis, from 200,000 toys by default."""
    refuse_no_toys(settings_of(options))
    with session_of(options) as session:
        return p0_test(problem_of(source, data, options), session)


def global_p0(sources: Sequence[Source] = (), **options: Unpack[Options]) -> GlobalP0Result:
    """p0 corrected for looking at several workspaces: by default, at every mass."""
    from sdsearch.frequentist.elsewhere import global_test

    require_toys(settings := settings_of(options), "p0 --global")
    problems = []
    for workspace in load_all(sources, **loading(options)):
        if isinstance(workspace, Failure):
            raise workspace.error
        problems.append(Problem(workspace, settings))
    with session_of(options) as session:
        return global_test(problems, session)


def interval(source: Source = None, data: Any = None, **options: Unpack[Options]) -> IntervalResult:
    """The Feldman-Cousins interval on the POI, from toys."""
    from sdsearch.frequentist.feldman_cousins import unified_interval

    require_toys(settings_of(options), "interval")
    with session_of(options) as session:
        return unified_interval(problem_of(source, data, options), session)
