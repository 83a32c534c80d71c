"""What a learner fits in place of an output: the output itself, its logarithm, or a ratio."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.spatial import KDTree

from treelevel.amplitudes.chart import Columns
from treelevel.surrogate.coordinates import Warps, axes_at, first_warps
from treelevel.surrogate.dataset import Dataset
from treelevel.surrogate.regression import Values
from treelevel.surrogate.validation import Floats

_NEIGHBOURHOOD_ROWS = 20_000
# An envelope is tried if the largest value exceeds the median size by the first factor, and no
# value exceeds the envelope by the second.
_STEEP, _LOOSEST = 1e4, 1e8


@dataclass(frozen=True, eq=False)
class Envelope:
    """exp(a quadratic in the warped inputs), fitted to |y| and kept near the range it has there.

    It takes the decades out of an output that has zeros, and so no logarithm.
    """

    warps: Warps
    centre: Floats
    width: Floats
    coefficients: Floats
    limits: tuple[float, float]

    @classmethod
    def of(cls, X: Floats, y: Floats) -> Self:
        warps = first_warps(X)
        u = axes_at(warps, X)
        centre, width = u.mean(axis=0), np.where(np.ptp(u, axis=0) > 0, np.ptp(u, axis=0), 1.0)
        design = np.column_stack(_quadratic(list(((u - centre) / width).T)))
        rows = np.flatnonzero(y)[:_NEIGHBOURHOOD_ROWS]
        logs = np.log(np.abs(y[rows]))
        coefficients = np.linalg.lstsq(design[rows], logs, rcond=1e-6)[0]
        fitted = design @ coefficients
        room = 1 + 0.05 * np.ptp(fitted)
        # Beyond ±700, exp leaves the range of a float.
        low, high = np.clip([fitted.min() - room, fitted.max() + room], -700, 700)
        return cls(warps, centre, width, coefficients, (low, high))

    def __call__(self, x: Columns) -> Any:
        t = [(u - c) / w for u, c, w in zip(self.warps(x), self.centre, self.width, strict=True)]
        exponent = sum(c * term for c, term in zip(self.coefficients, _quadratic(t), strict=True))
        return np.exp(np.minimum(np.maximum(exponent, self.limits[0]), self.limits[1]))


def _quadratic(t: list[Any]) -> list[Any]:
    return [0 * t[0] + 1, *t, *(a * b for a, b in itertools.combinations_with_replacement(t, 2))]


@dataclass(frozen=True)
class Target:
    """y = scale · g(z), times the output `reference` and the `envelope`, where there are any.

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
    envelope: Envelope | None = None

    def _unit(self, x: Any, outputs: Any) -> Any:
        unit = self.scale if self.envelope is None else self.scale * self.envelope(x)
        return unit if self.reference is None else unit * outputs[self.reference]

    def values(self, data: Dataset) -> Values:
        """z and its error for each row."""
        ratio = data.y[:, self.column] / self._unit(data.X.T, data.y.T)
        z = {"linear": np.positive, "log": np.log, "asinh": np.arcsinh}[self.kind](ratio)
        sigma = None
        if data.sigma is not None and data.sigma[:, self.column].any():
            sigma = data.sigma[:, self.column] / self.slope(z, data.X.T, data.y.T)
        return Values(
            z, sigma, self.kind == "log", _local_size(data.X, z) if self.relative else None
        )

    def restore(self, z: Any, x: Any, outputs: Any) -> Any:
        """y from z at the inputs x, for arrays or symbols. `outputs` holds any reference."""
        if self.kind == "log":
            return self._unit(x, outputs) * np.exp(z)
        z = np.maximum(z, 0.0) if self.one_sign else z
        return self._unit(x, outputs) * (np.sinh(z) if self.kind == "asinh" else z)

    def slope(self, z: Any, x: Any, outputs: Any) -> Any:
        """|dy/dz|."""
        unit = abs(self._unit(x, outputs))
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
        kind += " under an envelope" if self.envelope else ""
        return kind if self.reference is None else f"{kind}, as a ratio to output {self.reference}"


def _local_size(X: Floats, z: Floats) -> Floats:
    """|z| at each row, kept from its zeros by the mean |z| of the neighbours."""
    known = np.sort(X[:_NEIGHBOURHOOD_ROWS], axis=0)
    ranks = np.column_stack([np.searchsorted(a, b) for a, b in zip(known.T, X.T, strict=True)])
    _, rows = KDTree(ranks[: len(known)]).query(ranks, min(6, len(known)), eps=X.shape[1] / 4)
    return np.abs(z) + 0.5 * np.abs(z)[rows].mean(axis=1)


def restore_all(targets: Sequence[Target], z: Sequence[Any], x: Columns) -> list[Any]:
    """Every output from every z. A reference is never a ratio itself."""
    plain = {t.column: t.restore(z[t.column], x, None) for t in targets if t.reference is None}
    return [t.restore(z[t.column], x, plain) for t in targets]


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
        options = [linear, asinh, replace(linear, relative=True)]
        # The envelope sees every row, so it must have far fewer terms than there are rows.
        if largest > _STEEP * typical and np.count_nonzero(y) > 5 * (data.X.shape[1] + 1) ** 2:
            envelope = Envelope.of(data.X, y)
            if np.all(np.abs(y) / _LOOSEST <= envelope(list(data.X.T))):
                options.append(replace(linear, scale=sign, envelope=envelope))
        return options
    return [linear]
