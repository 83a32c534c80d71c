"""Least squares on the cube [−1, 1]^d: which terms, at which points, and with what error."""

from dataclasses import dataclass
from functools import lru_cache
from math import comb
from typing import Any

import numpy as np
from scipy.linalg import cholesky, qr, solve_triangular
from scipy.linalg.lapack import dpstrf

from treelevel.surrogate.adaptive.evaluation_store import Floats
from treelevel.surrogate.terms import Terms, basis

_MAX_DEGREE = 40
# Between the total degree (1) and the Euclidean one (2). In loop amplitudes, mixed terms are
# larger than the total degree assumes.
_NORM = 1.4
# Points stay this far inside the cube, where an amplitude may be singular.
_INSET = 2e-5
# Spare candidates for each term, and in all: their number costs time as its cube.
_POOL, _MAX_POOL = 5, 800
# Just above rounding, so that terms which repeat others get no weight.
_RIDGE = 1e-13
_SPARE_SIZES = 2
# E log|z| for a standard Gaussian z.
_MEAN_LOG = -0.635


def lowest_terms(reach: Floats, size: int) -> Terms:
    """The `size` terms with the smallest norm of (degree_j / reach_j), in that order."""
    return _lowest_terms(tuple(np.round(reach.max() / reach, 1).tolist()), size)


@lru_cache(maxsize=1024)
def _lowest_terms(costs: tuple[float, ...], size: int) -> Terms:
    terms = np.zeros((1, 0), np.int64)
    degrees = np.arange(_MAX_DEGREE + 1)
    for axis in range(len(costs)):
        terms = np.column_stack([terms.repeat(len(degrees), axis=0), np.tile(degrees, len(terms))])
        lengths = ((terms * costs[: axis + 1]) ** _NORM).sum(axis=1)
        terms = terms[np.argsort(lengths.round(6), kind="stable")[:size]]
    return terms


def draw_candidates(d: int, size: int, shortfall: int, rng: np.random.Generator) -> Floats:
    """Enough points to choose from, for `size` terms that lack `shortfall` points."""
    n_candidates = int(1.5 * shortfall) + min(_POOL * size + 30, _MAX_POOL)
    # Chebyshev's density, with extra weight on faces and corners, where errors are largest.
    angles = np.clip(rng.uniform(-1.12, 1.12, (n_candidates, d)), -1, 1)
    return np.sin(np.pi / 2 * angles) * (1 - rng.uniform(_INSET, 50 * _INSET, angles.shape))


def choose_points(t: Floats, candidates: Floats, terms: Terms, least: int) -> Floats:
    """At least `least` candidates that, with the old points `t`, pin down the terms.

    Each is the candidate at which the fit so far is least certain (a greedy D-optimal design),
    which is the pivot order of a Cholesky factorisation. They are added until the fit at no
    candidate is less certain than a single value is.
    """
    known = basis(t, terms)
    information = known @ known.T + 1e-6 * np.eye(len(terms))
    factor = cholesky(information, lower=True, check_finite=False)
    whitened = solve_triangular(factor, basis(candidates, terms), lower=True, check_finite=False)
    covariance = whitened.T @ whitened + np.eye(len(candidates))
    root, pivots, *_ = dpstrf(covariance.T, lower=True, overwrite_a=True)
    n_uncertain = np.count_nonzero(np.diag(root) ** 2 > 2)
    return candidates[pivots[: max(least, n_uncertain)] - 1]


@dataclass(frozen=True, eq=False)
class Fit:
    """Polynomials for k outputs, and how each of n points fares when it is left out."""

    terms: Terms
    coefficients: Floats  # (terms, k)
    residuals: Floats  # (n, k), leave-one-out
    leverage: Floats  # (n,)
    noise: Floats  # (n,), the size of `residuals` that the values' own errors explain
    spectrum: Floats  # the size of every term that was tried, also of those that were dropped

    def __call__(self, t: Floats) -> Floats:
        return basis(t, self.terms).T @ self.coefficients


NO_FIT = Fit(np.zeros((0, 0), np.int64), *[np.zeros(0)] * 5)


def fit_polynomials(
    t: Floats,
    f: Floats,
    sigma: Floats,
    terms: Terms,
    *,
    level: float,
    enough: float,
    plain: bool = True,
) -> Fit:
    """Fit the first few `terms`: as many as leave-one-out errors favour, or as reach `enough`.

    Values count by their errors `sigma`, where those exceed the expected misfit `level`. Terms
    that are not `plain` Chebyshev products include no constant, and may depend on each other.
    """
    weights = 1 / np.hypot(sigma, level)
    weights = np.maximum(weights / weights.max(), 1e-12)
    offset = np.median(f, axis=0) if plain else 0.0
    values = (f - offset) * weights[:, None]
    matrix = basis(t, terms).T * weights[:, None]
    if not plain:
        matrix = np.vstack([matrix, np.diag(_RIDGE * np.linalg.norm(matrix, axis=0))])
    q, r = qr(matrix, mode="economic", overwrite_a=True, check_finite=False)
    q = q[: len(t)]
    projected = q.T @ values
    leverages = np.minimum(np.cumsum(q**2, axis=1), 1 - 1e-9)

    def left_out(size: int) -> Floats:
        return (values - q[:, :size] @ projected[:size]) / (1 - leverages[:, size - 1, None])

    def solve(size: int) -> Any:
        return solve_triangular(r[:size, :size], projected[:size], check_finite=False)

    sizes = np.unique(np.ceil(len(terms) * 0.9 ** np.arange(60)).astype(int))
    trials = [np.abs(left_out(size)).max(axis=1) for size in sizes]
    scores = np.array([np.sqrt(np.mean(trial**2)) for trial in trials])
    suffices = np.array([np.max(trial / weights) <= enough for trial in trials])
    best = int(np.argmax(suffices | (scores <= 1.02 * scores.min())))
    # Under noise, the score hardly shows a bias that is as large as the fit's own scatter.
    if np.median(sigma * weights) > 0.5 * np.median(trials[best]) and not suffices[best]:
        best = min(int(scores.argmin()) + _SPARE_SIZES, len(sizes) - 1)
    size = int(sizes[best])

    coefficients = solve(size)
    coefficients[0] += offset
    # A view would keep the whole matrix alive in every leaf.
    residuals, leverage = left_out(size) / weights[:, None], leverages[:, size - 1].copy()
    noise = sigma
    if sigma.max() > 0.01 * np.median(np.abs(residuals)):
        noise = _residual_noise(q[:, :size], sigma * weights) / (weights * (1 - leverage))
    sizes = solve(len(terms)) if plain else projected / np.linalg.norm(weights)
    spectrum = np.abs(sizes).max(axis=1)
    return Fit(terms[:size], coefficients, residuals, leverage, noise, spectrum)


def _residual_noise(q: Floats, sigma: Floats) -> Floats:
    """The row norms of (1 − QQᵀ) diag(σ)."""
    scaled = q * sigma[:, None]
    spread = np.einsum("ij,ij->i", q @ (scaled.T @ scaled), q)
    return np.sqrt(np.maximum(sigma**2 * (1 - 2 * (q**2).sum(axis=1)) + spread, 0.0))


@dataclass(frozen=True, eq=False)
class Size:
    """The standard deviation of k scattered quantities: exp of a clipped polynomial."""

    terms: Terms
    coefficients: Floats
    floor: Floats
    ceiling: Floats

    def log(self, t: Floats) -> Floats:
        return np.clip(basis(t, self.terms).T @ self.coefficients, self.floor, self.ceiling)


def fit_size(t: Floats, values: Floats, points_per_term: int) -> Size:
    """From one draw of `values` at each point; up to degree 2, as their number allows."""
    n, d = t.shape
    sizes = [size for size in (d + 1, comb(d + 2, 2)) if points_per_term * size <= n]
    terms = lowest_terms(np.ones(d), max(sizes, default=1))
    logs = np.log(np.maximum(np.abs(values), np.finfo(float).eps)) - _MEAN_LOG
    matrix = basis(t, terms).T
    coefficients: Any = np.linalg.lstsq(matrix, logs)[0]
    fitted = matrix @ coefficients
    return Size(terms, coefficients, fitted.min(axis=0), fitted.max(axis=0))


def needed_degrees(terms: Terms, spectrum: Floats, level: float) -> Floats:
    """For each axis, the degree beyond which the terms add up to less than `level`."""
    reach = []
    for degrees in terms.T:
        tail = np.sqrt(np.cumsum(np.bincount(degrees, spectrum**2)[::-1])[::-1] + 1e-300)
        # Past the highest degree tried, the last fall is taken to go on.
        fall = min(tail[-1] / tail[-2], 0.5) if len(tail) > 2 else 0.1
        logs = np.log(np.append(tail, tail[-1] * fall ** np.arange(1, 4)) + 1e-300)
        reach.append(np.interp(-np.log(level), -logs, np.arange(len(logs))))
    return np.maximum(reach, max(max(reach) / 5, 1.0))
