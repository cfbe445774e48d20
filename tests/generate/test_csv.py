import io

import pytest

from sdsearch.errors import InputError
from sdsearch.generate.readers.csvfiles import CsvFile


@pytest.fixture(params=[1, 1000], ids=["row by row", "whole"])
def read(request):
    def run(text, names=("mll", "w"), decimal=None):
        table = CsvFile("e.csv", io.BytesIO(text.encode()), [names[0]], decimal)
        pieces = list(table.pieces(list(names), request.param))
        return [[number for piece in pieces for number in piece[name]] for name in names]

    return run


@pytest.mark.parametrize(
    "text",
    [
        "mll,w\n91.5,1\n1250,-0.25\n",
        "\ufeffmll,w\r\n91.5,1\r\n1250,-0.25",
        "mll,w\r91.5,1\r1250,-0.25\r",
        "mll;w\n91,5;1\n1.250;-0,25\n",
        "sep=;\nmll;w\n91.5;1\n1250;−0.25\n",
        "Events by mll, 2024;;\n;;\n;mll;w\n;91,5;1\n;;\n;1250;-0,25\n\n",
        'note, MLL , W\n"a, b\nc",91.5,TRUE\n,"1,250.0",-2.5e-1\n',
        "# mll w\n  91.5   1\n# a comment\n1250 -0.25\n",
        "w\tmll\n1\t91.5\nw\tmll\n-0.25\t1250\t\n",
    ],
)
def test_forms_of_one_table(read, text):
    assert read(text) == [[91.5, 1250], [1, -0.25]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "row of column names"),
        ("mll [GeV],w\n91,2\n", r"Choose from 'mll \[GeV\]'"),
        ("mll,ww\n1,1\n", "no column 'w'. Did you mean 'ww'"),
        ("mll,w,w\n1,1,2\n", "two columns"),
        ("mll,w\n1,1\n2,\n", "column 'w', line 3: the cell is empty"),
        ("mll,w\nGeV,1\n2,1\n", "line 2: 'GeV' is not a number"),
        ("mll,w\n91,5,1\n", "line 2: 3 cells"),
        ("mll;w\n1,250;1\n", "line 2: '1,250' may hold a decimal mark"),
        ("mll;w\n1.250;1\n", "line 2: '1.250' may hold a decimal mark"),
        ("mll;w\n91,5;1\n12.5;1\n", "line 3: '12.5'"),
        ("n,mll,w\n1,5,1\nTotal,5,1\n", "line 3: a summary row"),
        ("mll,w\n5,1\n#N/A,1\n", "line 3: '#N/A'"),
        ('mll,w\n1,1\n"5,1\n6,1\n', "quotes"),
    ],
)
def test_doubtful_tables_are_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_the_decimal_key_settles_doubt(read):
    assert read("mll;w\n1,250;1\n", decimal=",") == [[1.25], [1]]
    assert read("mll;w\n1,250;1\n", decimal=".") == [[1250], [1]]
    assert read("mll\n91,5\n", ["mll"], decimal=",") == [[91.5]]
