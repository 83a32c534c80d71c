"""What a learner fits in place of an output: the output itself, its logarithm, or a ratio."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from treelevel.surrogate.dataset import Dataset
from treelevel.surrogate.regression import Values
from treelevel.surrogate.validation import Floats

_NEIGHBOURHOOD_ROWS = 20_000


@dataclass(frozen=True)
class Target:
    """y = scale · g(z), times the output `reference` if there is one.

    g is the identity ("linear"), exp ("log") or sinh ("asinh"). With `one_sign`, no value of the
    table has the opposite sign to `scale`, and no prediction will. With `relative`, errors count in
    proportion to the size of z nearby, which does for z of both signs what a logarithm does.
    """

    column: int
    kind: str
    scale: float
    one_sign: bool = False
    reference: int | None = None
    relative: bool = False

    def _unit(self, outputs: Any) -> Any:
        return self.scale if self.reference is None else self.scale * outputs[self.reference]

    def values(self, data: Dataset) -> Values:
        """z and its error for each row."""
        ratio = data.y[:, self.column] / self._unit(data.y.T)
        z = {"linear": np.positive, "log": np.log, "asinh": np.arcsinh}[self.kind](ratio)
        sigma = None
        if data.sigma is not None and data.sigma[:, self.column].any():
            sigma = data.sigma[:, self.column] / self.slope(z, data.y.T)
        return Values(
            z, sigma, self.kind == "log", _local_size(data.X, z) if self.relative else None
        )

    def restore(self, z: Any, outputs: Any) -> Any:
        """y from z, for arrays or symbols. `outputs` must hold the reference, if any."""
        if self.kind == "log":
            return self._unit(outputs) * np.exp(z)
        z = np.maximum(z, 0.0) if self.one_sign else z
        return self._unit(outputs) * (np.sinh(z) if self.kind == "asinh" else z)

    def slope(self, z: Any, outputs: Any) -> Any:
        """|dy/dz|."""
        unit = abs(self._unit(outputs))
        if self.kind == "linear":
            return unit
        return unit * (np.exp(z) if self.kind == "log" else np.cosh(z))

    def sensitivity(self, z: Floats) -> Floats:
        """dz/d log|y|: the change of z for each unit of relative change."""
        if self.kind == "linear":
            return z
        return np.ones_like(z) if self.kind == "log" else np.tanh(z)

    def __str__(self) -> str:
        kind = "relative" if self.relative else self.kind
        return kind if self.reference is None else f"{kind}, as a ratio to output {self.reference}"


def _local_size(X: Floats, z: Floats) -> Floats:
    """|z| at each row, kept from its zeros by the mean |z| of the neighbours."""
    known = np.sort(X[:_NEIGHBOURHOOD_ROWS], axis=0)
    ranks = np.column_stack([np.searchsorted(a, b) for a, b in zip(known.T, X.T, strict=True)])
    _, rows = KDTree(ranks[: len(known)]).query(ranks, min(6, len(known)), eps=X.shape[1] / 4)
    return np.abs(z) + 0.5 * np.abs(z)[rows].mean(axis=1)


def restore_all(targets: Sequence[Target], z: Sequence[Any]) -> list[Any]:
    """Every output from every z. A reference is never a ratio itself."""
    plain = {t.column: t.restore(z[t.column], None) for t in targets if t.reference is None}
    return [t.restore(z[t.column], plain) for t in targets]


def candidates(data: Dataset, column: int, reference: int | None = None) -> list[Target]:
    """The transforms that this output allows, the likeliest first."""
    with np.errstate(over="ignore"):
        unit = 1.0 if reference is None else data.y[:, reference]
        y = data.y[:, column] / unit
    if not np.isfinite(y).all():
        return []
    sign, largest = -1.0 if y.max() <= 0 and y.any() else 1.0, float(np.abs(y).max())
    typical = float(np.median(np.abs(y[y != 0]))) if largest else 1.0
    sigma = np.zeros(1) if data.sigma is None else data.sigma[:, column]
    exact = not sigma.any()
    one_sign = exact and bool(np.all(sign * y >= 0))
    linear = Target(column, "linear", sign * (largest or 1.0), one_sign, reference)
    # A logarithm says nothing of values that their errors make compatible with zero.
    if np.all(sign * y > 0) and np.mean(sigma < 0.3 * np.abs(data.y[:, column])) > 0.5:
        return [replace(linear, kind="log", scale=sign * typical), linear]
    if exact and largest > 10 * typical:
        asinh = replace(linear, kind="asinh", scale=sign * max(typical, 1e-100 * largest))
        return [linear, asinh, replace(linear, relative=True)]
    return [linear]
