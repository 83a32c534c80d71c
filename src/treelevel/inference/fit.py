"""Thousands of likelihood fits side by side, by BFGS with matrix products doing the work."""

from collections.abc import Callable

import numpy as np

from treelevel.inference.likelihood import Data, Likelihood

#: A fit ends when the estimated distance to the minimum of −2 ln L is below this, for each
#: free coefficient.
TOLERANCE = 2e-4

_MAX_STEPS = 200
# In units of `Likelihood.scales`.
_LONGEST_STEP = 3.0
_LEAST_CURVATURE = 0.01

Objective = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


def fit(
    likelihood: Likelihood, data: Data, starts: np.ndarray, free: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The local minimum next to each start, over the `free` parameters, and −2 ln L there."""
    points = starts.copy()
    if not free.any():
        return points, likelihood.value(points, data)
    # Nuisances leave the costly unbinned part alone.
    n_coefficients = int(likelihood.split(free)[0].sum())
    moving = data if n_coefficients else data.binned()
    scales = likelihood.scales[free]

    def objective(x: np.ndarray, which: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        trial = starts[which]
        trial[:, free] = x * scales
        value, gradient = likelihood(trial, moving[which])
        return value, gradient[:, free] * scales

    inverse = _inverse_hessian(likelihood, moving.mean(), np.median(starts, axis=0), free)
    tolerance = TOLERANCE * max(1, n_coefficients)
    x, values = minimize(objective, starts[:, free] / scales, inverse, tolerance)
    points[:, free] = x * scales
    return points, values if moving is data else likelihood.value(points, data)


def best_of(*fits: tuple[np.ndarray, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """For each problem, the lowest of several fits from different starts."""
    points, values = map(np.array, zip(*fits, strict=True))
    best, problems = values.argmin(axis=0), np.arange(values.shape[1])
    return points[best, problems], values[best, problems]


def _inverse_hessian(
    likelihood: Likelihood, data: Data, point: np.ndarray, free: np.ndarray
) -> np.ndarray:
    step = 1e-4
    offsets = np.vstack([np.zeros(len(point)), step * np.diag(likelihood.scales)[free]])
    gradients = (likelihood(point + offsets, data)[1] * likelihood.scales)[:, free]
    hessian = (gradients[1:] - gradients[0]) / step
    curvatures, axes = np.linalg.eigh((hessian + hessian.T) / 2)
    return axes / np.maximum(np.abs(curvatures), _LEAST_CURVATURE) @ axes.T


def minimize(
    objective: Objective, starts: np.ndarray, inverse_hessian: np.ndarray, tolerance: float
) -> tuple[np.ndarray, np.ndarray]:
    """Minimise one function per row of `starts`; `objective(x, rows)` gives values and gradients.

    Every pass tries one step of each unfinished problem, and shortens those that fail.
    """
    solutions, active = starts.copy(), np.arange(len(starts))
    minima, gradient = objective(solutions, active)
    inverse = np.tile(inverse_hessian, (len(starts), 1, 1))
    length = np.ones(len(starts))
    for _ in range(_MAX_STEPS):
        direction = -np.einsum("pij,pj->pi", inverse, gradient)
        going = -length * np.vecdot(direction, gradient) > 2 * tolerance
        if not going.all():
            active, gradient, inverse = active[going], gradient[going], inverse[going]
            length, direction = length[going], direction[going]
        if not len(active):
            break
        x = solutions[active]
        longest = np.max(np.abs(direction) / (_LONGEST_STEP + np.abs(x)), axis=1)
        length = np.minimum(length, 1 / longest)
        step = length[:, None] * direction
        with np.errstate(over="ignore", invalid="ignore"):
            value, new_gradient = objective(x + step, active)
        promised, change = np.vecdot(step, gradient), value - minima[active]
        accepted = change <= 1e-4 * promised
        solutions[active[accepted]] += step[accepted]
        minima[active[accepted]] = value[accepted]
        new_gradient = np.where(accepted[:, None], new_gradient, gradient)
        _update(inverse, step, new_gradient - gradient, accepted)
        gradient = new_gradient
        # The minimum of the parabola through a failed step.
        shorter = promised / (2 * np.where(accepted, promised, promised - change))
        length = np.where(accepted, 1.0, length * np.fmin(np.fmax(shorter, 0.1), 0.5))
    return solutions, minima


def _update(inverse: np.ndarray, step: np.ndarray, turn: np.ndarray, moved: np.ndarray) -> None:
    """The BFGS update. Where the function is concave, the next step is longer instead."""
    curvature = np.vecdot(step, turn)
    convex = curvature > 1e-12
    rho = np.divide(1, curvature, out=np.zeros_like(curvature), where=convex)
    image = np.einsum("pij,pj->pi", inverse, turn)
    partner = rho[:, None] * ((1 + rho * np.vecdot(turn, image))[:, None] / 2 * step - image)
    outer = step[:, :, None] * partner[:, None, :]
    inverse += outer
    inverse += outer.transpose(0, 2, 1)
    inverse[moved & ~convex] *= 3
