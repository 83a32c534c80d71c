"""What the leaves learn: functions f of the amplitude's pieces whose error is a relative one."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from treelevel.amplitudes.base import Amplitude
from treelevel.amplitudes.chart import Columns
from treelevel.amplitudes.couplings import coupling_terms
from treelevel.errors import InputError
from treelevel.surrogate.adaptive.evaluation_store import Floats
from treelevel.surrogate.adaptive.poles import Reference

# asinh is linear up to this many floors, which keeps its own curvature out of most fits.
_KNEE = 30.0
_STEP = 1e-6


@dataclass(frozen=True)
class Target:
    """f for each piece q, after dividing by the reference.

    Where `signs` is ±1, the piece keeps that sign and f = log|q|. Where it is 0 and there is a
    floor, f = asinh(q/30 floor), and errors count relative to √(q² + floor²). With neither, the
    piece is part of a whole, like an interference or a virtual correction, and f is its ratio to
    the geometric mean of the pieces of one sign.
    """

    amplitude: Amplitude
    reference: Reference | None
    signs: tuple[int, ...]
    floors: tuple[float, ...]

    @classmethod
    def choose(
        cls, amplitude: Amplitude, reference: Reference | None, X: Floats, pieces: Floats
    ) -> Self:
        """From a first sample of points that did not fail."""
        zeros = (0,) * pieces.shape[1]
        q = pieces / cls(amplitude, reference, zeros, zeros).references(X)
        signs = np.all(q > 0, axis=0).astype(int) - np.all(q < 0, axis=0)
        quantities = amplitude.process.quantities if amplitude.process else ()
        if coupling_terms(amplitude.piece_names) or ("born", "virtual") in (
            quantities,
            amplitude.piece_names,
        ):
            signs[1:] = 0
        elif not amplitude.has_pieces:
            return cls(amplitude, reference, tuple(signs.tolist()), _typical(q, signs == 0))
        floors = _typical(q, (signs == 0) & (signs[0] == 0))
        return cls(amplitude, reference, tuple((signs * abs(signs[0])).tolist()), floors)

    def with_zeros(self, columns: Any, X: Floats, pieces: Floats) -> Self:
        """The target for when the pieces in the mask `columns` turn out to reach zero."""
        has_parts = any(not sign and not f for sign, f in zip(self.signs, self.floors, strict=True))
        if has_parts and columns[0]:
            columns = np.ones_like(columns)
        signs = np.where(columns, 0, self.signs)
        is_part = self.amplitude.has_pieces and signs[0] != 0
        floors = np.where(
            columns & (not is_part), _typical(pieces / self.references(X), columns), self.floors
        )
        return replace(self, signs=tuple(signs.tolist()), floors=tuple(floors.tolist()))

    def broken(self, X: Floats, pieces: Floats) -> Any:
        """Which pieces do not have the sign that they were taken to keep."""
        signed = pieces / self.references(X) * self.signs
        return np.any(signed <= 0, axis=0) & (np.array(self.signs) != 0)

    def references(self, X: Floats) -> Floats:
        """(n, 1)."""
        if self.reference is None:
            return np.ones((len(X), 1))
        values = np.broadcast_to(self.reference(*X.T), len(X))
        if len(bad := np.flatnonzero(~np.isfinite(values) | (values == 0))):
            raise InputError(
                f"the reference must be finite and not zero, but is {values[bad[0]]} at "
                f"{', '.join(self.amplitude.domain.names)} = {X[bad[0]].tolist()}"
            )
        return values[:, None]

    def encode(self, X: Floats, pieces: Floats) -> Floats:
        return np.column_stack(self.link(list((pieces / self.references(X)).T)))

    def link(self, q: Columns) -> Columns:
        """f from the ratios q, for arrays or symbols."""
        logs = {j: np.log(abs(q[j])) for j, sign in enumerate(self.signs) if sign}
        return [
            logs[j]
            if j in logs
            else np.arcsinh(q[j] / (_KNEE * floor))
            if floor
            else q[j] * np.exp(-_mean(list(logs.values())))
            for j, floor in enumerate(self.floors)
        ]

    def slopes(self, q: Floats) -> Floats:
        """How much each ratio changes with its f."""
        signed, floors = np.array(self.signs) != 0, np.array(self.floors)
        slopes = np.hypot(q, _KNEE * floors)
        if (parts := ~signed & (floors == 0)).any():
            slopes[:, parts] = np.exp(np.log(slopes[:, signed]).mean(axis=1, keepdims=True))
        return slopes

    def decode(self, x: Columns, f: Columns) -> Columns:
        """The outputs, for arrays or symbols."""
        logs = [value for value, sign in zip(f, self.signs, strict=True) if sign]
        pieces = []
        for value, sign, floor in zip(f, self.signs, self.floors, strict=True):
            if sign:
                pieces.append(np.exp(value) if sign > 0 else -np.exp(value))
            elif floor:
                pieces.append(_KNEE * floor * np.sinh(value))
            else:
                pieces.append(value * np.exp(_mean(logs)))
        if self.reference:
            pieces = [piece * self.reference(*x) for piece in pieces]
        return self.amplitude.combine(x, pieces)

    def outputs(self, X: Floats, f: Floats) -> Floats:
        return np.column_stack(self.decode(list(X.T), list(f.T)))

    def scales(self, X: Floats, y: Floats) -> Floats:
        """What the error of each output is relative to."""
        if self.amplitude.has_pieces:
            return np.abs(y)
        floors = np.array(self.floors)
        is_part = (np.array(self.signs) == 0) & (floors == 0)
        return np.where(is_part, np.abs(y[:, :1]), np.hypot(y, floors * self.references(X)))

    def errors(self, X: Floats, f: Floats, exact: Floats) -> Floats:
        """The largest relative error among the outputs at each point."""
        return np.max(np.abs(self.outputs(X, f) - exact) / self.scales(X, exact), axis=1)

    def sensitivities(self, X: Floats, f: Floats) -> Floats:
        """The relative error that a unit error in each f makes.

        It counts as at least 1, because a piece may matter only on a peak that no point hits.
        """
        y = self.outputs(X, f)
        errors = [self.errors(X, f + step, y) for step in _STEP * np.eye(f.shape[1])]
        return np.maximum(np.column_stack(errors) / _STEP, 1.0)

    def std(self, x: Columns, f: Columns, g: Columns) -> Columns:
        """The outputs' errors, where exp(g) is the error of each f; for arrays or symbols."""
        centre = self.decode(x, f)
        variances: list[Any] = [0.0] * len(centre)
        for i, log_error in enumerate(g):
            moved = self.decode(x, [*f[:i], f[i] + _STEP, *f[i + 1 :]])
            for j, (a, b) in enumerate(zip(moved, centre, strict=True)):
                variances[j] += ((a - b) * (np.exp(log_error) / _STEP)) ** 2
        return [np.sqrt(variance) for variance in variances]


def _mean(values: Columns) -> Any:
    return values[0] if len(values) == 1 else sum(values[1:], values[0]) / len(values)


def _typical(q: Floats, wanted: Any) -> tuple[float, ...]:
    """The median size of each wanted column, without its zeros. It is 0 for the others."""
    sizes = [np.abs(column[np.abs(column) > 0]) for column in q.T]
    medians = [np.median(size) if len(size) else 1.0 for size in sizes]
    return tuple(np.where(wanted, medians, 0.0).tolist())
