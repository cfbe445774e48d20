"""Gives a public function the keywords that a class of options declares."""

import functools
import inspect
import re
import textwrap
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from inspect import Parameter
from typing import Any, ParamSpec, TypeVar

from sdsearch.declaring import Declaration, Options, declarations
from sdsearch.errors import refuse_if

P = ParamSpec("P")
R = TypeVar("R")
Chosen = TypeVar("Chosen", bound=Options)


def takes(kind: Callable[P, Chosen]) -> Callable[[Callable[[Chosen], R]], Callable[P, R]]:
    """Give a function the arguments of `kind`, in editors, in help() and when it is called.

    The class stays on the function as `.options`, from which its command is made.
    """
    by_name = declarations(kind)
    positional = list(vars(kind)["__match_args__"])

    def decorate(body: Callable[[Chosen], R]) -> Callable[P, R]:
        @functools.wraps(body)
        def function(*arguments: Any, **keywords: Any) -> R:
            given = dict(zip(positional, arguments, strict=False))
            refuse_if(
                len(arguments) > len(positional) or given.keys() & keywords.keys(),
                f"{body.__name__} takes {' and '.join(positional)} once, and the rest as keywords.",
            )
            return body(function.options.of(given | keywords, body.__name__))  # type: ignore[attr-defined]

        vars(function)["options"] = kind
        function.__doc__ = f"{inspect.getdoc(body)}\n\nArgs:"
        _show(function, [], [by_name[name] for name in dict.fromkeys([*positional, *by_name])])
        return function

    return decorate


def passes_on(*kinds: type, without: Collection[str] = ()) -> Callable[[R], R]:
    """Show the options of `kinds` in place of a function's **options, which it passes on.

    Its docstring has to end with its own "Args:".
    """

    def decorate(function: Any) -> Any:
        *own, _ = inspect.signature(function).parameters.values()
        hidden = {*without, *(parameter.name for parameter in own)}
        declared = {name: each for kind in kinds for name, each in declarations(kind).items()}
        shown = [each for name, each in declared.items() if name not in hidden]
        _show(function, own, [replace(each, positional=False) for each in shown])
        return function

    return decorate


def _show(function: Any, own: list[Parameter], declared: Sequence[Declaration]) -> None:
    """Add options to a function's signature and docstring."""
    parameters, lines = own.copy(), [inspect.getdoc(function) or ""]
    for each in declared:
        kind = Parameter.POSITIONAL_OR_KEYWORD if each.positional else Parameter.KEYWORD_ONLY
        parameters.append(
            Parameter(each.name, kind, default=each.default, annotation=_AsWritten(each.type))
        )
        text = f"{each.name}={each.default!r}: {each.option.help}"
        lines += textwrap.wrap(text, 92, initial_indent=" " * 4, subsequent_indent=" " * 8)
    returns = function.__annotations__["return"]
    function.__signature__ = inspect.Signature(parameters, return_annotation=returns)
    types = {p.name: p.annotation for p in own} | {each.name: each.type for each in declared}
    function.__annotations__ = types | {"return": returns}
    function.__doc__ = "\n".join(lines)


class _AsWritten:
    """Makes help() show a type as `Sequence[Any]`, and not `collections.abc.Sequence[Any]`."""

    def __init__(self, annotation: Any) -> None:
        self._annotation = annotation

    def __repr__(self) -> str:
        text = re.sub(r"ForwardRef\('(.*?)'\)", r"\1", inspect.formatannotation(self._annotation))
        text = re.sub(r"\b(collections\.abc|typing|os|pathlib|sdsearch)(\.[a-z_]+)*\.", "", text)
        return text.replace("NoneType", "None")
