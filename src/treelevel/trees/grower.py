"""One tree's splits, found level by level from the summed histograms of all shards."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treelevel.jit import kernel
from treelevel.trees.binning import N_CODES, Floats
from treelevel.trees.histogram import CUT, DEPTH, FEATURE, LEAF, LEFT, WRAP, Integers, Singles
from treelevel.trees.lanes import LANES
from treelevel.trees.shard import Search
from treelevel.trees.shards import Shards
from treelevel.trees.splitting import best_splits


class Rules(NamedTuple):
    """How far a tree grows, and the arguments of `best_splits`."""

    max_depth: int
    min_size: int
    tempering: float
    cross_entropy: bool
    favour: Floats


def random_bins(edges: Floats, n_bins: int, rng: np.random.Generator) -> NDArray[np.uint32]:
    """`Search.slots` that merge neighbouring codes into at most `n_bins`, from a random start.

    Few bins keep histograms in the cache, and shifting them from tree to tree smooths the model.
    """
    n_cuts = np.isfinite(edges).sum(axis=1, keepdims=True)
    pitch = np.minimum(1, (n_bins - 2) / np.maximum(n_cuts, 1))
    bins = np.zeros((len(edges), N_CODES), np.uint32)
    ranks = np.minimum(np.arange(N_CODES - 1), n_cuts)
    bins[:, 1:] = 1 + ranks * pitch + rng.uniform(0, 0.999, pitch.shape)
    return (bins + n_bins * np.arange(len(edges), dtype=np.uint32)[:, None]) * np.uint32(LANES)


def _new_leaves(start: int, count: int, depth: int) -> Integers:
    nodes = np.zeros((count, DEPTH + 1), np.int32)
    nodes[:, CUT], nodes[:, LEFT], nodes[:, DEPTH] = N_CODES - 1, start + np.arange(count), depth
    return nodes


def is_leaf(nodes: Integers) -> NDArray[np.bool_]:
    return np.asarray(nodes[:, LEFT] == np.arange(len(nodes)))


@kernel
def leaf_spans(nodes: Integers) -> Integers:
    """(nodes, 2): the range of leaves below each node, which count from left to right."""
    spans = np.zeros((len(nodes), 2), np.int32)
    for node in range(len(nodes) - 1, -1, -1):
        left = nodes[node, LEFT]
        spans[node, 1] = 1 if left == node else spans[left, 1] + spans[left + 1, 1]
    for node in range(len(nodes)):
        left = nodes[node, LEFT]
        if left != node:
            spans[left, 0], spans[left + 1, 0] = spans[node, 0], spans[node, 0] + spans[left, 1]
        spans[node, 1] += spans[node, 0]
    return spans


def _numbered(nodes: Integers) -> Integers:
    nodes[:, LEAF] = leaf_spans(nodes)[:, 0]
    return nodes


def grow(shards: Shards, search: Search, rules: Rules) -> tuple[Integers, Floats]:
    """The table of nodes, and the gain of each node's split."""
    shape = (-1, len(search.on_targets), len(search.slots), search.n_bins, LANES)
    nodes, level, gains = _new_leaves(0, 1, 0), np.zeros(1, np.int32), np.zeros(1)

    def summed(*call: Any) -> Singles:
        return np.reshape(shards.total(*call)[0].astype(np.float32), shape)

    histograms = summed("start", search, nodes)
    for depth in range(1, rules.max_depth + 1):
        gain, choices = np.empty(len(level)), np.empty((len(level), 4), np.int32)
        best_splits(histograms, *rules[1:], gain, choices)
        found = gain > -np.inf
        if not found.any():
            break
        parents, (feature, last_bin, wrap, left_smaller) = level[found], choices[found].T
        left = len(nodes) + 2 * np.arange(len(parents), dtype=np.int32)
        nodes = np.concatenate([nodes, _new_leaves(len(nodes), 2 * len(parents), depth)])
        last_slot = (feature * search.n_bins + last_bin) * LANES
        nodes[parents, CUT] = (search.slots[feature] <= last_slot[:, None]).sum(axis=1) - 1
        nodes[parents, FEATURE], nodes[parents, WRAP], nodes[parents, LEFT] = feature, wrap, left
        gains = np.concatenate([gains, np.zeros(2 * len(parents))])
        gains[parents] = gain[found]
        if depth < rules.max_depth:
            # Only the smaller child is summed; its sibling is what remains of the parent.
            smaller = left + 1 - left_smaller
            own = summed("descend", nodes, parents, smaller)
            histograms = np.concatenate([own, histograms[found] - own])
            level = np.concatenate([smaller, left + left_smaller])
    return _numbered(nodes), gains


def prune(nodes: Integers, changed: NDArray[np.bool_]) -> tuple[Integers, NDArray[np.bool_]]:
    """Cut off every branch in which no node has `changed`. Also returns which nodes are kept."""
    splits = np.flatnonzero(~is_leaf(nodes))
    parent = np.zeros(len(nodes), np.int32)
    parent[nodes[splits, LEFT]] = parent[nodes[splits, LEFT] + 1] = splits
    needed = np.zeros(len(nodes), bool)
    rising = np.flatnonzero(changed).astype(np.int32)
    while len(rising := rising[rising > 0]):
        rising = parent[rising]
        needed[rising] = True
    kept = needed[parent]
    kept[0] = True
    pruned, stumps = nodes[kept], ~needed[kept]
    pruned[:, LEFT] = np.where(stumps, np.arange(len(pruned)), kept.cumsum()[pruned[:, LEFT]] - 1)
    pruned[stumps, CUT], pruned[stumps, WRAP] = N_CODES - 1, 0
    return _numbered(pruned), kept
