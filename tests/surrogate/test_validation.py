import numpy as np
import pytest

from treelevel.surrogate.validation import Comparison, describe, relative_errors


def test_figures_of_known_errors():
    exact, predicted = np.array([[1.0], [2], [-4], [8]]), np.array([[1.0], [2.2], [-4.8], [8]])
    sigma, std = np.full((4, 1), 0.3), np.full((4, 1), 0.4)
    figures = Comparison(["y"], predicted, exact, sigma, std).figures("rows")
    expected = {"median": 0.05, "worst": 0.2, "integral": -0.6 / 15, "chi2": 0.68 / 0.36}
    expected |= {"coverage_68": 0.75, "coverage_95": 1.0}
    assert {key: figures["outputs"]["y"][key] for key in expected} == pytest.approx(expected)
    assert "2.0e-01 (worst)" in describe(figures)


def test_a_zero_is_measured_against_the_mean_size():
    assert relative_errors(np.array([0.5, 4]), np.array([0.0, 4])).tolist() == [0.25, 0]


def test_a_virtual_is_measured_against_its_born():
    comparison = Comparison(["born", "virtual"], np.array([[2, 0.2]]), np.array([[2, 1e-9]]))
    assert comparison.errors[0, 1] == pytest.approx(0.1)
