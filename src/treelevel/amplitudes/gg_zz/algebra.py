"""Complex numbers and four-vectors over any real type: arrays, or the symbols of a `Program`.

A component that is known to vanish is the integer 0, and is dropped before it costs a step.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

Real = Any


def is_zero(value: Any) -> bool:
    return isinstance(value, int) and value == 0


def sum_of_products(pairs: Iterable[tuple[Any, Any]]) -> Any:
    """Σ a·b, without a step for factors that are the integers 0 and ±1."""
    total: Any = 0
    for a, b in pairs:
        if is_zero(a) or is_zero(b):
            continue
        if isinstance(b, int):
            a, b = b, a
        unit = a if isinstance(a, int) and abs(a) == 1 else 0
        term = b if unit else a * b
        if is_zero(total):
            total = -term if unit < 0 else term
        else:
            total = total - term if unit < 0 else total + term
    return total


def times(a: Any, b: Any) -> Any:
    return sum_of_products([(a, b)])


@dataclass(frozen=True, eq=False)
class Complex:
    re: Real = 0
    im: Real = 0

    # Makes NumPy and symbols leave mixed products to this class.
    __array_ufunc__ = None

    def __add__(self, other: Any) -> Complex:
        return combination([(1, self), (1, as_complex(other))])

    def __sub__(self, other: Any) -> Complex:
        return combination([(1, self), (-1, as_complex(other))])

    def __mul__(self, other: Any) -> Complex:
        other = as_complex(other)
        return combination([(other.re, self), (other.im, Complex(-self.im, self.re))])

    def __truediv__(self, other: Any) -> Complex:
        other = as_complex(other)
        if is_zero(other.im):
            return Complex(
                *(0 if is_zero(part) else part / other.re for part in (self.re, self.im))
            )
        return self * Complex(other.re, -other.im) / other.norm()

    def norm(self) -> Real:
        """|z|²."""
        return sum_of_products([(self.re, self.re), (self.im, self.im)])


def as_complex(value: Any) -> Complex:
    return value if isinstance(value, Complex) else Complex(value)


def combination(terms: Iterable[tuple[Real, Complex]]) -> Complex:
    """Σ c·z with real coefficients."""
    terms = list(terms)
    return Complex(
        sum_of_products((c, z.re) for c, z in terms), sum_of_products((c, z.im) for c, z in terms)
    )


@dataclass(frozen=True, eq=False)
class Vector:
    """Light-cone components plus = (E + p_z)/2 and minus = E − p_z, which never cancel forward."""

    plus: Real = 0
    minus: Real = 0
    x: Real = 0
    y: Real = 0

    def __neg__(self) -> Vector:
        return vector_sum([(-1, self)])

    def dot(self, other: Vector) -> Real:
        light_cone = sum_of_products([(self.plus, other.minus), (self.minus, other.plus)])
        transverse = sum_of_products([(self.x, other.x), (self.y, other.y)])
        return sum_of_products([(1, light_cone), (-1, transverse)])

    def cross(self, other: Vector) -> Vector:
        """A vector orthogonal to both, within the space y = 0 of the external momenta."""
        a, b = self, other
        return Vector(
            sum_of_products([(1, times(a.x, b.plus)), (-1, times(a.plus, b.x))]),
            sum_of_products([(1, times(a.minus, b.x)), (-1, times(a.x, b.minus))]),
            sum_of_products([(1, times(a.minus, b.plus)), (-1, times(a.plus, b.minus))]),
        )


def vector_sum(terms: Iterable[tuple[Real, Vector]]) -> Vector:
    """Σ c·v."""
    terms = list(terms)
    return Vector(
        *(
            sum_of_products((c, getattr(v, axis)) for c, v in terms)
            for axis in ("plus", "minus", "x", "y")
        )
    )
