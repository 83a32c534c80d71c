"""Events in the form that boosting works on, and the sums that it asks of them."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treelevel.trees import histogram, leaves
from treelevel.trees.binning import UNIT, Batch, Encoding, Floats, encode
from treelevel.trees.growth import Growth
from treelevel.trees.histogram import Integers, Singles
from treelevel.trees.lanes import LANES, padded, padded_zeros

SHARD_SIZE = 2**16
"""Row numbers fit 16 bits, and a float32 sum over so few events keeps five digits."""

MAX_SLOPES = LANES - 1
MAX_DIRECTIONS = 15
_ROWS_AT_ONCE = 4096


class Layout(NamedTuple):
    """How parts become shards."""

    select: Callable[[Any], Batch]
    encoding: Encoding
    growth: Growth | None
    offset: Floats
    """The prediction before the first tree."""
    linear: bool
    validation_share: float
    seed: int


class Search(NamedTuple):
    """What one tree looks at while it searches for splits."""

    columns: Integers
    """The features in its basis."""
    on_targets: Singles
    on_basis: Singles
    slots: NDArray[np.uint32]
    n_bins: int
    share: float
    """The share of the training events that it uses."""
    position: float
    """Where they start, between 0 and 1."""


class Stage(NamedTuple):
    """A finished tree, in the units of the shards."""

    nodes: Integers
    columns: Integers
    centres: Singles
    values: Singles
    """(leaves, 1 + columns, 1 + targets)."""


class Directions(NamedTuple):
    """Further axes to split on: linear combinations of the positions of some features."""

    columns: Integers
    weights: Floats
    """(columns, directions)."""
    edges: Floats


class Shard:
    """Up to `SHARD_SIZE` shuffled events: those for training, then those for validation."""

    def __init__(self, batch: Batch, layout: Layout, number: Sequence[int]) -> None:
        encoding, n = layout.encoding, len(batch.weight)
        order = np.random.default_rng([layout.seed, *number]).permutation(n)
        self.n_train, self.n_features = n - int(layout.validation_share * n), len(encoding.edges)
        ranges = encoding.ranges if layout.linear else None
        codes, positions = encode(batch.features[order], encoding.edges, ranges)
        self.codes = np.pad(codes, ((0, 0), (0, MAX_DIRECTIONS * layout.linear)))
        self.residuals = padded_zeros(n, 1 + len(layout.offset))
        places = np.empty_like(order)
        places[order] = np.arange(n)
        for start in range(0, n, _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            features, weight, targets = (array[rows] for array in batch)
            weight = weight[:, None].astype(float)
            if layout.growth:
                targets = targets / layout.growth.factors(features)
            excess = (targets - weight * layout.offset) / encoding.spread
            block = np.hstack([weight, excess]) / encoding.weight_unit
            self.residuals[places[rows], : block.shape[1]] = block
        self.uses, self.linear = (slice(self.n_train), slice(self.n_train, None)), layout.linear
        self.leaves, self.by_leaf = np.empty(n, np.uint16), np.empty(len(positions), np.uint16)
        self.basis = np.zeros((len(positions), LANES), np.int16)
        self.basis[:, 0] = 1
        # With few features, the basis holds them all for good.
        self.positions = positions if self.n_features > MAX_SLOPES else None
        if self.positions is None:
            self.basis[:, 1 : 1 + self.n_features] = positions
        self.vectors = padded_zeros(0, 0, LANES)

    def _select(self, columns: Integers) -> None:
        if self.positions is not None and len(columns):
            self.basis[:, 1:] = self.positions.take(columns, axis=1)

    def extend(self, directions: Directions) -> tuple[()]:
        """Append the codes of `directions` to those of the features."""
        self._select(directions.columns)
        positions = self.basis[:, 1 : 1 + len(directions.columns)] / UNIT
        codes, _ = encode(np.einsum("nj,jd->nd", positions, directions.weights), directions.edges)
        self.codes[:, self.n_features : self.n_features + codes.shape[1]] = codes
        return ()

    def start(self, search: Search, root: Integers) -> tuple[Singles]:
        """Begin a tree, and return the histograms of its root."""
        self._select(search.columns)
        size = math.ceil(search.share * self.n_train)
        first = int(search.position * (self.n_train - size))
        self.search, self.rows = search, slice(first, first + size)
        if self.vectors.shape[:2] != (len(search.on_targets), size):
            self.vectors = padded_zeros(len(search.on_targets), size, LANES)
        rows = self.residuals[self.rows], self.basis[self.rows]
        histogram.project(*rows, search.on_targets, search.on_basis, self.vectors)
        self.order = np.arange(size, dtype=np.uint16)
        self.spans = np.array([[0, size]], np.int32)
        return self.descend(root, np.zeros(0, np.int32), np.zeros(1, np.int32))

    def descend(self, nodes: Integers, parents: Integers, wanted: Integers) -> tuple[Singles]:
        """Split `parents`, and return the histograms of the children `wanted`."""
        known, self.spans = self.spans, np.empty((len(nodes), 2), np.int32)
        self.spans[: len(known)] = known
        slots = self.search.slots
        out = padded_zeros(len(wanted), len(self.vectors), len(slots) * self.search.n_bins * LANES)
        events = self.codes[self.rows], self.vectors, slots
        histogram.split_and_fill(*events, nodes, parents, wanted, self.order, self.spans, out)
        return (out,)

    def locate(self, nodes: Integers) -> tuple[Singles]:
        """Find every event's leaf, and return Σ|w|z over the training events in each."""
        histogram.route(self.codes, nodes, self.leaves)
        sums = padded_zeros(2, len(nodes) // 2 + 1, LANES)
        self.ends = np.zeros(sums.shape[:2], np.int32)
        for use, rows in enumerate(self.uses * self.linear):
            events = self.residuals[rows], self.basis[rows], self.leaves[rows]
            leaves.group(*events, self.by_leaf[rows], self.ends[use], sums[use])
        return (sums[0],)

    def _grouped(self, use: int, centres: Singles) -> tuple[NDArray[Any], ...]:
        rows, work = self.uses[use], padded_zeros(3, leaves.CHUNK, LANES)
        events = self.residuals[rows], self.basis[rows]
        return *events, self.by_leaf[rows], self.ends[use], centres, work

    def moments(self, centres: Singles, n_basis: int) -> tuple[Singles, ...]:
        """The leaves' counts and normal equations; a first axis sets the validation apart."""
        counts = np.zeros((2, len(centres)), np.float32)
        gram = padded_zeros(2, len(centres), n_basis + 1, LANES)
        first, second = padded_zeros(2, 2, len(centres), n_basis, self.residuals.shape[1])
        for use, rows in enumerate(self.uses):
            sums = counts[use], gram[use], first[use], second[use]
            if self.linear:
                leaves.add_moments(*self._grouped(use, centres), *sums)
            else:
                leaves.add_sums(self.residuals[rows], self.leaves[rows], *sums)
        return counts, gram, first, second

    def constant_moments(self, nodes: Integers, centres: Singles) -> tuple[Singles, ...]:
        """`locate` and `moments` at once: constant leaves need not wait for their centres."""
        self.locate(nodes)
        return self.moments(centres, 1)

    def finish(self, centres: Singles, values: Singles) -> tuple[()]:
        """Subtract from the residuals the polynomials of the leaves that `locate` found."""
        if self.linear:
            for use in range(len(self.uses)):
                leaves.subtract(*self._grouped(use, centres), values)
        else:
            leaves.subtract_constants(self.residuals, self.leaves, values)
        return ()

    def replay(self, stage: Stage) -> tuple[()]:
        """Subtract a tree that was grown without this shard."""
        self._select(stage.columns)
        self.locate(stage.nodes)
        return self.finish(stage.centres, padded(stage.values))
