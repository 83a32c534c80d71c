"""The Boosted Information Tree of Chatterjee, Schöfbeck and Schwarz (arXiv:2205.12976)."""

# So that `inspect.signature` works on annotations that only a type checker imports.
from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from treelevel import store
from treelevel.eft.provenance import TrainingRecord
from treelevel.eft.ratio_estimator import Floats, RatioEstimator
from treelevel.files import PathLike
from treelevel.model import Model, Program
from treelevel.trees.ensemble import concatenate

if TYPE_CHECKING:
    from treelevel.eft.parts import Header
    from treelevel.eft.training import Fold
    from treelevel.events.options import ReadOptions
    from treelevel.events.weights import PolynomialWeights


class BoostedInformationTree(RatioEstimator):
    """Learns dσ(x|θ)/dσ(x|SM) as a polynomial in θ from events with polynomial weights.

    Args:
        n_trees: grow exactly this many trees. By default, a tenth of the events decides for each
            term when to stop.
        max_depth: splits from root to leaf; 5 allows 32 leaves. By default 4 to 8, by the numbers
            of events and terms.
        learning_rate: the share of each tree that is added. By default it rises from 0.011 to 0.12.
        leaves: "constant", "linear" in the features, or "auto" for linear unless validation
            disfavours it.
        loss: "squared-error" or "cross-entropy", by which splits are chosen.
        min_size: the fewest events in a leaf.
        n_folds: above 1, fit this many models, each blind to one fold of the events, so that the
            same events can then set limits.
        n_jobs: threads. The model does not depend on their number.

    Attributes:
        terms_: the columns of `predict`, as tuples of coefficient names.
        feature_definitions_: how the features follow from an event, if they came from a file.
        training_: which events trained the model.
        fold_models_: the `Model` of each fold. `model_` is their mean.
        leaves_: "linear" or "constant", for each fold.
        n_trees_: (folds, terms) the trees that each term keeps.
        loss_curves_: "train", and "validation" if events were held out: (1 + trees, terms) the
            squared error less its value before the first tree, in units of the term's variance.
        feature_importances_: each feature's share of the gain.
    """

    kind = "boosted-information-tree"

    fold_models_: list[Model]
    leaves_: list[str]
    n_trees_: NDArray[np.int64]

    def __init__(
        self,
        n_trees: int | None = None,
        max_depth: int | None = None,
        learning_rate: float | None = None,
        leaves: str = "auto",
        loss: str = "squared-error",
        min_size: int = 30,
        n_folds: int = 1,
        random_state: int | None = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_trees = n_trees
        self.max_depth = max_depth
        self.learning_rate = learning_rate
        self.leaves = leaves
        self.loss = loss
        self.min_size = min_size
        self.n_folds = n_folds
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(
        self,
        X: ArrayLike,
        weights: PolynomialWeights,
        event_ids: ArrayLike | None = None,
        feature_definitions: Any = None,
        *,
        checkpoint: PathLike | None = None,
    ) -> Self:
        """Train on an (n, d) array or a data frame, in which NaN is a missing value.

        Events from `read_events` bring their own `event_ids` and `feature_definitions`. Without
        ids, an event is known by its features. `checkpoint` is a folder in which progress is kept:
        the same call goes on from there after an interruption.
        """
        from treelevel.eft.parts import Rows

        parts = Rows.checked(X, weights, event_ids, feature_definitions).parts()
        return self.fit_parts(parts, checkpoint=checkpoint)

    def fit_files(
        self,
        files: Any,
        options: ReadOptions | None = None,
        *,
        cluster: Any = None,
        checkpoint: PathLike | None = None,
    ) -> Self:
        """Train on the event files of one process, or on an analysis file, reading them in parts.

        With `cluster`, a Dask client or a scheduler's address, the events stay on the workers.
        """
        from treelevel.eft.parts import cached
        from treelevel.eft.training import check_parameters
        from treelevel.events.analysis import analysis_parts

        check_parameters(self.get_params())
        parts = analysis_parts(files, options, n_jobs=self.n_jobs, executor=cluster)
        return self.fit_parts(
            cached(parts) if cluster is None else parts, cluster=cluster, checkpoint=checkpoint
        )

    def fit_parts(
        self,
        parts: Sequence[Callable[[], Any]],
        *,
        cluster: Any = None,
        checkpoint: PathLike | None = None,
    ) -> Self:
        """Train on functions that each return a `Sample`, the same one at every call."""
        from treelevel.eft.training import train

        folder = None if checkpoint is None else Path(checkpoint)
        return self.adopt(*train(parts, self.get_params(), cluster, folder))

    def adopt(self, header: Header, record: TrainingRecord, folds: Sequence[Fold]) -> Self:
        """Take on the result of `training.train`."""
        vars(self).pop("model_", None)
        self.terms_, self.feature_definitions_ = header.terms, header.feature_definitions
        self.training_ = record
        self.fold_models_ = [fold.model for fold in folds]
        self.leaves_ = ["linear" if fold.linear else "constant" for fold in folds]
        self.n_trees_ = np.array([fold.sizes for fold in folds])
        self.feature_importances_ = np.mean([fold.importances for fold in folds], axis=0)
        rows = np.arange(max(len(fold.curves["train"]) for fold in folds))
        self.loss_curves_ = {
            name: np.mean([fold.curves[name].take(rows, 0, mode="clip") for fold in folds], axis=0)
            for name in folds[0].curves
        }
        return self

    @property
    def feature_names_(self) -> list[str]:
        return list(self.fold_models_[0].domain.names)

    @cached_property
    def model_(self) -> Model:
        first, *others = models = self.fold_models_
        if not others:
            return first
        starts = np.cumsum([0, *(model.forest.n_axes for model in models[:-1])]).tolist()
        n, k = first.inputs.n_inputs, len(self.terms_)
        # Folds that multiply their trees by powers of their own cannot share a sum.
        apart = any(len(model.outputs.steps) for model in models)

        def mean(*columns: Any) -> list[Any]:
            x, sums = columns[:n], [columns[at : at + k] for at in range(n, len(columns), k)]
            folds = [m.outputs.apply(*x, *own) for m, own in zip(models, sums, strict=False)]
            return [sum(values) / len(models) for values in zip(*folds, strict=True)]

        forest = concatenate([model.forest for model in models], starts, apart)
        inputs = Program.trace(
            lambda *x: [u for model in models for u in model.inputs.apply(*x)], n
        )
        outputs = Program.trace(mean, n + forest.n_outputs)
        return Model(first.domain, inputs, forest, outputs, first.output_names)

    def predict(self, X: ArrayLike) -> Floats:
        """(n, terms): the monomial coefficients of dσ(θ)/dσ(SM), in the order of `terms_`."""
        first, *others = self.fold_models_
        values = first.predict(X, self.n_jobs)
        for model in others:
            values += model.predict(X, self.n_jobs)
        return np.divide(values, len(self.fold_models_), out=values) if others else values

    def _predict_fold(self, fold: int, X: Floats) -> Floats:
        return self.fold_models_[fold].predict(X, self.n_jobs)

    def save(self, path: PathLike) -> None:
        """Write the model file, which `treelevel.load` opens."""
        content = {
            "terms": self.terms_,
            "parameters": {**self.get_params(), "n_jobs": None},
            "feature_definitions": self.feature_definitions_,
            "training": self.training_.to_content(),
            "models": [model.to_content() for model in self.fold_models_],
            "leaves": self.leaves_,
            "n_trees": self.n_trees_,
            "loss_curves": self.loss_curves_,
            "feature_importances": self.feature_importances_,
        }
        store.save(path, self.kind, content)

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> Self:
        self = cls(**content["parameters"])
        self.terms_ = [tuple(term) for term in content["terms"]]
        self.training_ = TrainingRecord.from_content(content["training"])
        self.fold_models_ = [Model.from_content(model) for model in content["models"]]
        for name in (
            "feature_definitions",
            "leaves",
            "n_trees",
            "loss_curves",
            "feature_importances",
        ):
            setattr(self, f"{name}_", content[name])
        return self
