import numpy as np
import pytest

from treelevel.trees import histogram as h
from treelevel.trees.grower import random_bins
from treelevel.trees.lanes import LANES, padded, padded_zeros

# The root cuts feature 1 with missing values on the right; its right child cuts feature 0.
NODES = np.array(
    [
        [1, 100, 1, 1, 0, 0],
        [0, 255, 0, 1, 0, 1],
        [0, 30, 0, 3, 0, 1],
        [0, 255, 0, 3, 1, 2],
        [0, 255, 0, 4, 2, 2],
    ],
    np.int32,
)


@pytest.fixture
def codes():
    return np.random.default_rng(0).integers(0, 256, (3000, 3), np.uint8)


def naive_leaves(codes):
    left = (codes[:, 1] <= 100) & (codes[:, 1] > 0)
    return np.where(left, 0, np.where(codes[:, 0] <= 30, 1, 2))


def test_route_follows_cuts_and_missing_values(codes):
    leaves = np.empty(len(codes), np.uint16)
    h.route(codes, NODES, leaves)
    np.testing.assert_array_equal(leaves, naive_leaves(codes))


def test_histograms_of_a_grandchild_match_numpy(codes):
    rng = np.random.default_rng(1)
    vectors = padded(rng.normal(size=(2, len(codes), LANES)).astype(np.float32))
    slots = random_bins(np.zeros((3, 255)), 8, rng)
    spans = np.zeros((5, 2), np.int32)
    spans[0, 1] = len(codes)
    order, out = np.arange(len(codes), dtype=np.uint16), padded_zeros(1, 2, 3 * 8 * LANES)
    parents, wanted = np.array([0, 2], np.int32), np.array([4], np.int32)
    h.split_and_fill(codes, vectors, slots, NODES, parents, wanted, order, spans, out)

    expected, rows = np.zeros((2, 3 * 8, LANES)), naive_leaves(codes) == 2
    for f in range(3):
        np.add.at(expected, (slice(None), slots[f, codes[rows, f]] // LANES), vectors[:, rows])
    np.testing.assert_allclose(out.reshape(expected.shape), expected, atol=1e-3)


def test_probes_are_products_of_two_projections():
    rng = np.random.default_rng(2)
    residuals = padded(rng.normal(size=(50, 21)).astype(np.float32))
    basis = rng.integers(-9, 9, (50, LANES), np.int16)
    on_targets, on_basis = padded_zeros(1, 20, LANES), padded_zeros(LANES, LANES)
    on_targets[..., 3:], on_basis[:] = rng.normal(size=(20, 13)), rng.normal(size=(LANES, LANES))
    out = padded_zeros(1, 50, LANES)
    h.project(residuals, basis, on_targets, on_basis, out)
    probes = (residuals[:, 1:21] @ on_targets[0] * (basis @ on_basis))[:, 3:]
    expected = np.column_stack([np.ones(50), residuals[:, 0], (probes**2).sum(axis=1), probes])
    np.testing.assert_allclose(out[0], expected, rtol=1e-4, atol=1e-3)
