import numpy as np
import pytest

from treelevel.inference.partition import Partition


@pytest.mark.parametrize("seed", range(3))
def test_cells_are_filled_nested_and_within_one_channel(seed):
    rng = np.random.default_rng(seed)
    z, channels = rng.standard_cauchy((5000, 3)), rng.integers(2, size=5000)
    weights = rng.normal(1, 1.5, 5000)
    partition = Partition(np.arange(2))
    partition.grow(z, channels, weights, size=6, min_events=20)
    coarse = partition.assign(z, channels)
    partition.grow(z, channels, weights, size=30, min_events=20)
    cells = partition.assign(z, channels)
    assert 6 < len(partition) <= 30
    assert np.all(np.bincount(cells, weights) >= np.sqrt(20 * np.bincount(cells, weights**2)))
    np.testing.assert_array_equal(partition.ancestors(6)[cells], coarse)
    np.testing.assert_array_equal(partition.ancestors(2)[cells], channels)


def test_edges_bin_like_a_histogram_with_overflow():
    partition = Partition(np.arange(1))
    partition.cut_at_edges(np.array([0]), np.array([1.0, 2.0]))
    z = np.array([[np.nan], [-5], [1], [1.5], [2], [99]])
    assert partition.assign(z, np.zeros(6, int)).tolist() == [0, 0, 1, 1, 2, 2]


def test_order_follows_the_coordinate():
    z = np.random.default_rng(0).exponential(size=(3000, 1))
    partition, channels = Partition(np.arange(1)), np.zeros(3000, int)
    partition.grow(z, channels, np.ones(3000), size=9, min_events=10)
    cells = partition.assign(z, channels)
    assert np.all(np.diff([z[cells == cell].mean() for cell in partition.order(9)]) > 0)
