"""The Fisher information at the SM, and the directions that it leaves open."""

from dataclasses import dataclass

import numpy as np

from treelevel.inference.learned import blocks
from treelevel.inference.simulation import Simulation

# An eigenvalue counts only if it exceeds the simulation's noise by this factor.
_SIGNIFICANCE = 5.0
_ROUNDING = 1e-10


@dataclass(frozen=True)
class Fisher:
    """The statistical information that the learned ratio extracts from the linear terms.

    Attributes:
        matrix: (coefficients, coefficients).
        eigenvalues: falling. 1/√eigenvalue is the standard deviation along a direction.
        directions: (directions, coefficients) unit vectors.
        flat: whether an eigenvalue is compatible with zero. Only quadratic terms can then
            constrain its direction.
    """

    coefficients: list[str]
    matrix: np.ndarray
    eigenvalues: np.ndarray
    directions: np.ndarray
    flat: np.ndarray

    @property
    def names(self) -> list[str]:
        """Each direction as a sum of its main coefficients, such as "0.97 cHW − 0.24 cHB"."""
        names = []
        for direction in self.directions:
            main = [i for i in np.argsort(-np.abs(direction)) if abs(direction[i]) >= 0.05]
            text = " + ".join(f"{direction[i]:.2f} {self.coefficients[i]}" for i in main)
            names.append(text.replace("+ -", "− ").removeprefix("1.00 " * (len(main) == 1)))
        return names

    @property
    def errors(self) -> np.ndarray:
        """The standard deviation along each direction; infinite if it is flat."""
        return np.where(self.flat, np.inf, np.maximum(self.eigenvalues, 1e-300) ** -0.5)


def fisher_information(simulation: Simulation) -> Fisher:
    """I = CᵀV⁻¹C, summed over channels, with V = Σ w ŝŝᵀ and C = Σ ŝ ∂w/∂θᵀ.

    ŝ holds the learned scores and a constant. I is the true information if they are exact, and
    less otherwise; Σ w ŝŝᵀ alone would count a model's noise as information.
    """
    names = simulation.basis.coefficients
    linear = simulation.restricted(names, linear=True)
    size = len(linear.basis)
    information, noise = np.zeros((2, size, size))
    for channel in np.unique(linear.channels):
        parts = [part for part in linear.parts if part.channel == channel]
        chunks = [
            (
                part.scale * part.weights.sm[rows, None],
                part.scale * part.weights[rows].with_terms(linear.basis.terms[1:]).monomials,
                part.ratio[rows].astype(np.float64),
            )
            for part in parts
            for rows in blocks(*part.ratio.shape)
        ]
        variance = sum(s.T @ (sm * s) for sm, _, s in chunks)
        covariance = np.asarray(sum(s.T @ w for _, w, s in chunks))
        units = np.sqrt(np.abs(np.diag(variance))) + 1e-100
        inverse = np.linalg.pinv(variance / np.outer(units, units), _ROUNDING, hermitian=True)
        inverse /= np.outer(units, units)
        slopes = inverse @ covariance
        information[1:, 1:] += covariance.T @ slopes
        for sm, w, s in chunks:
            residual = w - sm * (s @ slopes)
            noise[1:, 1:] += residual.T * np.vecdot(s @ inverse, s) @ residual
    # A coefficient without a linear term has no row yet.
    place = np.zeros((len(names), size))
    for column, (name,) in enumerate(linear.basis.terms[1:], start=1):
        place[names.index(name), column] = 1
    matrix, noise = place @ information @ place.T, place @ noise @ place.T
    eigenvalues, vectors = np.linalg.eigh((matrix + matrix.T) / 2)
    eigenvalues, directions = np.maximum(eigenvalues[::-1], 0), vectors.T[::-1]
    leading = np.take_along_axis(directions, np.abs(directions).argmax(axis=1)[:, None], axis=1)
    directions = directions * np.sign(leading)
    floor = _SIGNIFICANCE * np.vecdot(directions @ noise, directions)
    floor += _ROUNDING * directions**2 @ np.diag(matrix) + 1e-15 * eigenvalues[0]
    return Fisher(names, matrix, eigenvalues, directions, eigenvalues <= floor)
