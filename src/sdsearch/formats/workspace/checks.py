"""Every check of a workspace, in one pass that goes on past each problem."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from sdsearch.formats.problems import Findings, counted
from sdsearch.formats.workspace import schema
from sdsearch.formats.workspace.companions import check_companions, poisson_term_notes
from sdsearch.formats.workspace.measurement import check_settings, choose_measurement, choose_poi
from sdsearch.formats.workspace.observations import blinded, check_observations
from sdsearch.formats.workspace.parameters import Channels, Parameters, check_parameters
from sdsearch.formats.workspace.rates import check_rates, has_signal
from sdsearch.formats.workspace.reading import Spec
from sdsearch.formats.workspace.samples import Sample, check_sample, fingerprint
from sdsearch.spelling import suggest

MAX_BINS = 10_000
MAX_SAMPLES = 50_000


@dataclass(frozen=True)
class Choices:
    measurement: str | None = None
    poi: str | None = None
    blind: bool = False
    control_regions: Collection[str] = ()
    need_poi: bool = True


@dataclass(frozen=True)
class Checked:
    spec: Spec
    digest: str
    channels: Channels
    departures: tuple[str, ...]
    """The chosen measurement and POI, where the file by itself would give another result."""


class Checker:
    """Checks workspaces in turn. A sample object that the last one had is not checked again."""

    def __init__(self, choices: Choices) -> None:
        self.choices = choices
        self._sound: dict[int, tuple[Any, Sample]] = {}

    def check(self, raw: Any, findings: Findings) -> Checked:
        """Raise all the problems, or give the checked copy and leave notes in `findings`."""
        choices, top = self.choices, _outline(raw, findings)
        channels, whole = self._channels(top["channels"], findings)
        parameters = check_parameters(channels, whole, findings)
        if whole and not parameters.types:
            findings.problem("", "no sample has a modifier. Put a normfactor on the signal.")
        observations = top["observations"]
        if choices.blind:
            observations = blinded(observations, choices.control_regions)
        for name in choices.control_regions:
            if name not in channels:
                findings.problem(
                    "--control-region", f"no channel {name!r}. {suggest(name, channels)}"
                )
        observed = check_observations(observations, channels, findings) if observations else {}
        measurement = choose_measurement(top["measurements"], choices.measurement, findings)
        if measurement is None:
            raise findings.error()
        departures = self._departures(top["measurements"][0], measurement, parameters)
        self._check_measurement(measurement, channels, parameters, observed, whole, findings)
        findings.raise_if_any()
        rest = {
            "observations": [observed[name] for name in channels],
            "measurements": [measurement],
            "version": top["version"],
        }
        listed = [{"name": n, "samples": [s.spec for s in group]} for n, group in channels.items()]
        digests = [[name, [sample.digest for sample in group]] for name, group in channels.items()]
        digest = fingerprint([digests, rest]).hex()
        return Checked({"channels": listed, **rest}, digest, channels, departures)

    def _check_measurement(
        self,
        measurement: Spec,
        channels: Channels,
        parameters: Parameters,
        observed: dict[str, Spec],
        whole: bool,
        findings: Findings,
    ) -> None:
        config, choices = measurement["config"], self.choices
        poi = config["poi"] if choices.poi is None else choices.poi
        if whole or poi in parameters.types:
            poi = choose_poi(measurement, choices.poi, parameters.types, choices.need_poi, findings)
        sound = check_settings(measurement, parameters, findings)
        config["poi"] = poi
        if not whole:
            return
        if poi and not has_signal(channels, poi):
            findings.problem(
                f"the POI {poi!r}",
                "every sample that it scales has zero yield, so nothing can limit it. "
                "Give the signal a yield, or leave this point out.",
            )
        check_rates(channels, observed, {"poi": poi, "parameters": sound}, findings)
        check_companions(channels, sound, findings)
        seen = {
            n: o for n, o in observed.items() if not choices.blind or n in choices.control_regions
        }
        findings.note_first(list(poisson_term_notes(channels, seen)))

    def _departures(self, first: Any, chosen: Spec, parameters: Parameters) -> tuple[str, ...]:
        own, poi = chosen["config"]["poi"], self.choices.poi
        other_poi = poi not in (None, own) and parameters.types.get(own) == "normfactor"
        other_measurement = schema.name_of(first) != chosen["name"]
        return (chosen["name"],) * other_measurement + (str(poi),) * other_poi

    def _channels(self, raw: list[Any], findings: Findings) -> tuple[Channels, bool]:
        """The readable samples of each channel, and whether they are all that was written."""
        channels: Channels = {}
        known, self._sound = self._sound, {}
        whole, bins, count = bool(raw), 0, 0
        findings.refuse_repeats("", "channels", _names(raw))
        for place, part in schema.placed(raw, "channel"):
            parts = (schema.CHANNEL.check(part, place, findings) or {}).get("samples", [])
            bins, count = bins + _width(parts), count + len(parts)
            _refuse_large(bins, count, findings)
            findings.refuse_repeats(place, "samples", _names(parts))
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
            name = schema.name_of(part)
            whole &= 0 < len(samples) == len(parts) and name is not None and name not in channels
            if name is not None:
                channels.setdefault(name, samples)
        return channels, whole


def _names(parts: list[Any]) -> list[str]:
    return [name for name in map(schema.name_of, parts) if name is not None]


def _outline(raw: Any, findings: Findings) -> Spec:
    """The top level. A list that is missing or unreadable is reported, and taken as empty."""
    if isinstance(raw, list):
        findings.problem("", "it is a list, not a workspace. If it is a patch, pass it with -p.")
    elif isinstance(raw, dict) and "patches" in raw and "channels" not in raw:
        findings.problem("", "it is a patchset. Pass it with --patchset, beside its workspace.")
    elif top := schema.WORKSPACE.check(raw, "", findings):
        return dict(top)
    elif isinstance(raw, dict):
        keys = ("channels", "observations", "measurements")
        return {key: raw[key] if isinstance(raw.get(key), list) else [] for key in keys}
    raise findings.error()


def _width(samples: list[Any]) -> int:
    data = samples[0].get("data") if samples and isinstance(samples[0], dict) else None
    return len(data) if isinstance(data, list) else 0


def _refuse_large(bins: int, samples: int, findings: Findings) -> None:
    for count, limit, what in ((bins, MAX_BINS, "bins"), (samples, MAX_SAMPLES, "samples")):
        if count > limit:
            findings.problem("", f"it has more than the limit of {limit:,} {what}. Merge some.")
            raise findings.error()


def _same_width(samples: list[Sample], place: str, findings: Findings) -> list[Sample]:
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
