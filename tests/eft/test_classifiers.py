import numpy as np
import pytest

import treelevel as tl


def events(n, seed):
    """|1 + a·x + i·b·y|² plus an incoherent part, with an unobserved term of mean zero."""
    rng = np.random.default_rng(seed)
    x, y = rng.uniform(-1, 1, (2, n))
    truth = {
        ("a",): 2 * x,
        ("b",): 0 * y,
        ("a", "a"): x**2 + 0.2,
        ("a", "b"): 0 * x,
        ("b", "b"): y**2,
    }
    noisy = truth | {(): np.ones(n), ("a",): 2 * x + rng.normal(0, 0.3, n)}
    X = np.column_stack([x, y, np.where(rng.random(n) < 0.3, np.nan, rng.random(n))])
    return X, tl.PolynomialWeights.from_monomials(noisy), np.column_stack(list(truth.values()))


@pytest.fixture(scope="module")
def training():
    return events(6000, 0)[:2]


def test_network_learns_a_positive_ratio_and_survives_a_file(need, training, tmp_path):
    need("jax")
    model = tl.NeuralClassifier((24, 24), n_epochs=60, batch_size=64, learning_rate=0.01).fit(
        *training
    )
    X, _, truth = events(2000, 1)
    assert np.sqrt(np.mean((model.predict(X) - truth) ** 2)) < 0.05
    for a, b in np.random.default_rng(0).normal(0, 30, (20, 2)):
        assert model.ratio(5 * X, {"a": a, "b": b}).min() > -1e-9
    assert model.feature_importances_.argmin() == 2
    model.save(tmp_path / "net.tlm")
    np.testing.assert_array_equal(tl.load(tmp_path / "net.tlm").predict(X), model.predict(X))


def test_mixture_learns_only_what_does_not_cancel(need, training, tmp_path):
    need("jax")
    X, _, truth = events(2000, 1)
    kept = []
    for points in ([{"a": 0.5}], [{"a": 0.5}, {"a": -0.5}]):
        model = tl.MixtureClassifier((16,), 20, 64, 0.01, "cross-entropy", points).fit(*training)
        kept.append(np.corrcoef(model.predict(X)[:, 0], truth[:, 0])[0, 1] ** 2)
    assert kept[0] > 0.95
    assert kept[1] < 0.6
    model.save(tmp_path / "mixture.tlm")
    np.testing.assert_array_equal(tl.load(tmp_path / "mixture.tlm").predict(X), model.predict(X))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"hidden_layers": (8, 0)}, "hidden_layers"),
        ({"loss": "hinge"}, "loss"),
        ({"n_folds": 99}, "100 events"),
    ],
)
def test_bad_settings_are_named(training, settings, message):
    with pytest.raises(tl.InputError, match=message):
        tl.NeuralClassifier(**settings).fit(*training)


def test_the_ansatz_needs_quadratic_weights(training):
    X, weights = training
    with pytest.raises(tl.InputError, match="order 2"):
        tl.NeuralClassifier().fit(X, weights.restricted(order=1))
