"""Oblique axes: the combinations of features along which the targets change.

Correlated features often measure one quantity, which a tree can follow only in many small steps.
The slopes of the first trees' nodes point along such quantities, and are clustered into lines.
"""

from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from treelevel.trees.binning import N_CODES, UNIT, Floats
from treelevel.trees.histogram import Integers
from treelevel.trees.shard import Directions
from treelevel.trees.shrinkage import Moments

_N_DIRECTIONS = 15
_ITERATIONS = 30
_RIDGE = 1e-3
# A direction that is this strongly correlated with one feature adds nothing to it.
_MOST_CORRELATION = 0.97


def local_slopes(moments: Moments, widths: Floats, targets: Integers) -> Floats:
    """Least-squares slopes, (nodes × targets, columns), per width and times √weight."""
    size = len(widths)
    weight = moments.gram[:, size + 1, 0, None, None].astype(float)
    gram = moments.gram[:, 1 : size + 1, 1 : size + 1] / np.outer(widths, widths)
    first = moments.first[:, 1:, 1 + targets] / widths[:, None]
    slopes = np.linalg.solve(gram + (_RIDGE * weight + 1e-30) * np.eye(size), first)
    return np.reshape(np.swapaxes(slopes * np.sqrt(weight), 1, 2), (-1, size))


def find_directions(
    slopes: Floats,
    root: Moments,
    widths: Floats,
    columns: Integers,
    usable: NDArray[np.bool_],
    rng: np.random.Generator,
) -> Directions | None:
    """Cluster `slopes` into lines through the origin, in the metric of the features' covariance."""
    size = len(widths)
    covariance = root.gram[1 : size + 1, 1 : size + 1] / np.outer(widths, widths) / root.gram[0, 0]
    covariance = covariance[usable][:, usable]
    variances, axes = np.linalg.eigh(covariance)
    whitening = axes * np.sqrt(np.maximum(variances, 0) + _RIDGE)
    points = slopes[:, usable] @ whitening
    sizes = np.square(points).sum(axis=1)
    if usable.sum() < 2 or np.count_nonzero(sizes) < _N_DIRECTIONS:
        return None
    lines = rng.choice(points, _N_DIRECTIONS, replace=False, p=sizes / sizes.sum())
    for _ in range(_ITERATIONS):
        overlaps = points @ lines.T
        nearest = np.abs(overlaps).argmax(axis=1)[:, None] == np.arange(len(lines))
        lines = (overlaps * nearest).T @ points + 1e-9 * lines
        lines /= np.linalg.norm(lines, axis=1, keepdims=True)

    unit = np.linalg.solve(whitening.T, lines.T)
    correlations = covariance @ unit / np.sqrt(np.abs(np.diag(covariance)) + 1e-30)[:, None]
    unit = unit[:, np.abs(correlations).max(axis=0) < _MOST_CORRELATION]
    if not unit.size:
        return None
    weights = np.zeros((size, unit.shape[1]))
    weights[usable] = unit * UNIT / widths[usable, None]
    # Each direction has variance 1. Its edges are those of a wider normal distribution.
    spacing = [NormalDist(sigma=1.2).inv_cdf(i / (N_CODES - 1)) for i in range(1, N_CODES - 1)]
    centres = root.centres[1 : size + 1] / UNIT @ weights
    return Directions(columns, weights, centres[:, None] + np.array([*spacing, np.inf]))
