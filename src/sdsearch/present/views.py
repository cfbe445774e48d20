"""One result in Python: as a few lines of text, as HTML in a notebook, and as columns."""

import textwrap
from typing import Any

from sdsearch.files import printable
from sdsearch.present import wording
from sdsearch.present.series import UpperLimit
from sdsearch.present.tables.build import tables_of
from sdsearch.present.tables.formats import plain_columns
from sdsearch.present.tables.layout import aligned
from sdsearch.present.tables.model import Table, text
from sdsearch.present.tables.summary import single_limit_table
from sdsearch.results.base import Result

WIDTH = 100
TEXT_ROWS, HTML_ROWS = 6, 20
MOST_NOTES = 3


def tables(result: Result) -> dict[str, dict[str, list[Any]]]:
    return {
        table.kind: {str(heading): cells for heading, *cells in plain_columns(table)}
        for table in tables_of([result])
    }


def _leading_tables(result: Result, rows: int) -> list[Table]:
    if isinstance(result, UpperLimit):
        return [single_limit_table(result)]
    return tables_of([result], most=rows)


def as_text(result: Result) -> str:
    found = _leading_tables(result, TEXT_ROWS)
    if result.command == "fit":
        found = found[:2]
    elif result.command == "global-p0":
        found = found[-1:]
    lines = [f"{type(result).__name__} of {wording.name(result)} ({wording.about(result)})"]
    for table in found:
        title = table.title.removeprefix(f"{wording.name(result)}: ")
        title = title.removesuffix(f" ({wording.about(result)})")
        title = title.removesuffix(f" ({wording.method([result])})")
        lines += [title[:1].upper() + title[1:], *(f"  {row}" for row in _rows(table))]
    lines += [textwrap.shorten(f"Note: {note}", WIDTH) for note in result.notes[:MOST_NOTES]]
    return "\n".join(map(printable, lines))


def _rows(table: Table) -> list[str]:
    """Aligned columns, or for a single row, each value after its heading."""
    if len(table.columns[0].cells) == 1 and table.columns[0].label == "Name":
        pairs = [f"{column.heading} {text(column.cells[0])}" for column in table.columns[1:]]
        return ["; ".join(pairs[start : start + 3]) for start in range(0, len(pairs), 3)]
    return [line.rstrip() for line in aligned(table.columns)[: 1 + TEXT_ROWS]] + table.notes[:1]


def as_html(result: Result) -> str:
    from sdsearch.present.markup import environment

    template = environment().from_string(
        '{% from "table.html" import show %}{% for table in tables %}{{ show(table) }}{% endfor %}'
        "{% for note in notes %}<p>{{ note }}</p>{% endfor %}"
    )
    return template.render(tables=_leading_tables(result, HTML_ROWS), notes=result.notes)
