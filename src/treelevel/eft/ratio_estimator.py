"""What every learner of the likelihood ratio offers, and all that limits ask of one."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from treelevel import polynomial
from treelevel.eft.provenance import TrainingRecord
from treelevel.errors import InputError
from treelevel.estimator import Estimator
from treelevel.polynomial import Point, Term
from treelevel.tables import as_matrix

Floats = NDArray[np.float64]


class RatioEstimator(Estimator, ABC):
    """Learns dσ(x|θ)/dσ(x|SM) as a polynomial in θ, with one model for each fold."""

    terms_: list[Term]
    feature_definitions_: Any
    training_: TrainingRecord
    loss_curves_: dict[str, Floats]
    feature_importances_: Floats

    @property
    @abstractmethod
    def feature_names_(self) -> list[str]:
        """The columns of X."""

    @abstractmethod
    def predict(self, X: ArrayLike) -> Floats:
        """(n, terms): the monomial coefficients of dσ(θ)/dσ(SM), in the order of `terms_`."""

    @abstractmethod
    def _predict_fold(self, fold: int, X: Floats) -> Floats:
        """The prediction of one fold's model."""

    @property
    def coefficients_(self) -> list[str]:
        """The sorted names of the Wilson coefficients."""
        return polynomial.coefficients_of(self.terms_)

    def predict_out_of_fold(self, X: ArrayLike, event_ids: ArrayLike | None = None) -> Floats:
        """As `predict`, but each event goes to the one fold that cannot have been trained on it."""
        if self.training_.n_folds == 1:
            raise InputError(
                "the model was trained without folds, so the events that trained it cannot also "
                "test it; train with n_folds=2, or use other events"
            )
        X, _ = as_matrix(X, self.feature_names_)
        folds = self.training_.folds(X, event_ids)
        out = np.empty((len(X), len(self.terms_)))
        for fold in range(self.training_.n_folds):
            out[folds == fold] = self._predict_fold(fold, X[folds == fold])
        return out

    def ratio(self, X: ArrayLike, point: Point) -> Floats:
        """dσ(θ)/dσ(SM) at one point, as learned: it can be negative. Omitted names are zero."""
        monomials = polynomial.monomials_at(self.terms_, point)
        return np.asarray(1 + self.predict(X) @ monomials)
