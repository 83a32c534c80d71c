"""The Dirac trace of a quark box, Tr[(l̸₀ + m) ε̸₀ (l̸₁ + m) ε̸₁ (l̸₂ + m) ε̸₂ (l̸₃ + m) ε̸₃].

A quarter of it is the signed sum over all ways to pair the eight factors. Two propagators pair to
lᵢ·lⱼ − m² = ½(Dᵢ + Dⱼ) − ½(qᵢ − qⱼ)². That holds in any dimension, so no rational term is lost.
An anticommuting γ₅ at both Z vertices flips the sign of m between them, which adds 2m² to each
pair of propagators on opposite sides.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

from treelevel.amplitudes.gg_zz.algebra import (
    Complex,
    Real,
    Vector,
    combination,
    is_zero,
    sum_of_products,
    times,
)
from treelevel.amplitudes.gg_zz.tensor import ALL, Box, TensorIntegrals, without


class _Factor(NamedTuple):
    """The propagator at `position`, or the vertex that follows it."""

    position: int
    polarisation: Vector | None = None


# The key is a product of distinct factors, in which a propagator is ½Dᵢ and a vertex ε·l.
Polynomial = dict[frozenset[_Factor], Real]
_ONE: frozenset[_Factor] = frozenset()


class Traces:
    """`flipped` are the propagators between the two Z vertices."""

    def __init__(self, box: Box, flipped: Sequence[int]) -> None:
        self.box, self.flipped = box, flipped
        self.pair = cache(self._pair)
        self.vector = cache(self._vector)
        self.axial = cache(self._axial)

    def integrate(
        self, polarisations: Sequence[Vector], integrals: TensorIntegrals, axial: bool
    ) -> Complex:
        """A quarter of the box with vector couplings, or of what axial ones add at m = 1."""
        factors = tuple(f for i in ALL for f in (_Factor(i), _Factor(i, polarisations[i])))
        orders = defaultdict(list)
        for key, coefficient in (self.axial if axial else self.vector)(factors).items():
            left = tuple(i for i in ALL if _Factor(i) not in key)
            vectors = tuple(f.polarisation for f in factors if f.polarisation and f in key)
            orders[len(left)].append((coefficient, integrals.integral(left, 0, vectors)))
        return combination(
            (1 if size == 4 else 0.5 ** (4 - size), combination(terms))
            for size, terms in orders.items()
        )

    def _pair(self, a: _Factor, b: _Factor) -> Polynomial:
        if a.polarisation and b.polarisation:
            return {_ONE: self.box.dot(a.polarisation, b.polarisation)}
        for vertex, line in ((a, b), (b, a)):
            if vertex.polarisation:
                offset = self.box.dot(vertex.polarisation, self.box.offsets[line.position])
                return {frozenset([vertex]): 1, _ONE: offset}
        square = self.box.squares[a.position, b.position]
        return {frozenset([a]): 1, frozenset([b]): 1, _ONE: times(-0.5, square)}

    def _vector(self, factors: tuple[_Factor, ...]) -> Polynomial:
        if not factors:
            return {_ONE: 1}
        first, rest = factors[0], factors[1:]
        return _expand(
            (i, self.pair(first, other), self.vector(without(rest, i)))
            for i, other in enumerate(rest)
        )

    def _axial(self, factors: tuple[_Factor, ...]) -> Polynomial:
        terms = []
        for i, other in enumerate(factors[1:]):
            first, rest = factors[0], without(factors[1:], i)
            terms.append((i, self.pair(first, other), self.axial(rest)))
            sides = {f.position in self.flipped for f in (first, other) if not f.polarisation}
            if len(sides) == 2:
                terms += [(i, {_ONE: 2}, self.axial(rest)), (i, {_ONE: 2}, self.vector(rest))]
        return _expand(terms)


def _expand(terms: Iterable[tuple[int, Polynomial, Polynomial]]) -> Polynomial:
    """Σ (−1)ⁱ a b."""
    products = defaultdict(list)
    for i, a, b in terms:
        for key, coefficient in a.items():
            signed = times((-1) ** i, coefficient)
            for other, value in b.items():
                products[key | other].append((signed, value))
    sums = {key: sum_of_products(pairs) for key, pairs in products.items()}
    return {key: value for key, value in sums.items() if not is_zero(value)}
