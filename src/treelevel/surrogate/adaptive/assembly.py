"""From cells to a `Model`: its leaves, its axes and its estimate of its own error."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from treelevel.amplitudes.chart import Columns, Cusp
from treelevel.model import Model, Program, Spread
from treelevel.surrogate.adaptive.box import cusp_axis
from treelevel.surrogate.adaptive.cell import Cell, fitted
from treelevel.surrogate.adaptive.checking import Check, holes
from treelevel.surrogate.adaptive.evaluation_store import Floats
from treelevel.surrogate.adaptive.poles import Poles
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
# A leaf clamps its axes. No factor of a pole reaches this, and a power of two scales it exactly.
_FACTOR_RANGE = 2.0**200


def axes(x: Columns, u: Columns, poles: Poles, cusps: Sequence[Cusp]) -> list[Any]:
    """The axes of the forest: the chart's coordinates, the poles' factors, and the cusps'."""
    return [*u, *poles.factors(x), *(cusp_axis(u[axis], position) for axis, position in cusps)]


def output_programs(target: Target, poles: Poles) -> tuple[Program, Program]:
    """From (x, leaf values) to the outputs, and from (x, leaf values, g) to their errors.

    With poles, a last leaf value tells whether the others are the ratios or their f.
    """
    d, k = len(target.amplitude.domain.names), len(target.signs)
    end = d + k + bool(poles.resonances)

    def f(v: Columns) -> Columns:
        if not poles.resonances:
            return v[d:end]
        *values, are_ratios = v[d:end]
        linked = target.link([np.where(are_ratios, value, 1.0) for value in values])
        return [np.where(are_ratios, *pair) for pair in zip(linked, values, strict=True)]

    return (
        Program.trace(lambda *v: target.decode(v[:d], f(v)), end),
        Program.trace(lambda *v: target.std(v[:d], f(v), v[end:]), end + k),
    )


def build_model(refiner: Refiner, values: Tree, spread: Tree) -> Model:
    chart, poles, amplitude = refiner.chart, refiner.poles, refiner.target.amplitude
    inputs = Program.trace(
        lambda *x: axes(x, chart.forward(x), poles, refiner.cusps), len(chart.low)
    )
    forest, errors = (Forest.from_trees([tree], inputs.n_outputs) for tree in (values, spread))
    outputs, std = output_programs(refiner.target, poles)
    return Model(
        amplitude.domain, inputs, forest, outputs, amplitude.output_names, Spread(errors, std)
    )


def build_trees(refiner: Refiner, check: Check) -> list[tuple[Tree, Tree]]:
    """For each root, the tree of f and the tree of the logarithm of its error."""
    sample = refiner.sample
    spreads = {cell: _error_size(cell, sample.u[cell.fitted]) for cell in refiner.leaves}
    calibration = _calibration(refiner.target, check, spreads)

    def spread_leaf(cell: Cell) -> Leaf:
        size = spreads[cell]
        if len(holes(cell, sample)):
            return Leaf(np.zeros_like(size.floor))
        shift = calibration.get(cell, 0.0)
        coefficients = size.coefficients + shift * np.eye(len(size.terms), 1)
        return _leaf(
            refiner, cell, size.terms, coefficients, size.floor + shift, size.ceiling + shift
        )

    value_leaf = partial(_value_leaf, refiner)
    return [(_tree(root, value_leaf), _tree(root, spread_leaf)) for root in refiner.roots]


def _tree(cell: Cell, leaf: Callable[[Cell], Leaf]) -> Tree:
    if not cell.children:
        return leaf(cell)
    left, right = (_tree(child, leaf) for child in cell.children)
    return Split(*cell.cut, left, right)


def _value_leaf(refiner: Refiner, cell: Cell) -> Leaf:
    """It is clipped to the range of the cell's values, with a margin."""
    points, target = refiner.sample[cell.fitted], refiner.target
    f = target.encode(points.X, points.pieces)
    margin = np.ptp(f, axis=0) / 2
    bounds = np.array([f.min(axis=0) - margin, f.max(axis=0) + margin])
    coefficients = cell.fit.coefficients
    if cell.expansion:
        signs = np.array(target.signs)
        bounds = np.where(signs, signs * np.exp(bounds * (signs != 0)), [[-np.inf], [np.inf]])
        bounds, coefficients = np.sort(bounds, axis=0), coefficients * _FACTOR_RANGE
    if refiner.poles.resonances:
        # The flag comes from the bounds alone.
        coefficients = np.pad(coefficients, ((0, 0), (0, 1)))
        bounds = np.pad(bounds, ((0, 0), (0, 1)), constant_values=bool(cell.expansion))
    return _leaf(refiner, cell, cell.fit.terms, coefficients, *bounds)


def _leaf(
    refiner: Refiner, cell: Cell, terms: Terms, coefficients: Floats, floor: Any, ceiling: Any
) -> Leaf:
    d, ends = len(cell.reach), cell.box.ends
    columns = list(range(d))
    for cusp in cell.box.cusps:
        columns[cusp[0]] = d + refiner.poles.n_factors + refiner.cusps.index(cusp)
    if cell.expansion and terms.shape[1] > d:
        factors = [d + column for column in cell.expansion.columns]
        columns, terms = factors + columns, np.roll(terms, len(factors), axis=1)
        ends = np.hstack([np.outer([-1, 1], np.full(len(factors), _FACTOR_RANGE)), ends])
    order = np.lexsort(terms.T[::-1])  # in which leaves are evaluated fastest
    return Leaf(coefficients[order], columns, ends[0], ends[1], terms[order], floor, ceiling)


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
    f, g = fitted(points, check.cells, target), np.empty_like(points.pieces)
    for row, cell in enumerate(check.cells):
        g[row] = spreads[cell].log(cell.box.local(points.u[[row]]))
    errors = target.outputs(points.X, f) - target.amplitude.outputs(points.X, points.pieces)
    std = np.column_stack(target.std(list(points.X.T), list(f.T), list(g.T)))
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
