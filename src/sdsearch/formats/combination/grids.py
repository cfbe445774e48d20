"""Matches the signal points of several patchsets, and writes the patchset of their combination."""

import re
from collections.abc import Iterator, Sequence

from sdsearch.errors import InputError
from sdsearch.formats.workspace.patchset import PatchPoint, Patchset
from sdsearch.formats.workspace.patchset_writing import new_patch, new_patchset
from sdsearch.formats.workspace.spec import Spec
from sdsearch.spelling import listing


def match_points(patchsets: Sequence[Patchset], notes: list[str]) -> list[tuple[PatchPoint, ...]]:
    """The points that all patchsets have, by the values of their coordinates."""
    first, tables = patchsets[0], []
    for patchset in patchsets:
        labels = first.labels
        if set(patchset.labels) != set(labels):
            pair = f"{listing(labels)} in {first.label}, and {listing(patchset.labels)} in "
            pair += patchset.label
            moved = any(
                a != b and b in labels for a, b in zip(labels, patchset.labels, strict=False)
            )
            if len(patchset.labels) != len(labels) or moved:
                raise InputError(f"The coordinates are {pair}. Give them the same labels.")
            notes.append(f"The coordinates are {pair}. They were matched in this order.")
            labels = patchset.labels
        for point in patchset.points:
            if point.problems:
                raise InputError(f"{point.label}: {point.problems[0]}")
        tables.append({tuple(p.values[label] for label in labels): p for p in patchset.points})
    places = [place for place in tables[0] if all(place in table for table in tables)]
    if not places:
        raise InputError(
            f"{listing(each.label for each in patchsets)} have no signal point in common. Check "
            "that their coordinates are in the same units."
        )
    for patchset, table in zip(patchsets, tables, strict=True):
        if alone := [table[place].name for place in table.keys() - set(places)]:
            notes.append(
                f"{patchset.label}: left out {listing(sorted(alone))}, which another grid lacks."
            )
    return [tuple(table[place] for table in tables) for place in places]


def patchset_of(
    background: Spec,
    matched: Sequence[tuple[PatchPoint, ...]],
    specs: Iterator[Spec],
    names: list[str],
) -> Spec:
    """The patchset of a combination. `specs` has the joined workspace of each matched point."""
    patches = []
    for points, spec in zip(matched, specs, strict=True):
        name = re.sub(r"\W", "_", points[0].name, flags=re.ASCII)
        values = list(points[0].values.values())
        patches.append(new_patch(background, spec, name, values, *_cross_section(points)))
    description = f"The signal points of the combination of {', '.join(names)}."
    return new_patchset(background, patches, list(matched[0][0].values), description)


def _cross_section(points: tuple[PatchPoint, ...]) -> tuple[float | None, float | None]:
    """With its uncertainty. One POI means one cross section, so the points have to agree on it."""
    known = [point for point in points if point.cross_section is not None]
    values = [point.cross_section or 0 for point in known]
    if known and max(values) > 1.01 * min(values):
        raise InputError(
            f"{listing(point.label for point in known)} have cross sections of {listing(values)} "
            "fb, so a POI of 1 does not mean the same signal in each. Normalise them alike."
        )
    return (values[0], known[0].cross_section_uncertainty) if known else (None, None)
