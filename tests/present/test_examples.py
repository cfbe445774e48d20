import doctest
import functools

import pytest
from builders import WORKSPACES

import sdsearch
from sdsearch.results.base import Result

FUNCTIONS = [*(getattr(sdsearch.plots, name) for name in sdsearch.plots.__all__), Result.tables]
SHARED = {name: functools.cache(getattr(sdsearch, name)) for name in ("fit", "bayes")}


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__name__)
def test_the_example_in_the_docstring_runs(function, monkeypatch):
    monkeypatch.chdir(WORKSPACES.parent)
    for name, cached in SHARED.items():
        monkeypatch.setattr(sdsearch, name, cached)
    example = doctest.DocTestParser().get_doctest(
        function.__doc__, {"sdsearch": sdsearch}, "", "", 0
    )
    assert example.examples
    assert not doctest.DocTestRunner().run(example).failed
