"""A sum of trees whose leaves hold polynomials: the form of every model, in flat arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from treelevel.errors import ModelFileError

MAX_DEGREE = 63


@dataclass
class Leaf:
    """k polynomials, Σ_t coefficients[t, :] Π_j T_{degrees[t, j]}(t_j), with Chebyshev's T.

    t_j maps the axis `axes[j]` from [low[j], high[j]] to [−1, 1]. It is clamped there, so a leaf
    never extrapolates, and a missing value gives 0. Each output is clipped to [floor, ceiling].
    `Leaf(values)` alone is a constant.
    """

    coefficients: ArrayLike
    axes: ArrayLike = ()
    low: ArrayLike = ()
    high: ArrayLike = ()
    degrees: ArrayLike = ((),)
    floor: ArrayLike = -np.inf
    ceiling: ArrayLike = np.inf


@dataclass
class Split:
    """Points with u[axis] ≤ threshold go left."""

    axis: int
    threshold: float
    left: Split | Leaf
    right: Split | Leaf
    missing_left: bool = False


Tree = Split | Leaf


_DTYPES = {
    np.int32: ("roots", "axis", "children", "leaf_basis", "box_axis"),
    np.float64: ("threshold", "box_low", "box_high", "coefficients", "bounds"),
    np.bool_: ("missing_left",),
}


@dataclass(frozen=True, eq=False, repr=False)
class Forest:
    """Trees as flat arrays. A node reference r ≥ 0 is split r, and r < 0 is leaf ~r.

    Thresholds are float64, as the inputs are, so that no point changes sides in another language.
    Leaves own consecutive rows of the `box_*` arrays (one per axis that they use) and of
    `coefficients` (one per term). Leaves with the same degrees share one of the `bases`.
    """

    n_axes: int
    roots: NDArray[np.int32]
    axis: NDArray[np.int32]
    threshold: NDArray[np.float64]
    children: NDArray[np.int32]  # (splits, 2); a child follows its parent
    missing_left: NDArray[np.bool_]
    leaf_basis: NDArray[np.int32]
    box_axis: NDArray[np.int32]
    box_low: NDArray[np.float64]
    box_high: NDArray[np.float64]
    coefficients: NDArray[np.float64]  # (terms of all leaves, outputs)
    bounds: NDArray[np.float64]  # (leaves, 2, outputs); no rows if unbounded
    bases: Sequence[NDArray[np.uint8]]  # each (terms, axes of the leaf)

    def __post_init__(self) -> None:
        for dtype, names in _DTYPES.items():
            for name in names:
                object.__setattr__(self, name, np.require(getattr(self, name), dtype, ["C", "W"]))
        object.__setattr__(self, "bases", [np.asarray(b, np.uint8) for b in self.bases])
        if not self._is_consistent():
            raise ModelFileError("the arrays of the forest do not fit together")

    @property
    def n_outputs(self) -> int:
        return self.coefficients.shape[1]

    @property
    def n_trees(self) -> int:
        return len(self.roots)

    @property
    def n_leaves(self) -> int:
        return len(self.leaf_basis)

    @cached_property
    def leaf_starts(self) -> NDArray[np.int64]:
        """(leaves + 1, 2): each leaf's first row in `coefficients` and in the box arrays."""
        sizes = np.array([basis.shape for basis in self.bases], np.int64)[self.leaf_basis]
        return np.concatenate([np.zeros((1, 2), np.int64), sizes.cumsum(axis=0)])

    @cached_property
    def predictor(self) -> Any:
        """The tables that kernels read. Numba is imported only here."""
        from treelevel.trees.predict import Predictor

        return Predictor(self)

    def predict(self, u: ArrayLike) -> NDArray[np.float64]:
        """The sum over trees, (n, outputs), at the points `u` of shape (n, n_axes)."""
        return self.predictor.predict(self._points(u))

    def apply(self, u: ArrayLike) -> NDArray[np.int32]:
        """The leaf of each point in each tree, (n, trees). Leaves count from left to right."""
        return self.predictor.apply(self._points(u))

    def _points(self, u: ArrayLike) -> NDArray[np.float64]:
        u = np.asarray(u, np.float64)
        if u.ndim != 2 or u.shape[1] != self.n_axes:
            raise ValueError(f"expected points of shape (n, {self.n_axes}), got {u.shape}")
        return u

    @classmethod
    def from_trees(cls, trees: Sequence[Tree], n_axes: int) -> Self:
        """Flatten linked trees."""
        splits: list[Split] = []
        leaves: list[Leaf] = []
        links: list[list[int]] = []

        def number(node: Tree) -> int:
            if isinstance(node, Leaf):
                leaves.append(node)
                return ~(len(leaves) - 1)
            index, pair = len(splits), [0, 0]
            splits.append(node)
            links.append(pair)
            pair[:] = number(node.left), number(node.right)
            return index

        roots = [number(tree) for tree in trees]
        bases: dict[tuple[Any, ...], tuple[int, NDArray[np.uint8]]] = {}
        leaf_basis, blocks = [], []
        for leaf in leaves:
            degrees = np.asarray(leaf.degrees, np.uint8)
            key = (degrees.shape, degrees.tobytes())
            leaf_basis.append(bases.setdefault(key, (len(bases), degrees))[0])
            blocks.append(np.asarray(leaf.coefficients, np.float64).reshape(len(degrees), -1))
        bounds = np.empty((len(leaves), 2, blocks[0].shape[1]))
        for row, leaf in zip(bounds, leaves, strict=True):
            row[0], row[1] = leaf.floor, leaf.ceiling
        return cls(
            n_axes=n_axes,
            roots=np.array(roots),
            axis=np.array([split.axis for split in splits]),
            threshold=np.array([split.threshold for split in splits]),
            children=np.array(links).reshape(-1, 2),
            missing_left=np.array([split.missing_left for split in splits]),
            leaf_basis=np.array(leaf_basis),
            box_axis=np.concatenate([leaf.axes for leaf in leaves]),
            box_low=np.concatenate([leaf.low for leaf in leaves]),
            box_high=np.concatenate([leaf.high for leaf in leaves]),
            coefficients=np.concatenate(blocks),
            bounds=bounds if np.isfinite(bounds).any() else bounds[:0],
            bases=[degrees for _, degrees in bases.values()],
        )

    def to_trees(self) -> list[Tree]:
        """The inverse of `from_trees`."""

        def link(node: int) -> Tree:
            if node < 0:
                return self.leaf(~node)
            left, right = (link(child) for child in self.children[node].tolist())
            axis, threshold = int(self.axis[node]), float(self.threshold[node])
            return Split(axis, threshold, left, right, bool(self.missing_left[node]))

        return [link(root) for root in self.roots.tolist()]

    def leaf(self, index: int) -> Leaf:
        """Leaf number `index`."""
        terms, box = (slice(*ends) for ends in self.leaf_starts[index : index + 2].T)
        return Leaf(
            self.coefficients[terms],
            self.box_axis[box],
            self.box_low[box],
            self.box_high[box],
            self.bases[self.leaf_basis[index]],
            *(self.bounds[index] if len(self.bounds) else ()),
        )

    def to_content(self) -> dict[str, Any]:
        return {item.name: getattr(self, item.name) for item in fields(self)}

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> Self:
        return cls(**content)

    def _is_consistent(self) -> bool:
        """Kernels check no index, so whatever they rely on is checked here."""
        n_splits, n_leaves = len(self.axis), self.n_leaves

        def within(values: NDArray[Any], stop: int) -> bool:
            return values.ndim == 1 and bool(np.all((values >= 0) & (values < stop)))

        if not (
            self.roots.ndim == 1
            and self.coefficients.ndim == 2
            and self.children.shape == (n_splits, 2)
            and self.threshold.shape == self.missing_left.shape == (n_splits,)
            and within(self.axis, self.n_axes)
            and within(self.box_axis, self.n_axes)
            and within(self.leaf_basis, len(self.bases))
            and all(b.ndim == 2 and len(b) and b.max(initial=0) <= MAX_DEGREE for b in self.bases)
        ):
            return False
        n_terms, n_box = self.leaf_starts[-1]
        nodes = np.sort(np.concatenate([self.roots, self.children.ravel()]))
        return bool(
            np.array_equal(nodes, np.arange(-n_leaves, n_splits))
            and np.all((self.children < 0) | (self.children > np.arange(n_splits)[:, None]))
            and len(self.coefficients) == n_terms
            and self.box_axis.shape == self.box_low.shape == self.box_high.shape == (n_box,)
            and self.bounds.shape in ((0, 2, self.n_outputs), (n_leaves, 2, self.n_outputs))
        )
