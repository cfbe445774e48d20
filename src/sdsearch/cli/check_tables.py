"""What `check` prints for people to read."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from sdsearch.formats.summary import ChannelSummary, Summary
from sdsearch.present.tables.model import Number, Table, columns_of
from sdsearch.present.terminal import print_table, tell
from sdsearch.spelling import counted, some_of

MOST_ROWS = 40
_COUNTS = {
    "observed": "Observed",
    "built-blind": "Blind build",
    "sampled": "Pseudo-data",
    "patched": "Patched counts",
}
"""The heading of the counts, by what they are."""


def show_summaries(summaries: Sequence[Summary], *, tables: bool, in_full: bool) -> None:
    """Tables go to stdout; notes and problems follow on stderr."""
    valid = [summary for summary in summaries if summary.valid]
    if tables and valid:
        for summary in valid if in_full or len(summaries) == 1 else ():
            print_table(_yields(summary, in_full))
            print_table(_parameters(summary, in_full))
        print_table(_overview(valid, len(summaries)))
    by_note: dict[str, list[str]] = {}
    for summary in valid:
        for note in summary.notes:
            by_note.setdefault(note, []).append(summary.label)
    for note, labels in by_note.items():
        tell(f"Note: {some_of(labels, 1)}: {note}")
    for summary in summaries:
        if not summary.valid:
            for line in f"Error: {summary.message}".split("\n"):
                tell(line)


def _overview(valid: Sequence[Summary], total: int) -> Table:
    rows = [
        (
            summary.name,
            summary.poi or "none",
            len(summary.channels),
            sum(channel.bins for channel in summary.channels),
            len(summary.parameters),
            sum(parameter.fixed for parameter in summary.parameters),
        )
        for summary in valid
    ]
    headings = "Name", "POI", "Channels", "Bins", "Parameters", "Fixed"
    title = "No problems" if len(valid) == total else f"No problems in {len(valid)} of {total}"
    return Table("check", title, columns_of(headings, rows))


def _yields(summary: Summary, in_full: bool) -> Table:
    """Bin by bin if there is room, else summed over each channel."""
    channels = summary.channels
    per_bin = in_full or sum(channel.bins for channel in channels) <= MOST_ROWS
    names = dict.fromkeys(name for channel in channels for name in channel.samples)
    shown = list(names) if in_full or len(names) <= MOST_ROWS else []
    rows = [row for channel in channels for row in _channel_rows(channel, shown, per_bin)]
    counts = _COUNTS[summary.provenance.observations if summary.provenance else "observed"]
    headings = ("Channel", *shown, "Total background", "Total signal", counts)
    notes = [] if per_bin else ["Summed over the bins of each channel; --all shows every bin."]
    if unfitted := [c.name for c in channels if c.role in ("validation", "discovery")]:
        notes.append(f"Predicted, and not part of the likelihood: {', '.join(unfitted)}.")
    return Table("check", f"{summary.label}: nominal yields", columns_of(headings, rows), notes)


def _channel_rows(channel: ChannelSummary, names: list[str], per_bin: bool) -> Iterator[list[Any]]:
    for span in [slice(i, i + 1) for i in range(channel.bins)] if per_bin else [slice(None)]:
        yields = {name: sum(values[span]) for name, values in channel.samples.items()}
        signal = sum(yields[name] for name in channel.signals)
        background = sum(y for name, y in yields.items() if name not in channel.signals)
        yield [
            f"{channel.name}[{span.start}]" if per_bin and channel.bins > 1 else channel.name,
            *(Number(yields.get(name)) for name in names),
            Number(background),
            Number(signal),
            "blind" if channel.observed is None else sum(channel.observed[span]),
        ]


def _parameters(summary: Summary, in_full: bool) -> Table:
    """Of a large model, the unconstrained parameters and a count of the others."""
    parameters, notes = summary.parameters, []
    if not in_full and len(parameters) > MOST_ROWS:
        kinds = Counter(
            f"{'+'.join(p.types)} ({p.constraint})" for p in parameters if p.constraint != "none"
        )
        listed = ", ".join(f"{count} {kind}" for kind, count in kinds.most_common())
        notes = [
            f"Constrained: {listed or 'none'}.",
            f"--all lists the {counted(len(parameters), 'parameter')}.",
        ]
        parameters = [p for p in parameters if p.constraint == "none"][:MOST_ROWS]
    rows = [
        (
            p.name,
            "+".join(p.types),
            p.constraint,
            Number(p.width),
            p.init,
            _range(*p.bounds),
            "POI" if p.name == summary.poi else "fixed" if p.fixed else "",
        )
        for p in parameters
    ]
    headings = ("Parameter", "Type", "Constraint", "Width", "Initial", "Bounds", "")
    measurement = summary.provenance.measurement if summary.provenance else ""
    title = f"Parameters of measurement {measurement}" if measurement else "Parameters"
    return Table("check", title, columns_of(headings, rows), notes)


def _range(low: float | None, high: float | None) -> str:
    return f"[{'-inf' if low is None else f'{low:g}'}, {'inf' if high is None else f'{high:g}'}]"
