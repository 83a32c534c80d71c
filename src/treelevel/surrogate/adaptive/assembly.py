"""From cells to a `Model`: its leaves, its axes and its estimate of its own error."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from treelevel.amplitudes.chart import Chart, Columns, Cusp
from treelevel.model import Model, Program, Spread
from treelevel.surrogate.adaptive.cell import Cell, cusp_axis
from treelevel.surrogate.adaptive.checking import Check, holes
from treelevel.surrogate.adaptive.evaluation_store import Floats
from treelevel.surrogate.adaptive.polynomials import Degrees, Size, fit_size
from treelevel.surrogate.adaptive.refinement import Refiner
from treelevel.surrogate.adaptive.target import Target
from treelevel.trees.forest import Forest, Leaf, Split, Tree

_MIN_CALIBRATION_POINTS = 30
# A cell's leave-one-out errors tell the size of its error as well as this many check points do.
_PRIOR_POINTS = 14


def axes(u: Columns, cusps: Sequence[Cusp]) -> list[Any]:
    """The axes of the forest: the chart's coordinates, and one more for each cusp."""
    return [*u, *(cusp_axis(u[axis], position) for axis, position in cusps)]


def build_model(
    target: Target, chart: Chart, cusps: Sequence[Cusp], values: Tree, spread: Tree
) -> Model:
    amplitude = target.amplitude
    inputs = Program.trace(lambda *x: axes(chart.forward(x), cusps), len(chart.low))
    forest, errors = (Forest.from_trees([tree], inputs.n_outputs) for tree in (values, spread))
    return Model(
        amplitude.domain,
        inputs,
        forest,
        target.program(),
        amplitude.output_names,
        Spread(errors, target.std_program()),
    )


def build_trees(refiner: Refiner, check: Check) -> list[tuple[Tree, Tree]]:
    """For each root, the tree of f and the tree of the logarithm of its error."""
    sample, cusps = refiner.sample, refiner.cusps
    spreads = {cell: _error_size(cell, sample.u[cell.fitted]) for cell in refiner.leaves}
    calibration = _calibration(refiner.target, check, spreads)

    def value_leaf(cell: Cell) -> Leaf:
        points = sample[cell.fitted]
        f = refiner.target.encode(points.X, points.pieces)
        margin = np.ptp(f, axis=0) / 2
        bounds = f.min(axis=0) - margin, f.max(axis=0) + margin
        return _leaf(cell, cusps, cell.fit.terms, cell.fit.coefficients, *bounds)

    def spread_leaf(cell: Cell) -> Leaf:
        size = spreads[cell]
        if len(holes(cell, sample)):
            return Leaf(np.zeros_like(size.floor))
        shift = calibration.get(cell, 0.0)
        coefficients = size.coefficients + shift * np.eye(len(size.terms), 1)
        return _leaf(
            cell, cusps, size.terms, coefficients, size.floor + shift, size.ceiling + shift
        )

    return [(_tree(root, value_leaf), _tree(root, spread_leaf)) for root in refiner.roots]


def _tree(cell: Cell, leaf: Callable[[Cell], Leaf]) -> Tree:
    if not cell.children:
        return leaf(cell)
    left, right = (_tree(child, leaf) for child in cell.children)
    return Split(*cell.cut, left, right)


def _leaf(
    cell: Cell, cusps: list[Cusp], terms: Degrees, coefficients: Floats, floor: Any, ceiling: Any
) -> Leaf:
    columns = list(range(terms.shape[1]))
    for cusp in cell.box.cusps:
        columns[cusp[0]] = terms.shape[1] + cusps.index(cusp)
    order = np.lexsort(terms.T[::-1])  # in which leaves are evaluated fastest
    low, high = cell.box.ends
    return Leaf(coefficients[order], columns, low, high, terms[order], floor, ceiling)


def _is_noisy(cell: Cell) -> bool:
    return bool(np.median(cell.fit.noise) > 0.5 * np.median(np.abs(cell.fit.residuals)))


def _error_size(cell: Cell, u: Floats) -> Size:
    """The size of the leave-one-out errors across a cell.

    With noisy values, a residual is mostly the noise of the value left out. The fit's own share of
    it is the square root of the leverage.
    """
    errors = np.abs(cell.fit.residuals)
    if _is_noisy(cell):
        errors = errors * np.sqrt(cell.fit.leverage)[:, None]
    return fit_size(cell.box.local(u), errors, 15)


def _calibration(target: Target, check: Check, spreads: dict[Cell, Size]) -> dict[Cell, float]:
    """The logarithm of the factor for each exact cell's errors that makes check points fit them.

    One factor serves all cells. Each then moves towards its own, as far as its points warrant.
    """
    rows = [i for i, cell in enumerate(check.cells) if not _is_noisy(cell) and not check.noisy[i]]
    if len(rows) < _MIN_CALIBRATION_POINTS:
        return {}
    points = check.points[np.array(rows)]
    f, g = np.empty((2, *points.pieces.shape))
    for i, row in enumerate(rows):
        cell = check.cells[row]
        t = cell.box.local(points.u[[i]])
        f[i], g[i] = cell.fit(t), spreads[cell].log(t)
    exact = np.column_stack(target.amplitude.combine(list(points.X.T), list(points.pieces.T)))
    std = target.std_program()(np.hstack([points.X, f, g]))
    pulls = np.abs(target.outputs(points.X, f) - exact) / std
    pulls = np.maximum(pulls, 0.01)

    relative = dict.fromkeys(spreads, 1.0)
    owners = np.array([id(check.cells[row]) for row in rows])
    for cell in spreads:
        own = pulls[owners == id(cell)].mean(axis=1) / pulls.mean()
        relative[cell] = (own.sum() + _PRIOR_POINTS) / (len(own) + _PRIOR_POINTS)
    pulls /= np.array([relative[check.cells[row]] for row in rows])[:, None]
    # The tails are a little heavier than a Gaussian's, so the two bands share the mismatch.
    common = np.sqrt(np.quantile(pulls, 0.6827) * np.quantile(pulls, 0.95) / 1.96)
    return {c: float(np.log(common * factor)) for c, factor in relative.items() if not _is_noisy(c)}
