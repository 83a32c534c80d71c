"""From cells to a `Model`: its leaves, its axes and its estimate of its own error."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from treelevel.amplitudes.chart import Columns, Cusp
from treelevel.model import Model, Program, Spread
from treelevel.surrogate.adaptive.box import cusp_axis
from treelevel.surrogate.adaptive.cell import Cell
from treelevel.surrogate.adaptive.checking import Check, holes
from treelevel.surrogate.adaptive.evaluation_store import Floats
from treelevel.surrogate.adaptive.poles import Poles
from treelevel.surrogate.adaptive.refinement import Refiner
from treelevel.surrogate.adaptive.spread import error_sizes
from treelevel.surrogate.adaptive.target import Target
from treelevel.surrogate.terms import Terms
from treelevel.trees.forest import Forest, Leaf, Tree

# A leaf clamps its axes. No factor of a pole reaches this, and a power of two scales it exactly.
_FACTOR_RANGE = 2.0**200


def axes(x: Columns, u: Columns, poles: Poles, cusps: Sequence[Cusp]) -> list[Any]:
    """The axes of the forest: the chart's coordinates, the poles', and the cusps'."""
    return [*u, *poles.axes(x), *(cusp_axis(u[axis], position) for axis, position in cusps)]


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
    sizes = error_sizes(refiner, check)

    def spread_leaf(cell: Cell) -> Leaf:
        size = sizes[cell]
        if len(holes(cell, refiner.sample)):
            return Leaf(np.zeros_like(size.floor))
        leaf = _leaf(refiner, cell, size.terms, size.coefficients, size.floor, size.ceiling)
        if cell.expansion:
            _add_axes(leaf, cell, cell.expansion.distance_axes, cell.expansion.flanks)
        return leaf

    value_leaf = partial(_value_leaf, refiner)
    return [(root.tree(value_leaf), root.tree(spread_leaf)) for root in refiner.roots]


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
    leaf = _leaf(refiner, cell, cell.fit.terms, coefficients, *bounds)
    if cell.expansion:
        places = cell.expansion.factor_axes
        _add_axes(leaf, cell, places, np.outer([-1, 1], np.full(len(places), _FACTOR_RANGE)))
    return leaf


def _leaf(
    refiner: Refiner, cell: Cell, terms: Terms, coefficients: Floats, floor: Any, ceiling: Any
) -> Leaf:
    d, ends = len(cell.reach), cell.box.ends
    columns = list(range(d))
    for cusp in cell.box.cusps:
        columns[cusp[0]] = d + refiner.poles.n_axes + refiner.cusps.index(cusp)
    # Leaves are evaluated fastest in this order, in which only the last degree changes often.
    order = np.lexsort(np.roll(terms, -d, axis=1).T[::-1])
    return Leaf(coefficients[order], columns, ends[0], ends[1], terms[order], floor, ceiling)


def _add_axes(leaf: Leaf, cell: Cell, places: list[int], ends: Floats) -> None:
    """Put those of `Poles.axes` that the last columns of the leaf's degrees stand for in front."""
    leaf.axes = np.concatenate([len(cell.reach) + np.array(places), leaf.axes])
    leaf.low, leaf.high = np.hstack([ends, cell.box.ends])
    leaf.degrees = np.roll(leaf.degrees, len(places), axis=1)
