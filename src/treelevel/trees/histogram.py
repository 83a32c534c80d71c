"""Kernels that sort events into nodes and sum them by feature and bin.

An event adds one vector to one bin of each feature. Its lanes are the count, the weight, the sum
of the squares of the other lanes, and 13 probes: projections of the event's residuals.
"""

import numpy as np
from numpy.typing import NDArray

from treelevel.jit import kernel
from treelevel.trees.lanes import LANES, lane_sum, load, splat, store

Singles = NDArray[np.float32]
Bytes = NDArray[np.uint8]
Integers = NDArray[np.int32]

COUNT, WEIGHT, SQUARES, FIRST_PROBE = range(4)
N_PROBES = LANES - FIRST_PROBE

# Columns of a tree's table of nodes. Codes up to CUT go to the node LEFT, others to LEFT + 1.
# WRAP is 1 if missing values go right: subtracting it turns their code 0 into 255.
# A leaf is its own LEFT, so that every event can take as many steps as the tree is deep.
# Children follow their parents, and LEAF is a node's first leaf, counting from left to right.
FEATURE, CUT, WRAP, LEFT, LEAF, DEPTH = range(6)


@kernel
def project(
    residuals: Singles,
    basis: NDArray[np.int16],
    on_targets: Singles,
    on_basis: Singles,
    out: Singles,
) -> None:
    """Each event's vectors: probe = (residuals · on_targets) × (basis · on_basis)."""
    last = len(residuals) - 1
    for first in range(0, len(residuals), 4):
        # Four events at a time, since each one's sum must wait for itself at every step.
        rows = first, min(first + 1, last), min(first + 2, last), min(first + 3, last)
        for block in range(len(out)):
            a = b = c = d = splat(0)
            for k in range(on_targets.shape[1]):
                mixture, column = load(on_targets, (block, k, 0)), np.uint64(k + 1)
                a = a + splat(residuals[rows[0], column]) * mixture
                b = b + splat(residuals[rows[1], column]) * mixture
                c = c + splat(residuals[rows[2], column]) * mixture
                d = d + splat(residuals[rows[3], column]) * mixture
            for number, probes in enumerate((a, b, c, d)):
                i = np.uint64(rows[number])
                if len(basis):
                    factor = splat(0)
                    for j in range(LANES):
                        factor = factor + splat(basis[i, j]) * load(on_basis, (j, 0))
                    probes = probes * factor
                store(out, (block, i, 0), probes)
                out[block, i, COUNT] = 1
                out[block, i, WEIGHT] = residuals[i, 0]
                out[block, i, SQUARES] = lane_sum(probes * probes)


@kernel
def split_and_fill(
    codes: Bytes,
    vectors: Singles,
    slots: NDArray[np.uint32],
    nodes: Integers,
    parents: Integers,
    wanted: Integers,
    order: NDArray[np.uint16],
    spans: Integers,
    out: Singles,
) -> None:
    """Hand the events of `parents` to their children, then histogram the nodes `wanted`.

    Node n owns order[spans[n, 0]:spans[n, 1]]. slots[f, code] is a bin's offset in a histogram.
    """
    spare = np.empty(len(order), np.uint16)
    for parent in parents:
        feature, wrap = np.uint64(nodes[parent, FEATURE]), nodes[parent, WRAP]
        cut, left = nodes[parent, CUT] - wrap, nodes[parent, LEFT]
        start, stop = np.uint64(spans[parent, 0]), np.uint64(spans[parent, 1])
        middle, n_right = start, np.uint64(0)
        for position in range(start, stop):
            row = order[position]
            right = ((codes[row, feature] - wrap) & 255) > cut
            order[middle] = spare[n_right] = row
            middle += np.uint64(not right)
            n_right += np.uint64(right)
        for position in range(n_right):
            order[middle + position] = spare[position]
        spans[left, 0], spans[left + 1, 1] = start, stop
        spans[left, 1] = spans[left + 1, 0] = middle

    for n in range(len(wanted)):
        for block in range(len(vectors)):
            histogram = out[n, block]
            for position in range(np.uint64(spans[wanted[n], 0]), np.uint64(spans[wanted[n], 1])):
                row = order[position]
                vector = load(vectors, (block, row, 0))
                for f in range(len(slots)):
                    slot = slots[f, codes[row, f]]
                    store(histogram, slot, load(histogram, slot) + vector)


@kernel
def route(codes: Bytes, nodes: Integers, leaves: NDArray[np.uint16]) -> None:
    """The leaf of each event."""
    # A node in one word: a step is then two loads.
    words = np.empty(len(nodes), np.int64)
    for node in range(len(nodes)):
        wrap = nodes[node, WRAP]
        words[node] = nodes[node, LEFT] << 32 | nodes[node, FEATURE] << 16
        words[node] |= (nodes[node, CUT] - wrap) << 8 | wrap
    # Level by level within a block, so that successive steps do not wait for each other.
    at = np.empty(256, np.uint32)
    for start in range(0, len(codes), len(at)):
        block = codes[start : start + len(at)]
        for i in range(len(block)):
            at[i] = 0
        for _ in range(nodes[-1, DEPTH]):
            for i in range(len(block)):
                word = words[at[i]]
                code = np.uint8(block[i, np.uint16(word >> 16)] - word)
                at[i] = (word >> 32) + (code > np.uint8(word >> 8))
        for i in range(len(block)):
            leaves[np.uint64(start + i)] = nodes[at[i], LEAF]
