import numpy as np
import pandas as pd
import pytest

import treelevel as tl
from treelevel.errors import DomainError, InputError


def sample(function, n_inputs, n, seed=0):
    X = np.random.default_rng(seed).uniform(-1, 1, (n, n_inputs))
    return X, function(*X.T)


def peaked(x, y):
    return (2 + np.sin(3 * x * y)) / (0.05 + (x - y * y) ** 2)


def shares_in_bands(pulls):
    return [np.mean(np.abs(pulls) <= z) for z in (1, 1.96)]


@pytest.fixture(scope="module")
def fitted():
    return tl.Surrogate().fit(*sample(peaked, 2, 6000))


@pytest.mark.parametrize(
    ("function", "n_inputs", "n", "limit"),
    [
        (lambda x: np.sin(2 * x), 1, 25, 1e-3),
        (lambda x: np.sin(100 * x), 1, 2000, 1e-6),
        (lambda x: 1 / ((x - 0.3) ** 2 + 1e-5), 1, 5000, 1e-6),
        (lambda x, y: -1e-200 * np.exp(200 * x * y), 2, 300, 1e-10),
        (lambda x, y: np.sin(3 * x) * np.cos(2 * y) * np.exp(6 * x), 2, 3000, 1e-6),
        (lambda x, y: 3 + 0 * x, 2, 50, 1e-14),
        (lambda a, b, c, *_: np.sin(a * b) + c * c + 3, 6, 700, 1e-5),
    ],
)
def test_smooth_functions(function, n_inputs, n, limit):
    model = tl.Surrogate().fit(*sample(function, n_inputs, n))
    X, y = sample(function, n_inputs, 2000, seed=1)
    assert np.quantile(np.abs(model.predict(X) / y - 1), 0.95) < limit


def test_errors_of_an_exact_table_are_calibrated():
    X, y = sample(lambda x, y: np.sin(5 * x * y) + 1 / (1.2 - x), 2, 30_000)
    values, std = tl.Surrogate().fit(X[:10_000], y[:10_000]).predict(X[10_000:], return_std=True)
    assert shares_in_bands((values - y[10_000:]) / std) == pytest.approx([0.68, 0.95], abs=0.05)


def test_the_recorded_error_is_that_of_fresh_points(fitted):
    X, y = sample(peaked, 2, 20_000, seed=1)
    values = fitted.predict(X)
    recorded = fitted.validation_["outputs"]["y"]["median"]
    assert 0.1 < np.median(np.abs(values / y - 1)) / recorded < 3


def test_a_tree_of_a_noisy_table_is_calibrated_against_the_truth():
    pulls, errors = [], []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        X, y = sample(lambda x, y, phase=seed: np.sin(3 * x + phase) * np.cos(2 * y), 2, 4000, seed)
        sigma = rng.uniform(0.01, 0.1, 2000)
        model = tl.Surrogate(method="trees").fit(X[:2000], rng.normal(y[:2000], sigma), sigma)
        values, std = model.predict(X[2000:], return_std=True)
        errors.append(values - y[2000:])
        pulls.append(errors[-1] / std)
    assert np.std(errors) < 0.01
    assert shares_in_bands(pulls) == pytest.approx([0.68, 0.95], abs=0.05)


def test_without_rows_values_stay_tame_and_errors_widen():
    X, y = sample(peaked, 2, 4000)
    rows = np.hypot(*(X - 0.6).T) > 0.45
    model = tl.Surrogate(domain={"x0": (-1, 3)}).fit(X[rows], y[rows])
    values, std = model.predict([[-0.5, -0.5], [0.6, 0.6], [2.9, 0.0]], return_std=True)
    assert std[0] / values[0] < 1e-4 and np.all(std[1:] / values[1:] > 1e-2)
    assert np.all(np.abs(np.log(model.predict(X) / y)) < np.log(10))


def test_between_the_lines_of_a_grid():
    def function(x, q):
        return x**-0.2 * (1.01 - x) ** 2 * np.log(q)

    def grid(n):
        axes = np.meshgrid(np.geomspace(1e-6, 0.9, n), np.geomspace(2, 1000, n // 2))
        return np.column_stack([axis.ravel() for axis in axes])

    model = tl.Surrogate().fit(grid(60), function(*grid(60).T))
    error = np.abs(model.predict(grid(97)) / function(*grid(97).T) - 1)
    assert error.max() < 0.05 and np.median(error) < 1e-6


def test_several_named_outputs_survive_a_file(tmp_path):
    X, born = sample(peaked, 2, 250)
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "born": born, "virtual": born * X[:, 0]})
    model = tl.Surrogate().fit(frame[["a", "b"]], frame[["born", "virtual"]])
    model.save(tmp_path / "m.tlm")
    loaded = tl.load(tmp_path / "m.tlm")
    values = loaded.predict(frame[["virtual", "b", "a"]])
    np.testing.assert_array_equal(values, model.predict(X))
    np.testing.assert_allclose(values[:, 1] / values[:, 0], X[:, 0], atol=1e-6)
    assert loaded.validation_ == model.validation_
    assert loaded.get_params() == model.get_params()


def test_threads_do_not_change_the_model(fitted):
    X, y = sample(peaked, 2, 6000)
    np.testing.assert_array_equal(tl.Surrogate(n_jobs=3).fit(X, y).predict(X), fitted.predict(X))


def test_a_looser_tolerance_gives_a_smaller_model(fitted):
    loose = tl.Surrogate(tolerance=1e-3).fit(*sample(peaked, 2, 6000))
    assert loose.model_.forest.n_leaves < fitted.model_.forest.n_leaves / 2
    assert loose.validation_["outputs"]["y"]["median"] < 1e-3


def test_a_point_outside_is_named(fitted):
    with pytest.raises(DomainError, match=r"row 1 .*x1 = 2 is outside the domain, -1\.0"):
        fitted.predict([[0, 0], [0, 2.0]])


def spoiled(array, value):
    array = array.copy()
    array[7] = value
    return array


POINTS, VALUES = sample(peaked, 2, 20)


@pytest.mark.parametrize(
    ("table", "settings", "message"),
    [
        ((POINTS, spoiled(VALUES, np.nan)), {}, "row 7 .*target 'y' is nan"),
        ((spoiled(POINTS, np.inf), VALUES), {}, "row 7 .*input 'x0' is inf"),
        ((POINTS, VALUES, spoiled(VALUES, -1)), {}, "row 7 .*cannot be negative"),
        ((POINTS, VALUES, spoiled(VALUES, np.inf)), {}, "row 7 .*error of 'y' is inf"),
        ((POINTS, VALUES[1:]), {}, "X has 20 rows, but y has 19"),
        ((POINTS, VALUES, VALUES[1:]), {}, "sigma has the shape"),
        ((POINTS[:0], VALUES[:0]), {}, "empty"),
        ((POINTS[:3], VALUES[:3]), {}, "at least 5 rows"),
        ((POINTS, ["a"] * 20), {}, "y: .*real numbers"),
        ((np.ones((20, 30)), VALUES), {}, "at most 20 inputs"),
        ((POINTS, VALUES), {"method": "best"}, "method must be one of"),
        ((POINTS, VALUES), {"tolerance": 0}, "tolerance"),
        ((POINTS, VALUES), {"n_regions": 10}, "only the method 'paper'"),
        ((POINTS, VALUES), {"process": "ggzz"}, "for the process ggzz"),
    ],
)
def test_bad_input(table, settings, message):
    with pytest.raises(InputError, match=message):
        tl.Surrogate(**settings).fit(*table)


@pytest.mark.parametrize(("process", "tail"), [(None, 1.4e-4), ("ggzz", 1e-5)])
def test_ggzz_reference(reference_data, process, tail):
    train, test, corners = (
        pd.read_csv(reference_data / "amplitudes" / f"ggzz_{name}.csv.gz").to_numpy()
        for name in ("train", "test", "corners")
    )
    model = tl.Surrogate(process=process).fit(train[:, :2], train[:, 2])
    figures = model.compare(test[:, :2], test[:, 2]).figures("rows")["outputs"]["y"]
    assert figures["median"] < 1e-7 and figures["percentile_99"] < tail and figures["worst"] < 0.44

    sparse = tl.Surrogate(process=process).fit(train[:10_000, :2], train[:10_000, 2])
    assert np.abs(np.log(sparse.predict(corners[:, :2]) / corners[:, 2])).max() < np.log(3)


def test_a_sign_change_across_forty_decades():
    def function(x, y):
        return np.exp(-46 * x) * np.sin(3 * y)

    model, (X, y) = tl.Surrogate().fit(*sample(function, 2, 1000)), sample(function, 2, 500, 1)
    values, std = model.predict(X, return_std=True)
    assert np.quantile(np.abs(values / y - 1), 0.99) < 1e-5
    assert 0.5 < shares_in_bands((values - y) / std)[0] < 0.85


def test_a_coarse_grid_does_not_swing_beside_a_peak():
    def function(x, y):
        return 1 + 3 * np.exp(-12 * (x - 0.1) ** 2) * (1 + 0.3 * y)

    grid = np.stack(np.meshgrid(*[np.linspace(-1, 1, 11)] * 2), -1).reshape(-1, 2)
    X, y = sample(function, 2, 500)
    assert np.abs(tl.Surrogate().fit(grid, function(*grid.T)).predict(X) / y - 1).max() < 0.05


def test_a_coarse_grid_with_a_steep_edge():
    def function(x, y):
        return np.log(x + 1.02) ** 2 * (1 + y * y) + 1

    grid = np.stack(np.meshgrid(np.linspace(-1, 1, 10), np.linspace(-1, 1, 9)), -1).reshape(-1, 2)
    X, y = sample(function, 2, 500)
    errors = np.abs(tl.Surrogate().fit(grid, function(*grid.T)).predict(X) / y - 1)
    assert np.median(errors) < 1e-3 and errors.max() < 0.5
