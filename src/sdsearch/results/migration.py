"""What release 0.1.0 left in an output directory."""

import json
from contextlib import suppress
from typing import Any

from sdsearch.writer import OutputDirectory, digest_of

_BUILT_BLIND = "It was built blind"
_EXPORT_INDEX = ".exported.json"
_OUTPUTS = ("plots/*.pdf", "plots/*.png", "chains/*.nc", "report.html")


def migrated(entry: dict[str, Any]) -> dict[str, Any]:
    """A stored result with the fields that 0.1.0 lacked, where their defaults would be untrue."""
    provenance = entry.get("provenance")
    if not isinstance(provenance, dict) or "observations" in provenance:
        return entry
    provenance = provenance | {"from_first_release": True}
    provenance["observations"] = (
        "built-blind" if _BUILT_BLIND in str(entry.get("notes")) else "observed"
    )
    if isinstance(settings := provenance.get("settings"), dict):
        provenance["settings"] = {"sampling": "plain"} | settings
    if entry.get("command") == "coverage":
        with suppress(KeyError, TypeError):
            entry = {"true_poi": sorted({point["mu"] for point in entry["points"]})} | entry
    return entry | {"provenance": provenance}


def adopt_outputs(directory: OutputDirectory, results: list[str]) -> None:
    """Write receipts for the named results of 0.1.0, and for what was made from them.

    Only its CSV and LaTeX tables had digests. The other files may have been edited, so they are
    marked for a copy to be kept when they are replaced.
    """
    root = directory.root
    others = [path.relative_to(root).as_posix() for kind in _OUTPUTS for path in root.glob(kind)]
    for name in [*results, *others]:
        if digest := digest_of(root / name):
            directory.adopt(name, digest, inherited=True)
    for index in root.glob(f"export/*/{_EXPORT_INDEX}"):
        with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
            listed = json.loads(index.read_bytes())["files"]
            for path in index.parent.iterdir():
                if (digest := digest_of(path)) and digest in listed.get(path.name, ()):
                    directory.adopt(path.relative_to(root).as_posix(), digest, inherited=False)
