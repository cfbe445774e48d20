"""exp and log on lanes, to double precision. The C library's would take one lane at a time."""

import math

from sdsearch.kernels.jit import inlined
from sdsearch.kernels.lanes import (
    Lanes,
    exponent_field,
    from_exponent_field,
    larger,
    mantissa,
    smaller,
    where,
)

_LN2 = math.log(2)
_BIAS = 2.0**52 + 1023


@inlined
def exp(x: Lanes) -> Lanes:
    """2**k * exp(r) with |r| <= ln(2)/2, by Taylor's series. Saturates beyond |x| = 300."""
    x = smaller(larger(x, -300.0), 300.0)
    field = x * (1 / _LN2) + _BIAS
    r = x - (field - _BIAS) * _LN2
    r2 = r * r
    even = r2 * (1 / 479001600) + 1 / 3628800
    even = (((even * r2 + 1 / 40320) * r2 + 1 / 720) * r2 + 1 / 24) * r2 + 0.5
    odd = (((r2 * (1 / 39916800) + 1 / 362880) * r2 + 1 / 5040) * r2 + 1 / 120) * r2 + 1 / 6
    return (1.0 + (r + r2 * (even + r * odd))) * from_exponent_field(field)


@inlined
def log(x: Lanes) -> Lanes:
    """e ln(2) + 2 atanh((m - 1)/(m + 1)) for x = m * 2**e. Finite, if wrong, for x = 0."""
    m, e = mantissa(x), exponent_field(x) - _BIAS
    high = m > 1.4142135623730951
    m, e = where(high, 0.5 * m, m), where(high, e + 1.0, e)
    s = (m - 1.0) / (m + 1.0)
    s2 = s * s
    s4 = s2 * s2
    even = (((s4 * (2 / 19) + 2 / 15) * s4 + 2 / 11) * s4 + 2 / 7) * s4 + 2 / 3
    odd = ((s4 * (2 / 17) + 2 / 13) * s4 + 2 / 9) * s4 + 2 / 5
    return e * _LN2 + s * (2.0 + s2 * (even + s2 * odd))
