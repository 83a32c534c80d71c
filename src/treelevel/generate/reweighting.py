"""The couplings at which events are generated, and the points to which they are reweighted."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from treelevel import polynomial
from treelevel.errors import InputError
from treelevel.polynomial import Point, Term

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Reweighting:
    """`theta` has a column for each of `names`. Its first row is the generation point."""

    terms: Sequence[Term]
    names: Sequence[str]
    theta: Floats

    @classmethod
    def of(
        cls, terms: Sequence[Term], couplings: Point | None, points: Sequence[Point] | None
    ) -> Self:
        """Without `points`, as many as fix the polynomial, and one more that checks it."""
        names = polynomial.coefficients_of(terms)
        if not names and (couplings or points):
            raise InputError(
                "couplings and reweighting points need a model whose outputs are the terms of a "
                "polynomial in couplings, as from `amp train ggzz --set terms=true`"
            )
        if points is None:
            points = _default_points(names, max(map(len, terms))) if names else []
        theta = polynomial.point_matrix([couplings or {}, *points], names)
        if len(np.unique(theta[1:], axis=0)) < len(points):
            raise InputError("a reweighting point is given twice")
        return cls(terms, names, theta)

    @property
    def projection(self) -> Floats:
        """The value of each term (rows) at each point (columns)."""
        return polynomial.monomial_matrix(self.terms, self.names, self.theta).T

    @property
    def ids(self) -> list[str]:
        """The name of each reweighting point, in the style "cHW_m0p5"."""

        def spell(value: float) -> str:
            return np.format_float_positional(value, trim="0").replace("-", "m").replace(".", "p")

        return [
            "_".join(f"{name}_{spell(value)}" for name, value in zip(self.names, row, strict=True))
            for row in self.theta[1:]
        ]


def _default_points(names: Sequence[str], order: int) -> list[Point]:
    """One point per term, at which a coupling of power 1, 2, 3, ... is 1, −1, 2, ...

    Such a triangular part of a grid determines a polynomial, as in Newton's interpolation.
    """
    points: list[Point] = [
        {name: (power + 1) // 2 * (-1) ** (power + 1) for name, power in Counter(term).items()}
        for term in [(), *polynomial.all_terms(names, order)]
    ]
    return [*points, dict.fromkeys(names, 0.5)]
