"""Coordinates in which a domain is a box and an amplitude is as smooth as can be arranged."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from treelevel.model import Program

# One entry per variable: NumPy arrays, or the symbols of a Program that is being traced.
Columns = Sequence[Any]
Cusp = tuple[int, float]


@dataclass(frozen=True)
class Chart:
    """A map from a domain's columns x to coordinates u that fill the box [low, high].

    `forward` can be traced; `inverse` is for arrays only. Where `forward` folds a symmetry,
    `inverse` returns one of the equivalent points. Each of `cusps`, (axis, u₀), marks a threshold:
    on either side of it the amplitude is smooth in √|u − u₀|, not in u.
    """

    forward: Callable[[Columns], Columns]
    inverse: Callable[[Columns], Columns]
    low: tuple[float, ...]
    high: tuple[float, ...]
    cusps: tuple[Cusp, ...] = ()

    @classmethod
    def of_box(cls, low: Sequence[float], high: Sequence[float], logs: Sequence[bool] = ()) -> Self:
        """The inputs or their logarithms; by default, where they span over a factor of ten."""
        logs = logs or [a > 0 and b > 10 * a for a, b in zip(low, high, strict=True)]

        def forward(x: Columns) -> Columns:
            return [np.log(v) if log else v for v, log in zip(x, logs, strict=True)]

        def inverse(u: Columns) -> Columns:
            return [np.exp(v) if log else v for v, log in zip(u, logs, strict=True)]

        return cls(forward, inverse, tuple(forward(low)), tuple(forward(high)))

    def program(self) -> Program:
        return Program.trace(lambda *x: self.forward(x), len(self.low))

    def coordinates(self, X: NDArray[np.float64]) -> NDArray[np.float64]:
        """`forward` for the rows of a matrix."""
        return np.column_stack(self.forward(list(X.T)))

    def points(self, u: NDArray[np.float64]) -> NDArray[np.float64]:
        """`inverse` for the rows of a matrix."""
        return np.column_stack(self.inverse(list(u.T)))
