"""Leaf values that keep only what stands out from the noise of the simulation.

A tree is fitted from the top down. Every second level adds a correction to the polynomial above
it, so a broad trend is measured once on many events and small nodes add only what they can prove.
A correction with gradient u = Σ z r and variance V = Σ (z r)² is shrunk by max(0, 1 − cV/u²), the
non-negative garrotte. One outlier, however far out, has u² = V and adds nothing.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from treelevel.jit import kernel
from treelevel.trees.histogram import DEPTH, LEAF, LEFT, Integers, Singles
from treelevel.trees.lanes import LANES, load, padded_zeros, splat, store

# c = _THRESHOLD + _FEW_EVENTS / (effective events): V is itself unreliable in a small node.
_THRESHOLD = 2.0
_FEW_EVENTS = 600.0
# Ridge on a slope, in units of its feature's overall variance: per unit weight, and in events.
_RIDGE = 1e-3
_PRIOR_EVENTS = 5.0
# A node whose best coefficient has u²/V below c plus this adds nothing, and can be pruned.
_ENTRY = 0.0
_INHERIT = 0.0


class Moments(NamedTuple):
    """The sums of `leaves.add_moments`, for each leaf or node, about its own centre."""

    centres: Singles
    gram: Singles
    first: Singles
    second: Singles


def node_moments(nodes: Integers, leaves: Moments) -> Moments:
    """The moments of every node, from those of the leaves."""
    moments = Moments(*(array[nodes[:, LEAF]] for array in leaves))
    _merge(nodes, *moments)
    return moments


def fit_nodes(
    nodes: Integers, moments: Moments, widths: Singles, order: Integers, wanted: Singles
) -> tuple[Singles, NDArray[np.bool_], Singles]:
    """Each node's polynomial, whether it differs from its parent's, and each coefficient's gain.

    Coefficients are solved one at a time, in `order`. `wanted` is 1 for the targets to fit.
    """
    values, gains = padded_zeros(*moments.first.shape), padded_zeros(*moments.first.shape[1:])
    is_leaf = nodes[:, LEFT] == np.arange(len(nodes))
    changed = is_leaf | ((nodes[-1, DEPTH] - nodes[:, DEPTH]) % 2 == 0)
    constants = _THRESHOLD, _FEW_EVENTS, _RIDGE, _PRIOR_EVENTS, _ENTRY, _INHERIT
    _fit(nodes, *moments, widths, order, wanted, constants, values, changed, gains)
    return values, changed, gains


@kernel
def _merge(
    nodes: Integers, centres: Singles, gram: Singles, first: Singles, second: Singles
) -> None:
    n_basis, width = first.shape[1:]
    for node in range(len(nodes) - 1, -1, -1):
        left = nodes[node, LEFT]
        if left == node:
            continue
        right = left + 1
        a, b = gram[left, n_basis, 0], gram[right, n_basis, 0]
        # The children's centres lie at −share·gap and (1 − share)·gap from the node's.
        share = b / (a + b) if b > 0 else np.float32(0)
        rest = np.float32(1) - share
        gap = load(centres, (right, 0)) - load(centres, (left, 0))
        store(centres, (node, 0), load(centres, (left, 0)) + splat(share) * gap)
        between = gram[left, 0, 0] * share * share + gram[right, 0, 0] * rest * rest
        both = load(gram, (left, n_basis, 0)) + load(gram, (right, n_basis, 0))
        store(gram, (node, n_basis, 0), both + splat(a * share) * gap * gap)
        for j in range(n_basis):
            step = centres[right, j] - centres[left, j]
            both = load(gram, (left, j, 0)) + load(gram, (right, j, 0))
            store(gram, (node, j, 0), both + splat(between * step) * gap)
            down, up = splat(-share * step), splat(rest * step)
            for k in range(0, width, LANES):
                both = load(first, (left, j, k)) + load(first, (right, j, k))
                both = both + down * load(first, (left, 0, k)) + up * load(first, (right, 0, k))
                store(first, (node, j, k), both)
                both = load(second, (left, j, k)) + down * down * load(second, (left, 0, k))
                both = both + load(second, (right, j, k)) + up * up * load(second, (right, 0, k))
                store(second, (node, j, k), both)


@kernel
def _fit(
    nodes: Integers,
    centres: Singles,
    gram: Singles,
    first: Singles,
    second: Singles,
    widths: Singles,
    order: Integers,
    wanted: Singles,
    constants: tuple[float, float, float, float, float, float],
    values: Singles,
    changed: NDArray[np.bool_],
    gains: Singles,
) -> None:
    threshold, few_events, ridge, prior_events, entry, inherit = constants
    n_basis, width = first.shape[1:]
    gradient = np.zeros(width, np.float32)
    before = np.zeros((n_basis, width), np.float32)
    typical = np.zeros(len(nodes))
    for node in range(len(nodes)):
        weight, squares = gram[node, n_basis, 0], second[node, 0, 0]
        own = squares / weight if squares > 0 else 0.0
        typical[node] = own * max(1, typical[node] / own) ** inherit if own else typical[node]
        solve = changed[node] and squares > 0
        changed[node] = False
        if solve:
            c = np.float32(threshold + few_events * typical[node] / weight)
            for j in range(n_basis):
                for k in range(0, width, LANES):
                    store(before, (j, k), load(values, (node, j, k)))
            for j in order:
                for k in range(0, width, LANES):
                    u = load(first, (node, j, k))
                    for other in range(n_basis):
                        u = u - splat(gram[node, j, other]) * load(values, (node, other, k))
                    store(gradient, k, u)
                penalty = ridge * weight + prior_events * typical[node]
                inverse = np.float32(1 / (gram[node, n_basis, j] + penalty * widths[j] ** 2))
                for k in range(width):
                    noise = (c + wanted[j, k]) * second[node, j, k]
                    if gradient[k] * gradient[k] > noise:
                        kept = gradient[k] - noise / gradient[k]
                        values[node, j, k] += kept * inverse
                        gains[j, k] += kept * inverse * kept
                        changed[node] |= (
                            gradient[k] * gradient[k] > noise + entry * second[node, j, k]
                        )
            if not changed[node]:
                for j in range(n_basis):
                    for k in range(0, width, LANES):
                        store(values, (node, j, k), load(before, (j, k)))
        left = nodes[node, LEFT]
        for child in range(left, left + 2 * (left != node)):
            typical[child] = typical[node]
            for k in range(0, width, LANES):
                constant = load(values, (node, 0, k))
                for j in range(1, n_basis):
                    slope = load(values, (node, j, k))
                    constant = constant + splat(centres[child, j] - centres[node, j]) * slope
                    store(values, (child, j, k), slope)
                store(values, (child, 0, k), constant)
