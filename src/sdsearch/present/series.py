"""Which results belong in one table or on one curve."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from pathlib import Path
from typing import TypeVar

from sdsearch.errors import UsageError
from sdsearch.present.wording import MASS
from sdsearch.results.base import Result
from sdsearch.results.store import variant

T = TypeVar("T")
R = TypeVar("R", bound=Result)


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
    return result.command, variant(result)


def search_key(result: Result) -> Hashable:
    """Equal for the points of one patchset, and for the masses of one directory."""
    sources = [
        Path(source.path).parent if source.role == "workspace" and not result.point else source.path
        for source in result.provenance.inputs
    ]
    labels = tuple(coordinates(result))
    return labels, labels and (result.poi, result.provenance.measurement, tuple(sources))


def families(results: Iterable[R]) -> list[list[R]]:
    """Results of one command, settings and search, each family in order of its coordinates."""
    groups = grouped(results, lambda result: (settings_key(result), search_key(result)))
    groups.sort(key=lambda group: len(variant(group[0])))
    return [sorted(group, key=_position) for group in groups]


def _position(result: Result) -> list[tuple[bool, float | str]]:
    return [(isinstance(value, str), value) for value in coordinates(result).values()]


def varying(results: Sequence[Result]) -> list[str]:
    """The labels whose values differ within a family."""
    labels = coordinates(results[0])
    return [label for label in labels if len({coordinates(r).get(label) for r in results}) > 1]


def values(results: Sequence[Result], label: str) -> list[float]:
    return [float(coordinates(result)[label]) for result in results]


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
    points = [tuple(coordinates(result).get(label) for label in labels) for result in results]
    numeric = all(isinstance(value, float | int) for point in points for value in point)
    return numeric and len(set(points)) == len(points)


def along(results: Sequence[R], label: str | None = None) -> tuple[str, list[float], list[R]]:
    """A curve's coordinate, its values in rising order, and the results in that order."""
    (label,) = axes_of(results, 1, [label] if label else [])
    ordered = sorted(results, key=lambda result: coordinates(result)[label])
    return label, values(ordered, label), ordered


def distinct(names: Iterable[str]) -> list[str]:
    """File names, numbered where they would collide, even on a file system that ignores case."""
    taken: set[str] = set()
    found = []
    for name in names:
        candidates = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(2)))
        found.append(next(c for c in candidates if c.casefold() not in taken))
        taken.add(found[-1].casefold())
    return found
