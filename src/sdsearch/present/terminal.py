"""Tables on the terminal. A table too wide for it continues below; no number is ever cut."""

import shutil
import sys
from collections.abc import Sequence

import click

from sdsearch.files import printable
from sdsearch.present.series import UpperLimit, grouped, settings_key
from sdsearch.present.tables.build import notes_of, tables_of
from sdsearch.present.tables.layout import GAP, aligned, in_parts, width_of
from sdsearch.present.tables.model import Cell, Table, text
from sdsearch.present.tables.summary import single_limit_table
from sdsearch.results.base import Result

MOST_ROWS = 20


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
    width = width or (shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize)
    columns = [column for column in table.columns if column.role != "coordinate"]
    compact = sum(width_of(column) for column in columns if column.role != "bookkeeping") > width

    def shown(cell: Cell) -> str:
        return _encodable(text(cell, compact))

    lines = [click.style(shown(table.title), bold=True)]
    for part in in_parts(columns, width + GAP, shown):
        headings, *rows = aligned(part, shown)
        lines += [click.style(headings, bold=True), shown("─" * len(headings)), *rows]
    click.echo("\n".join([*lines, *map(shown, table.notes), ""]))


def _encodable(content: str) -> str:
    """On a stream that is not Unicode, the nearest ASCII."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    if encoding.lower().startswith("utf"):
        return content
    plain = {"±": "+-", "−": "-", "–": "-", "─": "-", "σ": " sigma", "χ": "chi", "²": "2"}
    content = content.translate(str.maketrans(plain))
    return content.encode(encoding, "backslashreplace").decode(encoding)
