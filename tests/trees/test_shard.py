import numpy as np
import pytest

from treelevel.trees.binning import Batch, Encoding, Summary
from treelevel.trees.shard import SHARD_SIZE, Layout, Shard
from treelevel.trees.shards import cut

STUMP = np.array([[0, 128, 0, 1, 0, 0], [0, 255, 0, 1, 0, 1], [0, 255, 0, 2, 1, 1]], np.int32)


def make_shard(linear):
    rng = np.random.default_rng(0)
    batch = Batch(rng.random((1000, 3)), rng.uniform(0, 2, 1000), rng.normal(size=(1000, 20)))
    encoding = Encoding.of([Summary.of(batch)])
    shard = Shard(batch, Layout(None, encoding, None, encoding.mean, linear, 0.2, 0), (0,))
    sums = shard.locate(STUMP)[0]
    centres = sums / np.maximum(sums[:, :1], 1e-30)
    centres[:, 0] = 0
    basis = shard.basis[:, :4] if linear else np.ones((1000, 1))
    return shard, centres, basis - centres[shard.leaves, : basis.shape[1]].astype(float)


@pytest.mark.parametrize("linear", [False, True])
def test_moments_and_residuals_match_numpy(linear):
    shard, centres, z = make_shard(linear)
    size, r = z.shape[1], shard.residuals.astype(float)
    counts, gram, first, second = shard.moments(centres, size)
    for use, leaf in np.ndindex(2, 2):
        rows = (shard.leaves == leaf) & ((np.arange(1000) >= 800) == use)
        assert counts[use, leaf] == rows.sum()
        scale = np.abs(z[rows]).sum(axis=0)[:, None]
        expected = z[rows].T @ (z * r[:, :1])[rows]
        assert (np.abs(gram[use, leaf, :size, :size] - expected) < 1e-6 * scale * scale.T).all()
        assert (np.abs(first[use, leaf] - z[rows].T @ r[rows]) < 1e-5 * scale).all()
        np.testing.assert_allclose(second[use, leaf], z[rows].T ** 2 @ r[rows] ** 2, rtol=1e-4)

    values = np.zeros_like(first[0])
    values[..., 1:21] = np.random.default_rng(1).normal(0, 1e-4, (2, size, 20))
    shard.finish(centres, values)
    step = np.einsum("nj,njk->nk", z, values[shard.leaves])
    np.testing.assert_allclose(shard.residuals, r - r[:, :1] * step, atol=1e-5)


@pytest.mark.parametrize("n", [0, 1, SHARD_SIZE, SHARD_SIZE + 1, 5 * SHARD_SIZE - 7])
def test_runs_cover_all_rows_once(n):
    runs = [np.arange(n)[rows] for rows in cut(n, 2)]
    assert np.array_equal(np.concatenate([[], *runs]), np.arange(n))
    assert all(0 < len(run) <= SHARD_SIZE for run in runs)
