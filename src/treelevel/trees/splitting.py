"""The best cut of each node, from its histograms."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treelevel.jit import kernel
from treelevel.trees.histogram import COUNT, FIRST_PROBE, SQUARES, WEIGHT, Integers, Singles
from treelevel.trees.lanes import LANES, lane, lane_sum, load, splat

# A histogram made by subtraction carries rounding errors of about this share of its sums.
_ROUNDING = 1e-6


@kernel
def _likelihood(sums: Any) -> float:
    """Σ w [log f + r log(1 − f)] over the probes, less its value and slope at r = 1.

    Here f = 1/(1 + r) is the best classifier between a base point and the SM, and a probe holds
    the residual weight w(θ) − w at that point.
    """
    weight, total = np.float64(lane(sums, WEIGHT)), 0.0
    for index in range(FIRST_PROBE, LANES):
        r = 1 + lane(sums, index) / weight
        total += r * math.log(abs(r) + 1e-300) - (1 + r) * math.log(abs(1 + r) / 2 + 1e-300)
    return weight * total


@kernel
def best_splits(
    histograms: Singles,
    min_size: int,
    tempering: float,
    cross_entropy: bool,
    favour: NDArray[np.float64],
    gains: NDArray[np.float64],
    choices: Integers,
) -> None:
    """For each node, its gain and (feature, last bin on the left, missing go right, left smaller).

    `histograms` is (nodes, blocks, features, bins, lanes), with missing values in bin 0. The cut
    maximises favour[feature] · gain / noise^tempering, where the noise is the gain that chance
    alone would give. Each child keeps `min_size` events and a positive weight; the gain is −∞
    where no cut does that.
    """
    n_nodes, n_blocks, n_features, n_bins, _ = histograms.shape
    is_probe = np.zeros(LANES, np.float32)
    for index in range(FIRST_PROBE, LANES):
        is_probe[index] = 1
    mask = load(is_probe, 0)
    gain, noise = np.empty(n_bins), np.empty(n_bins)
    for node in range(n_nodes):
        gains[node] = best = -np.inf
        for f in range(n_features):
            has_missing = histograms[node, 0, f, 0, COUNT] > 0
            for wrap in range(1 + has_missing):
                for b in range(n_bins):
                    gain[b], noise[b] = 0.0, 1e-300
                for block in range(n_blocks):
                    total = splat(0)
                    for b in range(n_bins):
                        total = total + load(histograms, (node, block, f, b, 0))
                    weight = np.float64(lane(total, WEIGHT))
                    least_squares = _ROUNDING * abs(lane(total, SQUARES))
                    left = splat(0) if wrap else load(histograms, (node, block, f, 0, 0))
                    for b in range(1, n_bins):
                        left = left + load(histograms, (node, block, f, b, 0))
                        right = total - left
                        p, q = lane(left, WEIGHT) / weight, lane(right, WEIGHT) / weight
                        if not (
                            histograms[node, block, f, b, COUNT] > 0
                            and min(lane(left, COUNT), lane(right, COUNT)) >= min_size
                            and min(p, q) > _ROUNDING
                        ):
                            gain[b] = -np.inf
                            continue
                        scale = 1 / (p * q * weight)
                        squares = q * q * lane(left, SQUARES) + p * p * lane(right, SQUARES)
                        noise[b] += scale * max(squares, p * q * least_squares)
                        if cross_entropy:
                            gain[b] += _likelihood(left) + _likelihood(right) - _likelihood(total)
                        else:
                            # Σ_children (Σ probe)² / Σw less the parent's, without cancellation.
                            excess = (left - splat(np.float32(p)) * total) * mask
                            gain[b] += scale * lane_sum(excess * excess)
                n_left = 0.0 if wrap else histograms[node, 0, f, 0, COUNT]
                for b in range(1, n_bins):
                    n_left += histograms[node, 0, f, b, COUNT]
                    if gain[b] == -np.inf or not weight > 0:
                        continue
                    score = favour[f] * gain[b] / (noise[b] ** tempering if tempering else 1.0)
                    if score > best:
                        best, gains[node] = score, gain[b]
                        left_smaller = 2 * n_left < lane(total, COUNT)
                        choices[node, 0], choices[node, 1] = f, b
                        # Missing values that training never met here join the larger child.
                        choices[node, 2] = wrap if has_missing else left_smaller
                        choices[node, 3] = left_smaller
