import csv
import io
import shutil
import subprocess

import pytest
from present import made

from sdsearch.manifest import Presentation
from sdsearch.present import terminal
from sdsearch.present.current import all_tables
from sdsearch.present.labels import Labelled
from sdsearch.present.tables.build import tables_of
from sdsearch.present.tables.formats import to_csv, to_latex
from sdsearch.present.tables.model import Column, Number, Table, text

NAMES = ["=1+1", " @x", "[red]a[/b]", "\x1b[2J", r"\input{x}_%&#$^~", "*é μ 中 <|>", 'a,"b"\n']


@pytest.mark.parametrize(
    ("cell", "full", "compact"),
    [
        (Number(0.84617, 0.0123), "0.846 ± 0.012", "0.846(12)"),
        (Number(-0.001, 0.998), "0.0 ± 1.0", "0.0(10)"),
        (Number(12345.6, 234), "12346 ± 234", "12346(234)"),
        (Number(2.87e-7, 5e-8), "(2.87 ± 0.50)e-07", "2.87(50)e-07"),
        (Number(1.5e-5, bound="<"), "< 1.5e-05", "< 1.5e-05"),
        (Number(2.99573, 0), "2.996", "2.996"),
        (Number(None), "–", "–"),
    ],
)
def test_numbers_are_rounded_to_their_errors(cell, full, compact):
    assert (text(cell), text(cell, compact=True)) == (full, compact)


def test_one_limit_shows_events_asymptotics_and_toys(capsys):
    terminal.show([made.limit(pull=0, failed_toys=2, settings={"asimov": True})])
    out = capsys.readouterr().out
    assert "Asimov 0.9800 ± 0.0098 9.800 ± 0.098 0.9506" in " ".join(out.split())
    assert "250,000 toys" in out
    assert "2 failed" in out
    assert "Observed" not in out


@pytest.mark.parametrize("width", [10, 40, 80])
def test_a_narrow_terminal_loses_no_number(width, capsys):
    table = all_tables(made.mass_scan(made.limit), None)[0]
    terminal.print_table(table, width)
    words = capsys.readouterr().out.split()
    assert all(text(cell, True) in words for column in table.columns[2:] for cell in column.cells)


def test_names_stay_text_on_the_terminal(capsys):
    terminal.show([made.p0(name=name, notes=[name], upper_bound=True) for name in NAMES])
    captured = capsys.readouterr()
    assert "[red]a[/b]" in captured.out
    assert "< 0.02275" in captured.out
    assert "\x1b" not in captured.out + captured.err


def test_a_significance_has_an_error(capsys):
    terminal.show([made.p0(pull=2, p0_error=0.0054), made.p0(pull=3, significance_error=0.4)])
    printed = capsys.readouterr().out
    assert "2.00 ± 0.10" in printed and "3.00 ± 0.40" in printed


def test_a_large_fit_is_short_and_leads_with_the_poi(capsys):
    terminal.show([made.fit(names=[f"p{i}" for i in range(200)])])
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) < 80
    assert next(line for line in lines if line.startswith(("mu ", "p"))).startswith("mu ")


def test_csv_has_full_precision_and_no_formula():
    results = [made.limit(name=name) for name in NAMES]
    rows = list(csv.DictReader(io.StringIO(to_csv(tables_of(results)[0]))))
    assert [row["Name"] for row in rows[:3]] == ["'=1+1", "' @x", "[red]a[/b]"]
    assert float(rows[-1]["Observed"]) == results[0].observed
    assert float(rows[-1]["Exp. -2 sigma MC error"]) == results[0].expected_error[0]


def test_latex_escapes_names():
    latex = to_latex(tables_of([made.limit(name=name) for name in NAMES])[0])
    assert r"\textbackslash{}input\{x\}\_\%\&\#\$" in latex
    assert latex.isascii()


LABELS = [r"$E_\mathrm{T}^{\text{miss}} \lesssim 5\degree$", r"$\mathregular{Z}→μ_é$", "≲ 5 %"]


def wide(labels):
    named = Presentation(labels={label: label for label in labels})
    columns = [Column(Labelled.of(label, named), [Number(10.0, 1.0)] * 3) for label in labels]
    return Table("wide", "Yields", [Column("Sample", ["a", "b", "c"], role="name"), *columns])


def test_a_wide_latex_table_comes_in_parts_that_each_name_their_rows():
    names = [f"R{i}" for i in range(40)]
    rows = [line.removesuffix(r" \\").split(" & ") for line in to_latex(wide(names)).splitlines()]
    headings = [row[1:] for row in rows if row[0] == "Sample"]
    assert len(headings) == 3 and [name for row in headings for name in row] == names


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles(tmp_path):
    results = [made.p0(5, name=name, poi=name) for name in NAMES] + made.mass_scan(made.limit)
    results.append(made.fit(names=NAMES + [f"p_{i}" for i in range(40)], channels=NAMES))
    body = "\\clearpage".join(map(to_latex, all_tables(results, None)))
    body += to_latex(wide(LABELS + [f"region_{i}" for i in range(1000)]))
    preamble = r"\documentclass{article}" + body.splitlines()[0].removeprefix("%")
    (tmp_path / "t.tex").write_text(rf"{preamble}\begin{{document}}{body}\end{{document}}")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "t.tex"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert run.returncode == 0, run.stdout[-1000:]
