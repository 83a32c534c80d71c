"""From boosted stages to a `Forest`."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from treelevel.trees.binning import UNIT, Encoding, Floats
from treelevel.trees.ensemble import concatenate
from treelevel.trees.forest import Forest
from treelevel.trees.grower import is_leaf
from treelevel.trees.histogram import CUT, FEATURE, LEAF, LEFT, WRAP
from treelevel.trees.shard import Stage


def to_forest(
    stages: Sequence[Stage],
    sizes: NDArray[np.int64],
    offset: Floats,
    encoding: Encoding,
    edges: Floats,
) -> Forest:
    """`offset` plus the first sizes[k] stages for target k. `edges` has a row for every axis."""
    trees = [
        _tree(stage, encoding.spread * (index < sizes), encoding.ranges, edges)
        for index, stage in enumerate(stages[: int(sizes.max(initial=1))])
    ]
    trees[0].coefficients[trees[0].leaf_starts[:-1, 0]] += offset
    return concatenate(trees, [0] * len(trees))


def _tree(stage: Stage, scales: Floats, ranges: Floats, edges: Floats) -> Forest:
    leaves = is_leaf(stage.nodes)
    reference = np.where(leaves, ~stage.nodes[:, LEAF], np.cumsum(~leaves) - 1)
    splits = stage.nodes[~leaves]
    values = stage.values[:, :, 1:] * scales
    values[:, 0] -= np.einsum("lj,ljk->lk", stage.centres[:, 1 : values.shape[1]], values[:, 1:])
    values[:, 1:] *= UNIT
    used = np.asarray(values.any(axis=2))
    used[:, 0] = True
    axes = stage.columns[np.nonzero(used[:, 1:])[1]]
    return Forest(
        n_axes=len(edges),
        roots=reference[:1],
        axis=splits[:, FEATURE],
        threshold=np.minimum(edges[splits[:, FEATURE], splits[:, CUT] - 1], np.finfo(float).max),
        children=reference[splits[:, LEFT, None] + np.arange(2)],
        missing_left=splits[:, WRAP] == 0,
        leaf_basis=used.sum(axis=1, dtype=np.int32) - 1,
        box_axis=axes,
        box_low=ranges[0, axes],
        box_high=ranges[1, axes],
        coefficients=values[used],
        bounds=np.empty((0, 2, len(scales))),
        bases=[np.eye(m + 1, m, -1, np.uint8) for m in range(values.shape[1])],
    )
