"""From cells to a `Model`: its leaves, its axes and its estimate of its own error."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from treelevel.amplitudes.chart import Chart, Columns, Cusp
from treelevel.model import Model, Program, Spread
from treelevel.surrogate.adaptive.cell import Cell, cusp_axis
from treelevel.surrogate.adaptive.checking import Check, holes
from treelevel.surrogate.adaptive.evaluation_store import Floats
from treelevel.surrogate.adaptive.polynomials import Size, fit_size
from treelevel.surrogate.adaptive.refinement import Refiner
from treelevel.surrogate.adaptive.target import Target
from treelevel.surrogate.terms import Terms
from treelevel.trees.forest import Forest, Leaf, Split, Tree

# Without a point, a fit is worse than with it: true errors are about this share of leave-one-out
# errors. That is as well known as if from the given number of check points.
_TYPICAL_FACTOR, _TYPICAL_POINTS = 0.6, 30
# Cells differ in that share by as much as this many check points can tell.
_CELL_POINTS = 14
# E|z| for a standard Gaussian z.
_MEAN_PULL = 0.798
_MAX_PULL = 4.0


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
    cell: Cell, cusps: list[Cusp], terms: Terms, coefficients: Floats, floor: Any, ceiling: Any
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
    points = check.points
    f, g = np.empty((2, *points.pieces.shape))
    for row, cell in enumerate(check.cells):
        t = cell.box.local(points.u[[row]])
        f[row], g[row] = cell.fit(t), spreads[cell].log(t)
    errors = target.outputs(points.X, f) - target.amplitude.outputs(points.X, points.pieces)
    std = target.std_program()(np.hstack([points.X, f, g]))
    pulls = (
        np.minimum(np.abs(errors) / np.maximum(std, np.finfo(float).tiny), _MAX_PULL).mean(axis=1)
        / _MEAN_PULL
    )

    found: dict[Cell, list[float]] = {cell: [] for cell in spreads if not _is_noisy(cell)}
    for cell, pull, noisy in zip(check.cells, pulls, check.noisy, strict=True):
        if cell in found and not noisy:
            found[cell].append(pull)
    common = _shrunk([p for own in found.values() for p in own], _TYPICAL_FACTOR, _TYPICAL_POINTS)
    return {cell: float(np.log(_shrunk(own, common, _CELL_POINTS))) for cell, own in found.items()}


def _shrunk(values: list[float], prior: float, weight: int) -> float:
    return (sum(values) + weight * prior) / (len(values) + weight)
