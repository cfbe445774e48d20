"""Matches the signal points of several patchsets, and writes the patchset of their combination."""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence

from sdsearch.errors import InputError
from sdsearch.formats.workspace.patchset import PatchPoint, Patchset
from sdsearch.formats.workspace.reading import Spec
from sdsearch.spelling import listing

NO_REFERENCE = {"hepdata": "ins0000000"}
"""pyhf's schema needs a reference, and a new combination has none yet."""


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
    """`specs` gives the combined workspace of each matched point, and `names` are the analyses."""
    patches = []
    for points, spec in zip(matched, specs, strict=True):
        name = re.sub(r"\W", "_", points[0].name, flags=re.ASCII)
        metadata: Spec = {"name": name, "values": list(points[0].values.values())}
        patch = list(_operations(background, spec))
        patches.append({"metadata": metadata | _cross_section(points), "patch": patch})
    text = json.dumps(background, sort_keys=True, ensure_ascii=False)
    metadata = {
        "description": f"The signal points of the combination of {', '.join(names)}.",
        "digests": {"sha256": hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()},
        "labels": list(matched[0][0].values),
        "references": NO_REFERENCE,
    }
    return {"metadata": metadata, "patches": patches, "version": "1.0.0"}


def _cross_section(points: tuple[PatchPoint, ...]) -> Spec:
    """One POI means one cross section, so those that the points record have to agree."""
    known = [point for point in points if point.cross_section is not None]
    if not known:
        return {}
    values = [point.cross_section or 0 for point in known]
    if max(values) > 1.01 * min(values):
        raise InputError(
            f"{listing(point.label for point in known)} have cross sections of {listing(values)} "
            "fb, so a POI of 1 does not mean the same signal in each. Normalise them alike."
        )
    metadata = {"cross_section": values[0]}
    if (uncertainty := known[0].cross_section_uncertainty) is not None:
        metadata["cross_section_uncertainty"] = uncertainty
    return metadata


def _operations(old: Spec, new: Spec) -> Iterator[Spec]:
    """A JSON patch, sample by sample, so that it is about as small as those that it stands for."""
    if [c["name"] for c in old["channels"]] != [c["name"] for c in new["channels"]]:
        yield {"op": "replace", "path": "/channels", "value": new["channels"]}
    else:
        for index, (before, after) in enumerate(zip(old["channels"], new["channels"], strict=True)):
            path, had, has = f"/channels/{index}/samples", before["samples"], after["samples"]
            for place in reversed(range(len(had))):
                if had[place] not in has:
                    yield {"op": "remove", "path": f"{path}/{place}"}
            for place, sample in enumerate(has):
                if sample not in had:
                    yield {"op": "add", "path": f"{path}/{place}", "value": sample}
    for key in ("observations", "measurements"):
        if old[key] != new[key]:
            yield {"op": "replace", "path": f"/{key}", "value": new[key]}
