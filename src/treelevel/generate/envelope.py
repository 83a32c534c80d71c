"""A bound above a density f on the unit cube, from which trial points are drawn.

vegas places a grid on the cube. Each cell gets a height, and a slope along each axis: in five
dimensions, flat cells would waste four trials in five.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import product
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from treelevel.errors import InputError
from treelevel.extras import require

Floats = NDArray[np.float64]

# Steps per axis, by dimension: √ŝ, angle, rapidity, and the two masses.
_STEPS = {3: (48, 24, 24), 5: (40, 6, 8, 14, 14)}
# Phase space opens like a square root, so the first step in √ŝ is divided further.
_THRESHOLD_STEPS = 0.25 ** np.arange(4, 0, -1)
_VEGAS_STEPS = 128
_VEGAS_ROUNDS = 15
_VEGAS_POINTS = 4096
_SEARCH_POINTS_PER_CELL = 2
_HEADROOM = 1.03
# A steeper bound would be nearly zero on one face, where a misjudged point gets a large weight.
_STEEPEST = 0.7
_POINTS_PER_CALL = 16384
# No cell is lower than this share of the mean cell, so that every point can be drawn.
_FLOOR = 2e-3
# The faces of the cube are thresholds and singular angles; they are probed from just inside.
_INSET = 1e-9


class Trials(NamedTuple):
    """Points, (dimension, n), with the cell of each and the envelope's value there."""

    cube: Floats
    cells: NDArray[np.intp]
    bounds: Floats


@dataclass(frozen=True)
class Envelope:
    """height · Π (1 + slope · t) in each cell, where t runs from −1 to 1 along each axis.

    `edges` are the grid's nodes along each axis, and `slopes` is (dimension, cells).
    """

    edges: list[Floats]
    heights: Floats
    slopes: Floats

    @classmethod
    def fit(
        cls, function: Callable[[Floats], Floats], dimension: int, rng: np.random.Generator
    ) -> Self:
        """Bound `function`, which maps (dimension, n) points to n values, none negative."""
        edges = _vegas_edges(function, _STEPS[dimension], rng)
        edges[0] = np.insert(edges[0], 1, edges[0][1] * _THRESHOLD_STEPS)
        heights, slopes = _bounds(function, edges)
        if not heights.any():
            raise InputError("the cross section is zero everywhere inside the cuts")
        volumes = _volumes(edges)
        first = cls(
            edges, np.maximum(heights, _FLOOR * np.mean(heights * volumes) / volumes), slopes
        )
        cube, cells, bounds = first.draw(rng, _SEARCH_POINTS_PER_CELL * len(heights))
        excess = np.ones(len(heights))
        np.maximum.at(excess, cells, _in_parts(function, cube) / bounds)
        return replace(first, heights=_HEADROOM * excess * first.heights)

    @cached_property
    def _running(self) -> Floats:
        return np.cumsum(self.heights * _volumes(self.edges))

    @property
    def integral(self) -> float:
        return float(self._running[-1])

    def draw(self, rng: np.random.Generator, count: int) -> Trials:
        """Independent points whose density is the envelope."""
        cells = np.searchsorted(self._running[:-1], self.integral * rng.random(count), side="right")
        steps = np.unravel_index(cells, [len(nodes) - 1 for nodes in self.edges])
        cube, bounds = rng.random((len(self.edges), count)), self.heights[cells]
        for values, nodes, step, slopes in zip(cube, self.edges, steps, self.slopes, strict=True):
            # The inverse of the cumulative distribution gives 1 + slope · t first.
            slope = slopes[cells]
            factor = np.sqrt(np.square(1 - slope) + 4 * slope * values)
            values *= 2 * np.diff(nodes)[step] / (1 - slope + factor)
            values += nodes[step]
            bounds *= factor
        return Trials(cube, cells, bounds)


def _bounds(function: Callable[[Floats], Floats], edges: list[Floats]) -> tuple[Floats, Floats]:
    """Each cell's height and slopes, from its corners, its centre and the centres of its faces."""
    nodes = [np.clip(points, _INSET, 1 - _INSET) for points in edges]
    middles = [(points[1:] + points[:-1]) / 2 for points in edges]
    on_nodes, centres = _on_grid(function, nodes), _on_grid(function, middles)
    sides = {-1: slice(None, -1), 1: slice(1, None)}
    corners = {t: on_nodes[*map(sides.get, t)] for t in product(sides, repeat=len(edges))}
    total = np.maximum(sum(corners.values()), np.finfo(float).tiny)
    rises = [sum(t[axis] * f for t, f in corners.items()) for axis in range(len(edges))]
    slopes = np.clip(np.array(rises) / total, -_STEEPEST, _STEEPEST)
    heights = reduce(
        np.maximum,
        (f / np.prod(1 + (slopes.T * t).T, axis=0) for t, f in corners.items()),
    )
    # A smooth function exceeds its corners by no more than it bulges along each axis.
    largest = centres
    for axis, slope in enumerate(slopes):
        faces = _on_grid(function, [*middles[:axis], nodes[axis], *middles[axis + 1 :]])
        low, high = (
            np.delete(faces, -1, axis) / (1 - slope),
            np.delete(faces, 0, axis) / (1 + slope),
        )
        heights += np.maximum(centres - (low + high) / 2, 0.0)
        largest = np.maximum(largest, np.maximum(low, high))
    return np.maximum(heights, largest).ravel(), slopes.reshape(len(edges), -1)


def _vegas_edges(
    function: Callable[[Floats], Floats], steps: tuple[int, ...], rng: np.random.Generator
) -> list[Floats]:
    grid = require("vegas", extra="hadronic").AdaptiveMap(
        [[0.0, 1.0]] * len(steps), ninc=_VEGAS_STEPS
    )
    points, jacobian = np.empty((_VEGAS_POINTS, len(steps))), np.empty(_VEGAS_POINTS)
    for _ in range(_VEGAS_ROUNDS):
        uniform = rng.random(points.shape)
        grid.map(uniform, points, jacobian)
        # vegas would give each step an equal share of f, and leave the tails to one wide step.
        # A sloped bound wastes f Δx³ in a step, which is least with equal shares of ∛f.
        training = function(points.T) * jacobian**3
        if training.any():
            grid.add_training_data(uniform, training / training.mean())
            grid.adapt(alpha=1.0)
    grid.adapt(ninc=steps)
    return [np.array(nodes) for nodes in grid.extract_grid()]


def _on_grid(function: Callable[[Floats], Floats], axes: list[Floats]) -> Floats:
    mesh = np.array(np.meshgrid(*axes, indexing="ij"))
    return _in_parts(function, mesh.reshape(len(axes), -1)).reshape(mesh.shape[1:])


def _in_parts(function: Callable[[Floats], Floats], cube: Floats) -> Floats:
    parts = np.split(cube, range(_POINTS_PER_CALL, cube.shape[1], _POINTS_PER_CALL), axis=1)
    return np.concatenate([function(part) for part in parts])


def _volumes(edges: list[Floats]) -> Floats:
    return reduce(np.multiply.outer, map(np.diff, edges)).ravel()
