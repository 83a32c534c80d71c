"""Logarithms and the real part of the dilogarithm, to 32 digits and without branches.

Re Li₂ is continuous in the whole plane, so no caller has to track the side of a cut.
"""

from fractions import Fraction
from functools import cache
from math import comb, factorial

import numpy as np

from treelevel.amplitudes.gg_zz.algebra import Complex, Real, is_zero

PI = Fraction("3.14159265358979323846264338327950288420")

# Keeps a logarithm finite where its coefficient vanishes with its argument.
TINY = 1e-100
# The terms of the series fall by (u/2π)², which is below 1/36, or 1/82 on the real axis.
_COMPLEX_TERMS, _REAL_TERMS = 19, 16


def split(constant: Fraction) -> tuple[float, float]:
    """Two doubles whose sum has 32 digits of the constant."""
    return float(constant), float(constant - Fraction(float(constant)))


def plus(value: Real, constant: Fraction) -> Real:
    """Add a constant that one double cannot hold."""
    high, low = split(constant)
    return value + high + low


def times_pi(value: Real) -> Real:
    return value * plus(0 * value, PI)


def log_abs(z: Complex) -> Real:
    """log |z|."""
    return np.log(abs(z.re) + TINY) if is_zero(z.im) else 0.5 * np.log(z.norm() + TINY)


def phase(z: Complex) -> Real:
    """|arg z|, from 0 to π."""
    return np.arctan2(abs(z.im), z.re)


def real_dilog(z: Complex) -> Real:
    """Re Li₂(z). Inversion and reflection bring z to |w| ≤ 1, Re w ≤ ½, where a series holds."""
    is_real = is_zero(z.im)
    outside = z.norm() > 1
    w = z * np.where(outside, 1 / z.norm(), 1)  # 1/z*, which has the real part of Li₂(1/z)
    rest = Complex(1) - w
    # With Im w ≥ 0: log w = a and log(1 − w) = b*.
    a = Complex(log_abs(w), 0 if is_real else phase(w))
    b = Complex(log_abs(rest), 0 if is_real else phase(rest))

    reflect: Real = w.re > 0.5
    u = Complex(np.where(reflect, -a.re, -b.re), 0 if is_real else np.where(reflect, a.im, b.im))
    series = _bernoulli_series(u)
    # Li₂(w) = π²/6 − log w log(1 − w) − Li₂(1 − w)
    product = (a * Complex(b.re, -b.im)).re
    inner = np.where(reflect, plus(-product - series, PI**2 / 6), series)
    # Li₂(z) = −π²/6 − ½ log²(−z) − Li₂(1/z)
    turn = times_pi(z.re > 0) if is_real else plus(a.im, -PI)
    return np.where(outside, plus(0.5 * (turn * turn - a.re * a.re) - inner, -(PI**2) / 6), inner)


def _bernoulli_series(u: Complex) -> Real:
    """Re Li₂(1 − e⁻ᵘ) = Re Σ Bₙ uⁿ⁺¹/(n + 1)! ('t Hooft and Veltman)."""
    square = u * u
    terms = _REAL_TERMS if is_zero(u.im) else _COMPLEX_TERMS
    zero = 0 * square.re
    coefficients = [plus(zero, _bernoulli(n) / factorial(n + 1)) for n in range(2 * terms, -1, -2)]
    if is_zero(u.im):
        value = coefficients[0]
        for coefficient in coefficients[1:]:
            value = value * square.re + coefficient
        return value * u.re - 0.25 * square.re
    # Real coefficients need only a real recurrence: divide by the minimal polynomial of u².
    trace, norm = 2 * square.re, square.norm()
    slope, offset = coefficients[:2]
    for coefficient in coefficients[2:]:
        slope, offset = offset + trace * slope, coefficient - norm * slope
    return ((square * slope + offset) * u).re - 0.25 * square.re


@cache
def _bernoulli(n: int) -> Fraction:
    if n == 0:
        return Fraction(1)
    return -sum((comb(n + 1, k) * _bernoulli(k) for k in range(n)), Fraction()) / (n + 1)
