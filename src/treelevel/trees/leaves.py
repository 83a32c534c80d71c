"""Kernels over the events in a tree's leaves: normal equations and new residuals.

An event's row of `residuals` is its weight w, then r = t − w·F(x) for each target. Its `basis`
z is 1, then up to 15 features. A leaf predicts Σ_j b_j (z_j − centre_j), and b minimises
Σ (w f² − 2 r f). With z centred, the sums over a leaf's events are

    gram = Σ w z_j z, then one row Σ |w| z²;   first = Σ z_j r;   second = Σ (z_j r)².

Linear leaves take their events one leaf at a time, which keeps these sums in registers.
"""

import numpy as np
from numpy.typing import NDArray

from treelevel.jit import kernel
from treelevel.trees.histogram import Integers, Singles
from treelevel.trees.lanes import LANES, load, prefetch, splat, store

Basis = NDArray[np.int16]
Indices = NDArray[np.uint16]

CHUNK = 32


@kernel
def add_sums(
    residuals: Singles,
    leaves: Indices,
    counts: Singles,
    gram: Singles,
    first: Singles,
    second: Singles,
) -> None:
    """The sums of constant leaves."""
    for i in range(len(leaves)):
        leaf, weight = leaves[i], residuals[i, 0]
        counts[leaf] += 1
        gram[leaf, 0, 0] += weight
        gram[leaf, 1, 0] += abs(weight)
        for line in range(residuals.shape[1] // LANES):
            r, at = load(residuals, (i, line * LANES)), (leaf, 0, line * LANES)
            store(first, at, load(first, at) + r)
            store(second, at, load(second, at) + r * r)


@kernel
def subtract_constants(residuals: Singles, leaves: Indices, values: Singles) -> None:
    """r ← r − w·f. Column 0 of `values`, which faces the weight, is zero."""
    for i in range(len(leaves)):
        weight = splat(residuals[i, 0])
        for line in range(residuals.shape[1] // LANES):
            step, at = load(values, (leaves[i], 0, line * LANES)), (i, line * LANES)
            store(residuals, at, load(residuals, at) - weight * step)


@kernel
def group(
    residuals: Singles, basis: Basis, leaves: Indices, order: Indices, ends: Integers, sums: Singles
) -> None:
    """Sort the rows by leaf, so that a leaf's end at `ends`, and add Σ|w|z to `sums`."""
    for i in range(len(leaves)):
        at = (leaves[i], 0)
        store(sums, at, load(sums, at) + splat(abs(residuals[i, 0])) * load(basis, (i, 0)))
        ends[leaves[i]] += 1
    start = 0
    for leaf in range(len(ends)):
        ends[leaf], start = start, start + ends[leaf]
    for i in range(len(leaves)):
        order[np.uint32(ends[leaves[i]])] = i
        ends[leaves[i]] += 1


@kernel(inline="always")
def _next_row(residuals: Singles, basis: Basis, order: Indices, position: int) -> int:
    """order[position]. A leaf's rows lie scattered, so later ones are asked for in advance."""
    later = order[np.uint32(min(position + CHUNK, len(order) - 1))]
    prefetch(residuals, (later, 0))
    prefetch(basis, (later, 0))
    return order[np.uint32(position)]


@kernel
def _add_product(work: Singles, count: int, left: int, out: Singles, size: int, k: int) -> None:
    """out[j, k : k + 16] += Σ_i work[left, i, j] · work[2, i], for j below `size`."""
    for j in range(0, size, 8):
        a = b = c = d = e = f = g = h = splat(0)
        for i in range(count):
            z, v = work[left, i, j:], load(work, (2, i, 0))
            a, b, c = a + splat(z[0]) * v, b + splat(z[1]) * v, c + splat(z[2]) * v
            d, e, f = d + splat(z[3]) * v, e + splat(z[4]) * v, f + splat(z[5]) * v
            g, h = g + splat(z[6]) * v, h + splat(z[7]) * v
        for row, total in enumerate((a, b, c, d, e, f, g, h)):
            if j + row < size:
                store(out, (j + row, k), load(out, (j + row, k)) + total)


@kernel
def add_moments(
    residuals: Singles,
    basis: Basis,
    order: Indices,
    ends: Integers,
    centres: Singles,
    work: Singles,
    counts: Singles,
    gram: Singles,
    first: Singles,
    second: Singles,
) -> None:
    """The sums of linear leaves. `work`, (3, CHUNK, 16), holds z, z² and the other factor."""
    size, width = first.shape[1:]
    for leaf in range(len(ends)):
        for start in range(ends[leaf - 1] if leaf else 0, ends[leaf], CHUNK):
            count = min(CHUNK, ends[leaf] - start)
            counts[leaf] += count
            squares = load(gram, (leaf, size, 0))
            for i in range(count):
                row = _next_row(residuals, basis, order, start + i)
                z = load(basis, (row, 0)) - load(centres, (leaf, 0))
                store(work, (0, i, 0), z)
                store(work, (1, i, 0), z * z)
                store(work, (2, i, 0), splat(residuals[row, 0]) * z)
                squares = squares + splat(abs(residuals[row, 0])) * z * z
            store(gram, (leaf, size, 0), squares)
            _add_product(work, count, np.intp(0), gram[leaf], size, np.intp(0))
            for k in range(0, width, LANES):
                for i in range(count):
                    store(work, (2, i, 0), load(residuals, (order[np.uint32(start + i)], k)))
                _add_product(work, count, np.intp(0), first[leaf], size, k)
                for i in range(count):
                    store(work, (2, i, 0), load(work, (2, i, 0)) * load(work, (2, i, 0)))
                _add_product(work, count, np.intp(1), second[leaf], size, k)


@kernel
def subtract(
    residuals: Singles,
    basis: Basis,
    order: Indices,
    ends: Integers,
    centres: Singles,
    work: Singles,
    values: Singles,
) -> None:
    """r ← r − w·f(x) for linear leaves."""
    size, width = values.shape[1:]
    for leaf in range(len(ends)):
        for start in range(ends[leaf - 1] if leaf else 0, ends[leaf], CHUNK):
            count = min(CHUNK, ends[leaf] - start)
            for i in range(count):
                row = _next_row(residuals, basis, order, start + i)
                z = load(basis, (row, 0)) - load(centres, (leaf, 0))
                store(work, (0, i, 0), splat(residuals[row, 0]) * z)
            for k in range(0, width, LANES):
                # A fixed number of rows, zero beyond `size`, lets the loop over them unroll.
                for j in range(LANES):
                    store(work, (1, j, 0), load(values, (leaf, j, k)) if j < size else splat(0))
                for i in range(count):
                    step = splat(0)
                    for j in range(LANES):
                        step = step + splat(work[0, i, j]) * load(work, (1, j, 0))
                    at = (order[np.uint32(start + i)], k)
                    store(residuals, at, load(residuals, at) - step)
