"""Kernels over the events in a tree's leaves: normal equations and new residuals.

An event's row of `residuals` is its weight w, then r = t − w·F(x) for each target. Its `basis`
z is 1, then up to 15 features; constant leaves pass a basis without rows. A leaf predicts
Σ_j b_j (z_j − centre_j), and b minimises Σ (w f² − 2 r f).
"""

import numpy as np
from numpy.typing import NDArray

from treelevel.jit import kernel
from treelevel.trees.histogram import Singles
from treelevel.trees.lanes import LANES, load, splat, store

Basis = NDArray[np.int16]
Leaves = NDArray[np.uint16]


@kernel
def add_centres(residuals: Singles, basis: Basis, leaves: Leaves, sums: Singles) -> None:
    """Σ|w|z in each leaf."""
    for i in range(len(leaves)):
        at = (leaves[i], 0)
        store(sums, at, load(sums, at) + splat(abs(residuals[i, 0])) * load(basis, (i, 0)))


@kernel
def add_moments(
    residuals: Singles,
    basis: Basis,
    leaves: Leaves,
    centres: Singles,
    gram: Singles,
    first: Singles,
    second: Singles,
) -> None:
    """With z centred: gram = Σ w z_j z, then a row Σ|w|z²; first = Σ z_j r; second = Σ (z_j r)²."""
    n_basis, width = first.shape[1:]
    z = np.zeros(LANES, np.float32)
    z[0] = 1
    centred = load(z, 0)
    for i in range(len(leaves)):
        leaf, weight = leaves[i], residuals[i, 0]
        if len(basis):
            centred = load(basis, (i, 0)) - load(centres, (leaf, 0))
            store(z, 0, centred)
        weighted = splat(weight) * centred
        at = (leaf, n_basis, 0)
        store(gram, at, load(gram, at) + splat(abs(weight)) * centred * centred)
        for j in range(n_basis):
            factor = splat(z[j])
            store(gram, (leaf, j, 0), load(gram, (leaf, j, 0)) + factor * weighted)
            for k in range(0, width, LANES):
                product = factor * load(residuals, (i, k))
                store(first, (leaf, j, k), load(first, (leaf, j, k)) + product)
                store(second, (leaf, j, k), load(second, (leaf, j, k)) + product * product)


@kernel
def subtract(
    residuals: Singles, basis: Basis, leaves: Leaves, centres: Singles, values: Singles
) -> None:
    """r ← r − w·f(x). Column 0 of `values`, which faces the weight, is zero."""
    n_basis, width = values.shape[1:]
    z = np.zeros(LANES, np.float32)
    for i in range(len(leaves)):
        leaf, weight = leaves[i], splat(residuals[i, 0])
        if len(basis):
            store(z, 0, load(basis, (i, 0)) - load(centres, (leaf, 0)))
        for k in range(0, width, LANES):
            step = load(values, (leaf, 0, k))
            for j in range(1, n_basis):
                step = step + splat(z[j]) * load(values, (leaf, j, k))
            store(residuals, (i, k), load(residuals, (i, k)) - weight * step)
