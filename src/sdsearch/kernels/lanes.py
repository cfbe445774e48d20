"""A Numba type that holds one number from each of `WIDTH` data sets.

Kernels read like scalar code, and every operation becomes a vector instruction on whatever
processor runs it. Nothing mixes lanes, so a fit does not depend on its neighbours.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.core.typeconv import Conversion
from numba.extending import lower_builtin, lower_cast, models, register_model, type_callable

WIDTH = 8
ALIGNMENT = 8 * WIDTH

Lanes = Any
"""In annotations: a value of the compiled-only vector type."""

_DOUBLES = ir.VectorType(ir.DoubleType(), WIDTH)
_LONGS = ir.VectorType(ir.IntType(64), WIDTH)


class _LanesType(types.Type):
    def can_convert_from(self, typingctx: Any, other: Any) -> Any:
        return Conversion.safe if isinstance(other, types.Float) else None


class _MaskType(types.Type):
    pass


LANES, MASK = _LanesType("Lanes"), _MaskType("Mask")
ROWS = types.CPointer(LANES)

register_model(_LanesType)(lambda dmm, kind: models.PrimitiveModel(dmm, kind, _DOUBLES))
register_model(_MaskType)(lambda dmm, kind: models.PrimitiveModel(dmm, kind, _LONGS))


@lower_cast(types.Float, _LanesType)
def _broadcast(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    first = builder.insert_element(_DOUBLES(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))


def _define(function: Any, result: Any, operands: tuple[Any, ...], emit: Callable[..., Any]) -> Any:
    """Teach Numba `function`; a float is accepted, and broadcast, wherever lanes are."""

    def resolve(*given: Any) -> Any:
        fits = len(given) == len(operands) and all(
            types.unliteral(kind) == want or (want == LANES and isinstance(kind, types.Float))
            for kind, want in zip(given, operands, strict=True)
        )
        ours = function.__module__ == __name__ or LANES in given or MASK in given
        return result(*operands) if fits and ours else None

    typers: dict[int, Any] = {
        1: lambda a: resolve(a),
        2: lambda a, b: resolve(a, b),
        3: lambda a, b, c: resolve(a, b, c),
    }
    type_callable(function)(lambda context: typers[len(operands)])

    @lower_builtin(function, *operands)
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        # Loops here are short and already vectors: unrolling them only costs time.
        builder.function.attributes.add("optsize")
        return emit(builder, *args)

    return function


def _primitive(result: Any, *operands: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Make a function for kernels out of one that emits LLVM instructions."""
    return lambda emit: _define(emit, result, operands, emit)


def _arithmetic(name: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, name)(a, b, flags=["contract"])


def _longs(value: int) -> Any:
    return _LONGS([ir.IntType(64)(value)] * WIDTH)


def _fence(builder: Any, value: Any) -> Any:
    """Hide a value's origin from LLVM, which would pack masks into bits and mask the stores."""
    name = f"llvm.arithmetic.fence.v{WIDTH}f64"
    fence = get_or_insert_function(builder.module, ir.FunctionType(_DOUBLES, [_DOUBLES]), name)
    return builder.bitcast(builder.call(fence, [builder.bitcast(value, _DOUBLES)]), value.type)


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: _fence(
        builder, builder.sext(builder.fcmp_ordered(symbol, a, b), _LONGS)
    )


def _flags(builder: Any, mask: Any) -> Any:
    return builder.icmp_signed("<", mask, _longs(0))


for _op, _name in (("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv")):
    for _form in (_op, f"i{_op}"):
        _define(getattr(operator, _form), LANES, (LANES, LANES), _arithmetic(_name))
for _op, _name in (("lt", "<"), ("le", "<="), ("gt", ">"), ("ge", ">="), ("eq", "==")):
    _define(getattr(operator, _op), MASK, (LANES, LANES), _comparison(_name))
_define(operator.neg, LANES, (LANES,), lambda builder, a: builder.fneg(a))
_define(operator.and_, MASK, (MASK, MASK), lambda builder, a, b: builder.and_(a, b))
_define(operator.or_, MASK, (MASK, MASK), lambda builder, a, b: builder.or_(a, b))
_define(operator.invert, MASK, (MASK,), lambda builder, a: builder.not_(a))


@_primitive(LANES, LANES)
def splat(builder: Any, value: Any) -> Any:
    """The same number in every lane."""
    return value


@_primitive(LANES, MASK, LANES, LANES)
def where(builder: Any, mask: Any, yes: Any, no: Any) -> Any:
    return _fence(builder, builder.select(_flags(builder, mask), yes, no))


@_primitive(LANES, LANES, LANES)
def larger(builder: Any, a: Any, b: Any) -> Any:
    """The maximum, and `b` if either is NaN."""
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@_primitive(LANES, LANES, LANES)
def smaller(builder: Any, a: Any, b: Any) -> Any:
    """The minimum, and `b` if either is NaN."""
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


@_primitive(LANES, LANES)
def square_root(builder: Any, value: Any) -> Any:
    kind = ir.FunctionType(_DOUBLES, [_DOUBLES])
    root = get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{WIDTH}f64")
    return builder.call(root, [value])


@_primitive(types.int64, MASK)
def bits(builder: Any, mask: Any) -> Any:
    """The mask as an integer, with lane 0 as its lowest bit."""
    return builder.zext(builder.bitcast(_flags(builder, mask), ir.IntType(WIDTH)), ir.IntType(64))


@_primitive(LANES, LANES)
def mantissa(builder: Any, value: Any) -> Any:
    """m in [1, 2), for a positive normal number m * 2**e."""
    fraction = builder.and_(builder.bitcast(value, _LONGS), _longs(2**52 - 1))
    return builder.bitcast(builder.or_(fraction, _longs(1023 << 52)), _DOUBLES)


@_primitive(LANES, LANES)
def exponent_field(builder: Any, value: Any) -> Any:
    """2**52 + 1023 + e, for a positive normal number m * 2**e."""
    field = builder.lshr(builder.bitcast(value, _LONGS), _longs(52))
    return builder.bitcast(builder.or_(field, _longs(1075 << 52)), _DOUBLES)


@_primitive(LANES, LANES)
def from_exponent_field(builder: Any, field: Any) -> Any:
    """2**e, given 2**52 + 1023 + e."""
    return builder.bitcast(builder.shl(builder.bitcast(field, _LONGS), _longs(52)), _DOUBLES)


@_primitive(types.CPointer(types.float64), ROWS)
def scalars(builder: Any, rows: Any) -> Any:
    """The same memory, in which lane `l` of row `r` has the index `r * WIDTH + l`."""
    return builder.bitcast(rows, ir.DoubleType().as_pointer())


def carver(record: Any) -> Callable[..., Any]:
    """A kernel function that makes a `record` of row pointers from a pointer to their addresses.

    Pointers need no reference counts or bounds, which would cost more than a small model does.
    """
    kind = types.NamedUniTuple(ROWS, len(record._fields), record)

    @_primitive(kind, types.uintp)
    def carve(builder: Any, address: Any) -> Any:
        pointers = ir.ArrayType(_DOUBLES.as_pointer(), kind.count)
        return builder.load(builder.inttoptr(address, pointers.as_pointer()))

    return carve
