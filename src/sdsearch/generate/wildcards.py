"""Lists of regions and samples in a config, whose names may hold wildcards."""

from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase
from typing import Annotated, Any

from pydantic import AfterValidator

from sdsearch.generate.fields import Texts
from sdsearch.manifest import SIGNAL
from sdsearch.spelling import suggest


def matching(patterns: Sequence[str], known: Collection[str], kind: str) -> tuple[str, ...]:
    """The names that the patterns match, less those that a pattern after a ! matches."""
    found: list[str] = []
    for index, pattern in enumerate(patterns):
        excludes = pattern.startswith("!") and pattern not in known
        pattern = pattern[excludes:]
        names = [pattern] if pattern in known else [n for n in known if fnmatchcase(n, pattern)]
        if not names:
            raise ValueError(f"there is no {kind} {pattern!r}. {suggest(pattern, known)}")
        if excludes:
            found = [name for name in (found if index else known) if name not in names]
        else:
            found += names
    return tuple(dict.fromkeys(found))


def known_names(content: dict[str, Any]) -> dict[str, list[str]]:
    """The names in an unchecked config. Pydantic hands them to the validators as their context."""
    regions, backgrounds = (
        list(table) if isinstance(table := content.get(key), dict) else []
        for key in ("regions", "backgrounds")
    )
    return {"region": regions, "sample": backgrounds + [SIGNAL] * (SIGNAL in content)}


def _expanded(kind: str) -> AfterValidator:
    return AfterValidator(lambda patterns, info: matching(patterns, info.context[kind], kind))


RegionNames = Annotated[Texts, _expanded("region")]
SampleNames = Annotated[Texts, _expanded("sample")]
