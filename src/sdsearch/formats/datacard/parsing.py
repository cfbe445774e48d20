"""From the text of a datacard to a `Card`."""

import re
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from itertools import product

from sdsearch.formats.datacard.card import (
    Card,
    CardColumn,
    Derived,
    Free,
    Line,
    McStatistics,
    Measured,
    Nuisance,
    Range,
    reported,
)
from sdsearch.formats.datacard.edits import apply_edit
from sdsearch.formats.datacard.entries import REFUSED, TYPES, check_type, read_entry
from sdsearch.formats.datacard.header import check_count, read_header
from sdsearch.formats.problems import Findings
from sdsearch.spelling import counted, suggest

_RULE = re.compile(r"--|[-=_*~+\s]*$")
"""Matches a line that only divides the card into parts."""
_RANGE = re.compile(r"\[[^][]*\]$")
_ENTRY = re.compile(r"[-+./\deE]+")


def parse_card(text: str, findings: Findings) -> Card:
    """Raises the problems of all lines at once."""
    lines = []
    for number, raw in enumerate(re.split(r"\r\n?|\n", text), 1):
        if not _RULE.match(content := raw.partition("#")[0].strip()):
            lines.append(Line(number, content.split()))
    end = next((i for i, line in enumerate(lines) if _is_rate(line)), None)
    if end is None:
        findings.stop("it has no 'rate' line, so it is not a datacard. Check the path.")
    header, body = lines[: end + 1], lines[end + 1 :]
    for line in filter(_is_nuisance, header):
        findings.problem(f"line {line.number}", "Combine would skip it. Move it below 'rate'.")
    with reported(findings):
        card = read_header(header, findings)
    findings.raise_if_any()
    for line in body:
        with reported(findings):
            _read_line(card, line, findings)
    findings.raise_if_any()
    if not any(line.words[1] == "edit" for line in body):
        with reported(findings):
            kmax = [line for line in header if line.words[0].lower() == "kmax"]
            check_count(kmax, len(card.systematics) + len(card.measured), "systematics")
    findings.raise_if_any()
    return card


def _is_rate(line: Line) -> bool:
    return line.words[0].lower() == "rate" and not _is_nuisance(line)


def _is_nuisance(line: Line) -> bool:
    is_layout = line.words[0].lower() in ("bin", "process", "shapes")
    return not is_layout and len(line.words) > 1 and line.words[1] in (*TYPES, *_READERS, "edit")


def _read_line(card: Card, line: Line, findings: Findings) -> None:
    line.expect(2, len(line.words), "NAME TYPE ..., or begin it with # if it is a comment.")
    name, kind = line.words[:2]
    if name.endswith("[nofloat]"):
        raise line.error(
            "sdsearch does not read [nofloat]. Delete it, and hold the parameter with --fix."
        )
    if name[:1].isdigit() and kind != "autoMCStats":
        name = f"theta{name}"
    if kind == "edit":
        apply_edit(card, line, findings)
    elif kind in _READERS:
        _READERS[kind](card, line, name)
    elif kind in TYPES or kind in REFUSED:
        check_type(line, kind)
        _systematic(card, line, name)
    elif name == "shapes":
        raise line.error("a 'shapes' line must come before the 'rate' line. Move it up.")
    else:
        raise line.error(f"there is no type {kind[:40]!r}. {suggest(kind, [*TYPES, *_READERS])}")


def _systematic(card: Card, line: Line, name: str) -> None:
    systematic, words = Nuisance(line, name, line.words[1]), line.words[2:]
    if systematic.type == "gmN":
        if not words or not re.fullmatch(r"\d{1,15}", words[0]):
            raise line.error("gmN takes a whole number of events before its columns. Add it.")
        systematic.events = int(words.pop(0))
    # Combine lets a description follow the columns, but more entries are a slip.
    extra = words[len(card.rates) :]
    if len(words) < len(card.rates) or (extra and all(map(_ENTRY.fullmatch, extra))):
        raise line.error(
            f"{name!r} has {counted(len(words), 'value')}, but the card has "
            f"{counted(len(card.rates), 'column')}. Give one for each, with - for no effect."
        )
    for column, word in zip(card.rates, words, strict=False):
        if word != "-":
            entry = read_entry(line, word, systematic.type, f"the entry of {name!r} for {column}")
            if entry:
                systematic.entries[column] = entry
    card.systematics.append(systematic)


def _split_range(line: Line, first: int) -> tuple[list[str], str | None]:
    """The words from `first` on, and the text in any square brackets at their end."""
    text = " ".join(line.words[first:])
    if (found := _RANGE.search(text)) is None:
        return text.split(), None
    return text[: found.start()].split(), found[0][1:-1].replace(" ", "")


def _range(line: Line, text: str | None, start: float) -> Range | None:
    if text is None:
        return None
    if text.count(",") != 1:
        raise line.error(f"the range is [{text[:40]}]. Write it as [lowest,highest].")
    low, high = (line.value(word, "an end of the range") for word in text.split(","))
    if not low <= start <= high:
        raise line.error(f"the value {start:g} lies outside the range [{text}]. Change one.")
    return low, high


def _free(line: Line, name: str, first: int) -> Free:
    words, text = _split_range(line, first)
    if words and ":" in words[0]:
        raise line.error(
            f"{name!r} comes from a RooWorkspace, which sdsearch does not read. Give its value or "
            "formula in the card."
        )
    if len(words) != 1:
        raise line.error(f"give {name!r} one value, and after it any [lowest,highest].")
    start, constant = line.value(words[0], f"the value of {name!r}"), text == "const"
    return Free(line, name, start, None if constant else _range(line, text, start), constant)


def _param(card: Card, line: Line, name: str) -> None:
    words, text = _split_range(line, 2)
    two_sided = re.fullmatch(r"-(.+)/\+(.+)", words[-1]) if words else None
    if len(words) != 2 or ("/" in words[1] and not two_sided):
        raise line.error(
            "write it as: NAME param MEAN SIGMA [lowest,highest], or with -BELOW/+ABOVE"
        )
    mean = line.value(words[0], f"the mean of {name!r}")
    sigmas = two_sided.groups() if two_sided else (words[1], words[1])
    below, above = (line.value(word, f"the sigma of {name!r}") for word in sigmas)
    if min(below, above) <= 0:
        raise line.error(f"the sigma of {name!r} must be above 0. To fix it, use extArg [const].")
    card.measured.append(Measured(line, name, mean, below, above, _range(line, text, mean)))


def _rate_param(card: Card, line: Line, name: str) -> None:
    line.expect(5, len(line.words), "NAME rateParam CHANNEL PROCESS VALUE [lowest,highest]")
    definition: Free | Derived
    if len(line.words) == 5 or line.words[-1].endswith("]"):
        definition = _free(line, name, 4)
    else:
        *formula, arguments = re.sub(r" ?, ?", ",", " ".join(line.words[4:])).split()
        definition = Derived(line, name, " ".join(formula), arguments.split(","))
    is_pattern = "*" in line.words[2] + line.words[3]
    processes = dict.fromkeys(column.process for column in card.rates)
    channels = _matching(line, "channel", line.words[2], card.channels, is_pattern)
    for process, channel in product(
        _matching(line, "process", line.words[3], processes, is_pattern), channels
    ):
        card.rate_parameters.setdefault(CardColumn(channel, process), []).append(definition)


def _matching(
    line: Line, what: str, word: str, names: Iterable[str], is_pattern: bool
) -> list[str]:
    found = [name for name in names if (fnmatchcase(name, word) if is_pattern else name == word)]
    if not found:
        raise line.error(f"no {what} matches {word!r}. {suggest(word, names)}")
    return found


def _mc_statistics(card: Card, line: Line, name: str) -> None:
    form = "CHANNEL autoMCStats THRESHOLD [include signal: 0 or 1] [mode: 1 or 2]"
    line.expect(3, 5, form)
    with_signal, mode = [*line.words[3:], *["0", "1"][len(line.words) - 3 :]]
    if with_signal not in ("0", "1") or mode not in ("1", "2"):
        raise line.error(f"write it as: {form}")
    threshold = line.value(line.words[2], "the threshold")
    for channel in _matching(line, "channel", name, card.channels, "*" in name):
        card.mc_statistics[channel] = McStatistics(line, threshold, with_signal == "1", mode == "1")


def _group(card: Card, line: Line, name: str) -> None:
    sign = "+=" if name in card.groups else "="
    if line.words[2:3] != [sign]:
        state = "already" if name in card.groups else "not yet"
        raise line.error(f"group {name!r} is {state} defined. Write: {name} group {sign} NAME ...")
    card.groups.setdefault(name, {}).update(dict.fromkeys(line.words[3:], line))


_READERS: dict[str, Callable[[Card, Line, str], object]] = {
    "param": _param,
    "rateParam": _rate_param,
    "extArg": lambda card, line, name: card.external.append(_free(line, name, 2)),
    "flatParam": lambda card, line, name: card.flat.setdefault(name, line),
    "autoMCStats": _mc_statistics,
    "group": _group,
}
