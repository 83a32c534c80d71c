"""A forest rearranged for the prediction kernels."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treelevel.trees.lanes import WIDTH, padded

if TYPE_CHECKING:
    from treelevel.trees.forest import Forest

# Siblings are neighbours and a leaf leads to itself, so a step down is `next + (u > threshold)`.
# Columns from n_axes on are a copy of the axes in which missing values are +inf, and so go right.
_NODE = np.dtype([("threshold", "f8"), ("column", "u4"), ("next", "u4")])
# A split for `predict._sweep`. Bit j of `left` is set if leaf `first_leaf + j` is on its left.
_CUT = np.dtype([("threshold", "f8"), ("column", "i8"), ("left", "f8"), ("first_leaf", "i8")])
# t = (u[axis] − centre) · scale
_BOX = np.dtype([("centre", "f8"), ("scale", "f8"), ("axis", "i8")])
_LEAF = np.dtype([(name, "i8") for name in ("term", "box", "n_axes", "basis")])
_BASIS = np.dtype([(name, "i8") for name in ("first_run", "end_run", "n_degrees")])
# A run is a stretch of terms that differ only in their degree along the leaf's last axis:
# Π_factors T · Σ_terms c T. It owns `n_factors + n_terms` consecutive slots. A slot is the place
# of T_degree(t_j) in a table of Chebyshev values, (j · n_degrees + degree) · WIDTH.
_RUN = np.dtype([(name, "i8") for name in ("slot", "n_factors", "n_terms")])


class Routes(NamedTuple):
    """What it takes to find a leaf. Tree t starts at node t."""

    nodes: NDArray[Any]
    node_leaf: NDArray[np.int32]
    depths: NDArray[np.int64]


class AffineLeaves(NamedTuple):
    """Leaves of degree ≤ 1: a constant, then a slope per axis, with outputs padded to lanes.

    All leaves map an axis in the same way, so a point is placed only once for all trees. Small
    trees have `cuts`, from `cut_starts[tree]` on.
    """

    leaves: NDArray[Any]
    boxes: NDArray[Any]
    box_index: NDArray[np.uint32]
    coefficients: NDArray[np.float64]
    bounds: NDArray[np.float64]
    cuts: NDArray[Any]
    cut_starts: NDArray[np.int64]


class PolynomialLeaves(NamedTuple):
    """Leaves of any degree."""

    leaves: NDArray[Any]
    boxes: NDArray[Any]
    coefficients: NDArray[np.float64]
    bounds: NDArray[np.float64]
    bases: NDArray[Any]
    runs: NDArray[Any]
    slots: NDArray[np.int64]
    table_size: int


def _records(dtype: np.dtype[Any], *columns: Any) -> NDArray[Any]:
    return np.rec.fromarrays(columns, dtype).view(dtype, np.ndarray)


def routes(forest: Forest) -> Routes:
    reference = np.concatenate([forest.roots, forest.children.ravel()])
    is_split = reference >= 0
    split = reference[is_split]
    nodes = np.zeros(len(reference), _NODE)
    nodes["threshold"], nodes["next"] = np.inf, np.arange(len(reference))
    nodes["threshold"][is_split], nodes["column"][is_split] = _tests(forest, split)
    nodes["next"][is_split] = forest.n_trees + 2 * split

    depths = np.zeros(forest.n_trees, np.int64)
    for _, trees in _levels(forest):
        depths[trees] += 1
    return Routes(nodes, ~reference, depths)


def _tests(forest: Forest, splits: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The threshold and the column of each split."""
    threshold = np.minimum(forest.threshold[splits], np.finfo(float).max)
    return threshold, forest.axis[splits] + forest.n_axes * ~forest.missing_left[splits]


def _levels(forest: Forest) -> Iterator[tuple[NDArray[Any], NDArray[Any]]]:
    """The splits at each depth, and their trees."""
    nodes, trees = forest.roots, np.arange(forest.n_trees)
    while len(trees := trees[nodes >= 0]):
        yield (splits := nodes[nodes >= 0]), trees
        nodes, trees = forest.children[splits].ravel(), trees.repeat(2)


def _outermost(forest: Forest, nodes: NDArray[Any], side: int) -> NDArray[np.int64]:
    """The leftmost (0) or rightmost (1) leaf below each node."""
    nodes = nodes.astype(np.int64)
    while np.any(inner := nodes >= 0):
        nodes[inner] = forest.children[nodes[inner], side]
    return ~nodes


def _cuts(forest: Forest) -> tuple[NDArray[Any], NDArray[np.int64]]:
    """The splits of the trees that have up to 64 leaves, numbered from left to right."""
    tree = np.empty(len(forest.axis), np.int64)
    for splits, trees in _levels(forest):
        tree[splits] = trees
    sizes = np.bincount(tree, minlength=forest.n_trees)
    splits = np.flatnonzero(sizes[tree] < 64)
    splits = splits[np.argsort(tree[splits], kind="stable")]
    left, right = forest.children[splits].T
    low, high = _outermost(forest, left, 0), _outermost(forest, left, 1)
    if np.any(high + 1 != _outermost(forest, right, 0)):
        return np.empty(0, _CUT), np.zeros(forest.n_trees + 1, np.int64)
    first = _outermost(forest, forest.roots, 0)[tree[splits]]
    bits = ((2 << (high - first)) - (1 << (low - first))).view(np.float64)
    starts = np.append(0, np.where(sizes < 64, sizes, 0).cumsum())
    return _records(_CUT, *_tests(forest, splits), bits, first), starts


def leaf_tables(forest: Forest) -> AffineLeaves | PolynomialLeaves:
    term, box = forest.leaf_starts.T
    width = forest.box_high - forest.box_low
    scale = np.divide(2.0, width, out=np.zeros_like(width), where=width != 0)
    boxes = _records(_BOX, 0.5 * (forest.box_low + forest.box_high), scale, forest.box_axis)
    leaves = _records(_LEAF, term[:-1], box[:-1], np.diff(box), forest.leaf_basis)
    if all(np.array_equal(b, np.eye(b.shape[1] + 1, b.shape[1], -1)) for b in forest.bases):
        _, first, index = np.unique(forest.box_axis, return_index=True, return_inverse=True)
        shared = boxes[first]
        if np.array_equal(shared[index], boxes):
            coefficients, bounds = padded(forest.coefficients), padded(forest.bounds)
            return AffineLeaves(
                leaves, shared, index.astype(np.uint32), coefficients, bounds, *_cuts(forest)
            )

    bases, runs, slots = [], [], []
    first_run = first_slot = 0
    for degrees in forest.bases:
        n_degrees = max(2, int(degrees.max(initial=0)) + 1)
        n_factors, n_terms, basis_slots = _runs(degrees, n_degrees)
        sizes = n_factors + n_terms
        runs.append(_records(_RUN, first_slot + sizes.cumsum() - sizes, n_factors, n_terms))
        bases.append((first_run, first_run + len(sizes), n_degrees))
        slots.append(basis_slots)
        first_run, first_slot = first_run + len(sizes), first_slot + len(basis_slots)
    table = np.array(bases, _BASIS)
    table_size = WIDTH * max(1, int(leaves["n_axes"].max())) * int(table["n_degrees"].max())
    return PolynomialLeaves(
        leaves,
        boxes,
        forest.coefficients,
        forest.bounds,
        table,
        np.concatenate(runs),
        np.concatenate(slots),
        table_size,
    )


def _runs(degrees: NDArray[np.uint8], n_degrees: int) -> tuple[NDArray[np.int64], ...]:
    if degrees.shape[1] == 0:
        degrees = np.zeros((len(degrees), 1), np.uint8)
    leading = degrees[:, :-1]
    starts = np.concatenate([[True], np.any(leading[1:] != leading[:-1], axis=1)])
    used = np.column_stack([(leading > 0) & starts[:, None], np.ones(len(degrees), bool)])
    slots = (np.arange(degrees.shape[1]) * n_degrees + degrees) * WIDTH
    n_terms = np.diff(np.flatnonzero(starts), append=len(degrees))
    return np.count_nonzero(leading[starts], axis=1), n_terms, slots[used]
