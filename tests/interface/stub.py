"""Writes src/sdsearch/__init__.pyi. Run it after a change to the public functions or options.

Editors that use Jedi cannot follow the `takes` decorator, so the stub spells the signatures out.
"""

import inspect
import re
import textwrap
from pathlib import Path

import sdsearch

PATH = Path(__file__).parents[2] / "src/sdsearch/__init__.pyi"
HEAD = """\
# Written by tests/interface/stub.py, for editors. Change the declarations and run that again.
# fmt: off
# ruff: noqa
from collections.abc import Callable, Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Optional, TypeVar, Union

import pyhf

from sdsearch import plots as plots, results as results

R = TypeVar("R")
"""


def _plain(text):
    text = re.sub(
        r"ForwardRef\('(.*?)'\)|'(Workspace|Summary|Build|Combination)'",
        lambda m: m[1] or m[2],
        text,
    )
    text = re.sub(r"\b(collections\.abc|typing|os|pathlib|sdsearch)(\.[a-z_]+)*\.", "", text)
    return text.replace("NoneType", "None").replace("~R", "R")


def stub():
    imports, functions = {"sdsearch.version": ["__version__"]}, []
    for name in sorted(set(sdsearch.__all__) - {"__version__", "plots"}):
        value = getattr(sdsearch, name)
        if not (inspect.isfunction(value) and hasattr(value, "__signature__")):
            imports.setdefault(value.__module__, []).append(name)
            continue
        signature = inspect.signature(value)
        # NUL stands in for a space while the lines are filled, to keep each parameter whole.
        parts = [_plain(str(each)).replace(" ", "\0") for each in signature.parameters.values()]
        first = [each.kind == each.KEYWORD_ONLY for each in signature.parameters.values()].index(
            True
        )
        listed = ", ".join([*parts[:first], "*", *parts[first:]])
        body = textwrap.fill(listed, 96, break_long_words=False, break_on_hyphens=False)
        returns = _plain(inspect.formatannotation(signature.return_annotation))
        functions += [f"def {name}(", textwrap.indent(body, "    "), f") -> {returns}: ..."]
    lines = [
        f"from {module} import {', '.join(f'{name} as {name}' for name in names)}"
        for module, names in sorted(imports.items())
    ]
    return "\n".join([HEAD.rstrip(), *lines, "", *functions, ""]).replace("\0", " ")


if __name__ == "__main__":
    PATH.write_text(stub(), encoding="utf-8")
