"""The monomials φ(θ) of the coefficients under test, with their derivatives."""

from collections.abc import Sequence

import numpy as np

from treelevel import polynomial
from treelevel.polynomial import Term


class Basis:
    """Monomials in some coefficients. Column 0 of every polynomial is the constant."""

    def __init__(self, coefficients: Sequence[str], terms: Sequence[Term]) -> None:
        self.coefficients = list(coefficients)
        self.terms: list[Term] = [(), *terms]
        self.degrees = np.array([len(term) for term in self.terms])
        # factors[j, t] is the j-th coefficient of term t; shorter terms point at a column of ones.
        self._factors = np.full((max(1, self.degrees.max()), len(self.terms)), len(coefficients))
        for column, term in enumerate(self.terms):
            self._factors[: len(term), column] = [self.coefficients.index(name) for name in term]
        self._owners = np.eye(len(coefficients) + 1)[self._factors][..., :-1]

    def __len__(self) -> int:
        return len(self.terms)

    def __call__(self, theta: np.ndarray) -> np.ndarray:
        """φ, (..., terms), at θ, (..., coefficients)."""
        return polynomial.monomial_matrix(self.terms, self.coefficients, theta)

    def columns(self, terms: Sequence[Term]) -> np.ndarray:
        """The positions of the constant and of `terms`."""
        position = {term: column for column, term in enumerate(self.terms)}
        return np.array([0, *(position[term] for term in terms)])

    def pull_back(self, theta: np.ndarray, slope: np.ndarray) -> np.ndarray:
        """∂f/∂θ, (points, coefficients), from `slope` = ∂f/∂φ, (points, terms)."""
        padded = np.column_stack([theta, np.ones(len(theta))])
        factors = [padded[:, columns] for columns in self._factors]
        gradient = np.zeros_like(theta)
        for position, owners in enumerate(self._owners):
            others = slope
            for factor in factors[:position] + factors[position + 1 :]:
                others = others * factor
            gradient += others @ owners
        return gradient

    def crossings(
        self, total: np.ndarray, level: float, origin: np.ndarray, direction: np.ndarray
    ) -> np.ndarray:
        """The s at which total·φ(origin + s·direction) equals `level` or comes closest to it.

        Quadratic terms restore the rate far from the SM, in a window that a grid would miss.
        """
        degree = len(self._factors)
        steps = np.arange(degree + 1.0) - degree // 2
        excess = self(origin + steps[:, None] * direction) @ total - level
        powers = np.polyfit(steps, excess, degree)
        powers[np.abs(powers) < 1e-10 * np.abs(powers).max()] = 0
        return np.unique(np.roots(powers).real)
