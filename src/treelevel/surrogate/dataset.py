"""Points with known values, checked once so that no learner has to."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from treelevel.errors import InputError
from treelevel.model import Model
from treelevel.surrogate.validation import Comparison, Floats
from treelevel.tables import as_matrix, require_finite


@dataclass(frozen=True, eq=False)
class Dataset:
    """Finite inputs X (n, d), values y (n, k) and, for noisy values, their errors sigma (n, k)."""

    X: Floats
    y: Floats
    sigma: Floats | None
    input_names: Sequence[str]
    output_names: Sequence[str]

    @classmethod
    def checked(
        cls,
        X: Any,
        y: Any,
        sigma: Any = None,
        input_names: Sequence[str] | None = None,
        output_names: Sequence[str] | None = None,
    ) -> Self:
        """From what a user passes. Columns of data frames are picked by the names, if given."""
        X, input_names = as_matrix(X, input_names)
        y, output_names = _values(y, "y", output_names)
        if len(X) != len(y):
            raise InputError(f"X has {len(X)} rows, but y has {len(y)}")
        if not X.size or not y.size:
            raise InputError(f"the table is empty: X has the shape {X.shape}, and y {y.shape}")
        require_finite(X, "the input", input_names)
        require_finite(y, "the target", output_names)
        if sigma is not None:
            sigma = _errors(sigma, y, output_names)
        return cls(X, y, sigma, input_names, output_names)

    def __len__(self) -> int:
        return len(self.X)

    def __getitem__(self, rows: NDArray[Any]) -> Self:
        sigma = None if self.sigma is None else self.sigma[rows]
        return replace(self, X=self.X[rows], y=self.y[rows], sigma=sigma)

    def compare(self, model: Model, n_jobs: int | None = None) -> Comparison:
        """The model's predictions beside these values."""
        predicted = model.predict(self.X, n_jobs)
        std = model.predict_std(self.X) if model.spread else None
        return Comparison(self.output_names, predicted, self.y, self.sigma, std)


def _values(values: Any, what: str, names: Sequence[str] | None) -> tuple[Floats, Sequence[str]]:
    labelled = isinstance(values, dict) or hasattr(values, "columns")
    try:
        matrix, found = as_matrix(values, names if labelled else None)
    except InputError as error:
        raise InputError(f"{what}: {error.cause.replace('inputs', 'values')}") from error
    if names is not None and len(names) != matrix.shape[1]:
        raise InputError(f"{what} has {matrix.shape[1]} columns; expected {', '.join(names)}")
    if names is not None or labelled:
        return matrix, names or found
    if matrix.shape[1] > 1:
        return matrix, [f"y{j}" for j in range(matrix.shape[1])]
    name = getattr(values, "name", None)
    return matrix, [name if isinstance(name, str) else "y"]


def _errors(sigma: Any, y: Floats, names: Sequence[str]) -> Floats | None:
    sigma, _ = _values(np.full(y.shape, sigma) if np.isscalar(sigma) else sigma, "sigma", None)
    if sigma.shape != y.shape:
        raise InputError(f"sigma has the shape {sigma.shape}, but y has {y.shape}")
    require_finite(sigma, "the error of", names)
    if sigma.min() < 0:
        row, column = np.argwhere(sigma < 0)[0].tolist()
        cause = f"the error of {names[column]!r} is {sigma[row, column]:g}, and cannot be negative"
        raise InputError(cause, row=row)
    return sigma if sigma.any() else None
