"""Parses the formula of a `rateParam`, which is in the syntax of ROOT's TFormula.

Python's parser builds the syntax tree, since the two languages write arithmetic alike. Nothing is
ever run: each node is either translated or refused.
"""

import ast
import math
import re
import warnings
from collections.abc import Callable

from sdsearch.formats.datacard.card import Derived
from sdsearch.model.formulae import OPERATIONS, Formula, Operation

_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "pow"}
_ALIASES = {"power": "pow", "fabs": "abs"}
_COMPOUND: dict[str, Callable[[Formula], Formula]] = {
    "sqrt": lambda x: Operation("pow", (x, 0.5)),
    "sq": lambda x: Operation("*", (x, x)),
    "log10": lambda x: Operation("/", (Operation("log", (x,)), math.log(10))),
    "tan": lambda x: Operation("/", (Operation("sin", (x,)), Operation("cos", (x,)))),
}
FUNCTIONS = sorted(filter(str.isalnum, [*OPERATIONS, *_COMPOUND]))


def parse_formula(derived: Derived, arguments: list[Formula]) -> Formula:
    """@0, x[0] and the first argument's own name all stand for the first of `arguments`."""
    text = re.sub(r"@(\d+)", r"x[\1]", derived.formula).replace("^", "**").replace("TMath::", "")
    # Arguments may have names that Python reserves, such as lambda.
    places = {name: f"x[{i}]" for i, name in enumerate(derived.arguments)}
    text = re.sub(r"(?<![\w.])[A-Za-z_]\w*+(?![\[(])", lambda m: places.get(m[0], m[0]), text)
    try:
        with warnings.catch_warnings(action="ignore"):
            return _translate(ast.parse(text, mode="eval").body, derived, arguments)
    except (SyntaxError, ValueError, OverflowError, RecursionError, MemoryError):
        raise _unreadable(derived, derived.formula) from None


def _translate(node: ast.expr, derived: Derived, arguments: list[Formula]) -> Formula:
    def each(*nodes: ast.expr) -> tuple[Formula, ...]:
        return tuple(_translate(child, derived, arguments) for child in nodes)

    match node:
        case ast.Constant(int(value) | float(value)) if not isinstance(value, bool):
            return float(value)
        case ast.Name("pi") | ast.Call(ast.Name("Pi"), [], []):
            return math.pi
        case ast.Subscript(ast.Name("x"), ast.Constant(int(index))):
            if index >= len(arguments):
                raise derived.line.error(
                    f"the formula uses @{index}, but its arguments end at @{len(arguments) - 1}. "
                    "List them after it, with commas between."
                )
            return arguments[index]
        case ast.UnaryOp(ast.UAdd(), operand):
            return each(operand)[0]
        case ast.UnaryOp(ast.USub(), operand):
            return Operation("-", (0.0, *each(operand)))
        case ast.BinOp(left, ast.Div(), right) if _is_whole(left) and _is_whole(right):
            raise derived.line.error(
                f"in C++, {ast.unparse(node)[:40]} is a division of whole numbers, which drops the "
                "remainder. Write one of them with a decimal point."
            )
        case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
            return Operation(_OPERATORS[type(operator)], each(left, right))
        case ast.Call(ast.Name(name), operands, []):
            name = _ALIASES.get(name.lower(), name.lower())
            if name in FUNCTIONS and len(operands) == 1 + (name in ("pow", "min", "max")):
                found = each(*operands)
                return _COMPOUND[name](*found) if name in _COMPOUND else Operation(name, found)
    raise _unreadable(derived, ast.unparse(node))


def _is_whole(node: ast.expr) -> bool:
    """Whether C++ would work this out in integers."""
    match node:
        case ast.UnaryOp(_, operand):
            return _is_whole(operand)
        case ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mult(), right):
            return _is_whole(right) and _is_whole(left)
    return isinstance(node, ast.Constant) and isinstance(node.value, int)


def _unreadable(derived: Derived, part: str) -> Exception:
    return derived.line.error(
        f"cannot read {part[:60]!r} in the formula of {derived.name!r}. Use numbers, @0, @1 and so "
        f"on, + - * / ^, and {', '.join(FUNCTIONS)}."
    )
