"""Setting the columns of a table side by side, on a terminal or a page."""

from collections.abc import Callable
from itertools import takewhile

from rich.cells import cell_len

from sdsearch.present.tables.model import Cell, Column, text

GAP = 2
"""Characters between columns."""


def width_of(column: Column, shown: Callable[[Cell], str] = text) -> int:
    """A column's width with the gap after it. `shown` gives the text of a cell."""
    return GAP + max(cell_len(shown(cell)) for cell in (column.heading, *column.cells))


def in_parts(
    columns: list[Column], widest: int, shown: Callable[[Cell], str] = text
) -> list[list[Column]]:
    """The columns in parts that fit a width. Each part repeats those that name the rows."""
    keys = list(takewhile(lambda column: column.role in ("name", "coordinate"), columns))
    room = widest - sum(width_of(key, shown) for key in keys)
    parts, used = [keys.copy()], 0
    for column in columns[len(keys) :]:
        width = width_of(column, shown)
        if used and used + width > room:
            parts.append(keys.copy())
            used = 0
        parts[-1].append(column)
        used += width
    return parts


def aligned(columns: list[Column], shown: Callable[[Cell], str] = text) -> list[str]:
    """The headings and then the rows as lines, with texts to the left and numbers to the right."""

    def padded(column: Column) -> list[str]:
        width, is_text = width_of(column, shown) - GAP, column.is_text
        texts = map(shown, (column.heading, *column.cells))
        gaps = ((each, " " * (width - cell_len(each))) for each in texts)
        return [each + gap if is_text else gap + each for each, gap in gaps]

    return [(" " * GAP).join(row) for row in zip(*map(padded, columns), strict=True)]
