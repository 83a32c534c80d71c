"""Leaf values that keep only what stands out from the noise of the simulation.

A tree is fitted from the top down. Every second level adds a correction to the polynomial above
it, so a broad trend is measured once on many events and small nodes add only what they can prove.
A correction with gradient u = Σ z r and variance V = Σ (z r)² is shrunk by max(0, 1 − cV/u²), the
non-negative garrotte. One outlier, however far out, has u² = V and adds nothing. In these sums
over a node, a leaf counts the more the less noisy it is.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from treelevel.jit import kernel
from treelevel.trees.binning import Floats
from treelevel.trees.grower import is_leaf, leaf_spans
from treelevel.trees.histogram import DEPTH, LEAF, LEFT, Integers, Singles
from treelevel.trees.lanes import LANES, lane, load, padded, padded_zeros, splat, store

# The level of a tree, counting from 1, at which c is as `thresholds` gives it.
_PLAIN_LEVEL = 8.0
# V is itself unreliable in a small node, so c grows by this over its effective number of events.
_FEW_EVENTS = 500.0
# A node of this many effective events takes half of its noise level from its parent.
_NOISE_EVENTS = 200.0
# A node keeps this power of its parent's typical weight and dispersion, if they are the greater.
_INHERITANCE = 0.8
# No leaf counts as less noisy than this share of the whole tree.
_NOISE_FLOOR = 0.05
# Ridge on a slope, in units of its feature's overall variance: per unit weight, and in typical
# events. A constant has one of a single event.
_RIDGE = 1e-4
_PRIOR_EVENTS = 3.0


class Moments(NamedTuple):
    """The sums of `leaves.add_moments` over each leaf's events, about its centre."""

    centres: Singles
    counts: Singles
    gram: Singles
    first: Singles
    second: Singles


def thresholds(shares: Floats, explained: Floats) -> Floats:
    """c for each coefficient, from its share of its target's gain so far.

    A target that is mostly noise asks for more proof, above all of features that it has not used.
    """
    return np.asarray(1.5 + (1 - explained) * (2 + 12 / (1 + shares / 0.02)))


def fit_leaves(
    nodes: Integers, moments: Moments, widths: Floats, order: Integers, least: Floats
) -> tuple[Singles, NDArray[np.bool_], Singles]:
    """Each leaf's polynomial, which nodes have added to it, and each coefficient's gain.

    Coefficients are solved one at a time, in `order`. `least`, (basis, targets), holds their c.
    """
    spans, leaves = leaf_spans(nodes), is_leaf(nodes)
    rarities, noise = _noise_levels(nodes, spans, moments)
    root, noise = noise[0] + 1e-30, noise[leaves][np.argsort(nodes[leaves, LEAF])]
    own = moments.second[:, 0] / (moments.gram[:, -1, :1] + 1e-30)
    second = moments.second * np.maximum(1, noise / (own + 1e-20)).astype(np.float32)[:, None]
    precisions = (1 / (noise / root + _NOISE_FLOOR)).astype(np.float32)
    limits = np.full(moments.first.shape[1:], np.inf)
    limits[:, 1 : 1 + least.shape[1]] = least

    values, gains = padded_zeros(*moments.first.shape), padded_zeros(*limits.shape)
    changed = leaves | ((nodes[-1, DEPTH] - nodes[:, DEPTH]) % 2 == 0)
    sums = moments.centres, moments.gram, padded(moments.first), second, precisions
    # A deeper level makes more trials, and so meets greater chance gains.
    trials = (nodes[:, DEPTH] + 1) / _PLAIN_LEVEL
    _fit(
        spans,
        rarities,
        trials,
        *sums,
        limits,
        np.array([0.0, *widths]),
        order,
        values,
        changed,
        gains,
    )
    return values, changed, gains


def _noise_levels(nodes: Integers, spans: Integers, moments: Moments) -> tuple[Floats, Floats]:
    """For each node, two measures of its lack of events, and Σr²/Σ|w| for each target.

    The first is one over its effective number of events. The second is the weight of a typical
    event over the node's own: what one missing event would change. A cut may have set a few heavy
    or outlying events aside, so all lean on the parent's.
    """
    columns = [moments.counts[:, None], moments.gram[:, -1, :1], moments.second[:, 0]]
    sums = np.hstack(columns, dtype=float)
    sums = np.add.reduceat(np.vstack([sums, sums[:1]]), spans.ravel())[::2]
    count, weight = sums[:, :2].T + 1e-30
    noise = sums[:, 2:] / weight[:, None]
    # n Σw²/(Σw)² and Σw²/Σw.
    heaviness = noise[:, :1] * np.column_stack([count / weight, np.ones(len(nodes))])
    splits = np.flatnonzero(~is_leaf(nodes))
    for depth in range(nodes[-1, DEPTH]):
        parents = splits[nodes[splits, DEPTH] == depth].repeat(2)
        children = nodes[parents, LEFT] + np.arange(len(parents)) % 2
        own = heaviness[children]
        heaviness[children] = np.maximum(
            own, own ** (1 - _INHERITANCE) * heaviness[parents] ** _INHERITANCE
        )
        doubt = _NOISE_EVENTS * heaviness[children, 1]
        share = doubt / (doubt + weight[children])
        noise[children] += share[:, None] * (noise[parents] - noise[children])
    return heaviness / np.column_stack([count, weight]), noise


@kernel
def _fit(
    spans: Integers,
    rarities: Floats,
    trials: Floats,
    centres: Singles,
    gram: Singles,
    gradients: Singles,
    second: Singles,
    precisions: Singles,
    limits: Floats,
    widths: Floats,
    order: Integers,
    values: Singles,
    changed: NDArray[np.bool_],
    gains: Singles,
) -> None:
    """Lanes run over targets. `changed` comes in as the nodes to solve."""
    size, width = gradients.shape[1:]
    steps = np.zeros(LANES, np.float32)
    for node in range(len(spans)):
        leaves, (rarity, lightness) = range(spans[node, 0], spans[node, 1]), rarities[node]
        weight = 0.0
        for leaf in leaves:
            weight += gram[leaf, size, 0]
        solve, changed[node] = changed[node] and weight > 0, False
        for k in range(0, width * solve, LANES):
            for j in order:
                mass = moment = splat(0)
                for leaf in leaves:
                    share = load(precisions, (leaf, k)) * splat(gram[leaf, size, 0])
                    mass, moment = mass + share, moment + share * splat(centres[leaf, j])
                centre = moment / mass
                gradient = curvature = noise = splat(0)
                for leaf in leaves:
                    p, shift = load(precisions, (leaf, k)), splat(centres[leaf, j]) - centre
                    own = load(gradients, (leaf, j, k)) + shift * load(gradients, (leaf, 0, k))
                    gradient = gradient + p * own
                    own = splat(gram[leaf, size, j]) + shift * shift * splat(gram[leaf, size, 0])
                    curvature = curvature + p * own
                    own = load(second, (leaf, j, k)) + shift * shift * load(second, (leaf, 0, k))
                    noise = noise + p * p * own

                ridge = (_RIDGE + _PRIOR_EVENTS * lightness) * widths[j] ** 2 if j else lightness
                found = False
                for i in range(LANES):
                    u = np.float64(lane(gradient, i))
                    least = limits[j, k + i] + _FEW_EVENTS * rarity
                    least = max(least * trials[node], 1.0) * lane(noise, i)
                    steps[i] = 0
                    if u * u > least:
                        stiffness = lane(curvature, i) + ridge * lane(mass, i)
                        steps[i], found = (u - least / u) / stiffness, True
                        gains[j, k + i] += steps[i] * stiffness * steps[i] * weight / lane(mass, i)
                if not found:
                    continue

                changed[node], step = True, load(steps, 0)
                for leaf in leaves:
                    offset = (splat(centres[leaf, j]) - centre) * step
                    store(values, (leaf, j, k), load(values, (leaf, j, k)) + step)
                    store(values, (leaf, 0, k), load(values, (leaf, 0, k)) + offset)
                    for other in range(size):
                        change = splat(gram[leaf, j, other]) * step
                        change = change + splat(gram[leaf, 0, other]) * offset
                        at = (leaf, other, k)
                        store(gradients, at, load(gradients, at) - change)
