"""Fit a table with a `Network`, and make a model of it.

The network is part of the model's input program. The forest passes its outputs on, limited to
the range of the table.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from treelevel.model import Model
from treelevel.progress import progress
from treelevel.surrogate.coordinates import Pole, Warp, Warps, axes_at
from treelevel.surrogate.dataset import Dataset
from treelevel.surrogate.guide import Guide
from treelevel.surrogate.learners import Problem
from treelevel.surrogate.leaves import LOG_PULL, Part, join_parts, unit_box
from treelevel.surrogate.network import Network
from treelevel.surrogate.regression import Values, fit_polynomial
from treelevel.surrogate.validation import Floats
from treelevel.trees.forest import Leaf

_RATE = 0.015
# The shares of a run after which the network is sampled. The samples scatter most where it is
# least certain.
_SNAPSHOTS = (0.6, 0.7, 0.8, 0.9)
_ERROR_POINTS, _ERROR_TERMS = 4000, 200
_ROOM = 0.15


class NetworkLearner:
    """Each fit goes on from the one before. `effort` is its share of the full number of steps."""

    name = "network"

    def __init__(self, problem: Problem, data: Dataset, rng: np.random.Generator) -> None:
        self.problem, self.effort = problem, 1.0
        self.edges = Warps([_edge_warp(column) for column in data.X.T])
        features, z = np.column_stack(self._features(list(data.X.T))), self._targets(data)[0]
        self.centre, self.scale = features.mean(axis=0), _scale(features)
        self.z_centre, self.z_scale = z.mean(axis=0), _scale(z)
        width, depth = (24, 7) if len(data) >= 8000 else (16, 5)
        width = max(width, min(2 * z.shape[1], 64))
        self.network = Network([len(self.centre), *[width] * depth, z.shape[1]], rng)
        self.steps = int(np.clip(1.7 * len(data), 3000, 60_000))

    def _features(self, x: Sequence[Any]) -> list[Any]:
        """The inputs or their warps, and coordinates that spread out both edges of each input."""
        return self.problem.coordinates(x) + self.edges(x)

    def _targets(self, data: Dataset) -> tuple[Floats, Floats]:
        values = [target.values(data) for target in self.problem.targets]
        sigma = [np.zeros(len(data)) if v.sigma is None else v.sigma for v in values]
        return np.column_stack([v.z for v in values]), np.column_stack(sigma)

    def _inputs(self, X: Floats) -> Floats:
        features = np.column_stack(self._features(list(X.T)))
        return ((features - self.centre) / self.scale).astype(np.float32)

    def _predict(self, inputs: Floats) -> Floats:
        return self.network.forward(inputs.T).T * self.z_scale + self.z_centre

    def fit(self, data: Dataset, scales: Floats | None = None) -> Model:
        z, sigma = self._targets(data)
        rows = self._inputs(data.X), (z - self.z_centre) / self.z_scale, sigma / self.z_scale
        sample = data.X[:_ERROR_POINTS]
        probes = np.vstack([sample, Guide(sample, self.problem.domain).probes[: len(sample) // 2]])
        probed, snapshots = self._inputs(probes), []
        # The last fit only has to take in the rows that were held out.
        effort, rate = (self.effort, _RATE) if scales is None else (0.4, 0.35 * _RATE)
        steps = int(effort * self.steps)
        marks = {int(share * steps) for share in _SNAPSHOTS}

        with progress("Training a network", steps, "steps") as bar:

            def after_step(step: int) -> None:
                bar.update()
                if step in marks:
                    snapshots.append(self._predict(probed))

            self.network.train(tuple(a.astype(np.float32) for a in rows), steps, rate, after_step)

        fitted = self._predict(probed)
        scatter = np.sqrt(np.mean(np.square(np.array(snapshots) - fitted), axis=0))
        u = np.hstack([axes_at(self.edges, probes), fitted])
        residuals = fitted[: len(sample)] - z[: len(sample)]
        errors = _error_leaf(u, scatter, residuals, sigma[: len(sample)])
        trees = [_passing_leaf(z, data.X.shape[1]), errors]
        return self.problem.model(self._axes, trees, data.output_names, scales)

    def _axes(self, x: Sequence[Any]) -> list[Any]:
        features = zip(self._features(x), self.centre, self.scale, strict=True)
        outputs = self.network.trace([(f - centre) * (1 / scale) for f, centre, scale in features])
        scaled = zip(outputs, self.z_centre, self.z_scale, strict=True)
        return self.edges(x) + [z * scale + centre for z, centre, scale in scaled]


def _scale(columns: Floats) -> Floats:
    return np.where(np.ptp(columns, axis=0) > 0, columns.std(axis=0), 1.0)


def _edge_warp(values: Floats) -> Warp:
    gap = 0.01 * np.ptp(values)
    if gap == 0:
        return Warp()
    return Warp(Pole(values.min() - gap, gap / 4), Pole(values.max() + gap, gap / 4))


def _passing_leaf(z: Floats, first_axis: int) -> Leaf:
    """Output j is the axis `first_axis` + j, clamped a little beyond the range of z."""
    k, centre = z.shape[1], 0.5 * (z.min(axis=0) + z.max(axis=0))
    half = (0.5 + _ROOM) * np.ptp(z, axis=0)
    coefficients, degrees = np.vstack([centre, np.diag(half)]), np.eye(k + 1, k, -1)
    return Leaf(coefficients, first_axis + np.arange(k), centre - half, centre + half, degrees)


def _error_leaf(u: Floats, scatter: Floats, residuals: Floats, sigma: Floats) -> Leaf:
    """The log error at the axes u, of which the first ones are rows with these residuals.

    The scatter of the snapshots gives its shape. What the residuals exceed `sigma` by gives its
    size, unless `sigma` accounts for them.
    """
    n_rows, n_outputs = residuals.shape
    box = np.array([u.min(axis=0), u.max(axis=0)])
    t, n_edges = unit_box(u, box), u.shape[1] - n_outputs
    parts = []
    for j in range(n_outputs):
        log_std = np.log(scatter[:, j] + 1e-9 * np.ptp(u[:, n_edges + j]) + 1e-100)
        if np.median(np.abs(residuals[:, j])) > 2 * np.median(sigma[:, j]):
            observed = np.log(np.abs(residuals[:, j]) + 1e-100) + LOG_PULL
            log_std += np.mean(observed - log_std[:n_rows])
            log_std[:n_rows] = 0.5 * (log_std[:n_rows] + observed)
        own = [*range(n_edges), n_edges + j]
        fit = fit_polynomial(t[:, own], Values(log_std, None, False), _ERROR_TERMS)
        terms = np.zeros((len(fit.coefficients), u.shape[1]), np.int64)
        terms[:, own] = fit.prior.terms
        smooth = log_std - fit.residuals
        parts.append(Part(terms, fit.coefficients, smooth.min(), smooth.max()))
    return join_parts(box, parts)
