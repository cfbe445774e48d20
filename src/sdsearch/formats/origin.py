"""What the manifest beside a built workspace says of it, as far as edits have left it true."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sdsearch.errors import InputError
from sdsearch.formats.document import Document
from sdsearch.formats.locate import mass_in_name
from sdsearch.formats.problems import Findings
from sdsearch.formats.workspace.checks import Checked
from sdsearch.manifest import POI, Manifest, Region, read_manifest, signal_by_channel
from sdsearch.model.channels import Channel
from sdsearch.model.model import Model

_Signal = dict[str, list[float]]
"""The signal sample's yields, by channel."""


class Origin(NamedTuple):
    """The fields of a `Workspace` that its file does not hold."""

    mass: float | None = None
    regions: tuple[Region, ...] = ()
    signal_yield: float | None = None

    def describe(self, model: Model) -> Model:
        """The model with the role and the bin edges of each channel that was built."""
        built = {region.name: region for region in self.regions}

        def described(channel: Channel) -> Channel:
            if (region := built.get(channel.name)) is None:
                return channel
            rebinned = len(region.edges) != len(channel.observed) + 1
            return replace(
                channel, role=region.role, edges=None if rebinned else tuple(region.edges)
            )

        return replace(model, channels=tuple(map(described, model.channels)))


class Origins:
    """Reads each directory's manifest once."""

    def __init__(self) -> None:
        self._manifests: dict[Path, Manifest | None] = {}

    def describe(self, document: Document, checked: Checked, findings: Findings) -> Origin:
        if not document.inputs:
            return Origin()
        path = Path(document.inputs[0].path)
        manifest = self._manifest(path)
        entry = manifest.workspaces.get(path.name) if manifest else None
        if manifest is None or entry is None:
            return Origin(mass_in_name(path))
        origin = Origin(entry.mass, tuple(entry.regions))
        if manifest.blind:
            findings.notes.append(
                "It was built blind: its signal regions hold the expected background, not data."
            )
        if checked.spec["measurements"][0]["config"]["poi"] != POI:
            return origin
        scale = _scale(signal_by_channel(checked.spec), entry.signal, checked)
        if scale is None:
            findings.notes.append(
                f"After the edits the number of signal events at {POI} = 1 is not known, so "
                f"limits are on {POI} alone. To keep limits in events, edit the config instead."
            )
            return origin
        if scale != 1:
            findings.notes.append(
                f"The signal is {scale:.4g} times the one that was built, so {POI} = 1 now "
                f"means {scale * entry.signal_yield:.4g} events."
            )
        return origin._replace(signal_yield=scale * entry.signal_yield)

    def _manifest(self, path: Path) -> Manifest | None:
        if path.parent not in self._manifests:
            try:
                self._manifests[path.parent] = read_manifest(path.parent)
            except InputError:
                if path.name.startswith("mass_"):
                    raise
                return None  # someone else's manifest.json, beside a file that we did not build
        return self._manifests[path.parent]


def _scale(now: _Signal, built: _Signal, checked: Checked) -> float | None:
    """The one factor between the built signal and today's, in the built channels that remain."""
    kept = [name for name in built if name in checked.channels]
    if not kept or any(len(now.get(name, ())) != len(built[name]) for name in kept):
        return None
    new, old = (np.concatenate([signal[name] for name in kept]) for signal in (now, built))
    if not min(new.sum(), old.sum()) > 0:
        return None
    scale = float(new.sum() / old.sum())
    return scale if np.allclose(new, scale * old, rtol=0, atol=1e-4 * new.sum()) else None
