"""The registry of interpolations: the fast twin of each one in `model.interpolation`.

A shift, or the logarithm of a factor, is split into an odd and an even part:

    (up - down) / 2 * odd(alpha) + (up + down) / 2 * even(alpha)

The two functions are a *curve*. It is worked out once for a parameter, however many bins use it.
A curve's function returns odd, even, and the slope and curvature of even. The slope of odd is 1.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from sdsearch.arrays import Floats
from sdsearch.kernels.jit import inlined
from sdsearch.kernels.lanes import Lanes, larger, smaller, splat, where
from sdsearch.kernels.layout import Layout
from sdsearch.model import interpolation as slow

Curve = tuple[Lanes, Lanes, Lanes, Lanes]


@inlined
def absolute(x: Lanes) -> Curve:
    """even = |x|."""
    return x, larger(x, -x), where(x > 0.0, 1.0, -1.0), splat(0.0)


@inlined
def sextic(x: Lanes) -> Curve:
    """even = (15 x**2 - 10 x**4 + 3 x**6) / 8 within |x| < 1, and |x| beyond."""
    inner = smaller(larger(x, -1.0), 1.0)
    square = inner * inner
    even = x * inner * (15 / 8 + square * (-10 / 8 + square * (3 / 8)))
    slope = inner * (30 / 8 + square * (-40 / 8 + square * (18 / 8)))
    return x, even, slope, 30 / 8 + square * (-120 / 8 + square * (90 / 8))


@inlined
def parabola_with_jumps(x: Lanes) -> Curve:
    """even = x**2 within |x| <= 1. Beyond, both parts are lines through zero at x = 1 or 0."""
    inner, odd = smaller(larger(x, -1.0), 1.0), where(x > 1.0, x - 1.0, x)
    inside = inner == x
    return odd, where(inside, x * x, 2.0 * inner * odd), 2.0 * inner, where(inside, 2.0, 0.0)


@inlined
def beyond_one(x: Lanes) -> Curve:
    """even = |x| beyond |x| = 1. Within, both parts are 0 and leave the factor to `polynomial`."""
    odd = where(larger(x, -x) < 1.0, 0.0, x)
    return odd, larger(odd, -odd), smaller(larger(x, -1.0), 1.0), splat(0.0)


@inlined
def polynomial(coefficients: Floats, k: int, x: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """1 plus the powers x to x**6 times row k, with the slope and curvature, by Horner's rule."""
    c = coefficients
    top = splat(c[k, 5])
    line = top * x + c[k, 4]
    horner = _horner((line * x + c[k, 3], top * x + line, top), x, c[k, 2])
    value, slope, half_curvature = _horner(_horner(_horner(horner, x, c[k, 1]), x, c[k, 0]), x, 1.0)
    return value, slope, 2.0 * half_curvature


@inlined
def _horner(so_far: tuple[Lanes, Lanes, Lanes], x: Lanes, c: float) -> tuple[Lanes, Lanes, Lanes]:
    """One step of the rule. A loop over them would not be unrolled, and costs twice the time."""
    value, slope, half_curvature = so_far
    return value * x + c, slope * x + value, half_curvature * x + slope


class Twin(NamedTuple):
    curve: Callable[..., Curve]
    join: float = 1.0
    """The curve is shrunk along both axes so that what happens at x = 1 happens here."""
    coefficients: Callable[[Floats, Floats], Floats] | None = None
    """For a factor that has a `polynomial`, the function that finds it from up and down."""


REGISTRY: dict[slow.Interpolation, Twin] = {
    slow.polynomial_linear: Twin(sextic),
    slow.polynomial_exponential: Twin(beyond_one, coefficients=slow.joining_polynomial),
    slow.smooth_exponential: Twin(sextic, join=0.5),
    slow.piecewise_linear: Twin(absolute),
    slow.piecewise_exponential: Twin(absolute),
    slow.quadratic_with_jumps: Twin(parabola_with_jumps),
}
CURVES = list(dict.fromkeys(twin.curve for twin in REGISTRY.values()))
"""`Layout.curve_kind` is an index into these."""
KINKED = (absolute,)
"""The curves whose slope jumps from -1 to 1 at zero. See `kernels.kinks`."""
STEEPEST = 2.0
"""No curve's even part has a larger slope."""


def _switch(first: Any, *others: Any) -> Callable[..., Curve]:
    """A kernel function that calls one of these by its index. Numba cannot index functions."""
    if not others:
        return inlined(lambda kind, x: first(x))
    rest = _switch(*others)
    return inlined(lambda kind, x: rest(kind - 1, x) if kind else first(x))


_curve_of_kind = _switch(*CURVES)


@inlined
def curve(m: Layout, q: int, alpha: Lanes) -> Curve:
    """Curve q of a model at a value of its parameter."""
    join, inverse = m.curve_join[q, 0], m.curve_join[q, 1]
    odd, even, slope, curvature = _curve_of_kind(m.curve_kind[q], alpha * inverse)
    return odd * join, even * join, slope, curvature * inverse
