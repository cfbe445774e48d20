import pandas as pd
import pytest
from present import made

KINDS = [made.limit, made.cls, made.p0, made.global_p0, made.interval, made.coverage, made.bayes]


@pytest.mark.parametrize("make", KINDS)
def test_a_result_has_short_text_safe_html_and_tables(make):
    result = make(name="<b>x", notes=["<i>"] * 9)
    assert repr(result) == str(result)
    assert repr(result).startswith(f"{type(result).__name__} of ")
    assert len(repr(result).splitlines()) <= 14
    assert "<table>" in result._repr_html_()
    assert "<b>" not in result._repr_html_() and "<i>" not in result._repr_html_()
    assert all(len(pd.DataFrame(table)) for table in result.tables().values())


def test_a_large_fit_prints_briefly_and_keeps_every_row_in_its_tables():
    result = made.fit(names=[f"p{i}" for i in range(300)])
    assert len(repr(result)) < 1500
    frame = pd.DataFrame(result.tables()["fit_parameters"]).set_index("Parameter")
    assert len(frame) == 301
    assert frame.loc["p7", "Value"] == result.parameters[7].value
