"""The curves and planes in a family of results."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Generic

import numpy as np

from sdsearch.errors import UsageError
from sdsearch.present.series import R, coordinates, families, grouped, spans, values, varying
from sdsearch.present.wording import MASS
from sdsearch.results.base import Result


@dataclass(frozen=True)
class Slice(Generic[R]):
    results: list[R]
    axes: list[str]
    """One label for a curve, two for a plane."""
    held: tuple[tuple[str, str], ...] = ()
    """What is constant here though it varies in the family, and its value."""

    @property
    def name(self) -> str:
        """Such as vs_mass, or vs_m1_m2_at_m3_60."""
        axes = "_".join(
            "mass" if label == MASS else label.replace(" - ", "-") for label in self.axes
        )
        return f"vs_{axes}{self.where}"

    @property
    def where(self) -> str:
        return "".join(f"_at_{name.replace(' ', '')}_{value}" for name, value in self.held)


def slices(family: Sequence[R]) -> list[Slice[R]]:
    """The curves and planes of a family. Text labels split it, and three axes are cut in planes."""
    if not (family := [result for result in family if coordinates(result)]):
        return []
    words = [
        label
        for label in varying(family)
        if any(isinstance(coordinates(result)[label], str) for result in family)
    ]
    found = []
    for part in grouped(family, lambda result: tuple(coordinates(result)[w] for w in words)):
        held = tuple((word, str(coordinates(part[0])[word])) for word in words)
        labels = varying(part)
        if not labels or not spans(part, labels):
            continue
        if (rank := dimension(part, labels)) <= 2 and spans(part, labels[:rank]):
            found.append(Slice(part, labels[:rank], held))
        else:
            found += [Slice(s.results, s.axes, held + s.held) for s in _planes(part, labels)]
    return found


def scans(results: Sequence[R], axes: Sequence[str] = ()) -> list[Slice[R]]:
    """The curves and planes of any results. Each plane that `axes` span is given those axes."""
    found = [part for family in families(results) for part in slices(family)]
    fitting = [
        len(axes) == len(part.axes) == 2
        and spans(part.results, axes)
        and dimension(part.results, axes) == 2
        for part in found
    ]
    return [
        replace(p, axes=list(axes)) if fits else p for p, fits in zip(found, fitting, strict=True)
    ]


def require_axes(parts: Sequence[Slice[R]], axes: Sequence[str]) -> None:
    if axes and not any(part.axes == list(axes) for part in parts):
        planes = dict.fromkeys(" and ".join(part.axes) for part in parts if part.axes[1:])
        raise UsageError(
            f"--axes: no stored grid spans {' and '.join(axes)}. Give two coordinates, or "
            f"differences such as m1-m2. The grids are over: {'; '.join(planes) or 'none'}."
        )


def dimension(results: Sequence[Result], labels: Sequence[str]) -> int:
    """1 for points on a line, 2 for points in a plane, and so on."""
    points = np.array([values(results, label) for label in labels]).T
    spread = np.ptp(points, axis=0)
    scaled = (points - points[0]) / np.where(spread > 0, spread, 1)
    return int(np.linalg.matrix_rank(scaled, tol=1e-9))


def _planes(results: list[R], labels: list[str]) -> list[Slice[R]]:
    """The planes in a grid of three or more coordinates.

    First come those with the other coordinates fixed. A plane with a fixed difference between two
    of three coordinates is added if most of its points lie in none of those.
    """
    found = []
    for axes in combinations(labels, 2):
        others = [label for label in labels if label not in axes]
        levels = zip(*(values(results, label) for label in others), strict=True)
        found += _grids(results, list(axes), others, list(levels)) if others else []
    covered = {id(result) for plane in found for result in plane.results}
    for a, b in combinations(labels, 2) if len(labels) == 3 else ():
        gaps = np.subtract(values(results, a), values(results, b)).round(9)
        kept = [label for label in labels if label != b]
        for plane in _grids(results, kept, [f"{a} - {b}"], [(gap,) for gap in gaps]):
            if 2 * sum(id(result) in covered for result in plane.results) < len(plane.results):
                found.append(plane)
    return found


def _grids(
    results: list[R], axes: list[str], names: list[str], levels: list[tuple[float, ...]]
) -> list[Slice[R]]:
    """The groups of results at one level that have three repeated values along each axis."""
    level_of = dict(zip(map(id, results), levels, strict=True))
    return [
        Slice(part, axes, tuple(zip(names, map("{:g}".format, level_of[id(part[0])]), strict=True)))
        for part in grouped(results, lambda result: level_of[id(result)])
        if all(_repeated(values(part, label)) >= 3 for label in axes)
    ]


def _repeated(numbers: list[float]) -> int:
    return sum(count > 1 for count in Counter(numbers).values())
