"""The learning rate of each tree, and how many trees to keep for each target."""

import numpy as np
from numpy.typing import NDArray

from treelevel.trees.binning import Floats

_TOP_RATE = 0.12
_RAMP = 90.0
_PATIENCE = 30
# A target drops trees only if they do harm beyond this share of the validation noise.
_DOUBT = 0.2
# The least gain, as a share of the variance learned so far, for which more trees are grown.
_TOLERANCE = 1e-4


def learning_rate(tree: int, n_trees: int | None) -> float:
    """A rate that rises as the residuals fall.

    Each tree leaves steps in the model as high as its rate times the residual. Equal steps from
    all trees give the smoothest sum.
    """
    span = _RAMP if n_trees is None else min(_RAMP, 1 + n_trees / 4)
    return 1 / max(span - tree / 2, min(1 / _TOP_RATE, span / 2), 1)


def best_sizes(changes: Floats, noise: Floats) -> NDArray[np.int64]:
    """For each target, the number of trees to keep, given each tree's change in validation loss.

    A single outlier among the validation events can outweigh a real gain, so the benefit of the
    doubt goes to the trees, whose values have passed a test of their own.
    """
    curve = np.cumsum(changes - _DOUBT * noise, axis=0)
    return np.asarray(np.vstack([np.zeros(curve.shape[1]), curve]).argmin(axis=0))


def improving(changes: Floats, noise: Floats) -> NDArray[np.bool_]:
    """The targets that recent trees have not harmed."""
    best = best_sizes(changes, noise)
    return len(changes) - best < _PATIENCE + best // 5


def converged(changes: Floats, noise: Floats) -> bool:
    """Whether the last fifth of the trees has gained too little, given half its own error."""
    if len(changes) < 2 * _RAMP:
        return False
    last = slice(-len(changes) // 5, None)
    recent = changes[last].sum(axis=0) + np.linalg.norm(noise[last], axis=0) / 2
    return bool(np.median(recent) > -_TOLERANCE)
