"""What the two classifiers share: their loss, their folds and their files."""

# So that `inspect.signature` works on annotations that only a type checker imports.
from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import asdict
from itertools import combinations
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from treelevel import polynomial, store
from treelevel.eft.classifiers.network import Loss, Network, train
from treelevel.eft.provenance import TrainingRecord
from treelevel.eft.ratio_estimator import Floats, RatioEstimator
from treelevel.errors import InputError
from treelevel.files import PathLike
from treelevel.polynomial import Point
from treelevel.tables import as_matrix, require_finite

if TYPE_CHECKING:
    from treelevel.events.weights import PolynomialWeights

_LOSSES = ("squared-error", "cross-entropy")
_MIN_EVENTS = 100
_DEFAULT_EPOCHS, _LEAST_STEPS, _MOST_EPOCHS = 40, 2000, 400
_IMPORTANCE_EVENTS = 2000


class Classifier(RatioEstimator):
    """Minimises Σ_θ Σ_i [w_i(θ) f² + w_i(SM)(1 − f)²] with f = 1/(1 + R̂), over base points θ.

    Args:
        hidden_layers: the width of each.
        n_epochs: by default 40, or more for a small sample. The best one by validation is kept.
        loss: "squared-error" or "cross-entropy".
        base_points: a list of `{name: value}`. By default, points on both sides of the SM at which
            the weights change by about half.
        n_folds: above 1, fit this many models, each blind to one fold of the events, so that the
            same events can then set limits.
        n_jobs: threads for training. JAX fixes their number when a process first uses it.
    """

    kind: str
    LOSS_STEP = "epochs"

    def __init__(
        self,
        hidden_layers: Sequence[int] = (64, 64, 64),
        n_epochs: int | None = None,
        batch_size: int = 512,
        learning_rate: float = 0.003,
        loss: str = "squared-error",
        base_points: Sequence[Point] | None = None,
        n_folds: int = 1,
        random_state: int | None = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.hidden_layers = hidden_layers
        self.n_epochs = n_epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.loss = loss
        self.base_points = base_points
        self.n_folds = n_folds
        self.random_state = random_state
        self.n_jobs = n_jobs

    @abstractmethod
    def _objective(self, theta: Floats) -> tuple[int, Loss]:
        """The number of outputs, and the loss at these base points."""

    @abstractmethod
    def _decode(self, outputs: Floats, table: Floats) -> Floats:
        """The monomial coefficients that a network's outputs stand for."""

    def _tabulate(self, network: Network, X: Floats, weights: Floats) -> Floats:
        """What else `_decode` needs from the training events."""
        return np.empty(0)

    def fit(
        self,
        X: ArrayLike,
        weights: PolynomialWeights,
        event_ids: ArrayLike | None = None,
        feature_definitions: Any = None,
    ) -> Self:
        """Train on an (n, d) array or a data frame, in which NaN is a missing value."""
        from treelevel.eft.parts import Rows

        self._check_parameters()
        events = Rows.checked(X, weights, event_ids, feature_definitions)
        ids = events.weights.event_ids
        X, names = as_matrix(X)
        require_finite(np.where(np.isnan(X), 0, X), "feature", names)
        if len(X) < _MIN_EVENTS * self.n_folds or not weights.terms or not weights.sm.sum() > 0:
            raise InputError(
                f"a network needs {_MIN_EVENTS} events in each fold, with EFT weights and a "
                f"positive SM sum; got {weights!r}"
            )
        self._names, self.terms_ = list(names), weights.terms
        self.feature_definitions_ = events.feature_definitions
        self.training_ = TrainingRecord.of(X, ids, self.n_folds)
        self.scales_ = _typical_values(weights)
        n_outputs, loss = self._objective(self._base_points())
        targets = np.column_stack([weights.sm, weights.monomials]) / np.abs(weights.sm).mean()
        folds, rng = self.training_.folds(X, ids), np.random.default_rng(self.random_state)
        size = len(X) * max(self.n_folds - 1, 1) // self.n_folds
        n_epochs = np.clip(_LEAST_STEPS * self.batch_size // size, _DEFAULT_EPOCHS, _MOST_EPOCHS)
        self.networks_, self.tables_, histories = [], [], []
        for fold in range(self.n_folds):
            rows = folds != fold if self.n_folds > 1 else slice(None)
            network, history = train(
                Network.untrained(X[rows], [*self.hidden_layers, n_outputs], rng),
                X[rows],
                targets[rows],
                loss,
                n_epochs=self.n_epochs or int(n_epochs),
                batch_size=self.batch_size,
                learning_rate=self.learning_rate,
                rng=rng,
                n_jobs=self.n_jobs,
            )
            self.networks_.append(network)
            self.tables_.append(self._tabulate(network, X[rows], targets[rows]))
            histories.append(history)
        self.loss_curves_ = dict(zip(("train", "validation"), np.mean(histories, 0).T, strict=True))
        self.feature_importances_ = self._importances(X[rng.choice(len(X), _IMPORTANCE_EVENTS)])
        return self

    @property
    def feature_names_(self) -> list[str]:
        return self._names

    def predict(self, X: ArrayLike) -> Floats:
        """(n, terms): the monomial coefficients of dσ(θ)/dσ(SM), in the order of `terms_`."""
        folds = range(len(self.networks_))
        X, _ = as_matrix(X, self.feature_names_)
        return np.mean([self._predict_fold(fold, X) for fold in folds], axis=0)

    def save(self, path: PathLike) -> None:
        """Write the model file, which `treelevel.load` opens. Predicting needs no extra."""
        content = {
            "parameters": {k: v for k, v in self.get_params().items() if k != "n_jobs"},
            "feature_names": self._names,
            "terms": self.terms_,
            "training": self.training_.to_content(),
            "networks": [asdict(network) for network in self.networks_],
        }
        store.save(path, self.kind, content | {n: getattr(self, f"{n}_") for n in _STORED})

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> Self:
        self = cls(**content["parameters"])
        self._names, self.terms_ = content["feature_names"], list(map(tuple, content["terms"]))
        self.training_ = TrainingRecord.from_content(content["training"])
        self.networks_ = [Network(**network) for network in content["networks"]]
        for name in _STORED:
            setattr(self, f"{name}_", content[name])
        # Arrays that do not fit together fail here, where the file is still known.
        self.predict(np.zeros((1, len(self._names))))
        return self

    def _predict_fold(self, fold: int, X: Floats) -> Floats:
        return self._decode(self.networks_[fold](X), self.tables_[fold])

    def _monomials(self, theta: Floats) -> Floats:
        return polynomial.monomial_matrix([(), *self.terms_], self.coefficients_, theta)

    def _loss(self, ratio: Any, weights: Any, sm: Any, xp: Any) -> Any:
        """Averaged over the base points, less its value for a ratio of one."""
        if self.loss == "cross-entropy":
            ratio = xp.maximum(ratio, 1e-6)
            each = (weights + sm) * xp.log((1 + ratio) / 2) - weights * xp.log(ratio)
        else:
            each = (weights + sm * ratio**2) / (1 + ratio) ** 2 - (weights + sm) / 4
        return each.mean(axis=1)

    def _base_points(self) -> Floats:
        if self.base_points is not None:
            return polynomial.point_matrix(self.base_points, self.coefficients_)
        axes = np.diag(self.scales_)
        pairs = [a + sign * b for a, b in combinations(axes, 2) for sign in (1, -1)]
        points = np.vstack([axes, axes / 2, *pairs])
        return np.vstack([points, -points])

    def _importances(self, X: Floats) -> Floats:
        """How much the prediction moves when each feature comes from another event."""
        nominal, changes = self.predict(X), []
        for column in range(X.shape[1]):
            mixed = X.copy()
            mixed[:, column] = np.roll(X[:, column], 1)
            change = (self.predict(mixed) - nominal) * self._monomials(self.scales_)[1:]
            changes.append(np.abs(change).sum())
        return np.array(changes) / (sum(changes) or 1)

    def _check_parameters(self) -> None:
        counts = [("hidden_layers", width) for width in np.ravel(self.hidden_layers)]
        counts += [("batch_size", self.batch_size), ("n_folds", self.n_folds)]
        for name, value in counts + [("n_epochs", self.n_epochs)] * (self.n_epochs is not None):
            if not isinstance(value, Integral) or value < 1:
                raise InputError(f"{name} takes positive integers; got {value!r}")
        if not 0 < self.learning_rate <= 1:
            raise InputError(f"learning_rate must be in (0, 1]; got {self.learning_rate!r}")
        if self.loss not in _LOSSES:
            raise InputError(f"loss must be one of {', '.join(_LOSSES)}; got {self.loss!r}")
        if self.base_points is not None and not len(self.base_points):
            raise InputError("base_points is empty; give at least one point, or None")


_STORED = ("scales", "tables", "feature_definitions", "loss_curves", "feature_importances")


def _typical_values(weights: PolynomialWeights) -> Floats:
    """For each coefficient, the value at which its own terms sum to half the SM weights."""
    sizes = np.abs(weights.monomials).sum(axis=0) / np.abs(weights.sm).sum()
    size_of = dict(zip(weights.terms, sizes, strict=True))
    inverses = [
        np.abs(np.roots([-0.5, *(size_of.get((name,) * d, 0) for d in range(1, 9))])).max()
        for name in weights.coefficients
    ]
    return np.array([1 / inverse if inverse else 1.0 for inverse in inverses])
