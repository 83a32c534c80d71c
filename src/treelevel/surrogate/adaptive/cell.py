"""A box in the chart's coordinates that becomes one leaf, and the points that train it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from treelevel.amplitudes.chart import Cusp
from treelevel.surrogate.adaptive.box import Box
from treelevel.surrogate.adaptive.evaluation_store import Floats
from treelevel.surrogate.adaptive.poles import Expansion
from treelevel.surrogate.adaptive.polynomials import NO_FIT, Fit, Size, lowest_terms
from treelevel.surrogate.adaptive.sample import Sample
from treelevel.surrogate.adaptive.target import Target
from treelevel.surrogate.node import Node
from treelevel.surrogate.terms import Terms

Rows = NDArray[np.int64]


@dataclass(eq=False)
class Cell(Node):
    """A node of the growing tree, with its fit while it is a leaf."""

    box: Box
    rows: Rows  # of the sample
    size: int  # the number of terms to try
    reach: Floats  # the degree that each axis needs, up to a common factor
    level: float = 1e-3  # the misfit to expect
    depth: int = 0
    searches: int = 0  # for a cusp, here and in the ancestors
    searched: bool = False
    n_replaced: int = 0  # bad points that its design has made up for
    wanted: int = 0  # the number of points to have, if more than the terms need
    expansion: Expansion | None = None  # near a pole; `fit` is then of the ratio itself, not of f

    fit: Fit = NO_FIT
    fitted: Rows = field(default_factory=lambda: np.zeros(0, np.int64))  # the rows of `fit`
    suspects: Rows = field(default_factory=lambda: np.zeros(0, np.int64))  # places, worst first
    error: float = np.inf  # the largest leave-one-out error that noise does not explain
    worst: float = np.inf  # the largest of all
    slow: bool = False  # whether its terms fall off as they do for noise or a singularity
    stalled: bool = False  # whether more terms or a split have not helped, as for weak noise
    n_probes: int = 2  # points to test for noise before it is refined
    scatter: dict[int, float] = field(default_factory=dict)  # of rows tested at random
    noise: Size | None = None  # fitted to that scatter
    frozen: bool = False

    def terms(self, size: int) -> Terms:
        return (self.expansion.terms if self.expansion else lowest_terms)(self.reach, size)

    def predict(self, points: Sample, target: Target) -> Floats:
        """f."""
        t = self.box.local(points.u)
        if not self.expansion:
            return self.fit(t)
        ratios = self.fit(np.hstack([t, self.expansion.factors(points.X)]))
        return np.column_stack(target.link(list(ratios.T)))

    def misfit(self, points: Sample, target: Target) -> Floats:
        """The exact f less the fit's."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return target.encode(points.X, points.pieces) - self.predict(points, target)

    def sigma(self, points: Sample) -> Floats:
        """The relative error of values in this cell: as declared, or as measured."""
        sigma = np.maximum(points.accuracy, points.scatter)
        if self.noise is None:
            return sigma
        # The scatter is a difference of two values.
        return np.maximum(sigma, np.exp(self.noise.log(self.box.local(points.u)))[:, 0] / 2**0.5)

    def halves(self, axis: int, threshold: float, u: Floats) -> list[Self]:
        """The two cells that a cut would give. `u` holds the coordinates of the whole sample."""
        left = u[self.rows, axis] <= threshold
        return [
            type(self)(
                box,
                self.rows[side],
                self.size,
                self.reach,
                self.level,
                self.depth + 1,
                self.searches,
            )
            for box, side in zip(self.box.halves(axis, threshold), (left, ~left), strict=True)
        ]

    def give_way(self, successors: Sequence[Self], cut: tuple[int, float]) -> None:
        """Become the one successor, or the parent of two."""
        if len(successors) == 1:
            vars(self).update(vars(successors[0]))
        else:
            self.cut, self.children, self.fit = cut, successors, NO_FIT

    def separate(self, cusps: Sequence[Cusp], u: Floats) -> None:
        """Split until each cell has, along each axis, at most one cusp, on one of its faces."""
        low, high = self.box.low, self.box.high
        touching = [(axis, at) for axis, at in cusps if low[axis] <= at <= high[axis]]
        axes = [axis for axis, _ in touching]
        cuts = [(axis, at) for axis, at in touching if low[axis] < at < high[axis]]
        cuts += [(axis, self.box.middle(axis)) for axis in axes if axes.count(axis) > 1]
        if not cuts:
            self.box = replace(self.box, cusps=tuple(touching))
            return
        self.give_way(self.halves(*cuts[0], u), cuts[0])
        for child in self.children:
            child.separate(cusps, u)


def fitted(points: Sample, cells: Sequence[Cell], target: Target) -> Floats:
    """f at each point, from the fit of its own cell."""
    f = np.empty_like(points.pieces)
    rows: dict[Cell, list[int]] = {}
    for row, cell in enumerate(cells):
        rows.setdefault(cell, []).append(row)
    for cell, own in rows.items():
        f[own] = cell.predict(points[np.array(own)], target)
    return f
