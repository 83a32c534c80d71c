"""Points at the edge of an analysis' sensitivity. They set its scales and shape its bins."""

from dataclasses import dataclass

import numpy as np

from treelevel.inference.basis import Basis
from treelevel.inference.learned import blocks
from treelevel.inference.likelihood import positive

# In statistical standard deviations from the SM.
_EDGE = 2.0
# Systematic errors push limits outwards, to where the quadratic terms matter more.
_FARTHER = 4.0
_LONGEST_FLAT_DIRECTION = 30.0


@dataclass(frozen=True)
class Reference:
    """Where the ratio differs from one by about two standard deviations.

    Attributes:
        scales: (coefficients,) that distance along each coefficient.
        directions: (coefficients, coefficients) steps of that size along the principal axes.
        phi: the mean monomials at ± those steps: a typical point for relative errors.
    """

    scales: np.ndarray
    directions: np.ndarray
    phi: np.ndarray
    _probes: np.ndarray
    _rotation: np.ndarray

    @classmethod
    def of(cls, basis: Basis, ratio: np.ndarray, sm: np.ndarray) -> Reference:
        """From the learned ratio and the SM weights, in events, of some simulated events."""
        count, mass = len(basis.coefficients), np.abs(sm) * abs(sm.sum()) / np.abs(sm).sum()
        ratio = ratio.astype(np.float64)
        scales = _distances(basis, ratio, mass, np.eye(count))
        scales[np.isinf(scales)] = 1.0
        scores = ratio @ (basis(np.diag(scales)) * (basis.degrees == 1)).T
        axes = np.linalg.eigh(scores.T * mass @ scores)[1].T * scales
        lengths = np.minimum(_distances(basis, ratio, mass, axes), _LONGEST_FLAT_DIRECTION)
        directions = lengths[:, None] * axes
        points = np.vstack([directions, -directions])
        probes = basis(np.vstack([points, _FARTHER * points]))
        logs = positive(ratio @ probes.T)[0]
        shrink = np.repeat([1, 1 / _FARTHER], len(points))
        logs = (logs - np.average(logs, axis=0, weights=mass)) * shrink
        principal = np.linalg.eigh(logs.T * mass @ logs)[1][:, -2 * count :]
        return cls(scales, directions, basis(points).mean(0), probes, shrink[:, None] * principal)

    def coordinates(self, ratio: np.ndarray) -> np.ndarray:
        """The principal components of ln r at the reference points: what cells should resolve."""
        z = np.empty((len(ratio), self._rotation.shape[1]))
        for rows in blocks(*ratio.shape):
            z[rows] = positive(ratio[rows] @ self._probes.T)[0] @ self._rotation
        return z


def _distances(basis: Basis, ratio: np.ndarray, mass: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """For each axis, the s at which the norms of the terms s, s², ... of r − 1 sum to the edge."""
    phi = basis(axes)
    degrees = np.arange(basis.degrees.max(), 0, -1)
    norms = [np.sqrt(mass @ (ratio @ (phi * (basis.degrees == d)).T) ** 2) for d in degrees]
    # In u = 1/s the leading coefficient is the edge, so rounding noise in a norm does no harm.
    inverse = [
        np.abs(np.roots([-_EDGE, *by_degree[::-1]])).max(initial=0.0)
        for by_degree in np.reshape(norms, (len(degrees), len(axes))).T
    ]
    with np.errstate(divide="ignore"):
        return 1 / np.array(inverse)
