"""Judge the learners on rows that they have not seen: pick one, and calibrate its errors."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from treelevel.errors import InputError
from treelevel.surrogate.dataset import Dataset
from treelevel.surrogate.gaussian.learner import MAX_ROWS, MAX_VALUES, GaussianLearner
from treelevel.surrogate.learners import Learner, Problem, TreeLearner
from treelevel.surrogate.network_learner import NetworkLearner
from treelevel.surrogate.region import grid_lines, is_grid
from treelevel.surrogate.regression import student_loss
from treelevel.surrogate.validation import BANDS, Comparison, Floats

# From this size on, one held-out part is enough.
_LARGE = 2000
# Folds of a smaller table are held out until there are so many rows.
_ENOUGH = 600
# A network is tried on tables of at least so many inputs and rows, where the tree's typical
# error is above what a network in single precision can reach.
_NETWORK_INPUTS, _NETWORK_ROWS, _NETWORK_FLOOR = 3, 500, 1e-4
# A short trial must come within this factor of the tree, or the network is given up.
_TRIAL_EFFORT, _TRIAL_FACTOR = 0.1, 4.0
# A network predicts more slowly, so it must beat the tree by this factor.
_NETWORK_GAIN = 1.25
# Rounding keeps a Gaussian process from errors much below the floor. It has no jumps and fewer
# bad spots than a tree, so it wins what the held-out rows cannot decide.
_GAUSSIAN_FLOOR, _GAUSSIAN_BONUS = 1e-6, 1.1


@dataclass(frozen=True)
class Validated:
    """A learner, and its predictions for rows that it has not seen."""

    learner: Learner
    comparison: Comparison
    on_grid: bool

    def error(self, n_rows: int | None = None) -> float:
        """The geometric mean of the median, 90th and 99th percentile of each output's error."""
        errors = np.abs(self.comparison.errors[:n_rows]) + 1e-16
        return float(np.exp(np.log(np.quantile(errors, [0.5, 0.9, 0.99], axis=0)).mean()))

    def scales(self) -> Floats:
        """For each output, the factor on `std` with which the 68% and 95% bands hold best.

        It stays near 1 where the rows cannot tell: if they are few, or their own errors dominate.
        A grid has too few lines to justify a factor below 1.
        """
        comparison, factors = self.comparison, np.exp(np.linspace(-3, 3, 151))
        factors = factors[factors > 0.99] if self.on_grid else factors
        # Student's distribution, which gives way where the rows insist.
        prior = 2 * student_loss(np.log(factors), np.square([self.learner.doubt]))
        cost = np.tile(prior[:, None], len(comparison.names))
        for row, factor in zip(cost, factors, strict=True):
            pulls = np.abs(np.asarray(comparison.with_std_times(factor).pulls))
            # Errors have longer tails than a Gaussian. The sum shares that between the two bands.
            miss = sum(np.mean(pulls <= z, axis=0) for z in BANDS.values()) - (0.6827 + 0.95)
            row += miss**2 / (0.35 / len(pulls) + 0.02**2)
        return factors[np.argmin(cost, axis=0)]


def select(problem: Problem, data: Dataset, method: str, rng: np.random.Generator) -> Validated:
    """The learner that `method` names or, for "auto", the better one. Rows are in random order."""
    if method == "network":
        return _validate(NetworkLearner(problem, data, rng), data, folds=1)
    folds = 1 if len(data) >= _LARGE else 5
    small = len(data) <= MAX_ROWS and data.y.size <= MAX_VALUES
    if method == "gaussian":
        if not small:
            raise InputError(
                f"the method 'gaussian' takes at most {MAX_ROWS:,} rows and {MAX_VALUES:,} values, "
                f"got {len(data):,} rows and {data.y.size:,} values"
            )
        return _validate(GaussianLearner(problem, data), data, folds)
    best = _validate(TreeLearner(problem), data, folds)
    if method == "trees":
        return best
    if small and best.error() > max(_GAUSSIAN_FLOOR, problem.tolerance):
        smooth = _validate(GaussianLearner(problem, data), data, folds)
        best = smooth if smooth.error() < _GAUSSIAN_BONUS * best.error() else best
    if not _leaves_room(best, data):
        return best
    learner = NetworkLearner(problem, data, rng)
    for effort, factor in ((_TRIAL_EFFORT, _TRIAL_FACTOR), (1.0, 1 / _NETWORK_GAIN)):
        learner.effort = effort
        network = _validate(learner, data, folds=1)
        if not network.error() < factor * best.error(len(network.comparison.exact)):
            return best
    return network


def _leaves_room(tree: Validated, data: Dataset) -> bool:
    known = tree.comparison
    misfit = np.median(np.abs(known.predicted - known.exact), axis=0)
    explained = known.sigma is not None and np.all(misfit <= np.median(known.sigma, axis=0))
    large = data.X.shape[1] >= _NETWORK_INPUTS and len(data) >= _NETWORK_ROWS
    return large and tree.error() > _NETWORK_FLOOR and not explained


def _validate(learner: Learner, data: Dataset, folds: int) -> Validated:
    parts = [data[held].compare(learner.fit(data[~held])) for held in _held_out(data.X)[:folds]]
    return Validated(learner, Comparison.joined(parts), is_grid(data.X))


def _held_out(X: Floats) -> list[NDArray[np.bool_]]:
    """A tenth of a large table, up to 3,000 rows, or fifths of a small one in turn.

    Of a grid, whole lines of nodes are held out. The rest of its line pins down a single node,
    which would say nothing of the error between the lines.
    """
    n = len(X)
    share = min(0.1, 3000 / n) if n >= _LARGE else 0.2
    step, lines = int(X.shape[1] / share), [grid_lines(column) for column in X.T]

    def on_lines(place: float) -> NDArray[np.bool_]:
        chosen = [nodes[1 + int(place * min(step, len(nodes) - 2)) : -1 : step] for nodes in lines]
        return np.any(list(map(np.isin, X.T, chosen, strict=True)), axis=0)

    size = int(on_lines(0.5).sum())
    if 0 < size <= n / 2:
        return [on_lines(place) for place in (0.5, 0.1, 0.7, 0.3, 0.9)[: -(-_ENOUGH // size)]]
    size = int(share * n)
    return [np.arange(n) // size == fold for fold in range(min(5, -(-_ENOUGH // size)))]
