"""The prediction kernels against a naive walk over linked trees."""

import dataclasses
import itertools

import numpy as np
import pytest
from numpy.polynomial.chebyshev import chebval

from treelevel.errors import ModelFileError
from treelevel.trees.forest import Forest, Leaf, Split

N_AXES = 4


def random_leaf(rng, kind, n_outputs):
    axes = rng.permutation(N_AXES)[: 0 if kind == "constant" else rng.integers(N_AXES + 1)]
    low = rng.uniform(-2, 0, len(axes))
    high = low + rng.uniform(0.5, 3, len(axes))
    degrees = np.eye(len(axes) + 1, len(axes), -1, dtype=int)
    if kind == "shared":
        axes, low, high, degrees = [2, 0], [-1, -2], [1, 1], [[0, 0], [1, 0], [0, 1]]
    if kind == "polynomial":
        grid = np.array(list(itertools.product(range(4), repeat=len(axes))), int)
        degrees = grid[(rng.random(len(grid)) < 0.5) | (grid.sum(axis=1) == 0)]
    bounds = (
        (-1.0, rng.uniform(0, 2, n_outputs)) if kind != "constant" and rng.random() < 0.3 else ()
    )
    return Leaf(rng.normal(size=(len(degrees), n_outputs)), axes, low, high, degrees, *bounds)


def random_tree(rng, kind, n_outputs, depth):
    if depth == 0 or rng.random() < 0.15:
        return random_leaf(rng, kind, n_outputs)
    children = [random_tree(rng, kind, n_outputs, depth - 1) for _ in range(2)]
    threshold = np.inf if rng.random() < 0.05 else round(rng.normal(), 1)
    return Split(rng.integers(N_AXES), threshold, *children, rng.random() < 0.5)


def naive(node, point):
    while isinstance(node, Split):
        value = point[node.axis]
        left = node.missing_left if np.isnan(value) else value <= node.threshold
        node = node.left if left else node.right
    low, high = np.array(node.low), np.array(node.high)
    t = np.nan_to_num(np.clip(2 * (point[list(node.axes)] - low) / (high - low) - 1, -1, 1))
    table = chebval(t, np.eye(4))
    terms = [np.prod(table[row, np.arange(len(t))]) for row in np.array(node.degrees, int)]
    return np.clip(np.array(terms) @ node.coefficients, node.floor, node.ceiling)


@pytest.mark.parametrize("kind", ["constant", "affine", "shared", "polynomial"])
@pytest.mark.parametrize("n_outputs", [1, 9, 35])
def test_forest_matches_naive_walk(kind, n_outputs):
    rng = np.random.default_rng(n_outputs)
    trees = [random_tree(rng, kind, n_outputs, depth) for depth in (0, 2, 6, 8)]
    points = rng.normal(size=(1100, N_AXES)).round(1)  # many lie exactly on a threshold
    points[rng.random(points.shape) < 0.05] = np.nan
    forest = Forest.from_trees(trees, N_AXES)
    predicted = forest.predict(points)
    expected = [sum(naive(tree, point) for tree in trees) for point in points[::7]]
    np.testing.assert_allclose(predicted[::7], expected, atol=1e-12)
    np.testing.assert_array_equal(forest.predict(points[-1:]), predicted[-1:])
    np.testing.assert_array_equal(
        Forest.from_trees(forest.to_trees(), N_AXES).predict(points), predicted
    )


def test_apply_numbers_leaves_from_the_left():
    tree = Split(0, 0.0, Leaf([1.0]), Split(0, 1.0, Leaf([2.0]), Leaf([3.0])))
    leaves = Forest.from_trees([tree], 1).apply([[0.0], [0.5], [2.0], [np.nan]])
    assert leaves[:, 0].tolist() == [0, 1, 2, 2]


@pytest.mark.parametrize(
    "change",
    [
        {"axis": [1]},
        {"children": [[0, -1]]},
        {"children": [[-1, -3]]},
        {"leaf_basis": [0, 1]},
        {"coefficients": [[1.0]]},
    ],
)
def test_arrays_that_would_mislead_a_kernel_are_refused(change):
    forest = Forest.from_trees([Split(0, 0.0, Leaf([1.0]), Leaf([2.0]))], 1)
    with pytest.raises(ModelFileError):
        dataclasses.replace(forest, **change)
