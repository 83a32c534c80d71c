import numpy as np
import pytest

import treelevel as tl
from treelevel import store
from treelevel.trees.binning import Batch, Summary
from treelevel.trees.booster import Booster
from treelevel.trees.growth import find_growth


def events(n, seed=0):
    """An angle and a falling energy. The terms are flat, go with E² and level off at E = 3."""
    rng = np.random.default_rng(seed)
    energy, angle = rng.pareto(4, n) + 1, rng.uniform(-1, 1, n)
    shapes = np.column_stack([np.ones(n), energy**2, np.minimum(energy, 3) ** 3])
    truth, sm = shapes * (2 + angle[:, None]), rng.uniform(0.5, 1.5, n)
    noisy = truth * rng.exponential(size=truth.shape) * sm[:, None]
    weights = tl.PolynomialWeights([("a",), ("b",), ("c",)], sm, noisy)
    return np.column_stack([angle, energy, rng.random(n)]), weights, truth


def growth_of(X, weights):
    batches = [Batch(X[i::2], weights.sm[i::2], weights.monomials[i::2]) for i in range(2)]
    summaries = list(map(Summary.of, batches))
    return find_growth(lambda task: list(map(task, batches)), lambda batch: batch, summaries)


def test_powers_and_moments_match_the_events():
    X, weights, truth = events(50_000)
    weights.monomials[:] = truth * weights.sm[:, None]
    growth = growth_of(X, weights)
    assert growth.energy.feature == 1
    np.testing.assert_allclose(growth.powers[:2], [0, 1.6], atol=0.05)
    targets, sm = weights.monomials / growth.factors(X), weights.sm
    mean = targets.sum(axis=0) / sm.sum()
    np.testing.assert_allclose(growth.mean, mean, rtol=0.02)
    variance = np.square(targets - sm[:, None] * mean).sum(axis=0) / (sm @ sm)
    np.testing.assert_allclose(growth.variance, variance, rtol=0.04)
    assert growth_of(X[:, [0, 2]], weights) is None


def test_the_tail_is_followed_and_a_plateau_is_not_overshot():
    bit = tl.BoostedInformationTree().fit(*events(30_000)[:2])
    assert bit.feature_importances_[1] > max(0.4, 10 * bit.feature_importances_[2])
    X, _, truth = events(300_000, seed=1)
    tail = (X[:, 1] > 3) & (X[:, 1] < 6)
    errors = np.abs(bit.predict(X[tail]) / truth[tail] - 1)
    assert (np.median(errors, axis=0) < [0.05, 0.12, 0.25]).all()
    far = bit.predict([[0, 1e3, 0.5], [0, 1e300, 0.5], [0, np.nan, 0.5], [0, -5, 0.5]])
    assert np.all(np.abs(far[:, 2]) < 3 * 2 * 27)


def test_each_fold_finds_its_own_growth_and_the_mean_model_keeps_both():
    X, weights, _ = events(8000)
    ids = np.arange(len(X))
    bit = tl.BoostedInformationTree(20, n_folds=2).fit(X, weights, ids)
    own = bit.training_.folds(X, ids) == 0
    tilted = weights.scaled(np.where(own, X[:, 1], 1.0))
    other = tl.BoostedInformationTree(20, n_folds=2).fit(X, tilted, ids)
    before, after = (model.predict_out_of_fold(X, ids) for model in (bit, other))
    np.testing.assert_array_equal(before[own], after[own])
    np.testing.assert_allclose(other.model_.predict(X), other.predict(X), rtol=1e-12)


@pytest.mark.parametrize("without_growth", [False, True])
def test_a_checkpoint_goes_on_with_the_growth_that_it_holds(monkeypatch, tmp_path, without_growth):
    X, weights, _ = events(4000)
    bit, step = tl.BoostedInformationTree(12), Booster.step

    def interrupted(self, state):
        if len(state.records) == 5:
            raise KeyboardInterrupt
        return step(self, state)

    with monkeypatch.context() as patch:
        if without_growth:
            patch.setattr("treelevel.trees.booster.find_growth", lambda *_: None)
        expected = bit.fit(X, weights).predict(X)
        patch.setattr(Booster, "step", interrupted)
        with pytest.raises(KeyboardInterrupt):
            bit.fit(X, weights, checkpoint=tmp_path)
    if without_growth:
        # As version 0.1.0 wrote it.
        kind, content = store.load(tmp_path / "fold-1")
        del content["state"]["growth"]
        store.save(tmp_path / "fold-1", kind, content)
    np.testing.assert_array_equal(bit.fit(X, weights, checkpoint=tmp_path).predict(X), expected)


def test_default_training_ends_before_the_model_outgrows_its_file(monkeypatch):
    monkeypatch.setattr("treelevel.eft.training._MODEL_BYTES", 100_000)
    bit = tl.BoostedInformationTree(n_folds=2).fit(*events(4000)[:2])
    assert 50_000 < sum(8 * 12 * 16 * m.forest.n_trees for m in bit.fold_models_) <= 100_000
