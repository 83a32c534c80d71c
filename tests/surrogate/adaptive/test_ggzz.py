import numpy as np
import pandas as pd
import pytest

import treelevel as tl


def assert_close(model, table, tolerance):
    errors = np.abs(model.predict(table) / table["m2"] - 1)
    assert np.all(errors <= np.maximum(tolerance, 30 * table["accuracy"]))


@pytest.fixture(scope="module")
def trained():
    return tl.Surrogate.from_amplitude(tl.amplitudes.ggzz(), max_calls=10_000, n_jobs=1)


@pytest.mark.parametrize("file", ["ggzz_test.csv.gz", "ggzz_corners.csv.gz"])
def test_ten_thousand_calls_match_openloops(trained, reference_data, file):
    assert trained.training_["n_calls"] <= 10_000
    assert_close(trained, pd.read_csv(reference_data / "amplitudes" / file), 1e-6)


def test_the_pretrained_model_matches_openloops(reference_data):
    assert_close(
        tl.load("ggzz"), pd.read_csv(reference_data / "amplitudes/ggzz_to_14tev.csv"), 1e-6
    )


def test_the_pretrained_model_matches_the_amplitude_in_every_corner():
    exact, model = tl.amplitudes.ggzz(sqrt_s_max=14_000), tl.load("ggzz")
    chart = exact.chart
    unit = np.random.default_rng(0).beta(0.5, 0.5, (3000, 2))
    X = chart.points(chart.low + unit * np.subtract(chart.high, chart.low))
    np.testing.assert_allclose(model.predict(X), exact(X), rtol=1e-7)
    assert model.training_["largest_jump"] < 1e-7


def test_the_top_threshold_is_found_when_it_is_not_declared():
    exact = tl.amplitudes.ggzz(sqrt_s_max=600)
    process = exact.process.with_phase_space(thresholds=())
    model = tl.Surrogate.from_amplitude(
        lambda X: exact(X), process=process, tolerance=1e-5, n_jobs=1
    )
    assert model.training_["tolerance_met"]
    assert [t["sqrt_s"] for t in model.training_["thresholds_found"]] == pytest.approx([346])


def test_kappa_t_terms_give_any_coupling():
    model = tl.Surrogate.from_amplitude(tl.amplitudes.ggzz(terms=True), tolerance=1e-6, n_jobs=1)
    X = np.random.default_rng(0).uniform([200, -0.99], [3000, 0.99], (1000, 2))
    predicted = model.predict(X, couplings={"dkappa_t": -0.7})
    assert model.at({"dkappa_t": 0.5}).process_.parameters["kappa_t"] == 1.5
    difference = predicted - tl.amplitudes.ggzz(kappa_t=0.3)(X)
    assert np.max(np.abs(difference) / tl.amplitudes.ggzz()(X)) < 1e-6


@pytest.mark.parametrize("pieces", [True, False])
def test_the_higgs_peak_off_shell(pieces):
    exact = tl.amplitudes.ggzz(
        offshell=True, mass_range=(40, 50), sqrt_s_max=130, pt_min=10, pieces=pieces
    )
    model = tl.Surrogate.from_amplitude(exact, tolerance=1e-4, n_jobs=1)
    X = np.random.default_rng(0).uniform([-1.57, -0.9, 40, 40], [1.57, 0.9, 50, 50], (1000, 4))
    X[:, 0] = 125 + 2e-3 * np.tan(X[:, 0])
    np.testing.assert_allclose(model.predict(X), exact(X), rtol=1e-4)
