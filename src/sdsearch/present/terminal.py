"""Tables on the terminal. A table too wide for it continues below; no number is ever cut."""

import sys
from collections.abc import Sequence

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from sdsearch.files import printable
from sdsearch.present.series import UpperLimit, grouped, settings_key
from sdsearch.present.tables.build import notes_of, tables_of
from sdsearch.present.tables.model import Column, Table, text
from sdsearch.present.tables.summary import single_limit_table
from sdsearch.results.base import Result

MOST_ROWS = 20
_GAP = 2
_UNLIMITED = 10**6


def show(results: Sequence[Result]) -> None:
    """Print the results' tables on stdout, and their notes on stderr."""
    for group in grouped(results, settings_key):
        if len(group) == 1 and isinstance(group[0], UpperLimit):
            tables = [single_limit_table(group[0])]
        else:
            tables = tables_of(group, most=MOST_ROWS)
        for table in tables:
            print_table(table)
        for note in notes_of(group):
            tell(f"Note: {note}")
    sys.stdout.flush()


def tell(message: str) -> None:
    """A line on stderr."""
    print(printable(message), file=sys.stderr)


def print_table(table: Table, width: int | None = None) -> None:
    """`width` defaults to the terminal's. In a pipe or a file, each row is one line."""
    width = width or (Console().width if sys.stdout.isatty() else _UNLIMITED)
    console = Console(width=_UNLIMITED, highlight=False)

    def line(content: str, style: str = "") -> None:
        console.print(Text(_encodable(printable(content)), style))

    line(table.title, "bold")
    columns = [column for column in table.columns if column.role != "coordinate"]
    compact = sum(_width(c, False) for c in columns if c.role != "bookkeeping") > width
    for block in _blocks(columns, width, compact):
        console.print(_rich(block, compact))
    for note in table.notes:
        line(note)
    console.print()


def _encodable(content: str) -> str:
    """On a stream that is not Unicode, the nearest ASCII."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    if encoding.lower().startswith("utf"):
        return content
    plain = {"±": "+-", "−": "-", "–": "-", "σ": " sigma", "χ": "chi", "²": "2"}
    content = content.translate(str.maketrans(plain))
    return content.encode(encoding, "backslashreplace").decode(encoding)


def _width(column: Column, compact: bool) -> int:
    texts = [column.heading, *(text(cell, compact) for cell in column.cells)]
    return max(cell_len(_encodable(content)) for content in texts) + _GAP


def _blocks(columns: list[Column], width: int, compact: bool) -> list[list[Column]]:
    """Groups of columns that fit, each led by the names."""
    names = [column for column in columns if column.role == "name"]
    room = width + _GAP - sum(_width(column, compact) for column in names)
    blocks: list[list[Column]] = []
    left = 0
    for column in columns[len(names) :]:
        if _width(column, compact) > left:
            blocks.append(list(names))
            left = room
        blocks[-1].append(column)
        left -= _width(column, compact)
    return blocks


def _rich(columns: list[Column], compact: bool) -> RichTable:
    table = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for column in columns:
        heading = Text(_encodable(column.heading))
        table.add_column(heading, justify="left" if column.is_text else "right", no_wrap=True)
    for row in zip(*(column.cells for column in columns), strict=True):
        table.add_row(*(Text(_encodable(text(cell, compact))) for cell in row))
    return table
