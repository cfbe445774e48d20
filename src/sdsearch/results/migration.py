"""What release 0.1.0 left in an output directory."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from sdsearch.results.base import Result
from sdsearch.writer import Digests, OutputDirectory, file_digest

_BUILT_BLIND = "It was built blind"
_EXPORT_INDEX = ".exported.json"
_OUTPUTS = ("plots/*.pdf", "plots/*.png", "chains/*.nc", "report.html")
_SHOWN_COMMANDS = {
    r"(templates|densities)": (),
    r"bayes_over_cls": ("bayes", "limits"),
    r"(bayes|posterior|corner)": ("bayes",),
    r"(limit|cls_scan)": ("limits",),
    r"cls": ("cls",),
    r"p0": ("p0",),
    r"(global|local).p0": ("global-p0",),
    r"interval": ("interval",),
    r"coverage": ("coverage",),
    r"(fit|nll_profile|pulls|correlations|impacts|group_impacts|yields)": ("fit",),
}
"""By the start of the name of a figure or table of 0.1.0, the commands whose results it showed."""
_PREFIX = r"(cross_section_|compared_|contour_)?"
_COUNTS = re.compile(r"(/observations(/[^/]+(/data(/.*)?)?)?)?")
"""The places in a workspace that are observed counts, or hold some."""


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


def changes_counts(path: str) -> set[str]:
    """The names of a patchset's points that write observed counts, or {""} for such a patch."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        content = json.loads(Path(path).read_bytes())
        patches = {"": content}
        if isinstance(content, dict):
            patches = {each["metadata"]["name"]: each["patch"] for each in content["patches"]}
        return {
            name
            for name, patch in patches.items()
            for step in patch
            if step["op"] not in ("test", "remove") and _COUNTS.fullmatch(step["path"])
        }
    return set()


def labelled(result: Result, changed: Callable[[str], set[str]]) -> Result:
    """Release 0.1.0 did not record whether a patch changed the counts, so the patches are read.

    `changed` is `changes_counts`, with a cache for the points of a patchset to share.
    """
    provenance, names = result.provenance, {"", result.name.split("+")[0]}
    patches = [each.path for each in provenance.inputs if each.role in ("patch", "patchset")]
    if provenance.from_first_release and any(changed(path) & names for path in patches):
        provenance = provenance.model_copy(update={"observations": "patched"})
        return result.model_copy(update={"provenance": provenance})
    return result


def adopt_outputs(directory: OutputDirectory, results: list[str]) -> None:
    """Write receipts for the named results of 0.1.0, and for what was made from them.

    Only its CSV and LaTeX tables had digests. The other files may have been edited, so they are
    marked for a copy to be kept when they are replaced.
    """
    root = directory.root
    others = [path.relative_to(root).as_posix() for kind in _OUTPUTS for path in root.glob(kind)]
    digests = {name: digest for name in results if (digest := file_digest(root / name))}
    for name, seen in digests.items():
        directory.adopt(name, seen, {}, inherited=True)
    for name in others:
        if digest := file_digest(root / name):
            directory.adopt(name, digest, _shown(Path(name), digests), inherited=True)
    for index in root.glob(f"export/*/{_EXPORT_INDEX}"):
        with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
            listed = json.loads(index.read_bytes())["files"]
            for path in index.parent.iterdir():
                if (digest := file_digest(path)) and digest in listed.get(path.name, ()):
                    name = path.relative_to(root).as_posix()
                    directory.adopt(name, digest, _shown(path, digests), inherited=False)


def _shown(output: Path, results: Digests) -> Digests:
    """The results that an output of 0.1.0 may show, as far as its name tells."""
    for start, commands in _SHOWN_COMMANDS.items():
        if re.match(_PREFIX + start, output.name):
            results = {n: seen for n, seen in results.items() if n.split("/")[0] in commands}
            break
    # Results that differed only in their folder had a hash in their names, and shared a figure.
    stems = {name: re.sub(r"\.[0-9a-f]{8}$", "", Path(name).stem) for name in results}
    own = {name: results[name] for name, stem in stems.items() if output.stem.endswith(f"_{stem}")}
    return own or results
