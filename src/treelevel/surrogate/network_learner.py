"""Fit a table with a `Network`, and make a model of it.

The network is part of the model's input program, and so is a smaller one for its error. The
forests pass their outputs on, limited to the range that they have on the table.
"""

from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np

from treelevel.model import Model
from treelevel.progress import progress
from treelevel.surrogate.coordinates import Warps, edge_warp, first_warps
from treelevel.surrogate.dataset import Dataset
from treelevel.surrogate.guide import Guide
from treelevel.surrogate.learners import Problem, passing_leaf
from treelevel.surrogate.leaves import LOG_PULL
from treelevel.surrogate.network import Network
from treelevel.surrogate.validation import Floats

_RATE = 0.015
_STEPS_PER_ROW, _STEPS = 2.0, (3000, 60_000)
# The shares of a run after which the network is sampled. The samples scatter most where it is
# least certain, also where there are no rows.
_SNAPSHOTS = (0.6, 0.7, 0.8, 0.9)
_ERROR_ROWS = 30_000


class NetworkLearner:
    """Each fit goes on from the one before. `effort` is its share of the full number of steps."""

    name, doubt = "network", 0.4

    def __init__(self, problem: Problem, data: Dataset, rng: np.random.Generator) -> None:
        self.problem, self.rng, self.effort = problem, rng, 1.0
        self.coordinates = problem.coordinates
        if isinstance(self.coordinates, Warps):
            # The tree's warps would repeat the edges, and hide the inputs themselves.
            self.coordinates = first_warps(data.X)
        self.edges = Warps(
            [edge_warp(column, np.full(2, 0.01 * np.ptp(column))) for column in data.X.T]
        )
        z = self._targets(data)[0]
        width, depth = (24, 7) if len(data) >= 8000 else (16, 5)
        width = max(width, min(2 * z.shape[1], 64))
        self.network = Network(self._inputs(data.X), z, [width] * depth, rng)
        self.steps = np.clip(_STEPS_PER_ROW * len(data), *_STEPS)

    def _features(self, x: Sequence[Any]) -> list[Any]:
        """The inputs, and coordinates that spread out both edges of each input."""
        return self.coordinates(x) + self.edges(x)

    def _inputs(self, X: Floats) -> Floats:
        return np.column_stack(self._features(list(X.T)))

    def _targets(self, data: Dataset) -> tuple[Floats, Floats]:
        values = [target.values(data) for target in self.problem.targets]
        sigma = [np.zeros(len(data)) if v.sigma is None else v.sigma for v in values]
        return np.column_stack([v.z for v in values]), np.column_stack(sigma)

    def fit(self, data: Dataset, scales: Floats | None = None) -> Model:
        z, sigma = self._targets(data)
        sample = data.X[:_ERROR_ROWS]
        probes = Guide(sample, self.problem.domain).probes(np.arange(len(sample)), len(sample) // 4)
        probed, snapshots = self._inputs(np.vstack([sample, probes])), []
        # The last fit only has to take in the rows that were held out.
        effort, rate = (self.effort, _RATE) if scales is None else (0.4, 0.35 * _RATE)
        steps = int(effort * self.steps)
        marks = {int(share * steps) for share in _SNAPSHOTS}
        with progress("Training a network", steps, "steps") as bar:
            rows = self._inputs(data.X), z, sigma
            for step in self.network.train(*rows, steps, rate):
                bar.update()
                if step in marks:
                    snapshots.append(self.network.predict(probed))

        fitted, n = self.network.predict(probed), len(sample)
        scatter = np.sqrt(np.mean(np.square(np.array(snapshots) - fitted), axis=0))
        log_std = _log_errors(scatter, fitted[:n] - z[:n], sigma[:n])
        seen = np.hstack([probed, fitted])
        doubt = Network(seen, log_std, [12] * 3, self.rng)
        # These targets scatter by about 1, which counts as their error.
        deque(doubt.train(seen, log_std, np.ones_like(log_std), steps // 15 + 200, _RATE), 0)

        def axes(x: Sequence[Any]) -> list[Any]:
            features = self._features(x)
            outputs = self.network.trace(features)
            return outputs + doubt.trace(features + outputs)

        leaves = [passing_leaf(z, 0), passing_leaf(doubt.predict(seen), z.shape[1])]
        return self.problem.model(axes, leaves, data.output_names, scales)


def _log_errors(scatter: Floats, residuals: Floats, sigma: Floats) -> Floats:
    """The log error at each point, of which the first ones are rows with these residuals.

    The scatter of the snapshots gives its shape. The residuals add to that and set its size,
    unless `sigma` accounts for them.
    """
    n, floor = len(residuals), 1e-3 * np.median(scatter, axis=0) + 1e-100
    log_std, observed = np.log(scatter + floor), np.log(np.abs(residuals) + floor) + LOG_PULL
    combined = log_std + np.mean(observed - log_std[:n], axis=0)
    combined[:n] = 0.3 * combined[:n] + 0.7 * observed
    telling = np.median(np.abs(residuals), axis=0) > 2 * np.median(sigma, axis=0)
    return np.where(telling, combined, log_std)
