import numpy as np
import pandas as pd
import pytest

import treelevel as tl
from treelevel.errors import InputError

BIT = tl.BoostedInformationTree


def toy(n, seed=0, n_features=4):
    """w = w0 (1 + θ a)² with a = sin x0 + x1 x2 + an unobserved ±1/2; and the true ratio."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1.5, 1.5, (n, n_features))
    mean = np.sin(X[:, 0]) + X[:, 1] * X[:, 2]
    a, sm = mean + rng.choice([-0.5, 0.5], n), rng.uniform(0.5, 1.5, n)
    weights = {(): sm, ("c",): 2 * sm * a, ("c", "c"): sm * a**2}
    return (
        X,
        tl.PolynomialWeights.from_monomials(weights),
        np.column_stack([2 * mean, mean**2 + 0.25]),
    )


def unexplained(bit, X, truth):
    return ((bit.predict(X) - truth) ** 2).mean(axis=0) / truth.var(axis=0)


@pytest.fixture(scope="module")
def fitted():
    X, weights, _ = toy(20_000)
    return BIT().fit(pd.DataFrame(X, columns=list("abcd")), weights)


def test_defaults_recover_the_ratio_behind_unobserved_variables(fitted):
    X, _, truth = toy(5000, seed=1)
    assert fitted.terms_ == [("c",), ("c", "c")]
    assert fitted.leaves_ == ["linear"]
    assert (unexplained(fitted, X, truth) < [0.006, 0.02]).all()
    np.testing.assert_allclose(fitted.ratio(X, {"c": 0.3}), 1 + fitted.predict(X) @ [0.3, 0.09])
    assert fitted.feature_importances_.sum() == pytest.approx(1)
    assert fitted.feature_importances_[3] < 0.02


def test_the_training_curve_is_the_loss_of_the_exported_forest():
    X, weights, _ = toy(4000, n_features=18)
    X[::7, 0] = np.nan
    bit = BIT(n_trees=45, leaves="linear").fit(X, weights)
    sm, mean = weights.sm, weights.monomials.sum(axis=0) / weights.sm.sum()
    step, start = bit.predict(X) - mean, weights.monomials - sm[:, None] * mean
    change = (sm[:, None] * step**2 - 2 * start * step).sum(axis=0) / sm.sum()
    variance = (start**2).sum(axis=0) / (sm**2).sum()
    assert bit.model_.forest.n_trees == 45
    np.testing.assert_allclose(bit.loss_curves_["train"][-1], change / variance, rtol=1e-3)


@pytest.mark.parametrize("leaves", ["constant", "linear"])
@pytest.mark.parametrize("loss", ["squared-error", "cross-entropy"])
def test_each_kind_of_leaf_and_loss_learns(leaves, loss):
    bit = BIT(n_trees=60, max_depth=5, learning_rate=0.2, leaves=leaves, loss=loss).fit(
        *toy(10_000)[:2]
    )
    assert unexplained(bit, *toy(3000, seed=1)[::2]).max() < 0.2


def test_the_toy_of_the_slides():
    x = np.random.default_rng(0).uniform(-np.pi, np.pi, 10_000)
    weights = tl.PolynomialWeights.from_monomials({(): 0 * x + 0.5 / np.pi, ("t",): -np.sin(x)})
    error = BIT().fit(x, weights).predict(x)[:, 0] + 2 * np.pi * np.sin(x)
    assert np.sqrt(np.mean(error**2)) < 0.07


def test_negative_and_zero_weights_count_with_their_sign():
    # Events with w0 = 0 carry half of the effect, and negative ones cancel a third of the rest.
    rng = np.random.default_rng(0)
    x, sm = rng.uniform(-1, 1, 30_000), rng.choice([1.0, 1.0, 1.0, -1.0, 0.0], 30_000)
    weights = tl.PolynomialWeights([("c",)], sm, (x * np.where(sm, sm, 2))[:, None])
    grid = np.linspace(-0.9, 0.9, 50)
    assert np.abs(BIT().fit(x, weights).predict(grid)[:, 0] - 2 * grid).max() < 0.25


def test_missing_values_get_their_own_ratio():
    x = np.random.default_rng(0).uniform(0, 1, 6000)
    x[::3] = np.nan
    weights = tl.PolynomialWeights([("c",)], np.ones(6000), np.nan_to_num(x, nan=-3)[:, None])
    predictions = BIT().fit(x, weights).predict([0.2, np.nan, 0.8])
    np.testing.assert_allclose(predictions[:, 0], [0.2, -3, 0.8], atol=0.02)


def test_heavy_tailed_noise_and_constant_terms_stay_constant():
    rng = np.random.default_rng(0)
    X, noise = rng.normal(size=(10_000, 6)), rng.standard_t(2, 10_000)
    columns = np.column_stack([noise, np.full(10_000, 0.12), np.zeros(10_000)])
    bit = BIT().fit(X, tl.PolynomialWeights([("a",), ("b",), ("c",)], np.ones(10_000), columns))
    predictions = bit.predict(rng.normal(size=(5000, 6)))
    assert predictions[:, 0].var() < 0.002 * noise.var()
    np.testing.assert_allclose(predictions[:, 1:], np.tile([0.12, 0], (5000, 1)), atol=1e-9)


def test_units_of_weights_and_features_do_not_matter():
    X, weights, _ = toy(3000)
    plain = BIT(n_trees=20).fit(X, weights).predict(X)
    units = [2.0**-60, 2.0**60]
    scaled = tl.PolynomialWeights(
        weights.terms, weights.sm * 2.0**-200, weights.monomials * 2.0**-200 * units
    )
    np.testing.assert_allclose(
        BIT(n_trees=20).fit(X * 2.0**40, scaled).predict(X * 2.0**40) / units, plain, atol=1e-9
    )


def test_the_seed_fixes_the_model_and_threads_do_not_change_it():
    X, weights, _ = toy(140_000)
    one, three, other = (
        BIT(n_trees=3, n_jobs=n_jobs, random_state=seed).fit(X, weights).predict(X[:500])
        for n_jobs, seed in ((1, 0), (3, 0), (1, 1))
    )
    np.testing.assert_array_equal(one, three)
    assert not np.array_equal(one, other)


def test_no_event_affects_its_own_prediction():
    X, weights, _ = toy(4000)
    ids = np.arange(4000)
    bit = BIT(n_trees=35, n_folds=2).fit(X, weights, ids)
    own = bit.training_.folds(X, ids) == 0
    changed = BIT(n_trees=35, n_folds=2).fit(X, weights.scaled(np.where(own, 7.0, 1.0)), ids)
    before, after = (model.predict_out_of_fold(X, ids) for model in (bit, changed))
    np.testing.assert_array_equal(before[own], after[own])
    mean = np.mean([model.predict(X) for model in bit.fold_models_], axis=0)
    np.testing.assert_allclose(bit.predict(X), mean, atol=1e-12)


def test_a_saved_model_predicts_the_same_and_knows_its_events(fitted, tmp_path):
    fitted.save(tmp_path / "bit.tlm")
    loaded = tl.load(tmp_path / "bit.tlm")
    frame = pd.DataFrame(toy(20_000)[0][:100], columns=list("abcd"))
    np.testing.assert_array_equal(loaded.predict(frame[list("dcba")]), fitted.predict(frame))
    assert loaded.get_params() == fitted.get_params()
    assert loaded.training_.overlaps(frame)
    assert not loaded.training_.overlaps(toy(100, seed=5)[0])
    with pytest.raises(InputError, match="n_folds=2"):
        loaded.predict_out_of_fold(frame)
    with pytest.raises(InputError, match="unknown coefficient 'x'"):
        loaded.ratio(frame, {"x": 1})


@pytest.mark.parametrize("n", [1, 2, 25])
def test_a_few_events_give_their_mean(n):
    X, weights, _ = toy(n)
    mean = weights.monomials.sum(axis=0) / weights.sm.sum()
    np.testing.assert_allclose(BIT().fit(X, weights).predict(X), np.tile(mean, (n, 1)), rtol=1e-6)


def test_bad_events():
    X, weights, _ = toy(70_000)
    with pytest.raises(InputError, match="100 rows, but the weights have 70000"):
        BIT().fit(X[:100], weights)
    with pytest.raises(InputError, match="no events"):
        BIT().fit(X[:0], weights[:0])
    with pytest.raises(InputError, match="must be PolynomialWeights"):
        BIT().fit(X, weights.sm)
    with pytest.raises(InputError, match="no EFT weights"):
        BIT().fit(X, weights.with_terms([]))
    with pytest.raises(InputError, match="must be positive"):
        BIT().fit(X, weights.scaled(-1.0))
    X[69_000, 2] = np.inf
    with pytest.raises(InputError, match="'x2' is inf") as error:
        BIT().fit(X, weights)
    assert error.value.row == 69_000


@pytest.mark.parametrize(
    "setting",
    [
        {"n_trees": 0},
        {"max_depth": 40},
        {"learning_rate": np.nan},
        {"leaves": "x"},
        {"n_folds": 1.5},
    ],
)
def test_bad_settings(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        BIT(**setting).fit(*toy(10)[:2])
