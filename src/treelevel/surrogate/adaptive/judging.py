"""Fit one cell, and tell the error of the fit from the noise of its values."""

from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from treelevel.surrogate.adaptive.cell import Cell, Rows
from treelevel.surrogate.adaptive.polynomials import fit_polynomials, needed_degrees
from treelevel.surrogate.adaptive.sample import Sample
from treelevel.surrogate.adaptive.target import Target

# A residual of more standard deviations than this is not noise.
NOISE_SIGMAS = 4.0
_ROUNDING = 1e-15
_MAX_ROWS_PER_TERM = 10
_MIN_ROWS = 3


def judge(cell: Cell, sample: Sample, target: Target, goal: float) -> None:
    """Set the cell's fit, its errors, and the degrees that it should try next."""
    rows = cell.rows[~np.isnan(sample.pieces[cell.rows, 0])]
    if len(rows) < _MIN_ROWS:
        cell.frozen |= len(cell.rows) >= 2 * _MIN_ROWS
        rows = _nearest_valid(cell, sample)
    # The newest points were chosen for this cell. After a restart, thousands of old ones are spare.
    most = max(_MAX_ROWS_PER_TERM * cell.size, 1000)
    if len(rows) > most:
        older = np.linspace(0, len(rows) - most // 2 - 1, most // 2).astype(int)
        rows = np.concatenate([rows[older], rows[-(most // 2) :]])
    points = sample[rows]
    f = target.encode(points.X, points.pieces)
    terms = cell.terms(int(np.clip(len(rows) / 1.25 - 1, 1, cell.size)))
    sensitivity = target.sensitivities(points.X, f)
    solve = partial(
        fit_polynomials,
        sigma=cell.sigma(points),
        terms=terms,
        level=cell.level,
        enough=0.7 * goal / sensitivity.max(),
    )
    t = cell.box.local(points.u)
    if cell.expansion:
        # Rows are scaled so that errors of the ratio count as those of f would.
        ratios = points.pieces / target.references(points.X)
        slopes = target.slopes(ratios)
        typical = np.median(slopes, axis=0)
        unit = np.exp(np.log(slopes / typical).mean(axis=1, keepdims=True))
        variables = np.hstack([t, cell.expansion.factors(points.X) / unit])
        fit = solve(variables, ratios / (unit * typical), plain=False)
        fit = replace(
            fit,
            coefficients=fit.coefficients * typical,
            residuals=fit.residuals * unit * typical / slopes,
        )
        cell.expansion = cell.expansion.adapted(points.X, unit[:, 0])
    else:
        fit = solve(t, f)
    residuals = np.abs(fit.residuals).max(axis=1)
    errors = np.max(np.abs(fit.residuals) * sensitivity, axis=1)
    pulls = residuals / (fit.noise + _ROUNDING)
    # Measured noise is known only roughly. But if most residuals are too large for the noise,
    # there is a misfit, and milder ones count too.
    limit = NOISE_SIGMAS if cell.noise is None else 3 * NOISE_SIGMAS
    unexplained = pulls > (limit if np.median(pulls) < 1.1 else NOISE_SIGMAS / 2)

    cell.fit, cell.fitted = fit, rows
    cell.worst, cell.error = float(errors.max()), float(errors[unexplained].max(initial=0))
    cell.suspects = np.argsort(-residuals * np.sqrt(1 - fit.leverage) * unexplained)
    level = max(float(np.median(residuals)) / 10, _ROUNDING)
    cell.stalled = level > 0.3 * cell.level or len(fit.terms) < len(terms)
    cell.level = level
    if len(terms) >= 6:
        _, middle, last = (np.linalg.norm(third) for third in np.array_split(fit.spectrum, 3))
        cell.slow = bool(last > 0.25 * middle)
        cell.reach = needed_degrees(
            terms[:, : t.shape[1]], fit.spectrum, max(float(last), _ROUNDING)
        )


def _nearest_valid(cell: Cell, sample: Sample) -> Rows:
    """Where the amplitude fails throughout, the nearest values stand in."""
    good = np.flatnonzero(sample.valid)
    distances = (sample.u[good] - (cell.box.low + cell.box.high) / 2) / np.ptp(sample.u, axis=0)
    return good[np.argsort(np.linalg.norm(distances, axis=1))[:_MIN_ROWS]]


def relative_noise(cell: Cell, sample: Sample) -> float:
    """The typical error of the cell's values."""
    return float(np.median(cell.sigma(sample[cell.fitted])))


def reaches_zero(cell: Cell, sample: Sample, target: Target) -> NDArray[np.bool_]:
    """Which logarithms plunge, in a cell so small that a finite dip would be resolved."""
    if cell.depth < 2 * len(cell.reach) + 2 or cell.error < 0.03:
        return np.zeros(len(target.signs), bool)
    points = sample[cell.fitted]
    low, middle, high = np.quantile(target.encode(points.X, points.pieces), [0, 0.5, 1], axis=0)
    return (np.array(target.signs) != 0) & (middle - low > np.maximum(7, 2 * (high - middle)))
