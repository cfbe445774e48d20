"""Labels from the config, which unlike names may hold mathematics between dollars."""

import logging
from functools import cache
from typing import Self

from sdsearch.files import printable
from sdsearch.manifest import Presentation, mathtext_fault

log = logging.getLogger(__name__)


class Labelled(str):
    """A name, as the terminal and CSV show it, with the label that a publication shows."""

    label: str

    @classmethod
    def of(cls, name: str, presentation: Presentation) -> Self | str:
        if name not in presentation.labels:
            return name
        labelled = cls(name)
        labelled.label = presentation.labels[name]
        return labelled


@cache
def checked_label(label: str) -> str:
    """The label, with its dollars escaped unless they hold mathtext.

    That is a part of TeX which reads and runs nothing, so it can also go into a LaTeX table.
    """
    label = printable(label)
    if reason := mathtext_fault(label):
        log.warning("The label '%s' is shown as text, as it is not mathtext: %s", label, reason)
        return label.replace("$", r"\$")
    return label
