"""The call from the authors' slides, on the same engine."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from treelevel.eft.bit import BoostedInformationTree
from treelevel.eft.parts import Rows
from treelevel.eft.training import check_parameters, train
from treelevel.errors import InputError
from treelevel.events.weights import PolynomialWeights
from treelevel.files import PathLike
from treelevel.polynomial import Point, Term, derivative_factor, point_matrix
from treelevel.tables import as_matrix
from treelevel.trees.shards import Part

_LOSSES = {"MSE": "squared-error", "CrossEntropy": "cross-entropy"}


class MultiBoostedInformationTree:
    """The published algorithm, with its authors' conventions.

    Leaves are constant, nothing is held out or shrunk, and a split's gain is summed over
    `base_points`. Weights and predictions are derivatives with respect to the coefficients, and
    `max_depth` counts the leaves' level too: 5 allows 16 leaves. Cuts are those of an exact search
    for a feature with fewer than 256 distinct values, and 254 quantiles otherwise.

    Attributes:
        derivatives: the columns of the prediction: linear terms by name, then pairs.
        estimator: the `BoostedInformationTree` that `boost` fits, which predicts monomials.
    """

    derivatives: list[Term]
    estimator: BoostedInformationTree
    base_points: list[Point]
    _parts: list[Part]

    def __init__(
        self,
        training_features: ArrayLike,
        training_weights: Mapping[Any, ArrayLike],
        base_points: Sequence[Point],
        feature_names: Sequence[str] | None = None,
        n_trees: int = 100,
        max_depth: int = 4,
        min_size: int = 50,
        learning_rate: float = 0.2,
        loss: str = "MSE",
        n_jobs: int | None = None,
    ) -> None:
        if loss not in _LOSSES:
            raise InputError(f"loss must be one of {', '.join(_LOSSES)}; got {loss!r}")
        if not isinstance(max_depth, Integral) or max_depth < 1:
            raise InputError(f"max_depth must be a positive integer, got {max_depth!r}")
        if n_trees is None or learning_rate is None:
            raise InputError("n_trees and learning_rate must be numbers, got None")
        self.estimator = BoostedInformationTree(
            n_trees,
            max_depth - 1,
            learning_rate,
            "constant",
            _LOSSES[loss],
            min_size,
            n_jobs=n_jobs,
        )
        check_parameters(self.estimator.get_params())
        weights = PolynomialWeights.from_derivatives(training_weights)
        self.base_points = list(base_points)
        if not point_matrix(self.base_points, weights.coefficients).any():
            raise InputError("base_points must hold at least one point away from the SM")
        names = None if feature_names is None else [str(name) for name in feature_names]
        features, self.feature_names = as_matrix(training_features, names)
        columns = dict(zip(self.feature_names, features.T, strict=True))
        if len(columns) < len(self.feature_names):
            raise InputError(f"feature_names must be distinct, got {self.feature_names}")
        self.derivatives = weights.terms
        self._parts = Rows.checked(columns, weights, None, None).parts()

    def boost(self) -> None:
        """Grow the trees."""
        parameters = self.estimator.get_params()
        self.estimator.adopt(*train(self._parts, parameters, base_points=self.base_points))

    def _fitted(self) -> BoostedInformationTree:
        if not hasattr(self.estimator, "terms_"):
            raise InputError("there are no trees yet: call boost() first")
        return self.estimator

    def vectorized_predict(self, X: ArrayLike) -> NDArray[np.float64]:
        """(n, derivatives): the derivatives of dσ(θ)/dσ(SM) at θ = 0."""
        factors = np.array([derivative_factor(term) for term in self.derivatives], float)
        return self._fitted().predict(X) * factors

    def save(self, path: PathLike) -> None:
        """Write a model file. `treelevel.load` opens it as a `BoostedInformationTree`."""
        self._fitted().save(path)
