"""Facts about a workspace that are kept in the name of its measurement."""

import re
from typing import Any, NamedTuple

from sdsearch.formats.workspace.spec import list_at, names_in
from sdsearch.results.base import Observations

_MARKS = re.compile(
    r"(?P<base>.*?)( not fitting (?P<unfitted>.+?))?"
    r"( o[nf] (?P<kind>built-blind|sampled|patched) data)?",
    re.DOTALL,
)


class Marks(NamedTuple):
    """What a measurement's name says, such as "search not fitting VR/DR on sampled data".

    Plain pyhf has no other place for it, and the name goes with every copy of a file.
    """

    base: str
    unfitted: list[str]
    """The validation and discovery regions. A built region's name has no slash."""
    observations: Observations

    def __str__(self) -> str:
        unfitted = f" not fitting {'/'.join(self.unfitted)}" if self.unfitted else ""
        data = "" if self.observations == "observed" else f" on {self.observations} data"
        return self.base + unfitted + data


def marks_of(name: str) -> Marks:
    found: Any = _MARKS.fullmatch(name)
    unfitted = found["unfitted"].split("/") if found["unfitted"] else []
    return Marks(found["base"], unfitted, found["kind"] or "observed")


def marks_in(workspace: Any) -> list[Marks]:
    """The marks of all measurements, since they describe the whole file. It may be malformed."""
    return list(map(marks_of, names_in(list_at(workspace, "measurements"))))
