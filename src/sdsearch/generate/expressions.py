"""Cuts, weights, columns and formulae, such as "met > 200 and (nb >= 2 or abs(eta) < 2.5)".

The text is never run as Python. Its syntax tree is reduced to the operators and functions listed
here, and simpleeval walks that tree over NumPy arrays.

A comparison with a NaN is neither true nor false, and gives NaN. `and` and `or` follow Kleene's
three-valued logic, so "njet < 2 or mjj > 500" is true of a one-jet event whose mjj is NaN.
"""

import ast
import keyword
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import Any

import numpy as np
from simpleeval import SimpleEval

from sdsearch.errors import InputError
from sdsearch.generate.fields import sentence
from sdsearch.spelling import suggest

MAX_DEPTH = 200
CACHED_TEXTS = 2**14
_UNKNOWN = 0.5
"""Between false and true, so that `and` is a minimum and `or` a maximum."""


def _truth(value: Any) -> Any:
    if np.asarray(value).dtype == bool:
        return value
    unknown = np.isnan(value)
    return np.where(unknown, _UNKNOWN, value != 0) if unknown.any() else np.not_equal(value, 0)


def _logical(combine: Callable[[Any, Any], Any], values: Iterable[Any]) -> Any:
    truth = np.asarray(reduce(combine, map(_truth, values)))
    return truth if truth.dtype == bool else np.where(truth == _UNKNOWN, np.nan, truth)


def all_of(*values: Any) -> Any:
    return _logical(np.minimum, values)


def any_of(*values: Any) -> Any:
    return _logical(np.maximum, values)


def _comparison(compare: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def apply(left: Any, right: Any) -> Any:
        if np.isnan(left).any() or np.isnan(right).any():
            return np.where(np.isnan(left) | np.isnan(right), np.nan, compare(left, right))
        return compare(left, right)

    return apply


def _arithmetic(function: np.ufunc) -> Callable[..., Any]:
    """In double precision. A constant is rounded, so that "0.1 * M" is exactly 30 at M = 300."""

    def apply(*arguments: Any) -> Any:
        result = function(*arguments, dtype=float)
        return result if result.ndim else float(f"{result:.12g}")

    return apply


def _not(value: Any) -> Any:
    return _comparison(np.equal)(value, 0)


def _where(condition: Any, chosen: Any, otherwise: Any) -> Any:
    return np.where(np.isnan(condition), np.nan, np.where(condition, chosen, otherwise))


_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: _arithmetic(np.add),
    ast.Sub: _arithmetic(np.subtract),
    ast.Mult: _arithmetic(np.multiply),
    ast.Div: _arithmetic(np.divide),
    ast.Mod: _arithmetic(np.mod),
    ast.Pow: _arithmetic(np.power),
    ast.USub: _arithmetic(np.negative),
    ast.UAdd: _arithmetic(np.positive),
    ast.Lt: _comparison(np.less),
    ast.LtE: _comparison(np.less_equal),
    ast.Gt: _comparison(np.greater),
    ast.GtE: _comparison(np.greater_equal),
    ast.Eq: _comparison(np.equal),
    ast.NotEq: _comparison(np.not_equal),
    ast.Not: _not,
    ast.Invert: _not,
}
_UFUNCS: dict[str, np.ufunc] = {
    name: getattr(np, name)
    for name in "sqrt exp log log10 sin cos tan sinh cosh tanh arctan2 hypot floor".split()  # noqa: SIM905
} | {"min": np.minimum, "max": np.maximum, "pow": np.power}
_ARGUMENTS = {"abs": 1, "where": 3} | {name: ufunc.nin for name, ufunc in _UFUNCS.items()}
_FUNCTIONS = {"abs": np.abs, "where": _where, "and": all_of, "or": any_of} | {
    name: _arithmetic(ufunc) for name, ufunc in _UFUNCS.items()
}


@dataclass(frozen=True)
class Expression:
    text: str
    tree: ast.expr
    columns: tuple[str, ...]
    """The names that it reads. An element of a list is named as in jet_pt[0]."""


class ExpressionEvaluator:
    """One serves many expressions, since setting simpleeval up takes longer than most of them."""

    def __init__(self) -> None:
        self._walker = SimpleEval(_OPERATORS, _FUNCTIONS)

    def __call__(self, expression: Expression, value_of: Callable[[str], Any]) -> Any:
        """An array, or one number if no column is read. `value_of` gives a column by name."""
        self._walker.names = lambda node: value_of(node.id)
        try:
            with np.errstate(all="ignore"):
                return self._walker.eval(expression.text, previously_parsed=expression.tree)
        finally:
            # The walker is freed late, as it refers to itself, and must not hold the events.
            self._walker.names = None


def parse_expression(text: str, columns: Iterable[str] = ()) -> Expression:
    """`columns` are those of the file, so that a name such as "m [GeV]" is read as one name."""
    folded = text.casefold()
    unusual = [
        name
        for name in columns
        if (not name.isidentifier() or keyword.iskeyword(name))
        and (name == text or (name.casefold() in folded and any(map(str.isalpha, name))))
    ]
    return _parse(text, tuple(sorted(unusual, key=len, reverse=True)))


@lru_cache(maxsize=CACHED_TEXTS)
def constant(text: str, mass: float | None = None) -> float:
    """The value of a formula that reads no column."""
    expression = parse_expression(text)
    for name in expression.columns:
        if name != "M" or mass is None:
            raise InputError(
                f"the formula {text!r:.60} names {name!r}. It may hold numbers, M if the config "
                "has masses, and columns of the grid in braces."
            )
    value = float(ExpressionEvaluator()(expression, lambda name: mass))
    if not np.isfinite(value):
        raise InputError(f"the formula {text!r:.60} gives {value}. Correct it.")
    return value


@lru_cache(maxsize=CACHED_TEXTS)
def _parse(text: str, unusual: tuple[str, ...]) -> Expression:
    aliases = {f"_column_{index}_": name for index, name in enumerate(unusual)}
    source = text
    for alias, name in aliases.items():
        source = re.sub(rf"(?<![\w.]){re.escape(name)}(?![\w.])", alias, source, flags=re.I)
    # ROOT's spellings. Python's ~ binds as tightly as the ! of C++.
    source = source.replace("&&", " and ").replace("||", " or ").replace("−", "-")
    source = " ".join(re.sub("!(?!=)", "~", source).split())
    try:
        if "#" in source:
            raise SyntaxError
        tree = _reduced(ast.parse(source, mode="eval").body, aliases, 0)
    except (SyntaxError, RecursionError, MemoryError, OverflowError):
        raise InputError(
            f"{text!r:.80} is neither a column nor an expression. Write it as in "
            '"njet >= 2 and (met > 200 or abs(eta) < 2.5)".'
        ) from None
    except ValueError as error:
        raise InputError(f"cannot use {text!r:.80}: {sentence(str(error))}") from None
    functions = {node.func for node in ast.walk(tree) if isinstance(node, ast.Call)}
    names = (n.id for n in ast.walk(tree) if isinstance(n, ast.Name) and n not in functions)
    return Expression(text, tree, tuple(dict.fromkeys(names)))


def _reduced(node: ast.expr, aliases: dict[str, str], depth: int) -> ast.expr:
    """The same expression in the few kinds of node that are evaluated. Others are refused."""
    if depth > MAX_DEPTH:
        raise ValueError(f"it is nested more than {MAX_DEPTH} deep. Split it into a list")

    def inner(child: ast.expr) -> ast.expr:
        return _reduced(child, aliases, depth + 1)

    def call(name: str, arguments: Iterable[ast.expr]) -> ast.expr:
        return ast.Call(ast.Name(name), list(arguments), [])

    match node:
        case ast.Constant(value=int() | float() as value):
            return ast.Constant(float(value))
        case ast.Name(id="true" | "false" as word):
            return ast.Constant(float(word == "true"))
        case ast.Name(id=name):
            return ast.Name(aliases.get(name, name))
        case ast.Subscript(value=ast.Name(id=name), slice=ast.Constant(value=int() as index)):
            return ast.Name(f"{aliases.get(name, name)}[{index}]")
        case ast.BoolOp(op=op, values=values):
            return call("and" if isinstance(op, ast.And) else "or", map(inner, values))
        case ast.BinOp(op=ast.BitAnd() | ast.BitOr() as op, left=left, right=right):
            # "a > 1 & b < 2" would mean a > (1 & b) < 2.
            if not (_is_condition(left) and _is_condition(right)):
                raise ValueError("& and | join only comparisons in brackets. Write and, or or")
            return call("and" if isinstance(op, ast.BitAnd) else "or", map(inner, (left, right)))
        case ast.BinOp(op=ast.BitXor()):
            raise ValueError("write a power with **")
        case ast.BinOp(op=op, left=left, right=right) if type(op) in _OPERATORS:
            return ast.BinOp(inner(left), op, inner(right))
        case ast.UnaryOp(op=op, operand=operand):
            return ast.UnaryOp(op, inner(operand))
        case ast.Compare(ops=ops) if all(type(op) in _OPERATORS for op in ops):
            terms = [inner(term) for term in (node.left, *node.comparators)]
            links = (ast.Compare(terms[i], [op], [terms[i + 1]]) for i, op in enumerate(ops))
            return call("and", links) if len(ops) > 1 else next(links)
        case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
            if name not in _ARGUMENTS:
                raise ValueError(f"there is no function {name!r}. {suggest(name, _ARGUMENTS)}")
            if len(arguments) != _ARGUMENTS[name]:
                raise ValueError(f"give {name} exactly {_ARGUMENTS[name]} arguments")
            return call(name, map(inner, arguments))
    raise ValueError(
        f"{ast.unparse(node)!r:.60} is not a column, a number, arithmetic, a comparison or a "
        "known function. Correct it"
    )


def _is_condition(node: ast.expr) -> bool:
    operator = getattr(node, "op", None)
    logical = ast.And | ast.Or | ast.Not | ast.Invert | ast.BitAnd | ast.BitOr
    return isinstance(node, ast.Compare) or isinstance(operator, logical)
