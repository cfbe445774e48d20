"""What the manifest beside a built workspace says of it, as far as edits have left it true."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from sdsearch.formats.loaded import Workspace
from sdsearch.formats.locate import mass_in_name
from sdsearch.formats.workspace.spec import Spec, list_at, names_in
from sdsearch.manifest import (
    MANIFEST_FILE,
    POI,
    Manifest,
    Region,
    SignalPoint,
    manifest_in,
    read_manifest,
    signal_by_channel,
)
from sdsearch.model.channels import Channel
from sdsearch.model.model import Model

SIGNAL_TOLERANCE = 1e-4
"""A signal counts as rescaled if no bin departs from that by more than this share of its total."""


@dataclass(frozen=True)
class Origin:
    """A manifest's record of one workspace, or of one point of its grid."""

    manifest: Manifest
    signal: SignalPoint
    regions: tuple[Region, ...]
    mass: float | None
    is_copy: bool = False
    """It lies beside the built files under another name. Only the regions' roles are known."""

    @property
    def unfitted(self) -> list[str]:
        return [region.name for region in self.regions if not region.is_fitted]

    @property
    def auxiliary(self) -> list[str]:
        return [region.name for region in self.regions if region.role == "auxiliary"]

    def describe(self, workspace: Workspace, spec: Spec) -> Workspace:
        """The workspace with what was recorded. `spec` has all its channels."""
        manifest, notes, observations = self.manifest, [], workspace.observations
        if manifest.blind:
            notes.append(
                "It was built blind: its signal regions hold the expected background, not data."
            )
        if observations == "observed" and (manifest.blind or manifest.sampled_data):
            observations = "built-blind" if manifest.blind else "sampled"
        scale, built = None, self.signal
        if workspace.poi == POI and built.signal_yield:
            scale = _scale(spec, built)
            if scale is None:
                notes.append(
                    f"After the edits the number of signal events at {POI} = 1 is not known, so "
                    f"limits are on {POI} alone. To keep limits in events, edit the config instead."
                )
            elif scale != 1:
                notes.append(
                    f"The signal is {scale:.4g} times the one that was built, so {POI} = 1 now "
                    f"means {scale * built.signal_yield:.4g} events."
                )
        return replace(
            workspace,
            model=self._with_regions(workspace.model),
            full_model=self._with_regions(workspace.full_model),
            observations=observations,
            file_notes=(*workspace.file_notes, *notes),
            mass=self.mass,
            signal_yield=scale and scale * built.signal_yield,
            cross_section=scale and built.cross_section and scale * built.cross_section,
            cross_section_uncertainty=scale and built.cross_section_uncertainty,
            regions=() if self.is_copy else self.regions,
            companions=tuple(built.companions_in(spec)),
            sampled_data=manifest.sampled_data,
            luminosity=manifest.presentation.luminosity,
        )

    def _with_regions(self, model: Model) -> Model:
        """The model with its groups, and the role, edges and label of each built channel."""
        built = {region.name: region for region in self.regions}

        def described(channel: Channel) -> Channel:
            if (region := built.get(channel.name)) is None:
                return channel
            rebinned = self.is_copy or len(region.edges) != len(channel.observed) + 1
            return replace(
                channel,
                role=region.role,
                edges=None if rebinned else tuple(region.edges),
                label=self.manifest.presentation.labels.get(channel.name),
            )

        families = list(zip(model.names, model.parameters.families, strict=True))
        groups = {
            group: members
            for group, modifiers in self.manifest.groups.items()
            if (members := tuple(name for name, family in families if family in modifiers))
        }
        return replace(model, channels=tuple(map(described, model.channels)), groups=groups)


def origin_of(path: Path, raw: Any, point: str | None) -> Origin | None:
    """The record of a file whose unchecked content is `raw`, or of a point patched into it."""
    # Another program's manifest.json may lie beside a file that sdsearch did not build.
    is_built = path.name.startswith("mass_") or _is_ours(path.parent / MANIFEST_FILE)
    manifest = read_manifest(path.parent) if is_built else manifest_in(path.parent)
    if manifest is None:
        return origin_of(path.resolve(), raw, point) if path.is_symlink() else None
    if entry := manifest.workspaces.get(path.name.removesuffix(".gz")):
        if manifest.grid and (built := manifest.grid.points.get(point or "")):
            return Origin(manifest, built, (*entry.regions, *built.auxiliary), entry.mass)
        return Origin(manifest, entry, tuple(entry.regions), entry.mass)
    # A renamed copy must not have its validation regions fitted, or pseudo-data called data.
    channels = set(names_in(list_at(raw, "channels")))
    for entry in manifest.workspaces.values():
        if all(region.name in channels for region in entry.regions):
            unknown = SignalPoint(signal_yield=0, signal={}, companions=[])
            return Origin(manifest, unknown, tuple(entry.regions), mass_in_name(path), True)
    return None


def _is_ours(manifest: Path) -> bool:
    with suppress(OSError), manifest.open("rb") as stream:
        return b'"format_version"' in stream.read(100)  # It is the first key that a build writes.
    return False


def _scale(spec: Spec, built: SignalPoint) -> float | None:
    """The one factor between the built signal and today's, in the built channels that remain."""
    now, channels = signal_by_channel(spec), {channel["name"] for channel in spec["channels"]}
    kept = [name for name in built.signal if name in channels]
    if not kept or any(len(now.get(name, ())) != len(built.signal[name]) for name in kept):
        return None
    new, old = (np.concatenate([signal[name] for name in kept]) for signal in (now, built.signal))
    if not min(new.sum(), old.sum()) > 0:
        return None
    scale = float(new.sum() / old.sum())
    return scale if np.abs(new - scale * old).max() <= SIGNAL_TOLERANCE * new.sum() else None
