"""Tables as CSV and LaTeX, in which names stay text."""

import csv
import io
import re

from pylatexenc.latexencode import UnicodeToLatexEncoder

from sdsearch.files import printable
from sdsearch.present.labels import Labelled, checked_label
from sdsearch.present.tables.layout import in_parts
from sdsearch.present.tables.model import DASH, Cell, Column, Number, Table, text
from sdsearch.present.wording import with_unit

MOST_LATEX_ROWS = 40
"""A longer table is a longtable, which breaks across pages."""
WIDEST_LONG, WIDEST_SHORT = 125, 200
"""In characters. A longtable is set in small type, and any other is scaled to the page's width."""
MOST_FLOATS = 10
"""LaTeX can keep only so many tables waiting for a page."""
LATEX_PACKAGES = (
    r"\usepackage[T1]{fontenc} \usepackage{amsmath,amssymb,booktabs,graphicx,longtable}"
)
_IN_LATEX = {
    r"\mathregular": r"\mathrm",
    r"\mathdefault": r"\mathrm",
    r"\mathscr": r"\mathcal",
    r"\mathbfit": r"\boldsymbol",
    r"\widebar": r"\overline",
    r"\degree": r"{}^\circ",
}
"""The commands of Matplotlib's mathtext that those packages lack, and their nearest likeness."""
_BOUNDS = {"": "", "<": "upper", ">": "lower"}
_ENCODER = UnicodeToLatexEncoder(
    unknown_char_policy=lambda character: f"U+{ord(character):04X}",
    unknown_char_warning=False,
    replacement_latex_protection="braces-after-macro",
)


def to_csv(table: Table) -> str:
    """Full precision, with errors and the marks of bounds in columns of their own."""
    columns = plain_columns(table)
    stream = io.StringIO()
    rows = zip(*([_inert(cell) for cell in column] for column in columns), strict=True)
    csv.writer(stream, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n").writerows(rows)
    return stream.getvalue()


def plain_columns(table: Table) -> list[list[Cell]]:
    """Each column as its heading and then its numbers or texts, unrounded."""
    return [part for column in table.columns for part in _csv_columns(column)]


def _csv_columns(column: Column) -> list[list[Cell]]:
    label = column.label.replace("−", "-").replace("σ", " sigma").replace("χ²", "chi2")
    unit = column.unit.replace("σ", "sigma")
    numbers = [cell if isinstance(cell, Number) else Number(None) for cell in column.cells]
    values = [cell.value if isinstance(cell, Number) else cell for cell in column.cells]
    parts: list[list[Cell]] = [[with_unit(label, unit), *values]]
    if any(number.error for number in numbers):
        parts.append(
            [with_unit(f"{label} {column.error_label}", unit), *(n.error for n in numbers)]
        )
    if any(number.sides for number in numbers):
        for side, word in enumerate(("up", "down")):
            errors = (number.sides[side] if number.sides else None for number in numbers)
            parts.append([with_unit(f"{label} {column.error_label} {word}", unit), *errors])
    if any(number.bound for number in numbers):
        parts.append([f"{label} bound", *(_BOUNDS[number.bound] for number in numbers)])
    return parts


def _inert(cell: Cell) -> Cell:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe precedes it."""
    if not isinstance(cell, str):
        return cell
    cell = printable(cell)
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def to_latex(table: Table) -> str:
    """A table to \\input, whose first line names the packages that it needs."""
    columns = [column for column in table.columns if column.role != "bookkeeping"]
    if table.keys()[0].role == "coordinate":
        columns = [column for column in columns if column.role != "name"]
    is_long = len(columns[0].cells) >= MOST_LATEX_ROWS
    first, *others = in_parts(columns, WIDEST_LONG if is_long else WIDEST_SHORT)
    lines = _environment(first, " ".join([table.title + ".", *table.notes]), is_long)
    for number, part in enumerate(others, start=1):
        lines += [r"\clearpage"] * (number % MOST_FLOATS == 0)
        lines += _environment(part, f"{table.title}, continued.", is_long)
    return "\n".join([f"% {LATEX_PACKAGES}", *lines, ""])


def _environment(columns: list[Column], title: str, is_long: bool) -> list[str]:
    spec = "".join("l" if column.is_text else "r" for column in columns)
    head = [r"\toprule", _row([_heading(column) for column in columns]), r"\midrule"]
    rows = zip(*(column.cells for column in columns), strict=True)
    body = [*(_row([_latex(cell) for cell in row]) for row in rows), r"\bottomrule"]
    caption = rf"\caption{{{_escaped(title)}}}"
    if is_long:
        lines = [r"{\scriptsize\setlength{\tabcolsep}{3pt}", rf"\begin{{longtable}}{{{spec}}}"]
        lines += [rf"{caption} \\", *head, r"\endfirsthead", *head, r"\endhead", *body]
        return [*lines, r"\end{longtable}}"]
    shrink = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
    lines = [r"\begin{table}[!htbp]", r"\centering", caption, shrink]
    lines += [rf"\begin{{tabular}}{{{spec}}}", *head, *body]
    return [*lines, r"\end{tabular}}", r"\end{table}"]


def _row(cells: list[str]) -> str:
    """A row of cells. A leading [, * or ( is guarded, or LaTeX would take it for an option."""
    row = " & ".join(cells)
    return ("{}" if row.startswith(("[", "*", "(")) else "") + row + r" \\"


def _escaped(content: str) -> str:
    encoded: str = _ENCODER.unicode_to_latex(printable(content))
    return encoded


def _heading(column: Column) -> str:
    return with_unit(_latex(column.label), _escaped(column.unit))


def _with_mathematics(label: str) -> str:
    """The text is escaped. The mathematics stays, once it has been checked."""
    parts = re.split(r"(?<!\\)\$", checked_label(label))
    if len(parts) % 2 == 0:
        return _escaped(label)
    return "$".join(
        _mathematics(part) if index % 2 else _escaped(part.replace(r"\$", "$"))
        for index, part in enumerate(parts)
    )


def _mathematics(mathtext: str) -> str:
    mathtext = re.sub(r"\\([a-zA-Z]+|.)", lambda name: _IN_LATEX.get(name[0], name[0]), mathtext)
    mathtext = re.sub(r"(?<!\\)[%#&]", r"\\\g<0>", mathtext)
    return "".join(c if c.isascii() else rf"{{\text{{{_escaped(c)}}}}}" for c in mathtext)


def _latex(cell: Cell) -> str:
    shown = text(cell)
    if isinstance(cell, str):
        return _with_mathematics(cell.label) if isinstance(cell, Labelled) else _escaped(cell)
    if shown == DASH:
        return "--"
    shown = re.sub(r"e([+-]\d+)", lambda power: rf" \times 10^{{{int(power[1])}}}", shown)
    shown = re.sub(r" (\+\S+) / (-\S+)", r"^{\1}_{\2}", shown).replace("inf", r"\infty")
    return "$" + shown.replace("±", r"\pm").replace(",", r"\,") + "$"
