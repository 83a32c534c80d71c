"""Arithmetic on pairs (high, low) of doubles, which hold 32 digits (Dekker; Hida, Li and Bailey).

The error of a sum is 2⁻¹⁰⁵ of its larger operand, which is what a long cancellation needs.
"""

import math
from fractions import Fraction
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from treelevel.amplitudes.gg_zz.dilogarithm import PI, split
from treelevel.jit import kernel

Pair = tuple[float, float]
Rows = NDArray[np.float64]  # (2, points): the high parts, then the low ones

_ONE = (1.0, 0.0)
_PI = split(PI)
_LOG_2 = split(Fraction("0.69314718055994530941723212145817656808"))
# Σ wᵏ/(2k + 1) is atanh(u)/u for w = u² and atan(u)/u for w = −u². It is used for |w| < 0.04.
_ODD_INVERSES = np.array([split(Fraction(1, 2 * k + 1)) for k in reversed(range(22))])


@intrinsic
def _fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c with one rounding."""
    signature = types.float64(types.float64, types.float64, types.float64)
    return signature, lambda context, builder, signature, args: builder.fma(*args)


@kernel
def _normalised(high: float, low: float) -> Pair:
    total = high + low
    return total, low - (total - high)


@kernel
def add(a: Pair, b: Pair) -> Pair:
    total = a[0] + b[0]
    part = total - a[0]
    return _normalised(total, (a[0] - (total - part)) + (b[0] - part) + (a[1] + b[1]))


@kernel
def scaled(a: Pair, power_of_two: float) -> Pair:
    return a[0] * power_of_two, a[1] * power_of_two


@kernel
def subtract(a: Pair, b: Pair) -> Pair:
    return add(a, (-b[0], -b[1]))


@kernel
def multiply(a: Pair, b: Pair) -> Pair:
    product = a[0] * b[0]
    return _normalised(product, _fma(a[0], b[1], _fma(a[1], b[0], _fma(a[0], b[0], -product))))


@kernel
def divide(a: Pair, b: Pair) -> Pair:
    quotient = a[0] / b[0]
    remainder = _fma(-quotient, b[1], _fma(-quotient, b[0], a[0]) + a[1])
    return _normalised(quotient, remainder / b[0])


@kernel
def sqrt(a: Pair) -> Pair:
    root = math.sqrt(a[0])
    return _normalised(root, (_fma(-root, root, a[0]) + a[1]) / (2 * root + 1e-300))


@kernel
def _odd_series(u: Rows, sign: float, n: int) -> None:
    """Replace u by atanh u (sign 1) or atan u (sign −1). Points are the inner loop, for SIMD."""
    work = np.zeros((4, n))
    for i in range(n):
        work[0, i], work[1, i] = scaled(multiply((u[0, i], u[1, i]), (u[0, i], u[1, i])), sign)
    for k in range(len(_ODD_INVERSES)):
        coefficient = (_ODD_INVERSES[k, 0], _ODD_INVERSES[k, 1])
        for i in range(n):
            product = multiply((work[0, i], work[1, i]), (work[2, i], work[3, i]))
            work[2, i], work[3, i] = add(product, coefficient)
    for i in range(n):
        u[0, i], u[1, i] = multiply((u[0, i], u[1, i]), (work[2, i], work[3, i]))


@kernel
def log(x: Rows, out: Rows, n: int) -> None:
    """log x = k log 2 + 2 atanh((x − 2ᵏ)/(x + 2ᵏ)), with the nearest power of two."""
    exponents = np.empty(n)
    for i in range(n):
        fraction, exponent = math.frexp(x[0, i] * math.sqrt(0.5))
        exponents[i] = exponent if x[0, i] > 0 else math.nan
        out[0, i] = x[0, i] * math.sqrt(0.5) / fraction
    for i in range(n):
        value, power = (x[0, i], x[1, i]), (out[0, i], 0.0)
        out[0, i], out[1, i] = divide(subtract(value, power), add(value, power))
    _odd_series(out, 1.0, n)
    for i in range(n):
        whole = multiply((exponents[i], 0.0), _LOG_2)
        out[0, i], out[1, i] = add(whole, (2 * out[0, i], 2 * out[1, i]))


@kernel
def arctan2(y: Rows, x: Rows, out: Rows, n: int) -> None:
    """The angle of (x, y), from the tangent of an eighth of its angle with the x axis."""
    for i in range(n):
        a, b = scaled((x[0, i], x[1, i]), math.copysign(1.0, x[0, i])), (y[0, i], y[1, i])
        radius = sqrt(add(multiply(a, a), multiply(b, b)))
        out[0, i], out[1, i] = divide(b, add(radius, (a[0] + 1e-300, a[1])))
    for _ in range(2):
        for i in range(n):
            tangent = (out[0, i], out[1, i])
            secant = sqrt(add(multiply(tangent, tangent), _ONE))
            out[0, i], out[1, i] = divide(tangent, add(secant, _ONE))
    _odd_series(out, -1.0, n)
    for i in range(n):
        left = x[0, i] < 0
        start = scaled(_PI, math.copysign(1.0, y[0, i]) if left else 0.0)
        out[0, i], out[1, i] = add(start, scaled((out[0, i], out[1, i]), -8.0 if left else 8.0))
