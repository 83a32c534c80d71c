"""Grow a tree whose leaves hold polynomials, and prune it by leave-one-out likelihood."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from treelevel.progress import progress
from treelevel.surrogate.coordinates import Coordinates, axes_at
from treelevel.surrogate.guide import Guide
from treelevel.surrogate.leaves import FittedCell, leaf_box, max_terms, unit_box
from treelevel.surrogate.node import Node
from treelevel.surrogate.regression import Polynomial, Values, fit_polynomial
from treelevel.surrogate.splits import ranked_cuts
from treelevel.surrogate.targets import Target
from treelevel.surrogate.terms import Prior
from treelevel.surrogate.validation import Floats
from treelevel.threads import thread_map
from treelevel.trees.forest import Tree

Rows = NDArray[np.int64]
Guess = tuple[Prior, float]

# Rows × terms of the largest single fit, which bounds the memory.
_LARGEST_FIT = 20_000_000
# The log likelihood that a split must gain, so that chance alone rarely splits a cell.
_SPLIT_COST = 6.0
# A branch is given up after this many splits in a row that gained nothing.
_PATIENCE = 2
_SMALL = 200_000_000
_MAX_DEPTH = 60
_PROBES = 800


@dataclass(eq=False)
class Cell(Node):
    """A box of the axes, with its rows and its fit."""

    bounds: Floats
    rows: Rows
    guesses: Sequence[Guess | None]
    depth: int = 0
    # Splits in a row, down to this cell, that gained nothing.
    failures: int = 0
    # Summed over the outputs and averaged over the rows of the fit, which may be a sample.
    loss: float = np.inf
    sampled: bool = False
    settled: bool = False
    cuts: list[tuple[int, float]] = field(default_factory=list)

    def route(self, u: Floats, rows: Rows | None = None) -> Iterator[Rows]:
        """The rows of u in each leaf. One that lies on a cut belongs to both sides."""
        rows = np.arange(len(u)) if rows is None else rows
        if not self.children:
            yield rows
            return
        for child, side in zip(self.children, _sides(u, rows, *self.cut), strict=True):
            yield from child.route(u, side)


@dataclass
class Partition:
    """The rows to fit, as axes u and one `Values` for each target, and the steps of the fit.

    The rows must be in random order: the first ones of a cell serve as its sample.
    """

    u: Floats
    values: Sequence[Values]
    targets: Sequence[Target]
    tolerance: float
    n_jobs: int | None

    def __post_init__(self) -> None:
        n, n_axes = self.u.shape
        self.noisy = any(output.sigma is not None for output in self.values)
        self.terms = max_terms(n_axes)
        self.least_rows = 12 + 7 * n_axes
        # A small table is worth a closer look at each cut.
        self.trials = 3 if n * self.terms**2 < _SMALL else 1
        self.largest = _LARGEST_FIT // self.terms
        self.sample = min(max(8 * self.terms, n // 200, 600), self.largest)

    def grow(self, bounds: Floats, cusps: Sequence[tuple[int, float]]) -> Cell:
        """Split level by level until each cell meets the tolerance or stops gaining; then prune."""
        self.cusps = cusps
        root = Cell(bounds, np.arange(len(self.u)), [None] * len(self.values))
        self._assess(root)
        level = [root]
        with progress("Growing the tree", len(self.u), "rows") as bar:
            while level:
                thread_map(self._split, level, self.n_jobs)
                done = sum(len(cell.rows) for cell in level if not cell.children)
                bar.update(min(done, len(self.u) - bar.n))
                level = [child for cell in level for child in cell.children]
        self._prune(root)
        return root

    def _fit(self, cell: Cell, count: int) -> FittedCell:
        """Fit the first `count` rows of the cell, and keep the result as its next guess."""
        u = self.u.take(cell.rows, axis=0)
        box, rows = leaf_box(u, cell.bounds, self.noisy), cell.rows[:count]
        t, values = unit_box(u[:count], box), [output.take(rows) for output in self.values]
        fits = [
            fit_polynomial(t, output, self.terms, guess)
            for output, guess in zip(values, cell.guesses, strict=True)
        ]
        cell.guesses = [(fit.prior, 0.3 * fit.tau) for fit in fits]
        cell.loss, cell.sampled = sum(fit.loss for fit in fits), count < len(cell.rows)
        cell.settled = all(map(self._meets_tolerance, fits, self.targets, values, strict=True))
        return FittedCell(box, rows, t, values, fits)

    def _meets_tolerance(self, fit: Polynomial, target: Target, values: Values) -> bool:
        unit = values.unit()
        allowed = self.tolerance * np.mean(np.abs(target.sensitivity(values.z)) / unit)
        rounding = 3e-15 * np.abs(values.z).max()
        return bool(np.sqrt(np.mean((fit.errors / unit) ** 2)) <= allowed + rounding)

    def _assess(self, cell: Cell) -> None:
        """Fit the cell and, unless that meets the tolerance, list the cuts to try."""
        fitted = self._fit(cell, self.sample)
        if cell.settled and cell.sampled:
            fitted = self._fit(cell, self.largest)
        if not cell.settled and cell.depth < _MAX_DEPTH and len(cell.rows) >= 2 * self.least_rows:
            cuts = ranked_cuts(fitted.t, fitted.fits, self.least_rows)
            cell.cuts = [
                (axis, float(np.interp(at, [-1, 1], fitted.box[:, axis]))) for axis, at in cuts
            ]

    def _split(self, cell: Cell) -> None:
        for axis, position in self.cusps:
            left = np.count_nonzero(self.u[cell.rows, axis] <= position)
            if min(left, len(cell.rows) - left) >= self.least_rows // 2:
                cell.cut, cell.children = (axis, position), self._halves(cell, axis, position)
                return
        if not cell.cuts or cell.failures >= _PATIENCE:
            return
        trials = []
        for axis, position in cell.cuts[: self.trials]:
            along = self.u[cell.rows, axis]
            below = along[along <= position].max()
            # A grid is cut at a line of nodes, which both sides then fit.
            on_grid = np.count_nonzero(along == below) >= 3
            cut = axis, float(below) if on_grid else position
            children = self._halves(cell, *cut)
            trials.append((_mean_loss(children), cut, children))
        loss, cell.cut, cell.children = min(trials, key=lambda trial: trial[0])
        if not cell.sampled and (cell.loss - loss) * len(cell.rows) < _SPLIT_COST:
            for child in cell.children:
                child.failures = cell.failures + 1

    def _halves(self, cell: Cell, axis: int, position: float) -> list[Cell]:
        children = []
        for side, rows in enumerate(_sides(self.u, cell.rows, axis, position)):
            bounds = cell.bounds.copy()
            bounds[1 - side, axis] = position
            guesses = [(prior.halved(axis), 0.1 * tau) for prior, tau in filter(None, cell.guesses)]
            children.append(Cell(bounds, rows, guesses, cell.depth + 1))
            self._assess(children[-1])
        return children

    def _prune(self, cell: Cell) -> float:
        """Drop the splits that do not pay. Returns the mean loss of what is left."""
        if not cell.children:
            return cell.loss
        n = len(cell.rows)
        losses = [self._prune(child) for child in cell.children]
        loss = np.average(losses, weights=[len(child.rows) for child in cell.children])
        loss += _SPLIT_COST / n
        if cell.sampled and n <= self.largest and cell.loss < loss + 0.3 * len(self.values):
            self._fit(cell, n)
        if not cell.sampled and cell.loss <= loss and cell.cut not in self.cusps:
            cell.children = ()
            return cell.loss
        return float(loss)

    def trees(self, root: Cell, guide: Guide, coordinates: Coordinates) -> list[Tree]:
        """Fit the leaves of `root` to these rows, which need not be the ones that grew it.

        Returns the two trees that add up to the targets (see `FittedCell.value_leaves`), and that
        of the logarithm of their error.
        """

        def finish(task: tuple[Cell, Rows]) -> tuple[Tree, ...]:
            cell = task[0]
            cell.rows = task[1]
            fitted, probes = self._fit(cell, self.largest), guide.probes(cell.rows, _PROBES)
            u = axes_at(coordinates, probes)
            own = np.all((u >= cell.bounds[0]) & (u <= cell.bounds[1]), axis=1)
            values = fitted.value_leaves(guide, probes[own], u[own], self.values)
            return *values, fitted.error_tree(cell.bounds)

        cells = list(root.leaves())
        finished = thread_map(finish, zip(cells, root.route(self.u), strict=True), self.n_jobs)
        parts = [dict(zip(cells, leaves, strict=True)) for leaves in zip(*finished, strict=True)]
        return [root.tree(part.__getitem__) for part in parts]


def _sides(u: Floats, rows: Rows, axis: int, position: float) -> tuple[Rows, Rows]:
    along = u[rows, axis]
    return rows[along <= position], rows[along >= position]


def _mean_loss(cells: Sequence[Cell]) -> float:
    return float(np.average([c.loss for c in cells], weights=[len(c.rows) for c in cells]))
