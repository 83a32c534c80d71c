"""The points that train a surrogate, with what is known about each."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from numpy.typing import NDArray

from treelevel.amplitudes.chart import Chart
from treelevel.surrogate.adaptive.evaluation_store import Floats
from treelevel.surrogate.adaptive.evaluator import Evaluator


@dataclass
class Sample:
    """Arrays with one row for each point."""

    X: Floats
    u: Floats
    pieces: Floats  # NaN where the point failed
    accuracy: Floats  # as the amplitude states it
    scatter: Floats  # the error that a test for noise has found, else 0

    @classmethod
    def evaluate(cls, u: Floats, chart: Chart, evaluator: Evaluator) -> Self:
        domain = evaluator.amplitude.domain
        return cls.at(np.clip(chart.points(u), domain.low, domain.high), chart, evaluator)

    @classmethod
    def at(cls, X: Floats, chart: Chart, evaluator: Evaluator) -> Self:
        pieces, accuracy = evaluator(X)
        # The model will see the rounded X, and so must the fit.
        u = np.clip(chart.coordinates(X), chart.low, chart.high)
        return cls(X, u, pieces, accuracy, np.zeros(len(X)))

    @property
    def valid(self) -> NDArray[np.bool_]:
        return ~np.isnan(self.pieces[:, 0])

    @property
    def sound(self) -> NDArray[np.bool_]:
        """Which points have neither failed nor been found noisy."""
        return self.valid & (self.scatter == 0)

    def __len__(self) -> int:
        return len(self.X)

    def __getitem__(self, rows: NDArray[np.int64] | NDArray[np.bool_]) -> Self:
        return type(self)(*(getattr(self, item.name)[rows] for item in fields(self)))

    def __add__(self, other: Self) -> Self:
        names = [item.name for item in fields(self)]
        return type(self)(*(np.concatenate([getattr(self, n), getattr(other, n)]) for n in names))


# From coordinates u to the points there.
Evaluate = Callable[[Floats], Sample]
