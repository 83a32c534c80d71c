import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtri

import treelevel as tl
from treelevel.amplitudes import FunctionAmplitude
from treelevel.amplitudes.couplings import at_couplings
from treelevel.errors import DomainError, InputError, TreelevelWarning

SQUARE = {"x": (0, 1), "y": (0, 1)}
FRESH = np.random.default_rng(7).uniform(0, 1, (5000, 2))


def smooth(X):
    return np.exp(np.sin(3 * X[:, 0]) * X[:, 1]) / (1 + 4 * (X[:, 0] - X[:, 1]) ** 2)


def scramble(X):
    """Uniform in (0, 1), and unrelated between any two points."""
    return (np.sin(X @ [1.2345678e7, 9.87654321e7]) * 43758.5453) % 1


def train(function, **settings):
    return tl.Surrogate.from_amplitude(function, **{"domain": SQUARE, "n_jobs": 1, **settings})


def worst(model, function, X=FRESH):
    return np.abs(model.predict(X) / function(X) - 1).max()


@pytest.mark.parametrize("tolerance", [1e-3, 1e-6, 1e-9])
def test_a_tolerance_is_met_with_calibrated_errors(tolerance):
    model = train(smooth, tolerance=tolerance)
    assert model.training_["tolerance_met"] is True
    assert tolerance / 100 < worst(model, smooth) < tolerance
    assert model.training_["largest_jump"] < tolerance
    value, std = model.predict(FRESH, return_std=True)
    pulls = np.abs(value - smooth(FRESH)) / std
    assert np.mean(pulls < 1) == pytest.approx(0.683, abs=0.06)
    assert np.mean(pulls < 1.96) == pytest.approx(0.95, abs=0.05)


@pytest.mark.parametrize("budget", [30, 100, 1000])
def test_the_budget_counts_every_call_and_a_miss_is_reported(budget):
    points = []

    def counted(X):
        points.extend(map(tuple, X))
        return smooth(X)

    with pytest.warns(TreelevelWarning, match="NOT met.*budget"):
        model = train(counted, max_calls=budget, tolerance=1e-10)
    assert budget / 2 < len(points) == len(set(points)) == model.training_["n_calls"] <= budget
    assert len(model.evaluations_["x"]) == len(points)
    assert model.training_["tolerance_met"] is False


@pytest.mark.parametrize(
    "singular",
    [
        lambda d: np.sqrt(np.maximum(d, 0)),
        lambda d: np.abs(d) ** 1.5,
        lambda d: np.abs(d),
        lambda d: 0.5 * (d > 0),
    ],
    ids=["cusp", "p-wave", "kink", "step"],
)
def test_an_undeclared_threshold_is_found(singular):
    def function(X):
        return smooth(X) + singular(X[:, 1] - 0.3721) * (1 + X[:, 0])

    model = train(function, tolerance=1e-6)
    (found,) = model.training_["thresholds_found"]
    assert found["y"] == pytest.approx(0.3721, abs=1e-4)
    offsets = np.geomspace(1e-9, 0.1, len(FRESH)) * np.resize([-1, 1], len(FRESH))
    assert worst(model, function, np.c_[FRESH[:, 0], 0.3721 + offsets]) < 1e-6
    assert model.training_["n_calls"] < 2.5 * train(smooth, tolerance=1e-6).training_["n_calls"]


def test_a_slanted_kink_neither_becomes_a_threshold_nor_starves_the_rest():
    def function(X):
        return smooth(X) + np.abs(X[:, 0] + 0.7 * X[:, 1] - 0.3)

    model = train(function, max_calls=4000)
    assert model.training_["thresholds_found"] == []
    assert worst(model, function, FRESH[FRESH.min(axis=1) > 0.6]) < 1e-3


@pytest.mark.parametrize(
    "function",
    [lambda X: np.sin(5 * X[:, 0] + 3 * X[:, 1]), lambda X: X[:, 0] * np.exp(X[:, 1])],
    ids=["changes sign", "vanishes on an edge"],
)
def test_a_function_with_zeros(function):
    model = train(function, tolerance=1e-7)
    scale = np.hypot(function(FRESH), model.training_["floors"]["value"])
    assert np.max(np.abs(model.predict(FRESH) - function(FRESH)) / scale) < 1e-7


@pytest.mark.parametrize(
    "function",
    [
        lambda X: np.where(scramble(X) < 0.05, np.nan, smooth(X)),
        lambda X: np.where(scramble(X) < 0.05, np.inf, smooth(X)),
        lambda X: smooth(X) * np.where(scramble(X) < 0.01, 1.03, 1),
        lambda x, y: smooth(np.array([[x, y]]))[0] / int(scramble(np.array([x, y])) > 0.03),
    ],
    ids=["nan", "infinite", "wrong", "raises"],
)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_scattered_bad_values_do_no_harm(function):
    model = train(function, tolerance=1e-5)
    assert model.training_["tolerance_met"]
    assert worst(model, smooth) < 2e-5


def test_a_region_that_fails_is_reported_and_gets_wide_errors():
    with pytest.warns(TreelevelWarning, match="fails throughout a region"):
        model = train(lambda X: np.where(X.sum(axis=1) > 1.6, np.nan, smooth(X)), tolerance=1e-5)
    assert model.training_["tolerance_met"] is False
    assert worst(model, smooth, FRESH[FRESH.sum(axis=1) < 1.5]) < 1e-5
    value, std = model.predict([[0.95, 0.95]], return_std=True)
    assert std > 0.9 * value


@pytest.mark.parametrize("declared", [True, False])
def test_noise_is_averaged_and_not_chased(declared):
    def noisy(X):
        values = smooth(X) * (1 + 1e-3 * ndtri(scramble(X)))
        return (values, np.full(len(X), 1e-3)) if declared else values

    with pytest.warns(TreelevelWarning, match="own noise"):
        model = train(noisy, tolerance=1e-8, outputs=["m2", "accuracy"][: 1 + declared])
    assert model.training_["n_calls"] < 3000
    assert np.std(model.predict(FRESH) / smooth(FRESH)) < 7e-4
    assert 3e-4 < model.training_["noise"] < 3e-3


def test_the_bands_of_noisy_fits_hold_on_average():
    """One fit has too few terms for its own share to be sharp."""

    def noisy(X):
        return smooth(X) * (1 + 1e-3 * ndtri(scramble(X)))

    pulls = []
    for seed in range(10):
        value, std = train(noisy, max_calls=1500, random_state=seed).predict(FRESH, return_std=True)
        pulls.append(np.abs(value - smooth(FRESH)) / std)
    assert np.mean(np.array(pulls) < 1) == pytest.approx(0.683, abs=0.05)
    assert np.mean(np.array(pulls) < 1.96) == pytest.approx(0.95, abs=0.05)


def test_a_staircase_from_cancellation_is_noise():
    with pytest.warns(TreelevelWarning, match="own noise"):
        model = train(lambda X: (smooth(X) + 1e10) - 1e10 + 1e-3 * X[:, 0], tolerance=1e-9)
    assert model.training_["thresholds_found"] == []
    assert model.training_["narrow_feature"] is None


def test_values_with_five_digits_are_noise():
    with pytest.warns(TreelevelWarning, match="own noise"):
        model = train(lambda X: [float(f"{v:.4e}") for v in smooth(X)], tolerance=1e-9)
    assert model.training_["n_calls"] < 10_000
    assert worst(model, smooth) < 2e-4


def test_noise_in_a_corner_spares_the_rest():
    def noisy(X):
        return smooth(X) * (1 + ndtri(scramble(X)) * 1e-11 / ((X**2).sum(axis=1) + 1e-2) ** 4)

    with pytest.warns(TreelevelWarning):
        model = train(noisy, tolerance=1e-8)
    assert worst(model, smooth, FRESH[FRESH.max(axis=1) > 0.6]) < 2e-8
    assert model.training_["n_calls"] < 12_000


def test_terms_of_a_polynomial_are_exact_relative_to_the_total():
    def terms(X):
        return smooth(X), smooth(X) * np.sin(6 * X[:, 0]), X[:, 1] ** 2

    model = train(terms, outputs=["SM", "c", "c*c"], tolerance=1e-7)
    sm, linear, square = terms(FRESH)
    at_half = at_couplings(model.model_, {"c": 0.5})
    assert np.max(np.abs(at_half.predict(FRESH)[:, 0] - sm - linear / 2 - square / 4) / sm) < 1e-7
    assert 0 < np.median(at_half.predict_std(FRESH)[:, 0] / sm) < 1e-7
    with pytest.raises(InputError, match="unknown coefficient 'd'"):
        at_couplings(model.model_, {"d": 1})


@pytest.mark.parametrize("d", [1, 3, 6])
def test_other_numbers_of_inputs(d):
    def function(X):
        return 1 / (3 + X.sum(axis=1))

    model = train(function, domain={f"x{i}": (0, 1) for i in range(d)}, tolerance=1e-3)
    assert worst(model, function, np.random.default_rng(0).uniform(size=(2000, d))) < 1e-3


def test_threads_do_not_change_the_model():
    amplitude = FunctionAmplitude(smooth, SQUARE)
    amplitude.thread_safe = True
    one, two = (tl.Surrogate.from_amplitude(amplitude, max_calls=1500, n_jobs=n) for n in (1, 2))
    np.testing.assert_array_equal(one.predict(FRESH), two.predict(FRESH))


def test_an_extension_keeps_the_old_values(tmp_path):
    train(smooth, domain={"x": (0.2, 0.6), "y": (0, 0.5)}, tolerance=1e-7).save(tmp_path / "m.tlm")
    old = tl.load(tmp_path / "m.tlm")
    new = train(smooth, tolerance=1e-7, extend=old)
    inside = np.vstack([FRESH[old.domain_.contains(FRESH)], [[0.2, 0.0], [0.6, 0.5]]])
    np.testing.assert_array_equal(new.predict(inside), old.predict(inside))
    assert not old.domain_.contains(pd.DataFrame(new.evaluations_)).any()
    assert worst(new, smooth) < 1e-7
    assert new.training_["largest_jump"] < 1e-7
    with pytest.raises(DomainError):
        old.predict(FRESH)
    with pytest.raises(InputError, match="was trained with amplitude"):
        train(scramble, extend=old)
    with pytest.raises(InputError, match="already covers"):
        train(smooth, extend=new)
    with pytest.raises(InputError, match="another reference"):
        train(smooth, extend=old, reference=lambda x, y: 1 + x)


@pytest.mark.parametrize(
    ("function", "settings", "message"),
    [
        (smooth, {"max_calls": 5}, "max_calls must be"),
        (smooth, {"tolerance": 0}, "tolerance must be"),
        (smooth, {"domain": None}, "domain="),
        (smooth, {"domain": {"x": (0, np.inf)}}, "finite range"),
        (smooth, {"reference": lambda x, y: 1 if x > 0 else 2}, "NumPy ufuncs"),
        (smooth, {"reference": lambda x, y: 0 * x}, "not zero"),
        (smooth, {"method": "paper"}, "needs a process"),
        (lambda X: X, {}, "expected \\(1, 1\\)"),
        (lambda X: X.missing, {}, "failed at its first .*AttributeError"),
    ],
)
def test_bad_input(function, settings, message):
    with pytest.raises(InputError, match=message):
        train(function, **settings)


def test_a_false_symmetry_does_not_pass():
    with pytest.warns(TreelevelWarning, match="NOT met"):
        train(lambda X: 3 + X[:, 1], domain=None, process="gghh", tolerance=1e-3, max_calls=2000)
