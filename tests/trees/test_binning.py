import numpy as np
import pytest

from treelevel.trees.binning import UNIT, Batch, Encoding, Summary, encode


def encoding_of(X, weight=None, targets=None, n_parts=3):
    weight = np.ones(len(X)) if weight is None else weight
    targets = weight[:, None] if targets is None else targets
    parts = zip(*(np.array_split(array, n_parts) for array in (X, weight, targets)), strict=True)
    return Encoding.of([Summary.of(Batch(*part)) for part in parts])


def test_codes_are_ranks_among_the_edges_and_zero_if_missing():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.exponential(size=9000), rng.integers(0, 7, 9000), np.ones(9000)])
    X[::10, 0] = np.nan
    encoding = encoding_of(X)
    codes, positions = encode(X, encoding.edges, encoding.ranges)
    ranks = np.column_stack(
        [np.searchsorted(*pair) for pair in zip(encoding.edges, X.T, strict=True)]
    )
    np.testing.assert_array_equal(codes, np.where(np.isnan(X), 0, ranks + 1))
    np.testing.assert_array_equal(codes[:, 1], X[:, 1] + 1)
    assert len(np.unique(codes[:, 0])) > 240
    low, high = encoding.ranges
    exact = np.nan_to_num(np.clip(2 * (X - low) / (high - low) - 1, -1, 1))
    np.testing.assert_allclose(positions / UNIT, exact, atol=0.51 / UNIT)


def test_one_far_outlier_leaves_the_resolution_alone():
    X = np.random.default_rng(1).normal(size=(9000, 1))
    X[5] = 1e12
    assert np.ptp(encoding_of(X).ranges) < 50


def test_edges_are_denser_where_the_targets_are_large():
    x = np.random.default_rng(2).random((9000, 1))
    edges = encoding_of(x, targets=1.0 * (x > 0.9)).edges[0, :-1]
    assert np.mean(edges > 0.9) > 0.3


def test_mean_and_variance_never_divide_by_an_events_weight():
    rng = np.random.default_rng(3)
    weight, targets = rng.choice([0.0, -1.0, 2.0], 900), rng.normal(1, 1, (900, 2))
    encoding = encoding_of(rng.random((900, 1)), weight, targets)
    mean = targets.sum(axis=0) / weight.sum()
    assert encoding.mean == pytest.approx(mean)
    spread = ((targets - weight[:, None] * mean) ** 2).sum(axis=0) / (weight**2).sum()
    assert encoding.variance == pytest.approx(spread)
