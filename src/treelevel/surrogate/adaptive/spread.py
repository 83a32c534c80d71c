"""A model's estimate of its own error: a shape from each cell, and a scale from check points."""

from dataclasses import replace

import numpy as np

from treelevel.surrogate.adaptive.cell import Cell, fitted
from treelevel.surrogate.adaptive.checking import Check
from treelevel.surrogate.adaptive.evaluation_store import Floats
from treelevel.surrogate.adaptive.polynomials import Size, fit_size
from treelevel.surrogate.adaptive.refinement import Refiner
from treelevel.surrogate.adaptive.sample import Sample

# The typical ratio of true errors to residuals is as well known as if from so many check points.
_TYPICAL_POINTS = 30
# Cells differ in it by as much as this many check points can tell, for each input.
_CELL_POINTS = 5
# The shape of the distribution is taken as Gaussian until there are about this many.
_SHAPE_POINTS = 60
# E|z| for a standard Gaussian z.
_MEAN_PULL = 0.798
_MAX_PULL = 6.0
_POINTS_PER_TERM = 15


def error_sizes(refiner: Refiner, check: Check) -> dict[Cell, Size]:
    """The standard deviation of each f across each leaf."""
    sizes = {cell: _error_size(cell, refiner.sample[cell.fitted]) for cell in refiner.leaves}
    points, target = check.points, refiner.target
    f, g = fitted(points, check.cells, target), np.empty_like(points.pieces)
    for row, cell in enumerate(check.cells):
        g[row] = sizes[cell].log(_variables(cell, points[np.array([row])]))
    errors = target.outputs(points.X, f) - target.amplitude.outputs(points.X, points.pieces)
    std = np.column_stack(target.std(list(points.X.T), list(f.T), list(g.T)))
    pulls = np.abs(errors) / np.maximum(std, np.finfo(float).tiny)

    # The noise of a check point says nothing about the error of a fit that has averaged it.
    found: dict[Cell, list[float]] = {cell: [] for cell in sizes if not _is_noisy(cell)}
    for cell, pull, noisy in zip(check.cells, pulls, check.noisy, strict=True):
        if cell in found and not noisy:
            found[cell].extend(pull)
    factors = _factors(found, len(refiner.chart.low))
    return {cell: _scaled(size, factors.get(cell, 1.0)) for cell, size in sizes.items()}


def _variables(cell: Cell, points: Sample) -> Floats:
    t = cell.box.local(points.u)
    return np.hstack([t, cell.expansion.distances(points.X)]) if cell.expansion else t


def _is_noisy(cell: Cell) -> bool:
    return bool(np.median(cell.fit.noise) > 0.5 * np.median(np.abs(cell.fit.residuals)))


def _error_size(cell: Cell, points: Sample) -> Size:
    """From the leave-one-out errors r, with the leverage h.

    r√(1 − h) is the size of what the terms lack. With noisy values that is the noise. The fit keeps
    the share h of its variance at its own points, and h/(1 − h) at one that it has lost; a fresh
    point lies between the two.
    """
    h = cell.fit.leverage[:, None]
    share = h * np.sqrt(1 - h.mean()) if _is_noisy(cell) else 1 - h.mean()
    errors = np.abs(cell.fit.residuals) * np.sqrt(share)
    return fit_size(_variables(cell, points), errors, _POINTS_PER_TERM)


def _factors(pulls: dict[Cell, list[float]], d: int) -> dict[Cell, float]:
    """What makes the bands of each cell hold for its check points, as far as their number warrants.

    One factor serves all cells, and each moves towards its own. A last step sets the share inside
    the 68% band, and widens it if the tails are heavy.
    """
    # With few inputs, the chosen points crowd where the error is largest.
    typical = 1.2 - 0.7 / d
    common = _shrunk([p for own in pulls.values() for p in own], typical, _TYPICAL_POINTS)
    factors = {cell: _shrunk(own, common, _CELL_POINTS * d) for cell, own in pulls.items()}
    if not (scaled := [p / factors[cell] for cell, own in pulls.items() for p in own]):
        return factors
    inner, outer = np.quantile(scaled, [0.6827, 0.95]) / [1, 1.96]
    step = np.clip(max(inner, np.sqrt(inner * outer)), 0.5, 2)
    step **= len(scaled) / (len(scaled) + _SHAPE_POINTS)
    return {cell: step * factor for cell, factor in factors.items()}


def _shrunk(pulls: list[float], prior: float, weight: int) -> float:
    total = np.minimum(pulls, _MAX_PULL).sum() / _MEAN_PULL
    return float(total + weight * prior) / (len(pulls) + weight)


def _scaled(size: Size, factor: float) -> Size:
    shift = np.log(factor)
    coefficients = size.coefficients + shift * np.eye(len(size.terms), 1)
    return replace(
        size, coefficients=coefficients, floor=size.floor + shift, ceiling=size.ceiling + shift
    )
