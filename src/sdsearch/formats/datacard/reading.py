"""From a datacard and its ROOT files to a `Model`."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.files import decode
from sdsearch.formats.archives import File
from sdsearch.formats.datacard.card import Card, CardColumn, Derived, reported
from sdsearch.formats.datacard.histograms import DATA, ShapeFinder
from sdsearch.formats.datacard.mc_statistics import with_mc_statistics
from sdsearch.formats.datacard.parameters import POI, ParameterTable
from sdsearch.formats.datacard.parsing import parse_card
from sdsearch.formats.datacard.processes import INTEGRAL, Processes, check_bins
from sdsearch.formats.datacard.rootfile import TH1
from sdsearch.formats.datacard.shapes import single
from sdsearch.formats.problems import Findings, check_size
from sdsearch.model.channels import Channel
from sdsearch.model.model import Model
from sdsearch.model.parameters import Kind
from sdsearch.results.base import InputFile
from sdsearch.spelling import suggest

OBSERVATION_TOLERANCE = 0.005
"""How far Combine lets an observation differ from its histogram."""


class Datacard(NamedTuple):
    model: Model
    poi: str | None
    """Combine's r, or None if no process is signal."""
    notes: tuple[str, ...]
    shapes: tuple[InputFile, ...]
    """The files of its histograms."""
    uses_mass: bool
    has_data: bool
    """Without an `observation` line, the model's counts are zeros."""


def is_datacard(head: bytes) -> bool:
    """Whether a file that begins with these bytes has a line that only a datacard would have."""
    keywords = rb"[ijk]max|shapes|bin|observation|process|rate"
    blank = rb"(?:[ \t]|\xc2\xa0)"  # The last is a non-breaking space, as web pages have.
    line = rb"(?im)(?:^|\r|\xef\xbb\xbf)%b*+(?:%b)%b++[^\s=]" % (blank, keywords, blank)
    return bool(re.search(line, head))


def read_datacard(
    file: File, mass: float | None = None, keywords: Mapping[str, str] | None = None
) -> Datacard:
    """Read a card. `mass` is the value of $MASS and MH, and `keywords` has the other $WORDs."""
    findings = Findings(file.label)
    card = _without_idle_parts(written := parse_card(decode(file.content, file.label), findings))
    table = ParameterTable(card, mass, findings)
    findings.raise_if_any()
    with ShapeFinder(card, Path(file.record.path).parent, mass, keywords or {}) as histograms:
        channels = tuple(_channels(card, table, histograms, findings))
    check_size(len(table.indices), findings)
    findings.raise_if_any()
    model = Model(table.parameters(), table.constraints(), channels)
    model = replace(model, groups=_groups(written, model, findings))
    findings.raise_if_any()
    _note_oddities(card, model, table, histograms, findings)
    return Datacard(
        model,
        POI if any(column.process in card.signals for column in card.rates) else None,
        tuple(findings.notes),
        tuple(dict.fromkeys(each.record for each in histograms.files.values())),
        table.uses_mass or histograms.uses_mass,
        card.observed is not None,
    )


def _without_idle_parts(card: Card) -> Card:
    """A rate of 0 removes a column, unless it has a gmN. A line with no effect then goes too.

    Such a line stays if it defines an argument of a formula.
    """
    formulae = [each for each in card.unconstrained if isinstance(each, Derived)]
    arguments = {name for each in formulae for name in each.arguments}
    gammas = {column for each in card.systematics if each.type == "gmN" for column in each.entries}
    rates = {column: rate for column, rate in card.rates.items() if rate or column in gammas}
    systematics = []
    for each in card.systematics:
        idle = 1 if each.type == "lnN" else 0
        entries = {c: entry for c, entry in each.entries.items() if c in rates and entry != idle}
        if entries or each.name in arguments:
            systematics.append(replace(each, entries=entries))
    return replace(card, rates=rates, systematics=systematics)


def _channels(
    card: Card, table: ParameterTable, histograms: ShapeFinder, findings: Findings
) -> Iterator[Channel]:
    nominal: dict[str, dict[CardColumn, TH1 | None]] = {name: {} for name in card.channels}
    data = [CardColumn(name, DATA) for name in card.observed or ()]
    for column in (*card.rates, *data):
        with reported(findings):
            line = histograms.line_of(column)
            nominal[column.channel][column] = histograms.nominal(line, column) if line else None
    findings.raise_if_any()
    longest = max((len(h.contents) for c in nominal.values() for h in c.values() if h), default=1)
    processes = Processes(card, table, histograms)
    for name, own in nominal.items():
        with reported(findings):
            first = _first_histogram(card, name, own)
            size, built = len(first.contents) if first else 1, []
            observed = _observed(card, name, own.pop(CardColumn(name, DATA), None), size)
            for column, histogram in own.items():
                with reported(findings):
                    built.append(processes.build(column, histogram, size < longest))
            if findings.problems:
                continue
            edges = tuple(np.asarray(first.edges).tolist()) if first else None
            channel = Channel(name, tuple(each.sample for each in built), observed, edges=edges)
            if first and (settings := card.mc_statistics.get(name)):
                errors = np.array([each.errors for each in built])
                channel = with_mc_statistics(channel, errors, settings, card.signals, table)
            elif name in card.mc_statistics:
                findings.notes.append(f"autoMCStats has no effect on {name!r}, which is a count.")
            yield channel
    findings.note_first(processes.idle)


def _first_histogram(
    card: Card, channel: str, histograms: dict[CardColumn, TH1 | None]
) -> TH1 | None:
    """A channel's first histogram, once all are known to have the same number of bins."""
    line = card.rate_line
    if all(column.process == DATA for column in histograms):
        raise line.error(
            f"every rate in channel {channel!r} is 0. Give one, or delete the channel."
        )
    first = next(filter(None, histograms.values()), None)
    for column, histogram in histograms.items():
        if first and histogram is None:
            raise line.error(f"{column} is FAKE, but others there have histograms. Give it one.")
        if first and histogram:
            check_bins(line, f"the histogram of {column}", histogram.contents, len(first.contents))
    return first


def _observed(card: Card, channel: str, histogram: TH1 | None, size: int) -> Floats:
    """A channel's counts. The messages quote none, since the analysis may be blind."""
    if card.observed is None:
        return np.zeros(size)
    stated, line = card.observed[channel], card.observation_line
    counts = single(histogram.contents) if histogram else np.array([stated])
    if (counts < 0).any():
        raise line.error(
            f"a count in channel {channel!r} is negative. Correct it; -1 stands for the sum only "
            "where the data are a histogram."
        )
    allowed = OBSERVATION_TOLERANCE * stated if stated else 0.01
    if stated != INTEGRAL and abs(counts.sum() - stated) > allowed:
        raise line.error(
            f"the observation in channel {channel!r} differs from the sum of its {DATA} histogram. "
            "Write -1 to take the sum."
        )
    return counts


def _groups(card: Card, model: Model, findings: Findings) -> dict[str, tuple[str, ...]]:
    """Members that have no effect are left out. Like Combine, it adds the group autoMCStats."""
    present = set(model.names)
    known = present | {s.name for s in card.systematics} | {u.name for u in card.unconstrained}
    groups = {}
    for group, members in card.groups.items():
        for name in sorted(members.keys() - known - card.flat.keys()):
            message = f"group {group!r} has no parameter {name!r}. {suggest(name, sorted(known))}"
            findings.problem(f"line {members[name].number}", message)
        groups[group] = tuple(name for name in members if name in present)
    if groups:
        kinds = zip(model.names, model.parameters.kinds, strict=True)
        groups.setdefault("autoMCStats", tuple(n for n, k in kinds if k == Kind.MC_STATISTICS))
    return {group: members for group, members in groups.items() if members}


def _note_oddities(
    card: Card, model: Model, table: ParameterTable, histograms: ShapeFinder, findings: Findings
) -> None:
    """What Combine accepts, though its author may not have meant it."""
    used = {model.names[p] for channel in model.channels for p in channel.parameters.tolist()}
    idle = [(each.name, each.line) for each in table.idle()]
    idle += [(each.name, each.line) for each in card.measured if each.name not in used]
    idle += [(name, line) for name, line in card.flat.items() if name not in used]
    findings.note_first(
        [f"{name!r} on line {line.number} acts on no process." for name, line in idle]
    )
    findings.note_first(
        [
            f"The rateParam {name!r} matches {column} {count} times, so as in Combine it enters to "
            "that power."
            for column in card.rates
            for name, count in Counter(p.name for p in card.rate_parameters.get(column, ())).items()
            if count > 1
        ]
    )
    findings.note_first(
        [
            f"{file.path} holds several cycles of a histogram. Like ROOT, sdsearch reads {name}, "
            "which is not the latest."
            for file in histograms.files.values()
            for name in file.shadowed
        ]
    )
