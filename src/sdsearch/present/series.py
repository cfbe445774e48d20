"""Which results belong in one table or on one curve."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeVar

from sdsearch.errors import UsageError
from sdsearch.present.wording import MASS
from sdsearch.results.base import Result, each_of
from sdsearch.results.bayes import BayesResult
from sdsearch.results.frequentist import CLsResult, LimitResult, ScanPoint
from sdsearch.results.identity import identity
from sdsearch.spelling import claim

T = TypeVar("T")
R = TypeVar("R", bound=Result)
UpperLimit = LimitResult | BayesResult


def gathered(outcomes: Iterable[R]) -> list[R]:
    """The results of a list, or of `sdsearch.each`. A failure among them raises its error."""
    results: list[Any] = list(each_of(outcomes))
    if not results:
        raise UsageError("There are no results to draw. An iterator can be used only once.")
    return results


def six_limits(result: UpperLimit) -> list[float | None]:
    """The limit on the data, and then the five expected ones."""
    return [result.observed, *(result.expected or [None] * 5)]


def toy_points(result: LimitResult | CLsResult) -> list[ScanPoint | CLsResult]:
    """The tested values whose distributions of the test statistic are stored."""
    points = [result] if isinstance(result, CLsResult) else sorted(result.scan, key=lambda p: p.mu)
    return [point for point in points if point.q_sb and point.q_b]


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def coordinates(result: Result) -> dict[str, float | str]:
    if result.point:
        return result.point
    return {} if result.mass is None else {MASS: result.mass}


def settings_key(result: Result) -> Hashable:
    return result.command, identity(result).series.choices


def families(results: Iterable[R]) -> list[list[R]]:
    """The results that share a table, each family in order of its coordinates.

    A family is the points of one patchset, or the files of one folder, with the same settings.
    The family with the fewest departures from the defaults comes first.
    """

    def departures(group: list[R]) -> int:
        series = identity(group[0]).series
        return len(series.changes + series.source + series.choices)

    groups = grouped(results, lambda result: (result.command, identity(result).series))
    return [sorted(group, key=_position) for group in sorted(groups, key=departures)]


def _position(result: Result) -> list[tuple[bool, float | str]]:
    return [(isinstance(value, str), value) for value in coordinates(result).values()]


def varying(results: Sequence[Result]) -> list[str]:
    """The labels whose values differ within a family."""
    labels = coordinates(results[0])
    return [label for label in labels if len({coordinates(r).get(label) for r in results}) > 1]


def difference(label: str, result: Result) -> tuple[str, str] | None:
    """The two coordinates of a label such as m1-m2."""
    pairs = itertools.permutations(coordinates(result), 2)
    return next(((a, b) for a, b in pairs if label in (f"{a}-{b}", f"{a} - {b}")), None)


def coordinate(result: Result, label: str) -> float | str | None:
    """The value of a coordinate, or of the difference between two."""
    point = coordinates(result)
    if label not in point and (pair := difference(label, result)):
        a, b = (point[name] for name in pair)
        return None if isinstance(a, str) or isinstance(b, str) else round(a - b, 9)
    return point.get(label)


def values(results: Sequence[Result], label: str) -> list[float]:
    """Each result's value of a coordinate, which `spans` has found to be numeric."""
    return [float(coordinate(result, label) or 0) for result in results]


def axes_of(results: Sequence[Result], count: int, chosen: Sequence[str] = ()) -> list[str]:
    """The `count` labels to draw against, for results that may share a curve or a contour."""
    if len({settings_key(result) for result in results}) != 1:
        raise UsageError(
            "A curve needs results of one command, with the same calctype, engine, confidence "
            "level and blinding. Pass each kind separately."
        )
    labels = list(chosen) or varying(results)
    if len(labels) != count or not spans(results, labels):
        raise UsageError(
            f"This needs one result per point, over {count} numeric coordinate(s) such as the "
            f"mass. The results differ in: {', '.join(varying(results)) or 'none'}."
        )
    return labels


def spans(results: Sequence[Result], labels: Sequence[str]) -> bool:
    """Whether these labels are numbers that tell all the results apart."""
    points = [tuple(coordinate(result, label) for label in labels) for result in results]
    numeric = all(isinstance(value, float | int) for point in points for value in point)
    return numeric and len(set(points)) == len(points)


def along(results: Iterable[R], label: str | None = None) -> tuple[str, list[float], list[R]]:
    """A curve's coordinate, its values in rising order, and the results in that order."""
    results = list(results)
    (label,) = axes_of(results, 1, [label] if label else [])
    ordered = sorted(results, key=lambda result: values([result], label))
    return label, values(ordered, label), ordered


def distinct(names: Iterable[str]) -> list[str]:
    """Names, numbered where they would collide on a file system that ignores case."""
    taken: set[str] = set()
    return [claim(name, taken, str.casefold) for name in names]
