"""What a tree looks at while it searches for splits.

A histogram has room for 13 probes. The probe z_j·r_k is the gradient of target k's slope in
feature j (or of its constant), so a cut that separates it finds where that slope changes. Each
tree draws its probes by their recent gains; the leaves are then filled for all targets.
"""

import numpy as np
from numpy.typing import NDArray

from treelevel.trees.binning import Floats
from treelevel.trees.histogram import FIRST_PROBE, N_PROBES, Singles
from treelevel.trees.lanes import LANES, padded_zeros

# The power of its gain that makes a probe's odds, and the constants' share of all odds.
_PROBE_POWER = 0.3
_CONSTANT_PROBES = 0.3


def draw(odds: Floats, count: int, rng: np.random.Generator) -> NDArray[np.int32]:
    """Up to `count` distinct indices, each the likelier and the earlier the greater its odds."""
    return np.argsort(rng.exponential(size=len(odds)) / (odds + 1e-30))[:count].astype(np.int32)


def gradient_probes(
    gains: Floats, worth: Floats, centres: Floats, widths: Floats, rng: np.random.Generator
) -> tuple[Singles, Singles]:
    """`Search.on_targets` and `on_basis`, from (basis, targets) gains and each target's worth."""
    odds = ((gains + 1e-9) * worth) ** _PROBE_POWER
    if len(widths):
        odds[0] *= _CONSTANT_PROBES / (1 - _CONSTANT_PROBES) * odds[1:].sum() / odds[0].sum()
    j, k = np.divmod(draw(odds.ravel(), N_PROBES, rng), len(worth))
    on_basis, lanes = padded_zeros(LANES, LANES), FIRST_PROBE + np.arange(len(j))
    on_basis[j, lanes] = 1 / np.array([1, *widths])[j]
    on_basis[0, lanes] -= np.array([0, *centres / widths])[j]
    return _in_blocks((k[:, None] == np.arange(len(worth))) * np.sqrt(worth)), on_basis


def linear_probes(mixtures: Floats) -> tuple[Singles, Singles]:
    """The same for given (probes, targets) sums of residuals, such as weights at base points."""
    on_basis = padded_zeros(LANES, LANES)
    on_basis[0] = 1
    return _in_blocks(mixtures), on_basis


def _in_blocks(probes: Floats) -> Singles:
    block, lane = np.divmod(np.arange(len(probes)), N_PROBES)
    on_targets = padded_zeros(block[-1] + 1, probes.shape[1], LANES)
    on_targets[block, :, FIRST_PROBE + lane] = probes
    return on_targets
