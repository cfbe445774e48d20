"""The points of a grid as a pyhf patchset on the background-only workspace."""

import json
from collections.abc import Iterator
from typing import Any

from sdsearch.files import sha256
from sdsearch.generate.constraints import Json
from sdsearch.generate.points import Point
from sdsearch.generate.schema import Config

BACKGROUND_FILE, PATCHSET_FILE = "background.json", "patchset.json"
_NAMED_LISTS = ("channels", "samples", "observations", "measurements", "parameters")


def patch(point: Point, background: Json, full: Json) -> Json:
    """The patchset's entry that turns the background-only workspace into that of one point."""
    known = {
        "cross_section": point.cross_section,
        "cross_section_uncertainty": point.cross_section_uncertainty,
    }
    values = [int(value) if value.is_integer() else value for value in point.coordinates.values()]
    metadata = {"name": point.name, "values": values}
    return {
        "metadata": metadata | {key: value for key, value in known.items() if value is not None},
        "patch": list(_operations(background, full, "")),
    }


def patchset(config: Config, background: Json, patches: list[Json]) -> Json:
    assert config.grid
    # As in pyhf.utils.digest, which is not called because pyhf is slow to import.
    digest = sha256(json.dumps(background, sort_keys=True, ensure_ascii=False).encode())
    metadata = {
        "description": f"Signal points for {BACKGROUND_FILE}. Cross sections are in femtobarns.",
        "digests": {"sha256": digest},
        "labels": list(config.grid.coordinates),
        "references": {"hepdata": f"ins{config.hepdata.inspire:07d}"},
    }
    return {"metadata": metadata, "patches": patches, "version": "1.0.0"}


def _operations(old: Any, new: Any, path: str) -> Iterator[Json]:
    """JSON Patch operations. A signal only adds named entries, or changes numbers."""
    if old == new:
        return
    if isinstance(old, dict):
        for key in new:
            yield from _operations(old[key], new[key], f"{path}/{key}")
    elif path.rpartition("/")[2] in _NAMED_LISTS:
        positions = {entry["name"]: index for index, entry in enumerate(old)}
        for entry in new:
            if (index := positions.get(entry["name"])) is not None:
                yield from _operations(old[index], entry, f"{path}/{index}")
            else:
                yield {"op": "add", "path": f"{path}/{len(positions)}", "value": entry}
                positions[entry["name"]] = len(positions)
    else:
        yield {"op": "replace", "path": path, "value": new}
