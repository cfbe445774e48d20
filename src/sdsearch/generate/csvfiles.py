"""Columns of numbers from a CSV file, as programs and spreadsheets write it."""

import csv
import io
import re
from array import array
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.errors import InputError
from sdsearch.files import decode, read_bytes
from sdsearch.spelling import suggest

MAX_BYTES = 64 * 2**20
HEADER_WITHIN = 100
_DELIMITERS = ",;\t|"
"""Spaces separate cells only under a header that has none of these."""
_TOTAL = re.compile(r"\s*(grand |sub)?(totals?|sum|summe|gesamt|mean|average)\b", re.IGNORECASE)
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
"""1,234 or 1.234: a thousand and more, or a little over one."""
_GROUPED = {
    ".": re.compile(r"[+-]?[1-9]\d{0,2}([,'\u2019 \xa0\u202f]\d{3})+(\.\d*)?"),
    ",": re.compile(r"[+-]?[1-9]\d{0,2}([.'\u2019 \xa0\u202f]\d{3})+(,\d*)?"),
}
_TRUTH = {"true": 1.0, "false": 0.0}


def read_columns(path: Path, names: list[str], decimal: str | None) -> dict[str, Floats]:
    """The named columns. The header is the first row that holds the first name."""
    stream = io.StringIO(decode(read_bytes(path, MAX_BYTES), str(path)), newline=None)
    delimiter, header, start = _find_header(path, stream, names[0])
    if len(header) == 1 and decimal == ",":
        delimiter = ";"
    wanted = {name: _position(path, header, name) for name in names}
    cells: dict[str, list[str]] = {name: [] for name in wanted}
    takers = [(position, cells[name].append) for name, position in wanted.items()]
    lines = array("l")
    for line, row in _rows(path, stream, delimiter, header, start):
        lines.append(line)
        for position, take in takers:
            take(row[position].strip() if position < len(row) else "")
    return {
        name: _numbers(f"{path}, column {name!r}", column, lines, decimal, delimiter)
        for name, column in cells.items()
    }


def _tidy(name: str) -> str:
    return " ".join(name.split())


def _find_header(path: Path, stream: io.StringIO, name: str) -> tuple[str, list[str], int]:
    """A title may mention the name too, so the header is the last such row above the numbers."""
    found = None
    seen: list[str] = []
    for number, line in enumerate(islice(iter(stream.readline, ""), HEADER_WITHIN), 1):
        line = line[:100_000].replace("\0", "")
        if found and re.search(r"(^|[,;\t| ])\s*\"?[+\-−]?\.?\d", line) and line[0] != "#":
            break
        for delimiter in [d for d in _DELIMITERS if d in line] or (" " if " " in line else ","):
            row = next(csv.reader([line.lstrip("#")], delimiter=delimiter, skipinitialspace=True))
            row = [_tidy(cell) for cell in row]
            seen += row if len(seen) < 500 else []
            if _tidy(name).casefold() in map(str.casefold, row):
                found = (delimiter, row, number, stream.tell())
                break
    if not found:
        words = [cell for cell in seen if re.fullmatch(r"[^\W\d][^,;|]*", cell)]
        raise InputError(
            f"{path}: no header in the first {HEADER_WITHIN} lines names a column {name!r}. "
            + (suggest(name, words) if words else "Start the file with a row of column names.")
        )
    stream.seek(found[3])
    return found[:3]


def _position(path: Path, header: list[str], name: str) -> int:
    matches = [i for i, cell in enumerate(header) if cell == _tidy(name)] or [
        i for i, cell in enumerate(header) if cell.casefold() == _tidy(name).casefold()
    ]
    if not matches:
        raise InputError(f"{path}: there is no column {name!r}. {suggest(name, header)}")
    if len(matches) > 1:
        raise InputError(f"{path}: two columns are named {name!r}. Rename one.")
    return matches[0]


def _rows(
    path: Path, stream: io.StringIO, delimiter: str, header: list[str], start: int
) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(stream, delimiter=delimiter, skipinitialspace=True, strict=True)
    first = next(index for index, cell in enumerate(header) if cell)
    try:
        for row in reader:
            line = start + reader.line_num
            lead = row[first][:1] if len(row) > first else ""
            if not lead.isdigit() and not _is_event(f"{path}, line {line}", row, header):
                continue
            if len(row) > len(header) and "".join(row[len(header) :]).strip():
                raise InputError(
                    f"{path}, line {line}: {len(row)} cells under a header of {len(header)}. "
                    "Name every column, and quote cells that hold the separator."
                )
            yield line, row
    except csv.Error as error:
        line = start + reader.line_num
        raise InputError(f"{path}, line {line}: {error}. Check the quotes.") from error


def _is_event(place: str, row: list[str], header: list[str]) -> bool:
    """Empty rows, comments and repeats of the header are not."""
    start = next((cell.strip() for cell in row if cell.strip()), "")
    if not start or re.match(r"#(\s|$)", start) or list(map(_tidy, row)) == header:
        return False
    if start.startswith("#"):
        raise InputError(
            f"{place}: {start!r:.40} may be a comment or a value. Correct the cell, or put a "
            "space after the # of a comment."
        )
    if _TOTAL.match(start):
        raise InputError(f"{place}: a summary row, not an event. Remove it.")
    return True


def _numbers(
    place: str, cells: list[str], lines: "array[int]", decimal: str | None, delimiter: str
) -> Floats:
    decimal = decimal or _decimal_mark(place, cells, lines, delimiter)
    if decimal == ".":
        try:
            return np.fromiter(map(float, cells), float, len(cells))
        except ValueError:
            pass
    numbers = np.empty(len(cells))
    for index, cell in enumerate(cells):
        try:
            numbers[index] = _number(cell, decimal)
        except ValueError:
            what = f"{cell!r:.40} is not a number" if cell else "the cell is empty"
            raise InputError(
                f"{place}, line {lines[index]}: {what}. Write a plain number with {decimal!r} as "
                "its decimal mark, or remove the row if it is not an event."
            ) from None
    return numbers


def _number(cell: str, decimal: str) -> float:
    cell = cell.replace("−", "-")
    if cell.lower() in _TRUTH:
        return _TRUTH[cell.lower()]
    if grouped := _GROUPED[decimal].fullmatch(cell):
        cell = cell.replace(grouped[1][0], "")
    elif decimal == "," and "." in cell:
        raise ValueError(cell)
    return float(cell.replace(decimal, "."))


def _decimal_mark(place: str, cells: list[str], lines: "array[int]", delimiter: str) -> str:
    """The first number that can be read in only one way decides."""
    if delimiter != ";" and "," not in "".join(cells):
        return "."
    doubtful = None
    for index, cell in enumerate(cells):
        mark = max(".,", key=cell.rfind)
        if mark not in cell:
            continue
        if not _EITHER.fullmatch(cell):
            return mark if cell.count(mark) == 1 else ".,".replace(mark, "")
        if doubtful is None:
            doubtful = index
    if doubtful is not None:
        raise InputError(
            f"{place}, line {lines[doubtful]}: {cells[doubtful]!r} may hold a decimal mark or a "
            'thousands separator. Set decimal = "." or decimal = "," beside the file in the config.'
        )
    return "."
