from dataclasses import replace

import numpy as np
import pytest

import treelevel as tl
from treelevel.errors import InputError
from treelevel.model import Program
from treelevel.surrogate.gaussian.covariance import Covariance
from treelevel.surrogate.gaussian.formulas import mean_formula
from treelevel.surrogate.gaussian.posterior import Posterior, Rows
from treelevel.surrogate.regression import Values


def threshold(x, y):
    below, above = np.sqrt(np.maximum(0.3 - x, 0)), np.sqrt(np.maximum(x - 0.3, 0))
    return np.exp(x) * (2 + x * y * y) - below + above * (1 + 0.3 * y)


@pytest.fixture(params=[0, 3])
def posterior(request):
    """Two components and a threshold, with random settings."""
    rng = np.random.default_rng(0)
    t, sigma = rng.random((60, 2)), rng.uniform(0.01, 0.1, 60)
    prior = Covariance.initial(t, [(0, 0.3)]).extended(components=1)
    settings = prior.settings.filled(rng.normal(prior.settings.flat(), 0.3))
    rows = Rows.of(t, Values(rng.normal(threshold(*t.T), sigma), sigma, False))
    return Posterior(rows, replace(prior, settings=settings, squarings=request.param))


def test_the_gradient_is_that_of_the_loss(posterior):
    prior, flat = posterior.covariance, posterior.covariance.settings.flat()

    def loss(values):
        return Posterior(
            posterior.rows, replace(prior, settings=prior.settings.filled(values))
        ).loss

    naive = [(loss(flat + step) - loss(flat - step)) / 2e-4 for step in 1e-4 * np.eye(len(flat))]
    np.testing.assert_allclose(posterior.gradient(), naive, rtol=1e-3, atol=1e-4)


def test_leave_one_out_is_a_refit(posterior):
    rows = posterior.rows
    others = Rows(rows.t[1:], *rows[1:4], *(part[1:] for part in rows[4:]))
    mean, variance = replace(posterior, rows=others).at(rows.t[:1])
    errors, variances = posterior.left_out()
    assert (errors[0], variances[0]) == pytest.approx((rows.z[0] - mean[0], variance[0]), rel=1e-5)


def test_the_stored_mean_is_the_posterior_mean(posterior):
    probes, fresh = np.random.default_rng(1).random((2, 500, 2))
    formula = mean_formula(posterior, probes, posterior.at(probes)[1])
    stored = Program.trace(lambda *t: formula(t), 2)(fresh)[:, 0]
    mean, variance = posterior.at(fresh)
    pulls = ((stored - posterior.rows.centre) / posterior.rows.spread - mean) / np.sqrt(variance)
    assert np.abs(pulls).max() < 0.4


def test_validation_picks_the_process_and_it_finds_a_threshold(tmp_path):
    X, fresh = np.split(np.random.default_rng(2).random((2120, 2)), [120])
    box = {"x0": (0, 1), "x1": (0, 1)}
    model = tl.Surrogate(domain=box).fit(X, threshold(*X.T))
    model.save(tmp_path / "m.tlm")
    assert model.training_["method"] == "gaussian"
    errors = np.abs(tl.load(tmp_path / "m.tlm").predict(fresh) / threshold(*fresh.T) - 1)
    assert np.quantile(errors, 0.95) < 1e-3


def test_one_bad_row_does_not_bend_the_process():
    rng = np.random.default_rng(3)
    X, sigma = rng.random((150, 2)), np.full(150, 0.01)
    y = rng.normal(np.sin(3 * X[:, 0]) * X[:, 1], sigma)
    bad = y + 0.3 * (np.arange(150) == 0)
    clean, spoilt = (tl.Surrogate(method="gaussian").fit(X, v, sigma).predict(X) for v in (y, bad))
    assert np.abs(clean - spoilt).max() < 0.03


def test_errors_widen_in_a_hole_and_values_stay_tame_far_away():
    X = np.random.default_rng(4).random((150, 2))
    X = X[np.hypot(*(X - 0.5).T) > 0.25]
    y = 2 + np.sin(7 * X[:, 0]) * np.cos(5 * X[:, 1])
    model = tl.Surrogate(method="gaussian", domain={"x0": (0, 50)}).fit(X, y)
    values, std = model.predict([[0.5, 0.5], [50, 0.5]], return_std=True)
    typical = np.median(model.predict(X.clip(0.01, 0.98) + 0.01, return_std=True)[1])
    assert std[0] > 5 * typical and std[1] > 0.1 and 0 < values[1] < 5


@pytest.mark.parametrize(
    "function", [lambda x, y: 0 * x, lambda x, y: 3 + 0 * x, lambda x, y: 1e-200 * (x - 0.5)]
)
def test_the_smallest_table_with_a_constant_input(function):
    X = np.column_stack([np.linspace(0, 1, 5), np.ones(5)])
    y = function(*X.T)
    values, std = tl.Surrogate(method="gaussian").fit(X, y).predict(X, return_std=True)
    np.testing.assert_allclose(values, y, atol=0.02 * np.abs(y).max() + 1e-90 * (not y.any()))
    assert np.isfinite(std).all()


def test_a_large_table_is_refused():
    X = np.random.default_rng(5).random((3001, 1))
    with pytest.raises(InputError, match="at most 3,000 rows"):
        tl.Surrogate(method="gaussian").fit(X, X[:, 0])


def test_500_rows_of_the_two_loop_grid(reference_data):
    grid = np.loadtxt(reference_data / "two-loop" / "Virt_full_noas.grid")
    train, test = np.split(np.random.default_rng(0).permutation(grid), [500])
    model = tl.Surrogate().fit(train[:, :2], train[:, 2], train[:, 3])
    assert np.mean(((model.predict(test[:, :2]) - test[:, 2]) / test[:, 3]) ** 2) < 2.4
