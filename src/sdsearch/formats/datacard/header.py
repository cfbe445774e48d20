"""The lines of a datacard up to `rate`, which lay out its channels and processes."""

import re
from collections import Counter, defaultdict

from sdsearch.formats.datacard.card import Card, CardColumn, Line
from sdsearch.formats.problems import Findings
from sdsearch.spelling import counted, suggest

KEYWORDS = ("imax", "jmax", "kmax", "shapes", "bin", "observation", "process", "rate")
_INTEGER = re.compile(r"[-+]?\d{1,9}")


def read_header(lines: list[Line], findings: Findings) -> Card:
    """The last of these lines is the `rate` line."""
    found = defaultdict[str, list[Line]](list)
    for line in lines:
        if (keyword := line.words[0].lower()) in KEYWORDS:
            found[keyword].append(line)
        elif line.words[:2] != ["Combination", "of"]:
            findings.notes.append(
                f"Line {line.number}, which begins {line.words[0][:40]!r}, is taken as a comment, "
                "as in Combine."
            )
    rate_line = lines[-1]
    if len(found["process"]) != 2 or not found["bin"]:
        raise rate_line.error(
            "before it, write one 'bin' line and two 'process' lines, of names and of numbers."
        )
    for keyword, most in (("bin", 2), ("observation", 1)):
        if len(found[keyword]) > most:
            raise found[keyword][-1].error(f"this is one {keyword!r} line too many. Delete one.")
    columns, signals = _columns(found["bin"][-1], *found["process"])
    words = _one_each(rate_line, len(columns), "columns")
    rates = {c: rate_line.value(w, f"the rate of {c}") for c, w in zip(columns, words, strict=True)}
    channels = _channels(found["bin"], columns)
    observed, observation_line = None, (found["observation"] or lines)[-1]
    if found["observation"]:
        words = _one_each(observation_line, len(channels), "channels")
        observed = {
            channel: observation_line.value(word, f"the observation in {channel!r}", secret=True)
            for channel, word in zip(channels, words, strict=True)
        }
    processes = {column.process for column in columns}
    check_count(found["imax"], len(channels), "channels")
    check_count(found["jmax"], len(processes) - 1, "processes less one")
    shapes = _shapes(found["shapes"])
    return Card(rates, rate_line, signals, channels, observed, observation_line, shapes)


def check_count(lines: list[Line], count: int, what: str) -> None:
    """Checks an imax, jmax or kmax. Any words after its number are a comment."""
    for line in lines:
        keyword, stated = (*line.words, "")[:2]
        if stated != "*" and line.value(stated, keyword) != count:
            raise line.error(
                f"{keyword} is {stated}, but the number of {what} is {count}. Look for a missing "
                f"or extra one, or write {keyword} *."
            )


def _one_each(line: Line, count: int, what: str) -> list[str]:
    if len(line.words) - 1 != count:
        raise line.error(
            f"it has {counted(len(line.words) - 1, 'value')}, but the number of {what} is {count}. "
            "Give one for each."
        )
    return line.words[1:]


def _columns(bins: Line, names: Line, numbers: Line) -> tuple[list[CardColumn], set[str]]:
    """The columns, and the signal processes: those with a number of at most 0."""
    if not all(map(_INTEGER.fullmatch, numbers.words[1:])):
        names, numbers = numbers, names
    channels = bins.words[1:]
    if not channels:
        raise bins.error("it names no channel. Give the channel of each column.")
    what = f"columns on line {bins.number}"
    columns = list(map(CardColumn, channels, _one_each(names, len(channels), what)))
    is_signal: dict[str, bool] = {}
    for column, word in zip(columns, _one_each(numbers, len(channels), what), strict=True):
        if not _INTEGER.fullmatch(word):
            raise numbers.error("one of the two 'process' lines must hold whole numbers alone.")
        if is_signal.setdefault(column.process, int(word) <= 0) != (int(word) <= 0):
            raise numbers.error(
                f"{column.process!r} is signal in one channel and background in another. Give it "
                "numbers that are all above 0, or none of them."
            )
    column, count = Counter(columns).most_common(1)[0]
    if count > 1:
        raise names.error(f"{column} has {count} columns. Rename or delete one.")
    return columns, {process for process, signal in is_signal.items() if signal}


def _channels(bin_lines: list[Line], columns: list[CardColumn]) -> list[str]:
    """The names of the channels, in the order of the observations."""
    used = dict.fromkeys(column.channel for column in columns)
    if len(bin_lines) == 1:
        return list(used)
    declared = Counter(bin_lines[0].words[1:])
    for channel in used:
        if channel not in declared:
            raise bin_lines[1].error(
                f"channel {channel!r} is not on line {bin_lines[0].number}. "
                f"{suggest(channel, declared)}"
            )
    for channel, count in declared.items():
        if count > 1 or channel not in used:
            fault = "is named twice" if count > 1 else "has no process"
            raise bin_lines[0].error(f"channel {channel!r} {fault}. Correct or delete it.")
    return list(declared)


def _shapes(lines: list[Line]) -> dict[CardColumn, Line]:
    shapes: dict[CardColumn, Line] = {}
    for line in lines:
        least = 4 if line.words[3:4] == ["FAKE"] else 5
        line.expect(least, len(line.words), "shapes PROCESS CHANNEL FILE NOMINAL [VARIED]")
        column = CardColumn(line.words[2], line.words[1])
        if (first := shapes.setdefault(column, line)) is not line:
            raise line.error(
                f"line {first.number} already gives the shapes of {column}. Delete one."
            )
    return shapes
