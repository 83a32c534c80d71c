import numpy as np
import pytest

import treelevel as tl
from treelevel.errors import InputError, TreelevelWarning
from treelevel.surrogate.dataset import Dataset
from treelevel.surrogate.repeats import merged


def merge(x, y, sigma=None):
    data = Dataset.checked(x, y, sigma)
    return merged(data, data.X)


def test_copies_change_nothing():
    X, fresh = np.random.default_rng(0).random((2, 60, 2))
    y = np.exp(X[:, 0]) * np.cos(X.sum(axis=1))
    once, often = tl.Surrogate().fit(X, y), tl.Surrogate().fit(np.tile(X, (5, 1)), np.tile(y, 5))
    assert np.array_equal(once.predict(fresh), often.predict(fresh))
    assert once.validation_ == often.validation_


@pytest.mark.parametrize("noise", [0, 1e-5])
def test_mirror_images_of_a_symmetric_process(noise):
    def function(X):
        return (2 + np.sin(X[:, 0] / 60)) / X[:, 0] / (1.2 - X[:, 1] ** 2)

    rng = np.random.default_rng(0)
    grid = np.meshgrid(np.linspace(400, 900, 15), np.linspace(-0.9, 0.9, 21))
    X, fresh = np.stack(grid, -1).reshape(-1, 2), rng.uniform([400, -0.9], [900, 0.9], (500, 2))
    y = function(X) * (1 + noise * rng.normal(size=len(X)))
    model = tl.Surrogate(process="ggzz").fit(X, y, noise * y)
    assert np.median(np.abs(model.predict(fresh) / function(fresh) - 1)) < 3e-3


def test_measurements_are_averaged_and_copies_are_not():
    data = merge([0, 0, 1, 1, 2, 2], [1, 2, 5, 5, 7, 8], [1, 2, 1, 1, 1, 0])
    assert data.X[:, 0].tolist() == [0, 1, 2]
    np.testing.assert_allclose(data.y[:, 0], [1.2, 5, 8])
    np.testing.assert_allclose(data.sigma[:, 0], [0.8**0.5, 1, 0])


def test_disagreement_is_not_hidden():
    assert merge([0, 0, 1, 1], [1, -1, 2, 3]).y[:, 0].tolist() == [1, -1, 2, 3]
    with pytest.warns(TreelevelWarning, match="up to 1.0e-03"):
        assert merge([0, 0], [0.999, 1.001]).y == pytest.approx(1)


def test_too_few_distinct_rows():
    with pytest.raises(InputError, match="5 distinct rows, got 2"):
        tl.Surrogate().fit([0, 1] * 10, [3, 4] * 10)
