"""Tensor integrals over the propagators of one box, reduced to scalar ones.

Propagator i is Dᵢ = (l + qᵢ)² − m². For a set of them, let c be the point equally far from all qᵢ,
and vᵢ the gradients of the barycentric coordinates. The part of a·l that lies in the span of the
external momenta cancels propagators, and the rest obeys Wick's theorem:

    I[(a·l) f] = −(a·c) I[f] + ½ Σᵢ (a·vᵢ) Iᵢ[f] + I⁺[a⊥·∂f],

where Iᵢ lacks propagator i, and I⁺ is the coefficient of g^μν: an integral in two more dimensions.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from treelevel.amplitudes.gg_zz.algebra import (
    Complex,
    Real,
    Vector,
    combination,
    is_zero,
    sum_of_products,
    times,
    vector_sum,
)
from treelevel.amplitudes.gg_zz.scalar import Invariants, ScalarIntegrals

Propagators = tuple[int, ...]
ALL: Propagators = (0, 1, 2, 3)


def without(items: tuple, index: int) -> tuple:
    return items[:index] + items[index + 1 :]


@dataclass(frozen=True)
class _Simplex:
    """c, R² = (c − qᵢ)², c's barycentric coordinates, ½vᵢ, and g⊥ as a sum of a ⊗ b."""

    centre: Vector
    radius_squared: Real
    weights: Sequence[Real]
    half_gradients: Sequence[Vector]
    transverse: Sequence[tuple[Vector, Vector]]


class Box:
    """`edges[i, j]`, for i < j, holds qⱼ − qᵢ and the name of its square. q₀ is zero."""

    def __init__(self, edges: Mapping[tuple[int, int], tuple[Vector, str]], v: Invariants) -> None:
        self.edges = edges
        self.offsets = [Vector(), *(edges[0, j][0] for j in ALL[1:])]
        self.squares = {pair: 0 if name == "0" else v[name] for pair, (_, name) in edges.items()}
        self.simplex = cache(self._simplex)
        self.scalar = cache(self._scalar)
        self.dot = cache(Vector.dot)

    def _simplex(self, propagators: Propagators) -> _Simplex:
        first, *others = propagators
        basis = [self.edges[first, j][0] for j in others]
        if len(basis) == 2:
            basis.append(basis[0].cross(basis[1]))
        normals = [basis[i - 2].cross(basis[i - 1]) for i in range(3)]
        scale = 0.5 / normals[2].dot(basis[2])
        halves = [vector_sum([(scale, normal)]) for normal in normals]
        transverse = [(Vector(y=1), Vector(y=-1))]
        if len(others) == 2:
            transverse.append((basis[2], vector_sum([(2, halves.pop())])))
        radius = vector_sum(
            (self.squares[first, j], h) for j, h in zip(others, halves, strict=True)
        )
        halves.insert(0, vector_sum((-1, half) for half in halves))
        weights = [times(2, half.dot(radius)) for half in halves]
        weights[0] = 1 + weights[0]
        centre = vector_sum([(1, self.offsets[first]), (1, radius)])
        return _Simplex(centre, radius.dot(radius), weights, halves, transverse)

    def _scalar(self, quark: ScalarIntegrals, propagators: Propagators, shift: int) -> Complex:
        """The scalar integral in 4 + 2·shift dimensions: C₀₀, D₀₀₀₀ and so on.

        The rational terms are twice their ultraviolet poles, left by dividing by n − 2ε.
        """
        m2, size = quark.mass_squared, len(propagators)
        if shift == 0:
            pairs = [(0, 2), (1, 3)] if size == 4 else self.edges
            names = (self.edges[pair][1] for pair in pairs if set(pair) <= set(propagators))
            return quark.values["".join(sorted(names))]
        lower = self.scalar(quark, propagators, shift - 1)
        if size == 2:
            p2 = self.squares[propagators[0], propagators[1]]
            if isinstance(p2, int):
                return Complex(m2 / 2 or 0)
            return (lower * (3 * m2 - 0.75 * p2) + (4.5 * m2 - 0.5 * p2)) / 9
        simplex = self.simplex(propagators)
        faces = combination(
            (weight, self.scalar(quark, without(propagators, i), shift - 1))
            for i, weight in enumerate(simplex.weights)
        )
        twice = lower * (2 * (m2 - simplex.radius_squared)) + faces
        if size == 3:
            return (twice + 1) * 0.25
        return twice * 0.5 if shift == 1 else (twice * 6 + 1) / 36

    def second_moment(self, quark: ScalarIntegrals, pair: tuple[int, int]) -> Complex:
        """The coefficient of k^μ k^ν in a bubble of momentum k, about its midpoint."""
        if isinstance(self.squares[pair], int):
            return Complex()
        return (Complex(quark.mass_squared / 2) - self.scalar(quark, pair, 1)) / self.squares[pair]


class TensorIntegrals:
    """The integrals of a box, summed over quarks with weights.

    The recursion does not depend on the mass, so the sum is taken before it.
    """

    def __init__(self, box: Box, quarks: Sequence[tuple[Real, ScalarIntegrals]]) -> None:
        self.box, self.quarks = box, quarks
        self.integral = cache(self._integral)

    def _integral(
        self, propagators: Propagators, shift: int, factors: tuple[Vector, ...]
    ) -> Complex:
        """∫ Π (a·l) over the `factors` a."""
        box = self.box
        if not factors:
            return combination((c, box.scalar(q, propagators, shift)) for c, q in self.quarks)
        if len(propagators) == 2:
            return self._bubble((propagators[0], propagators[1]), shift, factors)
        simplex, a, rest = box.simplex(propagators), factors[0], factors[1:]
        steps = [(times(-1, box.dot(a, simplex.centre)), propagators, shift, rest)]
        for i, half in enumerate(simplex.half_gradients):
            steps.append((box.dot(a, half), without(propagators, i), shift, rest))
        for i, b in enumerate(rest):
            metric = sum_of_products((box.dot(a, m), box.dot(b, n)) for m, n in simplex.transverse)
            steps.append((metric, propagators, shift + 1, without(rest, i)))
        return combination((c, self.integral(*key)) for c, *key in steps if not is_zero(c))

    def _bubble(self, pair: tuple[int, int], shift: int, factors: tuple[Vector, ...]) -> Complex:
        """Directly from the Feynman parameter, since a light-like bubble has no simplex."""
        box = self.box
        middles = [
            sum_of_products((-0.5, box.dot(a, box.offsets[i])) for i in pair) for a in factors
        ]
        scalar = self.integral(pair, shift, ())
        if len(factors) == 1:
            return combination([(middles[0], scalar)])
        (a, b), k = factors, box.edges[pair][0]
        moment = combination((c, box.second_moment(q, pair)) for c, q in self.quarks)
        return combination(
            [
                (times(*middles), scalar),
                (box.dot(a, b), self.integral(pair, 1, ())),
                (times(box.dot(a, k), box.dot(b, k)), moment),
            ]
        )
