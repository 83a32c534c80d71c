import numpy as np
import pytest
from numpy.polynomial.chebyshev import chebval

from treelevel.surrogate.regression import Values, fit_polynomial, highest_degrees
from treelevel.surrogate.splits import ranked_cuts
from treelevel.surrogate.terms import Prior, basis


def test_basis_is_a_product_of_chebyshev_polynomials():
    rng = np.random.default_rng(0)
    t, terms = rng.uniform(-1, 1, (30, 3)), rng.integers(0, 9, (40, 3))
    naive = [
        np.prod([chebval(t[:, j], np.eye(9)[degree]) for j, degree in enumerate(term)], axis=0)
        for term in terms
    ]
    np.testing.assert_allclose(basis(t, terms), naive, atol=1e-13)


def test_best_terms_of_an_isotropic_prior_have_a_total_degree():
    terms = Prior.initial(2, 1.0).with_best_terms(15, np.array([9, 9]), 1e-300).terms
    assert set(map(tuple, terms)) == {(a, b) for a in range(5) for b in range(5 - a)}
    assert not terms[0].any()


def test_leave_one_out_errors_are_those_of_refits():
    rng = np.random.default_rng(1)
    t = rng.uniform(-1, 1, (80, 2))
    z = np.sin(3 * t[:, 0] + t[:, 1]) + 0.01 * rng.normal(size=80)
    fit = fit_polynomial(t, Values(z, None, False), 25)
    phi = basis(t, fit.prior.terms) / fit.tau
    precision = np.linalg.inv(fit.factor.T @ fit.factor)
    for row in range(5):
        others = np.arange(80) != row
        without = precision - np.outer(phi[:, row], phi[:, row])
        offsets = (z - np.median(z)) / fit.tau
        coefficients = np.linalg.solve(without, phi[:, others] @ offsets[others])
        error = (offsets[row] - coefficients @ phi[:, row]) * fit.tau
        assert fit.errors[row] == pytest.approx(error, rel=1e-5)
    assert fit.tau == pytest.approx(0.01, rel=0.5)


def test_the_prior_learns_which_axis_matters():
    t = np.random.default_rng(2).uniform(-1, 1, (400, 3))
    fit = fit_polynomial(t, Values(np.cos(6 * t[:, 1]) + t[:, 0], None, False), 40)
    assert np.abs(fit.errors).max() < 1e-3


def test_a_logarithm_of_noisy_values_is_unbiased():
    rng = np.random.default_rng(3)
    t, y = rng.uniform(-1, 1, (20_000, 1)), 1 + 0.15 * rng.normal(size=20_000)
    fit = fit_polynomial(t, Values(np.log(y), 0.15 / y, True), 10)
    # Weighted least squares on the logarithm itself is off by 3%.
    assert abs(fit.at(np.zeros((1, 1)))[0][0]) < 0.005


def test_one_bad_row_does_not_bend_a_noisy_fit():
    rng = np.random.default_rng(4)
    t, z = rng.uniform(-1, 1, (300, 1)), 0.01 * rng.normal(size=300)
    z[0] = 1.0
    fit = fit_polynomial(t, Values(z + t[:, 0], np.full(300, 0.01), False), 20)
    assert abs(fit.at(t[:1])[0][0] - t[0, 0]) < 0.005


def test_degrees_stay_below_the_number_of_grid_lines():
    t = np.column_stack([np.tile([-1.0, 0, 1], 100), np.linspace(-1, 1, 300), np.zeros(300)])
    assert highest_degrees(t).tolist() == [2, 50, 0]


def test_a_cut_finds_a_step():
    t = np.random.default_rng(5).uniform(-1, 1, (800, 2))
    fit = fit_polynomial(t, Values(t[:, 0] + (t[:, 1] > 0.5), None, False), 20)
    assert any(axis == 1 and abs(at - 0.5) < 0.1 for axis, at in ranked_cuts(t, [fit], 20)[:2])
