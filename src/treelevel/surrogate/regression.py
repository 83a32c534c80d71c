"""One polynomial fitted to one output in one box, by Bayesian least squares.

The model is z_i = Σ_t c_t φ_t(u_i) + noise of variance σ_i² + τ². σ is the table's own error, and
τ is what the polynomial cannot follow. The prior on c and τ are both learned from the rows. Where
rows are scarce the prior takes over, so a polynomial stays tame where plain least squares would
swing wildly, and its posterior variance says how little is known there.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import blas, lapack

from treelevel.surrogate.terms import Prior, basis, features, updated_theta
from treelevel.surrogate.validation import Floats
from treelevel.trees.forest import MAX_DEGREE

# Of the Student distribution by which errors are scored: one bad row must not decide a choice.
_DEGREES_OF_FREEDOM = 5
# Added to the diagonal in proportion, so that Cholesky's method survives rounding.
_JITTER = 2e-14
# A noisy row that is further off than this many standard deviations loses weight.
_OUTLIER = 3.5
# A coefficient gives a hint if it exceeds its error and the prior's expectation by these factors.
_MEASURED, _SURPRISE = 4.0, 2.0
_MAX_ROUNDS = 10
_ROUNDING = 2e-16
_SMALLEST_UNIT = 1e-4
_TINY = 1e-140


class Values(NamedTuple):
    """One output as a learner sees it. `logarithmic` says that z is the logarithm of the value.

    With `size`, the part τ of each row's error is taken to be in proportion to it.
    """

    z: Floats
    sigma: Floats | None
    logarithmic: bool
    size: Floats | None = None

    def take(self, rows: NDArray[Any]) -> Self:
        sigma, size = (None if part is None else part[rows] for part in (self.sigma, self.size))
        return type(self)(self.z[rows], sigma, self.logarithmic, size)

    def unit(self) -> Floats:
        """The factor on τ for each row, in a range that the normal equations can bear."""
        if self.size is None or not self.size.any():
            return np.ones_like(self.z)
        return np.maximum(self.size / self.size.max(), _SMALLEST_UNIT)

    def linearised(self, fitted: Floats) -> tuple[Floats, Floats]:
        """z and σ² for the next Gauss–Newton step from the values `fitted`.

        The noise is symmetric in the value, and so biased in its logarithm. Expanding about the
        fit rather than about the noisy value removes that bias.
        """
        if self.sigma is None:
            return self.z, np.zeros_like(self.z)
        if not self.logarithmic:
            return self.z, self.sigma**2
        reach = np.minimum(3 * self.sigma, 2.0)
        shift = np.clip(fitted - self.z, -reach, reach)
        return self.z + shift + np.expm1(-shift), (self.sigma * np.exp(-shift)) ** 2


@dataclass(frozen=True)
class Polynomial:
    """A fit. The coefficients' posterior covariance is `factor`ᵀ · `factor`."""

    prior: Prior
    coefficients: Floats
    factor: Floats
    tau: float
    # τ times the smallest unit.
    least_error: float
    # For each row: σ² + τ², its residual, its error when it is left out, and the variances of
    # that error that come from the table and from the model.
    noise: Floats
    residuals: Floats
    errors: Floats
    table_variance: Floats
    model_variance: Floats

    @property
    def loss(self) -> float:
        """The mean of −log likelihood over the rows, each left out of the fit in turn."""
        return float(student_loss(self.errors, self.table_variance + self.model_variance).mean())

    def at(self, t: Floats) -> tuple[Floats, Floats]:
        """The value and its standard deviation at the points t of [−1, 1]^d."""
        phi = basis(t, self.prior.terms)
        values = self.coefficients @ phi
        return values, np.sqrt(_variance(self.factor, phi, overwrite=True) + self.least_error**2)


def student_loss(errors: Floats, variance: Floats) -> Floats:
    """−log likelihood of each error, up to a constant."""
    nu = _DEGREES_OF_FREEDOM
    return 0.5 * (np.log(variance) + (nu + 1) * np.log1p(errors**2 / (nu * variance)))


def outlier_trust(errors: Floats, variance: Floats) -> Floats:
    """The weight of noisy rows with these errors when left out: 1, or falling as pull⁻⁴."""
    return 1 / np.maximum(errors**2 / (_OUTLIER**2 * variance), 1) ** 2


def cholesky(matrix: Floats, jitter: float) -> Floats:
    """The lower factor, after the diagonal is raised by the share `jitter`, or more if need be."""
    diagonal = matrix.diagonal().copy()
    while True:
        np.fill_diagonal(matrix, diagonal * (1 + jitter))
        lower, failed = lapack.dpotrf(matrix.T, lower=1)
        if not failed or jitter > 1:
            return np.asarray(lower)
        jitter *= 100


def highest_degrees(t: Floats) -> NDArray[np.int64]:
    """What the distinct values along each axis support. Beyond about √m, m nodes let it ring."""
    distinct = np.array([np.count_nonzero(np.diff(np.sort(column))) + 1 for column in t.T])
    return np.minimum(np.minimum(distinct - 1, 2.9 * np.sqrt(distinct)), MAX_DEGREE).astype(int)


def fit_polynomial(
    t: Floats, values: Values, max_terms: int, start: tuple[Prior, float] | None = None
) -> Polynomial:
    """Fit at the points t of [−1, 1]^d, from a guess of (prior, τ) or from nothing."""
    n, n_axes = t.shape
    # Exact rows must outnumber the terms to determine τ. Noisy ones bring their own errors.
    count = min(max_terms, max(int((0.7 if values.sigma is None else 1.5) * n), n_axes + 1))
    highest = highest_degrees(t)
    if start is not None:
        return _fit(t, values, *start, count, highest)
    spread = float(values.z.std()) + _TINY
    prior, tau = Prior.initial(n_axes, spread**2), 1e-3 * spread
    # The first rounds learn which axes matter, from few terms.
    few = max(count // 4, min(count, (n_axes + 1) * (n_axes + 2) // 2))
    for size in [few] * (1 + n_axes // 3) + [count]:
        fit = _fit(t, values, prior, tau, size, highest)
        prior, tau = fit.prior, 0.1 * fit.tau
    # Each round can reach terms two degrees further.
    for _ in range(_MAX_ROUNDS):
        fit, before = _fit(t, values, fit.prior, 0.1 * fit.tau, count, highest), fit.loss
        if fit.loss > before - 0.2:
            break
    return fit


def _fit(
    t: Floats, values: Values, prior: Prior, tau: float, count: int, highest: NDArray[np.int64]
) -> Polynomial:
    n = len(t)
    least_tau = _ROUNDING * float(np.abs(values.z).max()) + _TINY
    tau = max(tau, least_tau)
    (z, table_variance), unit = values.linearised(values.z), values.unit()
    noise = table_variance + (tau * unit) ** 2
    prior = prior.with_best_terms(count, highest, 1e-4 / np.sum(1 / noise))
    phi, design, theta = basis(t, prior.terms), features(prior.terms), prior.theta
    hints = prior.hints
    offset = float(np.median(z))
    widest = 2 * np.log(30 * (np.ptp(z) + np.sqrt(table_variance.min())) + least_tau)
    exact = values.sigma is None
    gram = None
    if exact:
        gram = phi @ phi.T if values.size is None else _gram(phi, 1 / unit)

    rounds, trust = 3 if exact else 5, np.ones(n)
    for remaining in reversed(range(rounds)):
        noise = table_variance + (tau * unit) ** 2
        weights = trust / noise
        expected = np.minimum(design @ theta, widest)
        log_variance = np.maximum(expected, hints).clip(widest - 120, widest)
        log_variance[0] = widest
        root = np.exp(0.5 * log_variance)
        weighted = _gram(phi, np.sqrt(weights)) if gram is None else gram / tau**2
        factor, gamma = _posterior(weighted, root)
        # The second step recovers the digits that the normal equations lose.
        coefficients, centred = np.zeros(len(phi)), z - offset
        residuals = centred
        for _ in range(2):
            gradient = phi @ (weights * residuals) - coefficients / root / root
            coefficients = coefficients + factor.T @ (factor @ gradient)
            residuals = centred - coefficients @ phi
        if not exact or not remaining:
            variance = _variance(factor, phi, overwrite=not remaining)
            kept = np.maximum(1 - weights * variance, 1e-12)
            errors, variance = residuals / kept, variance / kept
        measured = coefficients**2 > _MEASURED**2 * np.einsum("ij,ij->j", factor, factor)
        measured &= coefficients**2 > _SURPRISE**2 * np.exp(expected)
        measured[0] = False
        hints = np.log(coefficients**2, out=np.full(len(phi), -np.inf), where=measured)
        if not remaining:
            break
        theta = updated_theta(theta, t.shape[1], design[1:], coefficients[1:], gamma[1:])
        if exact:
            squares = np.square(residuals / unit).sum()
            tau = max(float(np.sqrt(squares / max(n - gamma.sum(), 0.5))), least_tau)
        else:
            tau = max(_excess(errors, table_variance, variance, tau), least_tau)
            trust = outlier_trust(errors, table_variance + variance + tau**2)
            z, table_variance = values.linearised(z - residuals)
    coefficients[0] += offset
    return Polynomial(
        Prior(theta, prior.terms, hints),
        coefficients,
        factor,
        tau,
        tau * unit.min(),
        noise,
        residuals,
        errors,
        table_variance,
        variance + (tau * unit) ** 2,
    )


def _gram(phi: Floats, factors: Floats) -> Floats:
    scaled = phi * factors
    return scaled @ scaled.T


def _variance(factor: Floats, phi: Floats, overwrite: bool) -> Floats:
    """The posterior variance at each column of `phi`."""
    whitened = blas.dtrmm(1.0, factor, phi.T, side=1, lower=1, trans_a=1, overwrite_b=overwrite)
    return np.asarray(np.einsum("ij,ij->i", whitened, whitened))


def _posterior(gram: Floats, root: Floats) -> tuple[Floats, Floats]:
    """The covariance's factor and MacKay's γ, given the prior's standard deviations `root`."""
    matrix = gram * root
    matrix *= root[:, None]
    matrix.flat[:: len(matrix) + 1] += 1
    inverse, _ = lapack.dtrtri(cholesky(matrix, _JITTER), lower=1, overwrite_c=1)
    gamma = np.maximum(1 - np.einsum("ij,ij->j", inverse, inverse), 1e-12)
    inverse *= root
    return inverse, gamma


def _excess(errors: Floats, table_variance: Floats, variance: Floats, tau: float) -> float:
    """The τ that makes the leave-one-out errors likeliest, from a ladder of values."""
    rows = slice(None, None, 1 + len(errors) // 4000)
    errors, table_variance, variance = errors[rows], table_variance[rows], variance[rows]
    # The part of the fit's variance that τ causes moves with τ.
    relative = variance / (table_variance + tau**2)
    largest = float(np.sqrt(np.mean(errors**2))) + _TINY
    ladder = largest * 0.5 ** np.arange(14)[:, None]
    noise = table_variance + ladder**2
    total = noise + np.minimum(variance, relative * noise)
    loss = student_loss(errors, total).sum(axis=1)
    # Of the values that the rows cannot tell apart, the smallest.
    return float(ladder[np.flatnonzero(loss <= loss.min() + 1.0)[-1], 0])
