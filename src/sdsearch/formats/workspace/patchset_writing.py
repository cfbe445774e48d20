"""Writing signal points as a pyhf patchset, for a build and for a combination."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from typing import Any

from sdsearch.formats.workspace.spec import Spec

_NAMED_LISTS = ("channels", "samples", "observations", "measurements", "parameters")


def pyhf_digest(workspace: Any, algorithm: str = "sha256") -> str:
    """That of pyhf.utils.digest, which is slow to import. A file's layout does not change it."""
    text = json.dumps(workspace, sort_keys=True, ensure_ascii=False).encode(errors="surrogatepass")
    return hashlib.new(algorithm, text, usedforsecurity=False).hexdigest()


def new_patchset(
    background: Spec, patches: list[Spec], labels: list[str], description: str, inspire: int = 0
) -> Spec:
    """pyhf's schema needs a reference. `inspire` is the paper's record number, if it has one."""
    metadata = {
        "description": description,
        "digests": {"sha256": pyhf_digest(background)},
        "labels": labels,
        "references": {"hepdata": f"ins{inspire:07d}"},
    }
    return {"metadata": metadata, "patches": patches, "version": "1.0.0"}


def new_patch(
    background: Spec,
    full: Spec,
    name: str,
    values: Sequence[float | str],
    cross_section: float | None,
    uncertainty: float | None,
) -> Spec:
    """The entry that turns the background-only workspace into the `full` one of a point."""
    size = {"cross_section": cross_section, "cross_section_uncertainty": uncertainty}
    metadata = {"name": name, "values": values} | {k: v for k, v in size.items() if v is not None}
    return {"metadata": metadata, "patch": list(_operations(background, full, ""))}


def _operations(old: Any, new: Any, path: str) -> Iterator[Spec]:
    """JSON Patch operations that pair the entries of lists by name, which jsonpatch cannot do.

    A new entry goes to the end of its list, so that the places of the others stay as they are.
    """
    if old == new:
        return
    is_named = path.rpartition("/")[2] in _NAMED_LISTS
    places = {entry["name"]: place for place, entry in enumerate(old)} if is_named else {}
    if isinstance(old, dict) and old.keys() == new.keys():
        for key in new:
            yield from _operations(old[key], new[key], f"{path}/{key}")
    elif is_named and places.keys() <= {entry["name"] for entry in new}:
        for entry in new:
            place = places.setdefault(entry["name"], len(places))
            if place < len(old):
                yield from _operations(old[place], entry, f"{path}/{place}")
            else:
                yield {"op": "add", "path": f"{path}/{place}", "value": entry}
    else:
        yield {"op": "replace", "path": path, "value": new}
