"""A forest as the tables of the C evaluator.

They start from `trees.layout`, as those of the Numba kernels do, and keep the order of every sum,
so that both give the same bits.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treelevel.errors import InputError
from treelevel.trees import layout
from treelevel.trees.forest import Forest

# Trees that one point walks side by side, so that their memory reads overlap.
_GROUP = 20


class ForestTables:
    """What templates/forest.c.j2 prints. `kind` is "constant", "affine" or "polynomial"."""

    def __init__(self, forest: Forest) -> None:
        self.forest, self.routes = forest, layout.routes(forest)
        self.group = min(_GROUP, forest.n_trees)
        starts = np.arange(0, forest.n_trees, self.group)
        self.group_depths = np.maximum.reduceat(self.routes.depths, starts)
        self.nodes = PackedNodes(self.routes, forest.n_axes)
        tables = layout.leaf_tables(forest)
        self.leaves: Any = tables
        self.coefficients = forest.coefficients
        if isinstance(tables, layout.PolynomialLeaves):
            self.kind, self.leaves = "polynomial", Blocks(forest, tables.boxes)
            self.coefficients = self.leaves.coefficients
        else:
            self.kind = "affine" if len(tables.boxes) else "constant"

    def can_follow(self, other: ForestTables) -> bool:
        """Whether the leaf that `other` finds for a point is all that this forest needs."""
        same_splits = all(map(np.array_equal, self.routes, other.routes, strict=True))
        return same_splits and self.forest.n_trees == 1 and self.kind != "affine"


class PackedNodes:
    """Each node as one integer, from the high bits down: next node, complement of rank, column.

    A threshold's rank counts the lower thresholds on its axis, and so does a point's. Adding the
    point's rank carries into the next node just if the point lies above the threshold. A leaf has
    the complement 0, and never carries.
    """

    def __init__(self, routes: layout.Routes, n_axes: int) -> None:
        nodes, is_split = routes.nodes, routes.node_leaf < 0
        ranks, by_axis = np.zeros(len(nodes), np.uint64), []
        for axis in range(n_axes):
            on_axis = is_split & (nodes["column"] % n_axes == axis)
            values, ranks[on_axis] = np.unique(nodes["threshold"][on_axis], return_inverse=True)
            by_axis.append(values)
        counts = list(map(len, by_axis))
        self.thresholds = np.concatenate([*by_axis, [np.inf]])
        self.threshold_starts = np.cumsum([0, *counts])

        rank_bits = max(counts).bit_length()
        self.rank_shift = max(8, (2 * n_axes - 1).bit_length())
        self.next_shift = self.rank_shift + rank_bits
        n_bits = self.next_shift + len(nodes).bit_length()
        if n_bits > 64:
            raise InputError(f"{len(nodes):,} nodes on {n_axes:,} axes are too many to export")
        self.c_type = "uint32_t" if n_bits <= 32 else "uint64_t"
        complements = np.where(is_split, 2**rank_bits - 1 - ranks, 0)
        following = nodes["next"].astype(np.uint64) << self.next_shift
        self.words = following | complements << self.rank_shift | nodes["column"]


class _Plan(NamedTuple):
    """One basis in blocks: their lengths and slots, and the place of each term among them."""

    lengths: NDArray[np.int64]
    slots: NDArray[np.int64]
    places: NDArray[np.int64]
    n_degrees: int


class Blocks:
    """Polynomial leaves, laid out for SIMD within a single point.

    A run is a stretch of terms that differ only in their degree along the last axis: Π T · Σ c T.
    A block holds `n_lanes` runs, padded with zeros to one length, and sums them side by side.
    Every leaf is padded in front to `n_axes` axes. A slot is degree · n_axes + axis, the place of
    a run's factor in the table of Chebyshev values.
    """

    def __init__(self, forest: Forest, boxes: NDArray[Any]) -> None:
        self.n_lanes = {1: 4, 2: 4, 3: 2, 4: 2}.get(forest.n_outputs, 1)
        self.n_axes = max(2, *(degrees.shape[1] for degrees in forest.bases))
        plans = [self._plan(degrees) for degrees in forest.bases]
        self.n_degrees = max(plan.n_degrees for plan in plans)
        self.lengths = np.concatenate([plan.lengths for plan in plans])
        self.slots = np.concatenate([plan.slots for plan in plans])

        basis, (terms, box_starts) = forest.leaf_basis, forest.leaf_starts.T
        n_blocks = np.array([len(plan.lengths) for plan in plans])
        sizes = np.array([self.n_lanes * plan.lengths.sum() for plan in plans])[basis]
        starts, ends = sizes.cumsum() - sizes, n_blocks.cumsum()[basis]
        n_degrees = np.array([plan.n_degrees for plan in plans])[basis]
        self.leaves = np.rec.fromarrays([starts, ends - n_blocks[basis], ends, n_degrees])

        places = np.concatenate([plans[b].places for b in basis]) + starts.repeat(np.diff(terms))
        self.coefficients = np.zeros((sizes.sum(), forest.n_outputs))
        np.add.at(self.coefficients, places, forest.coefficients)
        self.boxes = np.zeros((forest.n_leaves, self.n_axes), boxes.dtype)
        self.boxes[np.arange(self.n_axes) >= self.n_axes - np.diff(box_starts)[:, None]] = boxes

    def _plan(self, basis: NDArray[np.uint8]) -> _Plan:
        degrees = np.pad(basis.astype(np.int64), ((0, 0), (self.n_axes - basis.shape[1], 0)))
        leading, last = degrees[:, :-1], degrees[:, -1]
        is_first = np.diff(leading, axis=0, prepend=-1).any(axis=1)
        block, lane = np.divmod(is_first.cumsum() - 1, self.n_lanes)
        lengths = np.zeros(block[-1] + 1, np.int64)
        np.maximum.at(lengths, block, last + 1)
        slots = np.zeros((len(lengths), self.n_lanes, self.n_axes - 1), np.int64)
        slots[block, lane] = leading * self.n_axes + np.arange(self.n_axes - 1)
        places = ((lengths.cumsum() - lengths)[block] + last) * self.n_lanes + lane
        return _Plan(lengths, slots, places, max(2, int(degrees.max()) + 1))
