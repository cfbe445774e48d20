"""From a datacard and the options of a call to a `Workspace`."""

import re
from collections.abc import Mapping
from pathlib import Path

from sdsearch.errors import InputError, refuse_if
from sdsearch.files import printable
from sdsearch.formats.archives import File
from sdsearch.formats.datacard.reading import read_datacard
from sdsearch.formats.loaded import Workspace, model_digest
from sdsearch.formats.locate import NamedSource
from sdsearch.formats.purpose import Purpose

_MASS_IN_PATH = re.compile(
    r"(?<![a-z0-9])(?:mass[_-]?|mh[_-]?|m[_-](?!20[12]\d(?!\d))|m)(\d{2,}(?:\.\d+)?)(?![a-z0-9])",
    re.I,
)
"""As in mass_125 or mH125. A bare number is no mass: it is as likely to be a year."""
_LONE_NUMBER = re.compile(r"(?<![a-z0-9])(?!20[12]\d(?!\d))\d{2,}(?:\.\d+)?(?![a-z0-9])", re.I)
"""A number of two or more digits that stands alone, and is not a recent year."""


def _mass_in_path(path: Path) -> float | None:
    """The mass that a card's name or folder states, unless another number contradicts it."""
    folder, stated = (
        set(map(float, _MASS_IN_PATH.findall(p))) for p in (path.parent.name, path.name)
    )
    numbers = set(map(float, _LONE_NUMBER.findall(path.name))) if not stated else set()
    return min(found) if len(found := folder | stated) == 1 and numbers <= found else None


def workspace_of_card(
    file: File, named: NamedSource, keywords: Mapping[str, str], purpose: Purpose
) -> Workspace:
    _, name, mass, is_scan = named
    notes = []
    if mass is None and (mass := _mass_in_path(Path(file.record.path))) is not None:
        notes.append(f"The mass, {mass:g}, is taken from the path. To change it, use --mass.")
    card = read_datacard(file, mass, keywords)
    refuse_if(
        is_scan and not card.uses_mass,
        f"{file.label} uses neither $MASS nor MH, so every --mass would give the same result. "
        "Give one card for each mass.",
    )
    if not card.has_data and (not purpose.blind or purpose.control_regions):
        raise InputError(
            f"{file.label}: it has no observation line, so there are no data. Add one, or use "
            "--asimov with no control region."
        )
    record = file.record.model_copy(update={"role": "datacard"})
    return Workspace(
        name="+".join([name, *(printable(f"{k}={v}") for k, v in sorted(keywords.items()))]),
        label=file.label if not is_scan else f"{file.label} at mass {mass:g}",
        model=card.model,
        full_model=card.model,
        channel_order=tuple(card.model.bins),
        named_poi=card.poi or "",
        digest=model_digest((card.model, card.poi)),
        inputs=(record, *card.shapes),
        file_notes=(*card.notes, *notes),
        mass=mass,
    )
