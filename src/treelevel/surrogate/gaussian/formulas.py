"""A posterior as arithmetic that a model file can hold: its mean, and its log error."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg import lapack, solve_triangular
from scipy.spatial import KDTree

from treelevel.amplitudes.chart import Columns
from treelevel.model.program import weighted_sum
from treelevel.surrogate.coordinates import axes_at
from treelevel.surrogate.gaussian.covariance import Component, plane, squared_distances
from treelevel.surrogate.gaussian.posterior import Posterior
from treelevel.surrogate.region import is_grid
from treelevel.surrogate.validation import Floats

Formula = Callable[[Columns], Any]

# Leaving out centres may move the mean by this share of its error.
_SLACK = 0.1
# The error has bumps at so many rows and as many probes, and dips at so many rows.
_BUMPS, _DIPS = 100, 500
_NEIGHBOURS = 10
# The logarithm of the factor by which errors exceed those of a process whose settings were known.
_OPTIMISM = 0.18


def mean_formula(fit: Posterior, t: Floats, variance: Floats) -> Formula:
    """The mean from as few centres as hold it at the points t, where it has this variance."""
    allowed, covariance = _SLACK * np.sqrt(variance), fit.covariance
    expansions = [_expansion(fit, c, probed, allowed) for c, probed in enumerate(covariance.at(t))]
    slopes, centre, spread = fit.weights @ fit.plane, fit.rows.centre, fit.rows.spread

    def mean(t: Columns) -> Any:
        z = weighted_sum(plane(t), slopes)
        for (v, factors), (centres, weights) in zip(
            covariance.components(t), expansions, strict=True
        ):
            correlations = [
                covariance.power(covariance.falloff(r2)) for r2 in squared_distances(v, centres)
            ]
            for factor, column in zip(factors, weights.T, strict=True):
                z = z + factor * weighted_sum(correlations, column)
        return centre + spread * z

    return mean


def _expansion(fit: Posterior, c: int, probed: Component, allowed: Floats) -> tuple[Floats, Floats]:
    """Component c's centres and weights: Nyström's method, with Cholesky's pivots."""
    known = fit.components[c]
    weights = fit.weights[:, None] * known.factors
    cross = fit.covariance.correlation(probed.coordinates, known.coordinates)
    wanted = cross @ weights
    lower, pivots, rank, _ = lapack.dpstrf(fit.correlations[c], lower=1)
    lower, order = np.tril(lower[:, :rank]), pivots - 1
    projected = lower.T @ weights[order]
    for count in np.geomspace(min(8, rank), rank, 12).astype(int):
        rows = order[:count]
        reduced = solve_triangular(lower[:count, :count], projected[:count], lower=True, trans=1)
        change = ((cross[:, rows] @ reduced - wanted) * probed.factors).sum(axis=1)
        if np.quantile(np.abs(change) / allowed, 0.99) <= 1:
            return known.coordinates[rows], reduced
    return known.coordinates, weights


def error_formula(fit: Posterior, t: Floats, variance: Floats) -> Formula:
    """The log error, fitted to the posterior's variance at the points t, in random order.

    The variance itself would take n² numbers. Its logarithm is close to a sum of smooth bumps, a
    plane, and a dip at each row. To that comes the excess of the errors that nearby rows had.
    """
    covariance, spread = fit.covariance, fit.rows.spread
    rates = np.exp(covariance.settings.rates.mean(axis=0))

    def place(t: Columns) -> list[Any]:
        return [rate * v for rate, v in zip(rates, covariance.warped(t), strict=True)]

    rows, probes = axes_at(place, fit.rows.t), axes_at(place, t[:_BUMPS])
    excess = _excess(rows, *fit.left_out(), fit.stated)[:_DIPS]
    if is_grid(fit.rows.t):
        # Small errors at nodes say nothing of those between the lines.
        excess = np.maximum(excess, 0)
    rows, centres = rows[:_DIPS], np.vstack([rows[:_BUMPS], probes])
    widths, spacing = _squared_gaps(centres, 3), float(np.median(_squared_gaps(rows, 1)))

    def terms(t: Columns) -> tuple[list[Any], Any]:
        v = place(t)
        bumps = [w / (r2 + w) for r2, w in zip(squared_distances(v, centres), widths, strict=True)]
        squares, ones = squared_distances(v, rows), np.ones(len(rows))
        dips, near = ([(spacing / (r2 + s * spacing)) ** 2 for r2 in squares] for s in (0.02, 1))
        near = [weight * weight for weight in near]
        mean_excess = weighted_sum(near, excess) / weighted_sum(near, ones, 1e-300)
        return [*bumps, *plane(t), np.log(weighted_sum(dips, ones, 1e-300))], mean_excess

    design, wanted = np.array(terms(list(t.T))[0]), 0.5 * np.log(variance) + np.log(spread)
    level = wanted.mean()
    gram = design @ design.T + 0.03 * np.eye(len(design))
    coefficients = np.linalg.solve(gram, design @ (wanted - level))

    def log_error(t: Columns) -> Any:
        features, mean_excess = terms(t)
        smooth = weighted_sum(features, coefficients, level)
        return np.clip(smooth, wanted.min(), wanted.max()) + mean_excess

    return log_error


def _squared_gaps(points: Floats, rank: int) -> Floats:
    """From each point to its neighbour of this rank."""
    distances = KDTree(points).query(points, [min(rank + 1, len(points))])[0]
    return np.asarray(distances[:, 0] ** 2 + 1e-10)


def _excess(points: Floats, errors: Floats, model: Floats, table: Floats) -> Floats:
    """The log factor by which errors near each point exceed what their two variances lead to."""
    rows = KDTree(points).query(points, min(_NEIGHBOURS, len(points)))[1]
    # A row tells of the model's error as far as that, and not the table's, makes up its variance.
    weights = ((model / (model + table)) ** 2)[rows] + 1e-100
    pulls = (np.abs(errors) / np.sqrt(model + table))[rows]
    evidence = weights.sum(axis=1)
    # The mean of |x| for a standard Gaussian x is 0.8.
    excess = np.log((weights * pulls).sum(axis=1) / evidence / 0.8 + 1e-3)
    return np.asarray((excess + _OPTIMISM) * evidence / (evidence + 1.5))
