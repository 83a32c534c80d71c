"""Fit each output of a table with a Gaussian process, and make a model of them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from treelevel.amplitudes.chart import Columns
from treelevel.model import Model
from treelevel.progress import progress
from treelevel.surrogate.coordinates import Unfolded, axes_at, extent, first_warps
from treelevel.surrogate.dataset import Dataset
from treelevel.surrogate.gaussian.formulas import error_formula, mean_formula
from treelevel.surrogate.gaussian.posterior import Posterior, Rows
from treelevel.surrogate.gaussian.search import first_fit, refined, retuned
from treelevel.surrogate.guide import Guide
from treelevel.surrogate.learners import Problem, passing_leaf
from treelevel.surrogate.targets import Target, candidates
from treelevel.surrogate.validation import Floats
from treelevel.threads import thread_map
from treelevel.trees.forest import Leaf

# Time grows with the cube of the rows, and a prediction's with rows × outputs.
MAX_ROWS, MAX_VALUES = 3000, 6000
# The settings are learned from at most so many rows.
_SAMPLE = 700
# What leaving the logarithm must gain in log likelihood per row, and the factor that it may lose
# in the mean relative error.
_LOGARITHM_WORTH, _TAIL = 0.3, 1.5
# With about so few rows, even a process that is tuned anew remembers those held out.
_FEW = 30
_PROBES = 2000
# The fit is sure of itself where its error is below this share of the values' spread.
_SURE = 0.1


class GaussianLearner:
    """The form of each process comes from all rows; every fit tunes its settings to its own."""

    name, doubt = "gaussian", 0.2

    def __init__(self, problem: Problem, data: Dataset) -> None:
        self.problem, given = problem, problem.coordinates
        # The process learns its own warps, and has its own terms for a threshold.
        chart = given.chart if isinstance(given, Unfolded) else None
        self.coordinates: Any = chart.forward if chart else first_warps(data.X)
        self.low, high = extent(axes_at(self.coordinates, data.X))
        self.scale = np.divide(1, high - self.low, out=0 * high, where=high > self.low)
        self.cusps = [
            (axis, float((position - self.low[axis]) * self.scale[axis]))
            for axis, position in (chart.cusps if chart else ())
        ]
        with progress("Fitting a Gaussian process", len(problem.targets), "outputs") as bar:

            def search(target: Target) -> tuple[Target, Posterior]:
                found = self._search(target, data)
                bar.update()
                return found

            targets, self.found = zip(
                *thread_map(search, problem.targets, problem.n_jobs), strict=True
            )
        self.problem = replace(problem, targets=targets)

    def _unit(self, x: Columns) -> list[Any]:
        columns = zip(self.coordinates(x), self.low, self.scale, strict=True)
        return [(u - low) * scale for u, low, scale in columns]

    def _search(self, target: Target, data: Dataset) -> tuple[Target, Posterior]:
        """The process for the target. Whether it takes a logarithm is decided anew."""
        sample = data[np.arange(len(data))[-_SAMPLE:]]
        t, options = (
            axes_at(self._unit, sample.X),
            candidates(data, target.column, target.reference),
        )
        if options[0].kind != "log" or any(
            o.reference == target.column for o in self.problem.targets
        ):
            options = [target]

        def loss(entry: tuple[Target, Posterior]) -> float:
            option, fit = entry
            slopes = fit.rows.spread * option.slope(fit.rows.values.z, sample.X.T, sample.y.T)
            handicap = 0.0 if option is options[0] else _LOGARITHM_WORTH
            return fit.loss / len(t) + float(np.log(slopes).mean()) + handicap

        first = [(o, first_fit(Rows.of(t, o.values(sample)), self.cusps)) for o in options]
        hopeful = [entry for entry in first if loss(entry) <= loss(first[0])]
        found = [(option, refined(fit)) for option, fit in hopeful]
        best = min(found, key=loss)
        return best if _relative_error(*best) <= _TAIL * _relative_error(*found[0]) else found[0]

    def _posterior(self, target: Target, found: Posterior, data: Dataset) -> Posterior:
        t, values = axes_at(self._unit, data.X), target.values(data)
        rows = Rows.of(t, values)._replace(centre=found.rows.centre, spread=found.rows.spread)
        fit = Posterior(rows.about(values.z), found.covariance).reweighted().reweighted()
        # Settings that had seen the rows held out would flatter the validation. In a larger table
        # those are the first rows, and the sample is the last.
        return retuned(fit) if len(data) < 2 * _SAMPLE else fit

    def fit(self, data: Dataset, scales: Floats | None = None) -> Model:
        rng, guide = np.random.default_rng(0), Guide(data.X, self.problem.domain)
        anywhere = axes_at(self._unit, guide.probes(np.arange(len(data)), _PROBES // 2))
        t = rng.permutation(np.vstack([anywhere, _among(axes_at(self._unit, data.X), rng)]))
        means, errors, ranges = [], [], []
        for target, found in zip(self.problem.targets, self.found, strict=True):
            fit = self._posterior(target, found, data)
            mean, variance = fit.at(t)
            means.append(mean_formula(fit, t, variance))
            errors.append(error_formula(fit, t, variance))
            known = np.concatenate([fit.rows.z, mean[variance < _SURE**2]])
            ranges.append(fit.rows.centre + fit.rows.spread * np.array([known.min(), known.max()]))

        def at(formulas: Sequence[Any]) -> Any:
            return lambda x: [formula(self._unit(x)) for formula in formulas]

        if scales is not None:
            scales = scales * np.exp(min((_FEW / len(data)) ** 2, 0.5))
        leaves = [passing_leaf(np.array(ranges).T, 0), Leaf(np.zeros(len(means)))]
        return self.problem.model(at(means), leaves, data.output_names, scales, at(errors))


def _relative_error(target: Target, fit: Posterior) -> float:
    """The mean over the rows, each left out in turn."""
    size = np.abs(target.sensitivity(fit.rows.values.z)) + 1e-300
    return float(np.mean(np.abs(fit.left_out()[0]) * fit.rows.spread / size))


def _among(t: Floats, rng: np.random.Generator) -> Floats:
    """Points like fresh rows: each is a row, moved at random along the lines to its neighbours."""
    rows = t[rng.integers(len(t), size=_PROBES)]
    nearest = KDTree(t).query(rows, min(2 + 2 * t.shape[1], len(t)))[1][:, 1:]
    steps = t[rng.permuted(nearest, axis=1)[:, :3]] - rows[:, None]
    moves = np.einsum("nk,nki->ni", rng.normal(0, 0.5, steps.shape[:2]), steps)
    return np.clip(rows + moves, *extent(t))
