"""A Gaussian process given the rows: its marginal likelihood, the gradient, and predictions.

The formulas are those of Rasmussen and Williams, Gaussian Processes for Machine Learning.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import lapack, solve_triangular
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from treelevel.surrogate.gaussian.covariance import Covariance, Settings, plane
from treelevel.surrogate.regression import Values, cholesky, outlier_trust
from treelevel.surrogate.validation import Floats

# The share of the prior's variance that rounding leaves unknown.
_ROUNDING = 1e-13


class Rows(NamedTuple):
    """Points t, values with a spread of about 1, their linearisation and each row's weight."""

    t: Floats
    values: Values
    centre: float
    spread: float
    z: Floats
    variance: Floats
    trust: Floats

    @classmethod
    def of(cls, t: Floats, values: Values) -> Self:
        z, ones = values.z, np.ones(len(t))
        spread = float(z.std() + 1e-15 * np.abs(z).max() + 1e-100)
        return cls(t, values, float(np.median(z)), spread, ones, ones, ones).about(z)

    def about(self, fitted: Floats) -> Self:
        z, variance = self.values.linearised(fitted)
        return self._replace(z=(z - self.centre) / self.spread, variance=variance / self.spread**2)


@dataclass
class Posterior:
    """`loss` is −log of the marginal likelihood times the hyperprior, in the units of `rows.z`."""

    rows: Rows
    covariance: Covariance

    def __post_init__(self) -> None:
        rows, settings = self.rows, self.covariance.settings
        self.components = self.covariance.at(rows.t)
        self.plane = np.array(plane(list(rows.t.T))).T
        self.falloffs = [
            self.covariance.falloff(cdist(v, v, "sqeuclidean")) for v, _ in self.components
        ]
        self.correlations = list(map(self.covariance.power, self.falloffs))
        matrix = self.plane @ self.plane.T
        for (_, factors), correlations in zip(self.components, self.correlations, strict=True):
            matrix += correlations * (factors @ factors.T)
        self.excess, inflation = np.exp(2 * settings.noise)
        self.stated = inflation * rows.variance
        self.noise = (self.stated + self.excess) / rows.trust
        matrix.flat[:: len(matrix) + 1] += self.noise
        self.lower = cholesky(matrix, _ROUNDING)
        self.weights = lapack.dpotrs(self.lower, rows.z, lower=1)[0]
        self.mean, self.width = (part.flat() for part in self.covariance.hyperprior())
        self.pulls = (settings.flat() - self.mean) / self.width
        squares = self.weights @ rows.z + self.pulls @ self.pulls
        self.loss = float(0.5 * squares + np.log(self.lower.diagonal()).sum())

    @cached_property
    def _inverse(self) -> Floats:
        inverse = lapack.dpotri(self.lower, lower=1)[0]
        full = inverse + inverse.T
        np.fill_diagonal(full, inverse.diagonal())
        return np.asarray(full)

    def gradient(self) -> Floats:
        """Of the loss, by the flat settings: ½ tr((K⁻¹ − ααᵀ) ∂K)."""
        t, covariance, settings = self.rows.t, self.covariance, self.covariance.settings
        slope = self._inverse - np.outer(self.weights, self.weights)
        by = Settings(*map(np.zeros_like, settings))
        by_noise = slope.diagonal() / self.rows.trust
        by.noise[:] = by_noise.sum() * self.excess, by_noise @ self.stated
        shapes = np.array(covariance.shapes(list(t.T)))
        moved = (np.array(covariance.shapes(list(t.T), 1e-6)) - shapes) / 1e-6
        for c, (v, factors) in enumerate(self.components):
            product = slope * self.correlations[c]
            by_log_factor = (product @ factors) * factors
            by.sizes[c] = by_log_factor.sum(axis=0)
            by.tilts[c] = by_log_factor.sum(axis=1) @ (2 * t - 1)
            for k, (axis, position) in enumerate(covariance.cusps):
                logs = np.log(np.abs(t[:, axis] - position) + 1e-30)
                sides = by_log_factor[:, 3 * k + 1 : 3 * k + 3]
                by.powers[k] += np.exp(settings.powers[k]) * (logs @ sides)
            product *= self.falloffs[c]
            product *= factors @ factors.T
            by_v = 2 * (product @ v - product.sum(axis=1)[:, None] * v)
            by.rates[c] = (by_v * v).sum(axis=0)
            scale = np.exp(settings.warps + settings.rates[c][:, None])
            by.warps[:] += scale * np.einsum("na,asn->as", by_v, shapes)
            by.poles[:] += (scale * np.einsum("na,asn->as", by_v, moved))[:, 1:]
        return by.flat() + self.pulls / self.width

    def optimised(self, steps: int) -> Self:
        """With settings closer to the likeliest."""
        settings, unit, best = self.covariance.settings, np.minimum(3 * self.width, 1), self

        def loss(x: Floats) -> tuple[float, Floats]:
            nonlocal best
            covariance = replace(self.covariance, settings=settings.filled(x * unit))
            trial = replace(self, covariance=covariance)
            best = trial if trial.loss < best.loss else best
            return trial.loss, trial.gradient() * unit

        bounds = (self.mean + np.outer([-4, 4], self.width)) / unit
        options = {"maxfun": steps, "maxcor": 30, "ftol": 1e-5}
        start = settings.flat() / unit
        minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds.T, options=options)
        return best

    def left_out(self) -> tuple[Floats, Floats]:
        """Each row's error when it is left out, and the model's part of that error's variance."""
        total = 1 / self._inverse.diagonal()
        return self.weights * total, np.maximum(total - self.noise, 1e-9 * total) + self.excess

    def reweighted(self) -> Self:
        """With noisy rows linearised about this fit, and less weight for its outliers."""
        rows = self.rows
        if rows.values.sigma is None:
            return self
        errors, variance = self.left_out()
        fitted = rows.centre + rows.spread * (rows.z - self.noise * self.weights)
        trust = outlier_trust(errors, variance + self.stated)
        return replace(self, rows=rows.about(fitted)._replace(trust=trust))

    def whitened(self, columns: Floats) -> Floats:
        return np.asarray(solve_triangular(self.lower, columns, lower=True, check_finite=False))

    def at(self, t: Floats) -> tuple[Floats, Floats]:
        """The mean and the variance at the points t."""
        planes = np.array(plane(list(t.T))).T
        cross, prior = planes @ self.plane.T, np.square(planes).sum(axis=1)
        for new, known in zip(self.covariance.at(t), self.components, strict=True):
            correlations = self.covariance.correlation(new.coordinates, known.coordinates)
            cross += correlations * (new.factors @ known.factors.T)
            prior += np.square(new.factors).sum(axis=1)
        variance = prior - np.square(self.whitened(cross.T)).sum(axis=0)
        return cross @ self.weights, np.maximum(variance, _ROUNDING * prior) + self.excess
