"""`Surrogate`, the one class through which surrogates are trained, used and saved."""

# So that `inspect.signature` works on annotations that only a type checker imports.
from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from treelevel import store
from treelevel.amplitudes.couplings import at_couplings, process_at
from treelevel.amplitudes.process import Process
from treelevel.estimator import Estimator
from treelevel.files import PathLike
from treelevel.model import Domain, Model
from treelevel.polynomial import Point
from treelevel.surrogate.dataset import Dataset
from treelevel.surrogate.validation import Comparison

if TYPE_CHECKING:
    from treelevel.amplitudes.base import Amplitude


class Surrogate(Estimator):
    """A fast stand-in for a smooth function of a few variables.

    Parameters
    ----------
    method
        "trees" fits a tree with polynomial leaves, "gaussian" a Gaussian process (up to 3,000
        rows) and "network" a small neural network. "auto" fits the tree, tries the others where it
        leaves room for them, and keeps the one that does best on held-out rows.
        "paper" is XGBoost as Bishara and Montull set it up.
    process
        A built-in name such as "ggzz", a TOML file or a `Process`. It adds known kinematics:
        the physical region, good coordinates, thresholds and symmetry.
    domain
        `{name: (low, high)}` for some or all inputs. The others get the table's range, widened
        so that fresh points from the same distribution fall inside.
    tolerance
        The relative error at which a leaf is refined no further. A larger one gives a smaller
        and faster model.
    n_regions
        1 or 10, for the method "paper".
    random_state, n_jobs
        The result depends on the seed, and not on the number of threads.

    Attributes
    ----------
    model_, process_
        The `Model` that predicts, and its `Process` or None.
    validation_
        Errors on points that did not train the model, as `Comparison.figures` gives them.
    training_
        How the model was made: the method chosen, the number of points, and so on.
    evaluations_
        After `from_amplitude`, the columns of all exact values. They are not saved.

    >>> x = np.linspace(0, 3, 200)[:, None]
    >>> Surrogate().fit(x, np.sin(x[:, 0])).predict([[1.0]]).round(6)
    array([0.841471])
    """

    kind = "surrogate"

    model_: Model
    process_: Process | None
    validation_: dict[str, Any] | None
    training_: dict[str, Any]
    evaluations_: dict[str, NDArray[np.float64]]

    def __init__(
        self,
        *,
        method: str = "auto",
        process: Process | PathLike | None = None,
        domain: Domain | Mapping[str, Sequence[float]] | None = None,
        tolerance: float = 1e-8,
        n_regions: int = 1,
        random_state: int | None = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.method = method
        self.process = process
        self.domain = domain
        self.tolerance = tolerance
        self.n_regions = n_regions
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sigma: ArrayLike | None = None) -> Self:
        """Fit the values `y`, (n,) or (n, k), at the points `X`, an (n, d) array or a data frame.

        `sigma` holds the absolute errors of noisy values, in the shape of `y`.
        """
        from treelevel.surrogate.fitting import fit_table

        fitted = fit_table(Dataset.checked(X, y, sigma), **self.get_params())
        self.model_, self.process_, self.validation_, self.training_ = fitted
        self._flat = np.ndim(y) == 1
        return self

    @classmethod
    def from_amplitude(cls, amplitude: Amplitude | Any, **settings: Any) -> Surrogate:
        """Train on a live amplitude, for example to `max_calls=10_000` or to `tolerance=1e-6`.

        `treelevel.surrogate.adaptive.train_surrogate` lists the settings.
        """
        from treelevel.surrogate.adaptive import train_surrogate

        return train_surrogate(amplitude, **settings)

    @classmethod
    def from_model(
        cls,
        model: Model,
        process: Process | None = None,
        validation: dict[str, Any] | None = None,
        training: dict[str, Any] | None = None,
        **settings: Any,
    ) -> Self:
        """Wrap a finished model. `training` is any JSON, and `settings` go to the constructor."""
        self = cls(process=process, **settings)
        self.model_, self.process_ = model, process
        self.validation_, self.training_ = validation, training or {}
        self._flat = len(model.output_names) == 1
        return self

    @property
    def domain_(self) -> Domain:
        """Where the surrogate may be used. Its `contains(X)` tests points without raising."""
        return self.model_.domain

    def at(self, couplings: Point) -> Self:
        """The surrogate with one output, at this point of a polynomial in couplings."""
        model = at_couplings(self.model_, couplings)
        process = self.process_ and process_at(self.process_, couplings)
        return self.from_model(model, process, n_jobs=self.n_jobs)

    def predict(
        self, X: ArrayLike, return_std: bool = False, couplings: Point | None = None
    ) -> Any:
        """The values at `X`, shaped like `y` in `fit`. A point outside raises a `DomainError`.

        With `return_std`, also the surrogate's error as one standard deviation. It does not
        include the `sigma` of a new noisy value. With `couplings`, the outputs, which must be the
        terms of a polynomial, are summed at that point.
        """
        if couplings is not None:
            return self.at(couplings).predict(X, return_std)
        values = self.model_.predict(X, self.n_jobs)
        if not return_std:
            return values[:, 0] if self._flat else values
        std = self.model_.predict_std(X)
        return (values[:, 0], std[:, 0]) if self._flat else (values, std)

    def compare(self, X: ArrayLike, y: ArrayLike, sigma: ArrayLike | None = None) -> Comparison:
        """Set predictions beside the known values `y`, for error figures and pulls."""
        model = self.model_
        known = Dataset.checked(X, y, sigma, model.domain.names, model.output_names)
        return known.compare(model, self.n_jobs)

    def save(self, path: PathLike) -> None:
        """Write one model file, which `treelevel.load` opens."""
        # The process and the domain are stored as they were used, and n_jobs belongs to a machine.
        skipped = ("process", "domain", "n_jobs")
        content = {
            "model": self.model_.to_content(),
            "process": self.process_ and self.process_.to_content(),
            "validation": self.validation_,
            "training": self.training_,
            "settings": {k: v for k, v in self.get_params().items() if k not in skipped},
            "flat": self._flat,
        }
        store.save(path, self.kind, content)

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> Self:
        """The surrogate that `save` stored."""
        self = cls.from_model(
            Model.from_content(content["model"]),
            content["process"] and Process.from_content(content["process"]),
            content["validation"],
            content["training"],
            **content["settings"],
        )
        self._flat = bool(content["flat"])
        return self
