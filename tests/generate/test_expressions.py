import random

import numpy as np
import pytest

from sdsearch.errors import InputError
from sdsearch.generate.expressions import ExpressionEvaluator, constant, parse_expression

NAN = np.nan
COLUMNS = {
    "n": np.array([0, 1, 2, 3], dtype=np.uint8),
    "x": np.array([-2.0, 0.5, 1.5, 4.0]),
    "ok": np.array([True, False, True, False]),
    "mjj": np.array([NAN, NAN, 300, 700]),
    "m [GeV]": np.array([1.0, 2.0, 3.0, 4.0]),
    "lep.pt": np.array([5.0, 6.0, 7.0, 8.0]),
    "pass": np.array([1, 1, 0, 0]),
}


def value(text):
    return np.asarray(
        ExpressionEvaluator()(parse_expression(text, COLUMNS), COLUMNS.__getitem__), dtype=float
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("n >= 1 and (x < 1 or x > 3)", [0, 1, 0, 1]),
        ("n >= 1 && !(x >= 1 && x <= 3)", [0, 1, 0, 1]),
        ("(n == 0) | (n == 3) & ~ok", [1, 0, 0, 1]),
        ("0 < x <= 1.5", [0, 1, 1, 0]),
        ("n - 1", [-1, 0, 1, 2]),
        ("ok + ok", [2, 0, 2, 0]),
        ("x * (n > 1) + max(n, 2) ** 2 / 4", [1, 1, 2.5, 6.25]),
        ("where(ok == true, abs(x), n % 2)", [2, 1, 1.5, 1]),
        ("n < 2 or mjj > 500", [1, 1, 0, 1]),
        ("n > 0 and not mjj > 500", [0, NAN, 1, 0]),
        ("2 * m [GeV] + lep.pt * pass", [7, 10, 6, 8]),
        ("n > 0\n  and x > 1", [0, 0, 1, 1]),
    ],
)
def test_values(text, expected):
    np.testing.assert_array_equal(value(text), expected)


def test_random_expressions_agree_with_python_event_by_event():
    rng = random.Random(1)

    def number(depth):
        if not depth:
            return rng.choice(["n", "x", "2", "0.5"])
        return f"({number(depth - 1)} {rng.choice('+-*')} {number(rng.randrange(depth))})"

    def condition(depth):
        if not depth:
            return f"{number(2)} {rng.choice(['<', '<=', '>', '==', '!='])} {number(1)}"
        joint = rng.choice(["and", "or", "and not", "or not"])
        return f"{condition(depth - 1)} {joint} ({condition(rng.randrange(depth))})"

    events = [{"n": int(n), "x": float(x)} for n, x in zip(COLUMNS["n"], COLUMNS["x"], strict=True)]
    for _ in range(200):
        text = condition(3)
        assert (value(text) == [eval(text, dict(event)) for event in events]).all(), text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("n > 1 & x < 2", "in brackets"),
        ("x ^ 2", r"\*\*"),
        ("n = 2", "neither a column nor an expression"),
        ("n > 2 # and x > 1", "neither"),
        ("sqr(x)", "Did you mean 'sqrt'"),
        ("min(x)", "exactly 2"),
        ("open('f')", "no function 'open'"),
        ("x.real", "is not a column"),
        ("[x for x in n]", "is not a column"),
        ("'a' * 9", "is not a column"),
        ("-" * 500 + "x", "nested"),
        ("(" * 500 + "x" + ")" * 500, "neither"),
    ],
    ids=lambda text: text[:20],
)
def test_anything_else_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        value(text)


def test_constants():
    assert constant("0.1 * M * 3", 100.0) == 30
    with pytest.raises(InputError, match="gives inf"):
        constant("9 ** 9 ** 9 ** 9")
