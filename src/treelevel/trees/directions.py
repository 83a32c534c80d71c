"""Oblique axes: the combinations of features along which the targets change.

Correlated features often measure one quantity, which a tree can follow only in many small steps.
The slopes of the first trees' nodes point along such quantities, and are clustered into lines.
"""

from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from treelevel.trees.binning import N_CODES, UNIT, Floats
from treelevel.trees.histogram import DEPTH, LEAF, Integers
from treelevel.trees.shard import MAX_DIRECTIONS, Directions
from treelevel.trees.shrinkage import Moments

_DEPTH = 5
_ITERATIONS = 30
_RIDGE = 1e-3
# A direction that is this strongly correlated with one feature adds nothing to it.
_MOST_CORRELATION = 0.97


def _pooled(moments: Moments, starts: Integers, widths: Floats) -> tuple[Floats, ...]:
    """Weight, centre, Σ w z z and Σ z r of runs of leaves, with z centred and in `widths`."""
    slopes = slice(1, 1 + len(widths))
    weight = moments.gram[:, -1, :1].astype(float)
    total = np.add.reduceat(weight, starts) + 1e-30
    centre = np.add.reduceat(weight * moments.centres[:, slopes], starts) / total
    shift = moments.centres[:, slopes] - centre.repeat(np.diff([*starts, len(weight)]), axis=0)
    gram = moments.gram[:, slopes, slopes] + (weight * shift)[:, :, None] * shift[:, None]
    first = moments.first[:, slopes] + shift[:, :, None] * moments.first[:, :1]
    gram, first = np.add.reduceat(gram, starts), np.add.reduceat(first, starts)
    return total[:, :, None], centre, gram / np.outer(widths, widths), first / widths[:, None]


def local_slopes(nodes: Integers, moments: Moments, widths: Floats, targets: Integers) -> Floats:
    """Least-squares slopes in the nodes of one level, (nodes × targets, columns), times √weight."""
    starts = np.unique(nodes[nodes[:, DEPTH] <= _DEPTH, LEAF])
    weight, _, gram, first = _pooled(moments, starts, widths)
    slopes = np.linalg.solve(gram + _RIDGE * weight * np.eye(len(widths)), first[:, :, 1 + targets])
    return np.reshape(np.swapaxes(slopes * np.sqrt(weight), 1, 2), (-1, len(widths)))


def find_directions(
    slopes: Floats,
    moments: Moments,
    widths: Floats,
    columns: Integers,
    usable: NDArray[np.bool_],
    rng: np.random.Generator,
) -> Directions | None:
    """Cluster `slopes` into lines through the origin, in the metric of the features' covariance."""
    weight, centre, gram, _ = (
        array[0] for array in _pooled(moments, np.zeros(1, np.int32), widths)
    )
    covariance = (gram / weight)[usable][:, usable]
    variances, axes = np.linalg.eigh(covariance)
    whitening = axes * np.sqrt(np.maximum(variances, 0) + _RIDGE)
    points = slopes[:, usable] @ whitening
    sizes = np.square(points).sum(axis=1)
    if usable.sum() < 2 or np.count_nonzero(sizes) < MAX_DIRECTIONS:
        return None
    lines = rng.choice(points, MAX_DIRECTIONS, replace=False, p=sizes / sizes.sum())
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
    weights = np.zeros((len(widths), unit.shape[1]))
    weights[usable] = unit * UNIT / widths[usable, None]
    # Each direction has variance 1. Its edges are those of a wider normal distribution.
    spacing = [NormalDist(sigma=1.2).inv_cdf(i / (N_CODES - 1)) for i in range(1, N_CODES - 1)]
    centres = centre / UNIT @ weights
    return Directions(columns, weights, centres[:, None] + np.array([*spacing, np.inf]))
