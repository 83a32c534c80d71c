"""A step function above a density f on the unit cube, from which trial points are drawn.

vegas places the steps along each axis. A product of one-dimensional steps cannot follow
correlations, so each cell of that grid then gets a height of its own.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Self

import numpy as np
from numpy.typing import NDArray

from treelevel.errors import InputError
from treelevel.extras import require

Floats = NDArray[np.float64]

# Steps per axis, by dimension: √ŝ, angle, rapidity, and the two masses.
_STEPS = {3: (48, 32, 32), 5: (48, 8, 6, 12, 12)}
# Phase space opens like a square root, so the first step in √ŝ is divided further.
_THRESHOLD_STEPS = 0.5 ** np.arange(4, 0, -1)
_VEGAS_STEPS = 128
_VEGAS_ROUNDS = 10
_VEGAS_POINTS = 4096
_SEARCH_POINTS_PER_CELL = 2
_HEADROOM = 1.03
_POINTS_PER_CALL = 16384
# No cell is lower than this share of the mean cell, so that every point can be drawn.
_FLOOR = 2e-3
# The faces of the cube are thresholds and singular angles; they are probed from just inside.
_INSET = 1e-9


@dataclass(frozen=True)
class Envelope:
    """`heights` has one entry for each cell of the grid whose nodes along each axis are `edges`."""

    edges: list[Floats]
    heights: Floats

    @classmethod
    def fit(
        cls, function: Callable[[Floats], Floats], dimension: int, rng: np.random.Generator
    ) -> Self:
        """Bound `function`, which maps (dimension, n) points to n values, none negative."""
        edges = _vegas_edges(function, _STEPS[dimension], rng)
        edges[0] = np.insert(edges[0], 1, edges[0][1] * _THRESHOLD_STEPS)
        # A smooth function is largest at a corner of most cells.
        heights = _on_grid(function, [np.clip(nodes, _INSET, 1 - _INSET) for nodes in edges])
        for axis in range(dimension):
            heights = np.maximum(np.delete(heights, 0, axis), np.delete(heights, -1, axis))
        centres = _on_grid(function, [(nodes[1:] + nodes[:-1]) / 2 for nodes in edges])
        volumes = _volumes(edges)
        heights = np.maximum(heights, centres).ravel()
        if not heights.any():
            raise InputError("the cross section is zero everywhere inside the cuts")
        heights = np.maximum(heights, _FLOOR * np.mean(heights * volumes) / volumes)
        cells, cube = cls(edges, heights).draw(rng, _SEARCH_POINTS_PER_CELL * len(heights))
        np.maximum.at(heights, cells, _in_parts(function, cube))
        return cls(edges, _HEADROOM * heights)

    @cached_property
    def _running(self) -> Floats:
        return np.cumsum(self.heights * _volumes(self.edges))

    @property
    def integral(self) -> float:
        return float(self._running[-1])

    def draw(self, rng: np.random.Generator, count: int) -> tuple[NDArray[np.intp], Floats]:
        """Independent points whose density is the envelope's: their cells, and (dimension, n)."""
        cells = np.searchsorted(self._running[:-1], self.integral * rng.random(count), side="right")
        steps = np.unravel_index(cells, [len(nodes) - 1 for nodes in self.edges])
        cube = rng.random((len(self.edges), count))
        for values, nodes, step in zip(cube, self.edges, steps, strict=True):
            values *= np.diff(nodes)[step]
            values += nodes[step]
        return cells, cube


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
        # The space between f and its bound is least with an equal share of √f.
        training = function(points.T) * jacobian**2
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
