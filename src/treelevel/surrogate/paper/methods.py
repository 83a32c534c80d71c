"""The methods that the study compares. Each gets the same number of exact calls."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Protocol

import numpy as np

from treelevel.amplitudes.base import Amplitude
from treelevel.amplitudes.process import Process
from treelevel.extras import require
from treelevel.surrogate.estimator import Surrogate
from treelevel.surrogate.paper import regions
from treelevel.surrogate.paper.boosters import fit_paper
from treelevel.surrogate.paper.regions import Floats
from treelevel.threads import resolve_jobs

ADAPTIVE_CALLS = 10_000


class Setting(Protocol):
    """What a method needs of the study."""

    amplitude: Amplitude
    process: Process
    seed: int
    n_jobs: int | None


@dataclass(frozen=True)
class Trained:
    predict: Callable[[Floats], Floats]
    size_bytes: Callable[[], int]
    n_calls: int


@dataclass(frozen=True)
class Method:
    """`points` says where its table lies: "uniform", "regions", "grid", or None if it chooses."""

    title: str
    points: str | None
    train: Callable[[Setting, Floats, Floats], Trained]


def _ours(surrogate: Surrogate, n_calls: int) -> Trained:
    def size_bytes() -> int:
        with TemporaryDirectory() as folder:
            surrogate.save(path := Path(folder, "model.tlm"))
            return path.stat().st_size

    return Trained(surrogate.predict, size_bytes, n_calls)


def _xgboost(n_regions: int, study: Setting, X: Floats, y: Floats) -> Trained:
    model = fit_paper(
        X,
        y[:, None],
        study.amplitude.domain,
        study.amplitude.output_names,
        n_regions=n_regions,
        process=study.process,
        random_state=study.seed,
        n_jobs=study.n_jobs,
    )
    return _ours(Surrogate.from_model(model, study.process, n_jobs=study.n_jobs), len(y))


def _table(study: Setting, X: Floats, y: Floats) -> Trained:
    surrogate = Surrogate(process=study.process, random_state=study.seed, n_jobs=study.n_jobs)
    return _ours(surrogate.fit(X, y), len(y))


def _adaptive(study: Setting, X: Floats, y: Floats) -> Trained:
    surrogate = Surrogate.from_amplitude(
        study.amplitude, max_calls=ADAPTIVE_CALLS, random_state=study.seed, n_jobs=study.n_jobs
    )
    return _ours(surrogate, surrogate.training_["n_calls"])


def _rectangle(study: Setting, X: Floats) -> Floats:
    """√ŝ and cos θ, scaled so that the phase space is [−1, 1]²."""
    space = study.process.phase_space
    sqrt_s, angle = regions.region_axes(space, *X.T)
    energy = np.interp(sqrt_s, [space.lowest_sqrt_s, space.sqrt_s_max], [-1, 1])
    return np.column_stack([energy, angle])


def _random_forest(study: Setting, X: Floats, y: Floats) -> Trained:
    forest = require("sklearn.ensemble", extra="paper").RandomForestRegressor(
        n_estimators=30,
        # Fully grown trees would take 140 MB each at the paper's size.
        min_samples_leaf=max(1, len(y) // 300_000),
        random_state=study.seed,
        n_jobs=resolve_jobs(study.n_jobs),
    )
    forest.fit(X, np.log(y))
    # A threshold or value, an axis and a link for each node.
    size = 16 * sum(tree.tree_.node_count for tree in forest.estimators_)
    return Trained(lambda X: np.exp(forest.predict(X)), lambda: size, len(y))


def _network(study: Setting, X: Floats, y: Floats) -> Trained:
    """Three layers of 64 units on log |M|², trained by Adam with a rate that falls to zero."""
    network = require("sklearn.neural_network", extra="paper").MLPRegressor(
        hidden_layer_sizes=(64, 64, 64), activation="tanh", alpha=0.0, batch_size=min(128, len(y))
    )
    network.set_params(random_state=study.seed, learning_rate_init=1e-2)
    inputs, z = _rectangle(study, X).astype("f4"), np.log(y)
    mean, spread = z.mean(), z.std()
    z = ((z - mean) / spread).astype("f4")
    rng, n_rounds = np.random.default_rng(study.seed), min(len(y) // 25, 2000)
    for done in range(n_rounds):
        rows = rng.integers(len(y), size=50 * 128)
        network.partial_fit(inputs[rows], z[rows])
        # scikit-learn has no public schedule for Adam.
        network._optimizer.learning_rate_init = 1e-2 * (1 - (done + 1) / n_rounds) ** 2

    def predict(X: Floats) -> Floats:
        return np.exp(mean + spread * network.predict(_rectangle(study, X).astype("f4")))

    size = sum(array.nbytes for array in network.coefs_ + network.intercepts_)
    return Trained(predict, lambda: size, len(y))


def grid_points(process: Process, n: int) -> Floats:
    """An even square grid of at most n points over the phase space, row by row."""
    space, side = process.phase_space, math.isqrt(n)
    sqrt_s = np.linspace(space.lowest_sqrt_s, space.sqrt_s_max, side).repeat(side)
    return regions.points_at(space, sqrt_s, np.tile(np.linspace(-1, 1, side), side))


def _spline(study: Setting, X: Floats, y: Floats) -> Trained:
    from scipy.interpolate import NdBSpline, RectBivariateSpline

    nodes = np.linspace(-1, 1, math.isqrt(len(y)))
    *knots, c = RectBivariateSpline(nodes, nodes, np.log(y).reshape(len(nodes), -1)).tck
    # The same spline, in the class that finds its knots by bisection.
    spline = NdBSpline(tuple(knots), c.reshape(len(nodes), -1), 3)
    return Trained(lambda X: np.exp(spline(_rectangle(study, X))), lambda: c.nbytes, len(y))


METHODS = {
    "one-region": Method("XGBoost, one region", "uniform", partial(_xgboost, 1)),
    "ten-region": Method("XGBoost, ten regions", "regions", partial(_xgboost, 10)),
    "random-forest": Method("Random forest", "uniform", _random_forest),
    "network": Method("Neural network", "uniform", _network),
    "spline": Method("Cubic spline", "grid", _spline),
    "table": Method("treelevel, from the table", "uniform", _table),
    "adaptive": Method("treelevel, adaptive", None, _adaptive),
}
