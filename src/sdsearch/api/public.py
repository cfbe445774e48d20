"""Makes a public function from a class of options and a body that takes an instance of it."""

import functools
import inspect
import textwrap
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from sdsearch.api.options import Inputs
from sdsearch.declaring import Declaration, declarations
from sdsearch.errors import refuse_if

P = ParamSpec("P")
R = TypeVar("R")
Chosen = TypeVar("Chosen", bound=Inputs)


def takes(kind: Callable[P, Chosen]) -> Callable[[Callable[[Chosen], R]], Callable[P, R]]:
    """Give a function the arguments of `kind`, in editors, in help() and when it is called.

    The class stays on the function as `.options`, from which its command is made.
    """
    by_name = declarations(kind)
    positional = list(vars(kind)["__match_args__"])
    declared = [by_name[name] for name in dict.fromkeys([*positional, *by_name])]

    def decorate(body: Callable[[Chosen], R]) -> Callable[P, R]:
        @functools.wraps(body)
        def function(*arguments: Any, **keywords: Any) -> R:
            given = dict(zip(positional, arguments, strict=False))
            refuse_if(
                len(arguments) > len(positional) or given.keys() & keywords.keys(),
                f"{body.__name__} takes {' and '.join(positional)} once, and the rest as keywords.",
            )
            return body(function.options.of(given | keywords, body.__name__))  # type: ignore[attr-defined]

        returns = body.__annotations__["return"]
        parameters = list(map(_parameter, declared))
        vars(function).update(
            options=kind, __signature__=inspect.Signature(parameters, return_annotation=returns)
        )
        function.__annotations__ = {each.name: each.type for each in declared} | {"return": returns}
        function.__doc__ = "\n".join(
            [inspect.getdoc(body) or "", "", "Args:", *map(_doc, declared)]
        )
        return function

    return decorate


def _parameter(declared: Declaration) -> inspect.Parameter:
    kinds = inspect.Parameter
    kind = kinds.POSITIONAL_OR_KEYWORD if declared.positional else kinds.KEYWORD_ONLY
    return inspect.Parameter(
        declared.name, kind, default=declared.default, annotation=declared.type
    )


def _doc(declared: Declaration) -> str:
    text = f"{declared.name}={declared.default!r}: {declared.option.help}"
    return textwrap.fill(text, 92, initial_indent=" " * 4, subsequent_indent=" " * 8)
