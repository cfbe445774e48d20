"""CSV files, as programs and spreadsheets write them.

pandas parses the rows. This module finds the header, and refuses what could be read in two ways.
"""

import csv
import io
import re
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.errors import InputError
from sdsearch.generate.readers.locations import Location, open_binary, reading
from sdsearch.spelling import folded, suggest

HEADER_WITHIN = 100
_DELIMITERS = ",;\t|"
"""Spaces separate cells only under a header that has none of these."""
_COMMENT = re.compile(r'^[ \t,;|]*(#([ \t].*)?|"#[ \t].*)$', re.MULTILINE)
_HAS_NUMBER = re.compile(r"(^|[,;\t| ])\s*\"?[+\-−]?\.?\d")
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|summe|gesamt|mean|average)\b", re.IGNORECASE)
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
"""1,234 or 1.234: a thousand and more, or a little over one."""
_GROUPED = {
    ".": re.compile(r"[+-]?[1-9]\d{0,2}([,'\u2019 \xa0\u202f]\d{3})+(\.\d*)?"),
    ",": re.compile(r"[+-]?[1-9]\d{0,2}([.'\u2019 \xa0\u202f]\d{3})+(,\d*)?"),
}
_TRUTH = {"true": 1.0, "false": 0.0}


def _plain(name: str) -> str:
    return " ".join(name.split()).casefold()


class CsvFile:
    """The header is the last row above the numbers that holds one of the `expected` names.

    If none is expected, any name will do.
    """

    def __init__(
        self, location: Location, stream: IO[bytes], expected: list[str], decimal: str | None
    ) -> None:
        self.label, self._decimal = str(location), decimal
        self._marks: dict[str, str] = {}
        size = stream.seek(0, io.SEEK_END)
        stream.seek(0)
        self._text = io.TextIOWrapper(stream, "utf-8-sig")
        with self._explained():
            lines = list(islice(self._text, HEADER_WITHIN))
        self._header_line, self._delimiter, self.columns = self._find_header(lines, expected)
        if len(self.columns) == 1 and decimal == ",":
            self._delimiter = ";"
        self._unread = "".join(lines[self._header_line :])
        self.events = size * len(lines) // sum(map(len, lines))

    def check(self, name: str) -> None:
        self._position(name)

    def pieces(self, names: list[str], events: int) -> Iterator[dict[str, np.ndarray]]:
        # Every column is parsed, so a piece is kept to as many cells as its caller allowed.
        for frame in self.frames(max(events * max(len(names), 1) // len(self.columns), 1)):
            found = {name: self.numbers(name, frame[self._position(name)]) for name in names}
            yield found or {"": np.zeros(len(frame))}

    def frames(self, rows: int, as_text: bool = False) -> Iterator[Any]:
        """The rows that hold entries, indexed by their lines."""
        import pandas

        as_text = as_text or self._delimiter == ";" or self._decimal == ","
        with self._explained():
            reader = pandas.read_csv(
                self,
                sep=self._delimiter,
                names=range(len(self.columns) + 1),  # the last one catches surplus cells
                index_col=False,
                dtype=object if as_text else None,
                na_filter=False,
                skip_blank_lines=False,
                skipinitialspace=True,
                float_precision="round_trip",
                low_memory=False,
                chunksize=rows,
            )
        while True:
            with self._explained():
                frame = next(reader, None)
            if frame is None:
                return
            frame.index += self._header_line + 1
            yield self._entries(frame)

    def read(self, size: int = -1) -> str:
        """For pandas: whole lines below the header, with the comments emptied."""
        text, self._unread = self._unread + self._text.read(size) + self._text.readline(), ""
        return _COMMENT.sub("", text) if "#" in text else text

    def __iter__(self) -> Iterator[str]:
        return iter(self.read, "")

    def numbers(self, name: str, column: Any) -> Floats:
        if column.dtype.kind in "biuf" and self._marks.get(name, ".") == ".":
            return np.asarray(column, dtype=float)
        place = f"{self.label}, column {name!r}"
        cells = {line: str(cell).strip() for line, cell in column.items()}
        mark = self._decimal or self._marks.get(name) or self._decimal_mark(place, cells)
        if mark:
            self._marks[name] = mark
        numbers = np.empty(len(cells))
        for index, (line, cell) in enumerate(cells.items()):
            try:
                numbers[index] = _number(cell, mark or ".")
            except ValueError:
                what = f"{cell!r:.40} is not a number" if cell else "the cell is empty"
                raise InputError(
                    f"{place}, line {line}: {what}. Write a plain number with {mark or '.'!r} as "
                    "its decimal mark, or remove the row."
                ) from None
        return numbers

    def _find_header(self, lines: list[str], expected: list[str]) -> tuple[int, str, list[str]]:
        found, seen = None, []
        for number, line in enumerate(lines, 1):
            if found and _HAS_NUMBER.search(line) and line[0] != "#":
                break
            for delimiter in [d for d in _DELIMITERS if d in line] or (" " if " " in line else ","):
                with self._explained():
                    (row,) = csv.reader(
                        [line.lstrip("#")], delimiter=delimiter, skipinitialspace=True
                    )
                row = [" ".join(cell.split()) for cell in row]
                seen += [cell for cell in row if re.fullmatch(r"[^\W\d][^,;|]*", cell)]
                if {*map(_plain, expected or seen)} & {*map(_plain, row)}:
                    found = (number, delimiter, row)
                    break
        if not found and not seen:
            raise InputError(
                f"{self.label}: it has no header. Start it with a row of column names."
            )
        if not found:
            raise InputError(
                f"{self.label}: no header in the first {HEADER_WITHIN} lines names a column "
                f"{expected[0]!r}. {suggest(expected[0], seen)}"
            )
        return found

    def _position(self, name: str) -> int:
        matches = [i for i, cell in enumerate(self.columns) if cell == name] or [
            i for i, cell in enumerate(self.columns) if _plain(cell) == _plain(name)
        ]
        if not matches:
            hint = suggest(name, self.columns)
            raise InputError(f"{self.label}: there is no column {name!r}. {hint}")
        if len(matches) > 1:
            raise InputError(f"{self.label}: two columns are named {name!r}. Rename one.")
        return matches[0]

    def _entries(self, frame: Any) -> Any:
        """The frame without its empty rows and repeats of the header."""
        width = len(self.columns)
        first = frame[next(index for index, name in enumerate(self.columns) if name)]
        doubtful = (frame[width] != "").to_numpy()
        if first.dtype.kind not in "biuf":
            doubtful = doubtful | np.array([not str(cell)[:1].isdigit() for cell in first], bool)
        dropped = []
        for line, *cells in frame[doubtful].itertuples():
            row = [" ".join(str(cell).split()) for cell in cells]
            start, place = next(filter(None, row), ""), f"{self.label}, line {line}"
            if not start or row[:width] == self.columns:
                dropped.append(line)
            elif row[width]:
                raise self._too_many_cells(line, f"{width + 1} cells or more")
            elif start.startswith("#"):
                raise InputError(
                    f"{place}: {start!r:.40} may be a comment or a value. Correct the cell, or put "
                    "a space after the # of a comment."
                )
            elif _TOTAL.match(start):
                raise InputError(f"{place}: a summary row, not an entry. Remove it.")
        return frame.drop(dropped) if dropped else frame

    def _too_many_cells(self, line: int, cells: str) -> InputError:
        return InputError(
            f"{self.label}, line {line}: {cells} under a header of {len(self.columns)}. Name every "
            "column, and quote cells that hold the separator."
        )

    def _decimal_mark(self, place: str, cells: dict[int, str]) -> str | None:
        """The first number that can be read in only one way decides."""
        if self._delimiter != ";" and not any("," in cell for cell in cells.values()):
            return None
        doubtful = None
        for line, cell in cells.items():
            mark = max(".,", key=cell.rfind)
            if mark in cell and not _EITHER.fullmatch(cell):
                return mark if cell.count(mark) == 1 else ".,".replace(mark, "")
            doubtful = doubtful or (line if mark in cell else None)
        if doubtful:
            raise InputError(
                f"{place}, line {doubtful}: {cells[doubtful]!r} may hold a decimal mark or a "
                'thousands separator. Set decimal = "." or "," beside the file in the config.'
            )
        return None

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            # pandas warns of surplus cells and of mixed types, which are both handled here.
            with warnings.catch_warnings(action="ignore"):
                yield
        except UnicodeDecodeError as error:
            raise InputError(f"{self.label}: not UTF-8 text. Save it as UTF-8.") from error
        except (ValueError, csv.Error) as error:
            if surplus := re.search(r"in line (\d+), saw (\d+)", str(error)):
                line = self._header_line + int(surplus[1])
                raise self._too_many_cells(line, f"{surplus[2]} cells") from error
            raise InputError(f"{self.label}: {str(error).strip()}. Check the quotes.") from error


def _number(cell: str, decimal: str) -> float:
    cell = cell.replace("−", "-")
    if cell.lower() in _TRUTH:
        return _TRUTH[cell.lower()]
    if grouped := _GROUPED[decimal].fullmatch(cell):
        cell = cell.replace(grouped[1][0], "")
    elif decimal == "," and "." in cell:
        raise ValueError(cell)
    return float(cell.replace(decimal, "."))


def read_rows(
    path: Path, numeric: Collection[str], decimal: str | None
) -> dict[int, dict[str, float | str]]:
    """The rows of a small table, by line. Its header holds the first of the `numeric` names.

    Those columns hold numbers, and "12%" is read as 0.12. The others stay as they are written.
    """
    rows: dict[int, dict[str, float | str]] = {}
    with reading(path), open_binary(path) as stream:
        table = CsvFile(path, stream, [next(iter(numeric))], decimal)
        # A header such as "Cross section" stands for a name that no column has exactly.
        spelling = {folded(name): name for name in [*numeric, "name"] if name not in table.columns}
        for frame in table.frames(10_000, as_text=True):
            for name in filter(None, table.columns):
                cells = frame[table._position(name)].str.strip()
                name = name if name in numeric else spelling.get(folded(name), name)
                if name in numeric:
                    divisors = np.where(cells.str.endswith("%"), 100, 1)
                    cells = table.numbers(name, cells.str.removesuffix("%")) / divisors
                elif cells.str.contains(",").any():
                    with suppress(InputError):  # numbers with decimal commas, or else text
                        cells = table.numbers(name, cells)
                for line, cell in zip(frame.index, cells.tolist(), strict=True):
                    rows.setdefault(line, {})[name] = cell
    return rows
