"""Every check of a workspace, in one pass that goes on past each problem."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from sdsearch.formats.problems import Findings
from sdsearch.formats.workspace import schema
from sdsearch.formats.workspace.measurement import check_settings, choose_measurement
from sdsearch.formats.workspace.modifiers import Channels, check_modifiers
from sdsearch.formats.workspace.observations import check_observations
from sdsearch.formats.workspace.samples import CheckedSample, check_sample, fingerprint
from sdsearch.formats.workspace.spec import Spec, list_at, name_of, names_in
from sdsearch.spelling import counted

MAX_BINS = 10_000


@dataclass(frozen=True)
class Checked:
    spec: Spec
    """A copy with only the chosen measurement, and with every number a float."""
    digest: str
    channels: Channels
    is_other: bool
    """Whether the chosen measurement is not the first."""


class Checker:
    """Checks workspaces in turn. A sample object that the last one had is not checked again."""

    def __init__(self) -> None:
        self._sound: dict[int, tuple[Any, CheckedSample]] = {}

    def check(self, raw: Any, measurement_name: str | None, findings: Findings) -> Checked:
        """Raise all the problems, or give the checked copy and leave notes in `findings`."""
        top = _outline(raw, findings)
        channels, whole = self.channels(top["channels"], findings)
        modifiers = check_modifiers(channels, whole, findings)
        if whole and not modifiers.types:
            findings.problem("", "no sample has a modifier. Put a normfactor on the signal.")
        observations = top["observations"]
        observed = check_observations(observations, channels, findings) if observations else {}
        measurement = choose_measurement(top["measurements"], measurement_name, findings)
        if measurement is None:
            raise findings.error()
        measurement["config"]["parameters"] = check_settings(measurement, modifiers, findings)
        findings.raise_if_any()
        rest = {
            "observations": [observed[name] for name in channels],
            "measurements": [measurement],
            "version": top["version"],
        }
        listed = [{"name": n, "samples": [s.spec for s in group]} for n, group in channels.items()]
        digests = [[name, [sample.digest for sample in group]] for name, group in channels.items()]
        is_other = name_of(top["measurements"][0]) != measurement["name"]
        return Checked(
            {"channels": listed, **rest}, fingerprint([digests, rest]).hex(), channels, is_other
        )

    def channels(self, raw: list[Any], findings: Findings) -> tuple[Channels, bool]:
        """The readable samples of each channel, and whether they are all that was written."""
        channels: Channels = {}
        known, self._sound = self._sound, {}
        whole, bins = bool(raw), 0
        findings.refuse_repeats("", "channels", names_in(raw))
        for place, part in schema.placed(raw, "channel"):
            parts = (schema.CHANNEL.check(part, place, findings) or {}).get("samples", [])
            bins += len(list_at(parts[0], "data")) if parts else 0
            if bins > MAX_BINS:
                findings.stop(f"it has more than the limit of {MAX_BINS:,} bins. Merge some.")
            findings.refuse_repeats(place, "samples", names_in(parts))
            samples = []
            for where, entry in schema.placed(parts, "sample", place):
                before = len(findings.problems)
                cached = known.get(id(entry))
                sample = cached[1] if cached else check_sample(entry, where, findings)
                if sample:
                    samples.append(sample)
                if sample and len(findings.problems) == before:
                    self._sound[id(entry)] = entry, sample  # holding the entry keeps its id unique
                else:
                    whole = False
            samples = _same_width(samples, place, findings)
            name = name_of(part)
            whole &= 0 < len(samples) == len(parts) and name is not None and name not in channels
            if name is not None:
                channels.setdefault(name, samples)
        return channels, whole


def _outline(raw: Any, findings: Findings) -> Spec:
    """The top level. A list that is missing or unreadable is reported, and taken as empty."""
    if isinstance(raw, list):
        findings.stop("it is a list, not a workspace. If it is a patch, pass it with --patch.")
    if isinstance(raw, dict) and "patches" in raw and "channels" not in raw:
        findings.stop("it is a patchset. Pass it with --patchset, beside its workspace.")
    top = schema.WORKSPACE.check(raw, "", findings)
    if not isinstance(raw, dict):
        raise findings.error()
    return top or {key: list_at(raw, key) for key in ("channels", "observations", "measurements")}


def _same_width(
    samples: list[CheckedSample], place: str, findings: Findings
) -> list[CheckedSample]:
    """The samples with the channel's usual number of bins."""
    widths = Counter(len(sample.yields) for sample in samples)
    usual = max(samples, key=lambda sample: widths[len(sample.yields)], default=None)
    for sample in samples:
        if usual and len(sample.yields) != len(usual.yields):
            findings.problem(
                f"{place}, sample {sample.name!r}",
                f"it has {counted(len(sample.yields), 'bin')} but sample {usual.name!r} has "
                f"{len(usual.yields)}. Give every sample of a channel one yield per bin.",
            )
    return [sample for sample in samples if usual and len(sample.yields) == len(usual.yields)]
