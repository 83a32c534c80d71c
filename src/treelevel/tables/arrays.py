"""Checks on the arrays and data frames that users pass in."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treelevel.errors import InputError


def find_columns(available: Sequence[str], wanted: Sequence[str]) -> list[int]:
    """The position of each wanted name. Letter case counts only where it tells names apart."""
    positions = []
    for name in wanted:
        matches = [i for i, column in enumerate(available) if column == name] or [
            i
            for i, column in enumerate(available)
            if column.casefold() == name.casefold() and column not in wanted
        ]
        if len(matches) != 1:
            problem = "more than one column is named" if matches else "there is no column"
            shown = ", ".join(available[:40]) + (", ..." if len(available) > 40 else "")
            raise InputError(f"{problem} {name!r}; the columns are {shown}")
        positions.append(matches[0])
    return positions


def as_matrix(
    X: Any, names: Sequence[str] | None = None
) -> tuple[NDArray[np.float64], Sequence[str]]:
    """X as a C-contiguous float64 (n, d) array, copied only if need be, and its column names.

    Given `names`, named columns (data frame, dict, record array) are picked by name, and a plain
    array must have that many columns. Plain columns are called x0, x1, ...
    """
    if type(X) is not np.ndarray or X.dtype.kind != "f":
        X, names = _unlabel(X, names)
    if X.ndim == 1 and (names is None or len(names) in (1, len(X))):
        X = X[:, None] if names is None or len(names) == 1 else X[None, :]
    if names is None and X.ndim == 2:
        names = [f"x{i}" for i in range(X.shape[1])]
    if names is None or X.ndim != 2 or X.shape[1] != len(names):
        columns = "d)" if names is None else f"{len(names)}), with the columns {', '.join(names)}"
        raise InputError(f"expected inputs of shape (n, {columns}; got shape {X.shape}")
    return np.ascontiguousarray(X, np.float64), names


def _unlabel(X: Any, names: Sequence[str] | None) -> tuple[NDArray[Any], Sequence[str] | None]:
    labels = list(X) if isinstance(X, dict) else getattr(X, "columns", None)
    if labels is None and isinstance(X, np.ndarray):
        labels = X.dtype.names
    if labels is None or not all(isinstance(label, str) for label in labels):
        return as_numbers(X, "the inputs"), names
    labels = list(labels)
    names = labels if names is None else names
    chosen = [labels[i] for i in find_columns(labels, names)]
    lengths = {label: np.size(X[label]) for label in chosen}
    if len(set(lengths.values())) != 1:
        raise InputError(f"expected columns of one length, got {lengths}")
    matrix = np.empty((lengths[chosen[0]], len(chosen)))
    for i, label in enumerate(chosen):
        matrix[:, i] = as_numbers(X[label], f"column {label!r}")
    return matrix, names


def as_numbers(values: Any, what: str) -> NDArray[np.float64]:
    """Values as float64, with NaN for masked ones."""
    try:
        if np.iscomplexobj(values):
            raise TypeError("they are complex")
        if isinstance(values, np.ma.MaskedArray):
            return np.ma.filled(values.astype(float), np.nan)
        return np.asarray(values, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be real numbers: {error}") from error


def require_finite(values: NDArray[Any], what: str, names: Sequence[str] | None = None) -> None:
    """Raise an error that names the first NaN or infinity in an (n,) or (n, k) array."""
    finite = np.isfinite(values)
    if finite.all():
        return
    place = np.unravel_index(np.argmin(finite), finite.shape)
    if values.ndim == 2:
        what += f" {names[int(place[1])]!r}" if names else f" in column {place[1]}"
    count = finite.size - np.count_nonzero(finite)
    others = f" ({count} values are not)" if count > 1 else ""
    raise InputError(f"{what} is {values[place]}, and must be finite{others}", row=int(place[0]))
