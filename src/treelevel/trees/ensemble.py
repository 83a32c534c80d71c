"""Several boosted forests as one."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from treelevel.trees.forest import Forest


def concatenate(
    forests: Sequence[Forest], axis_starts: Sequence[int], apart: bool = False
) -> Forest:
    """The sum of forests, each with its axes moved to its entry of `axis_starts`.

    If `apart`, each keeps outputs of its own. In all of them, basis number m must be a constant and
    m slopes.
    """
    splits = np.cumsum([0, *(len(forest.axis) for forest in forests)])
    leaves = np.cumsum([0, *(forest.n_leaves for forest in forests)])

    def joined(name: str) -> Any:
        arrays = [getattr(forest, name) for forest in forests]
        if name in ("roots", "children"):
            arrays = [a + np.where(a < 0, -leaves[i], splits[i]) for i, a in enumerate(arrays)]
        elif name in ("axis", "box_axis"):
            arrays = [a + start for a, start in zip(arrays, axis_starts, strict=True)]
        return np.concatenate(arrays)

    names = "roots axis threshold children missing_left leaf_basis box_axis box_low box_high"
    coefficients = joined("coefficients")
    if apart:
        owners = np.repeat(
            np.eye(len(forests), dtype=bool), [len(f.coefficients) for f in forests], 0
        )
        coefficients = (owners[:, :, None] * coefficients[:, None]).reshape(len(owners), -1)
    return Forest(
        n_axes=max(f.n_axes + start for f, start in zip(forests, axis_starts, strict=True)),
        coefficients=coefficients,
        bounds=np.empty((0, 2, coefficients.shape[1])),
        bases=max((forest.bases for forest in forests), key=len),
        **{name: joined(name) for name in names.split()},
    )
