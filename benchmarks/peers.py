"""The regressors that surrogates are compared with, each tuned on a split of the training rows.

Every peer takes ``(X, y, sigma=None)`` with one output and returns a `Peer`. All of them get
the same preparation: standardised inputs (after a logarithm for positive inputs that span a
decade), and a standardised target (its logarithm where it is positive). For an output
that changes sign over many decades, pass its ratio to a positive one.
"""

import functools
import itertools
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

Predict = Callable[[np.ndarray], np.ndarray]
Settings = dict[str, Any]


@dataclass(frozen=True)
class Peer:
    """A trained regressor. `fit_seconds` is the CPU time of the last fit, without the tuning."""

    name: str
    predict: Predict
    fit_seconds: float
    size_bytes: int
    settings: Settings


class _Prepared:
    """Training data in the units that the peers learn best in, and the way back."""

    def __init__(self, X: np.ndarray, y: np.ndarray, sigma: np.ndarray | None) -> None:
        self._log_inputs = (X.min(axis=0) > 0) & (X.max(axis=0) > 10 * X.min(axis=0))
        self._log_target = y.min() > 0
        logged = self._logged(X)
        self._input_mean, self._input_std = logged.mean(axis=0), logged.std(axis=0)
        z = np.log(y) if self._log_target else y
        self._mean, self._std = z.mean(), z.std()
        self.X = self.inputs(X)
        self.z = (z - self._mean) / self._std
        self.sigma = None if sigma is None else sigma / (y if self._log_target else 1) / self._std

    def _logged(self, X: np.ndarray) -> np.ndarray:
        return np.log(X, out=X.astype(float), where=self._log_inputs)

    def inputs(self, X: np.ndarray) -> np.ndarray:
        return (self._logged(X) - self._input_mean) / self._input_std

    def weights(self, softening: float) -> np.ndarray:
        """Inverse variances, softened so that a few very exact rows do not take over."""
        if self.sigma is None:
            return np.ones_like(self.z)
        weights = 1 / (self.sigma**2 + (softening * np.median(self.sigma)) ** 2)
        return weights / weights.mean()

    def loss(self, predicted: np.ndarray, rows: np.ndarray) -> float:
        """Mean χ² for noisy rows, mean absolute error for exact ones."""
        error = predicted - self.z[rows]
        loss = np.abs(error) if self.sigma is None else (error / self.sigma[rows]) ** 2
        return float(np.nan_to_num(loss.mean(), nan=np.inf))

    def restore(self, predict: Predict) -> Predict:
        def restored(X: np.ndarray) -> np.ndarray:
            z = np.asarray(predict(self.inputs(X)), float) * self._std + self._mean
            return np.exp(z) if self._log_target else z

        return restored


Trainer = Callable[[_Prepared, np.ndarray, Settings, float], tuple[Predict, int]]


def _tune(
    name: str,
    data: _Prepared,
    train: Trainer,
    draw: Callable[[np.random.Generator], Settings],
    trials: int,
    effort: float,
) -> Peer:
    """Random search with successive halving, then the winner at full length on every row."""
    rng = np.random.default_rng(0)
    held, rest = np.split(rng.permutation(len(data.z)), [min(len(data.z) // 5, 5000)])

    def loss(settings: Settings, length: float) -> float:
        predict, _ = train(data, rest, settings, length)
        return data.loss(np.asarray(predict(data.X[held])), held)

    ranked = sorted((draw(rng) for _ in range(trials)), key=lambda s: loss(s, effort / 50))
    best = min(ranked[:3], key=lambda s: loss(s, effort / 8))
    start = time.process_time()
    predict, size = train(data, np.arange(len(data.z)), best, effort)
    return Peer(name, data.restore(predict), time.process_time() - start, size, best)


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _train_xgboost(
    data: _Prepared, rows: np.ndarray, settings: Settings, length: float
) -> tuple[Predict, int]:
    import xgboost

    settings = dict(settings)
    n_trees = max(int(3000 * length), 20)
    # A rate that falls with √trees carries over from short trials to the full length.
    rate = min(settings.pop("total_rate") / np.sqrt(n_trees * 60), 0.6)
    weights = data.weights(settings.pop("softening"))
    model = xgboost.XGBRegressor(n_estimators=n_trees, learning_rate=rate, n_jobs=1, **settings)
    # XGBoost has an absolute floor on a split's gain, hence the factor.
    model.fit(data.X[rows], 100 * data.z[rows], sample_weight=weights[rows])
    return (lambda X: model.predict(X) / 100), len(model.get_booster().save_raw())


def tuned_xgboost(
    X: np.ndarray,
    y: np.ndarray,
    sigma: np.ndarray | None = None,
    trials: int = 30,
    effort: float = 1.0,
) -> Peer:
    """XGBoost with 3,000 × `effort` trees."""

    def draw(rng: np.random.Generator) -> Settings:
        return {
            "max_depth": int(rng.integers(3, 12)),
            "total_rate": _log_uniform(rng, 3, 30),
            "subsample": float(rng.uniform(0.5, 1)),
            "min_child_weight": _log_uniform(rng, 0.1, 20),
            "reg_lambda": _log_uniform(rng, 0.01, 10),
            "max_bin": int(rng.choice([256, 1024])),
            "softening": _log_uniform(rng, 0.01, 2),
        }

    return _tune("XGBoost", _Prepared(X, y, sigma), _train_xgboost, draw, trials, effort)


@functools.cache
def _network_functions() -> tuple[Callable, Callable]:
    """The forward pass and the training loop; JAX compiles them once for each shape."""
    import jax
    import optax

    def forward(layers: list, X: Any) -> Any:
        for weight, bias in layers[:-1]:
            X = jax.nn.silu(X @ weight + bias)
        return (X @ layers[-1][0] + layers[-1][1])[:, 0]

    def descend(layers: list, X: Any, z: Any, w: Any, rate: float, knee: float, steps: int) -> list:
        adam = optax.scale_by_adam(b2=0.99)

        def loss(layers: list, rows: Any) -> Any:
            squared = w[rows] * (forward(layers, X[rows]) - z[rows]) ** 2
            return jax.numpy.sqrt(squared + knee**2).mean()

        def step(i: Any, state: tuple) -> tuple:
            layers, moments = state
            rows = jax.random.randint(jax.random.key(i), (128,), 0, len(z))
            update, moments = adam.update(jax.grad(loss)(layers, rows), moments)
            schedule = jax.numpy.minimum(20 * (i + 1) / steps, 1 - i / steps)
            return jax.tree.map(lambda p, u: p - rate * schedule * u, layers, update), moments

        return jax.lax.fori_loop(0, steps, step, (layers, adam.init(layers)))[0]

    return jax.jit(forward), jax.jit(descend)


def _train_network(
    data: _Prepared, rows: np.ndarray, settings: Settings, length: float
) -> tuple[Predict, int]:
    forward, descend = _network_functions()
    rng = np.random.default_rng(1)
    sizes = [data.X.shape[1], *settings["hidden"], 1]
    layers = [
        (rng.normal(0, np.sqrt(1.5 / a), (a, b)).astype("f4"), np.zeros(b, "f4"))
        for a, b in itertools.pairwise(sizes)
    ]
    weights = data.weights(settings["softening"])[rows]
    steps = max(int(150_000 * length), 200)
    layers = descend(
        layers, data.X[rows], data.z[rows], weights, settings["rate"], settings["knee"], steps
    )
    size = sum(np.asarray(array).nbytes for layer in layers for array in layer)
    return (lambda X: np.asarray(forward(layers, X))), size


def tuned_network(
    X: np.ndarray,
    y: np.ndarray,
    sigma: np.ndarray | None = None,
    trials: int = 30,
    effort: float = 1.0,
) -> Peer:
    """A SiLU network, 150,000 × `effort` Adam steps with warm-up and decay, pseudo-Huber loss."""
    shapes = [(32, 32, 32), (64, 64, 64), (64, 64, 64, 64, 64), (128, 128, 128)]

    def draw(rng: np.random.Generator) -> Settings:
        return {
            "hidden": shapes[rng.integers(len(shapes))],
            "rate": _log_uniform(rng, 1e-3, 2e-2),
            "knee": _log_uniform(rng, 1e-3, 1),
            "softening": _log_uniform(rng, 0.01, 2),
        }

    return _tune("neural network", _Prepared(X, y, sigma), _train_network, draw, trials, effort)


def gaussian_process(X: np.ndarray, y: np.ndarray, sigma: np.ndarray | None = None) -> Peer:
    """The likeliest of three Matérn processes and a sum of two, with a length for each input.

    The marginal likelihood is maximised on at most 700 rows; the fit then uses all of them, at
    a cost that grows with their cube.
    """
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.gaussian_process import GaussianProcessRegressor
    from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

    data = _Prepared(X, y, sigma)
    variance = np.full(len(y), 1e-10) if data.sigma is None else data.sigma**2 + 1e-10
    rows = np.random.default_rng(0).permutation(len(y))[:700]

    def matern(nu: float, size: float = 1.0) -> Any:
        return ConstantKernel(size**2, (1e-10, 1e5)) * Matern(
            np.full(X.shape[1], 2 * size**0.5), nu=nu
        )

    kernels = [matern(1.5), matern(2.5), matern(np.inf), matern(2.5) + matern(1.5, 0.05)]
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        candidates = [
            GaussianProcessRegressor(
                kernel + WhiteKernel(1e-4, (1e-12, 1)), alpha=variance[rows]
            ).fit(data.X[rows], data.z[rows])
            for kernel in kernels
        ]
    kernel = max(candidates, key=lambda gp: gp.log_marginal_likelihood_value_).kernel_
    start = time.process_time()
    model = GaussianProcessRegressor(kernel, alpha=variance, optimizer=None).fit(data.X, data.z)
    seconds = time.process_time() - start
    size = model.X_train_.nbytes + model.alpha_.nbytes
    return Peer("Gaussian process", data.restore(model.predict), seconds, size, {"kernel": kernel})


def table_one(X: np.ndarray, y: np.ndarray, tree_method: str = "exact") -> Peer:
    """XGBoost with Table I of Bishara and Montull, one region, the target divided by its mean.

    Table I names no split finder: "exact" is the more accurate, "hist" is today's default.
    """
    import xgboost

    settings = {"n_estimators": 200, "max_depth": 50, "learning_rate": 0.1, "subsample": 0.75}
    scale = np.abs(y).mean()
    start = time.process_time()
    model = xgboost.XGBRegressor(n_jobs=1, tree_method=tree_method, **settings).fit(X, y / scale)
    seconds = time.process_time() - start
    size = len(model.get_booster().save_raw())
    name = f"XGBoost, Table I, {tree_method}"
    return Peer(name, lambda X: model.predict(X).astype(float) * scale, seconds, size, settings)
