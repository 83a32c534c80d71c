"""The hadronic cross section as a function on the unit cube."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from treelevel.errors import InputError
from treelevel.generate.kinematics import Collisions, CubeMap
from treelevel.generate.matrix_element import MatrixElement
from treelevel.generate.scales import Scale
from treelevel.pdf import PB_PER_INVERSE_GEV2, PartonDensities

Floats = NDArray[np.float64]

_LEAST_SHARE = 0.05
_POINTS_FOR_MEAN = 16384


@dataclass(frozen=True)
class Integrand:
    """dσ = Σ x₁f(x₁) x₂f(x₂) |M|² d ln ŝ dy dΦ₂/2ŝ, in pb.

    The first initial parton comes from the first proton. If the two partons differ, the result is
    doubled for the other assignment, which is the mirror image.

    `projection` is (terms, columns). It turns the terms of a matrix element into its value at the
    couplings of the events, and then at each reweighting point. `fixed_alpha_s` is None where α_s
    runs as in the parton densities.
    """

    cube_map: CubeMap
    element: MatrixElement
    projection: Floats
    pdf: PartonDensities
    factorization_scale: Scale
    renormalization_scale: Scale
    fixed_alpha_s: float | None
    least_m2: float = 0.0

    def __call__(self, cube: Floats) -> Floats:
        """The (n, columns) values at the columns of `cube`, (dimension, n)."""
        points = self.cube_map(cube)
        return self._values(points, self._flux(points))

    def trial(self, cube: Floats) -> tuple[Floats, Floats]:
        """The values, and the density with which the first stage should accept each point."""
        points = self.cube_map(cube)
        flux = self._flux(points)
        values = self._values(points, flux)
        if not np.isfinite(values).all():
            row = np.argmin(np.isfinite(values).all(axis=1))
            point = [float(variable[row]) for variable in points.variables]
            raise InputError(f"|M|² is not finite at (sqrt_s, cos_theta, ...) = {point}")
        return values, np.maximum(abs(values[:, 0]), self.least_m2 * abs(flux))

    def guarded(self, rng: np.random.Generator) -> Self:
        """This integrand, accepting points as if |M|² never fell below a share of its mean.

        An exact second stage then also sees the places where the model is wrongly small.
        """
        cube = rng.random((self.cube_map.dimension, _POINTS_FOR_MEAN))
        total, flux = self.trial(cube)[1].sum(), abs(self._flux(self.cube_map(cube))).sum()
        return replace(self, least_m2=_LEAST_SHARE * total / flux if total else 0.0)

    def _values(self, points: Collisions, flux: Floats) -> Floats:
        return (self.element(points.variables) * flux[:, None]) @ self.projection

    def _flux(self, points: Collisions) -> Floats:
        """All factors but the matrix element."""
        process = self.element.process
        flux = PB_PER_INVERSE_GEV2 * len(set(process.initial)) * points.measure
        flux *= self.alpha_s(points) ** process.alpha_s_power
        scale = self._in_grid(self.factorization_scale, points)
        fraction, boost = points.sqrt_s / self.cube_map.energy, np.exp(points.rapidity)
        for parton, x in zip(process.initial, (fraction * boost, fraction / boost), strict=True):
            flux *= self.pdf.xf([parton], np.minimum(x, 1.0), scale)[:, 0]
        return flux

    def alpha_s(self, points: Collisions) -> Floats:
        """The strong coupling of each point, or one value for all."""
        if self.fixed_alpha_s is not None:
            return np.asarray(self.fixed_alpha_s)
        return self.pdf.alpha_s(self._in_grid(self.renormalization_scale, points))

    def _in_grid(self, scale: Scale, points: Collisions) -> Floats:
        """Points that the cuts forbid have no weight, and must not be refused for their scale."""
        values, (low, high) = scale(points), self.pdf.q_range
        values = np.where(points.measure > 0, values, low) if values.ndim else values
        if values.size and not low <= values.min() <= values.max() <= high:
            raise InputError(
                f"the scale {scale} leaves the grid of {self.pdf.name}, which covers {low:g} to "
                f"{high:g} GeV; choose another scale, or cut on sqrt_s or pT"
            )
        return values
