import numpy as np
import pytest

from treelevel.surrogate.adaptive.polynomials import (
    choose_points,
    draw_candidates,
    fit_polynomials,
    lowest_terms,
)


def design_matrix(t, terms):
    return np.cos(terms * np.arccos(t)[:, None]).prod(axis=2)


def test_leave_one_out_residuals_are_those_of_refitting():
    rng = np.random.default_rng(0)
    t, sigma = rng.uniform(-1, 1, (40, 2)), rng.uniform(0.01, 0.05, 40)
    f = np.exp(t) + sigma[:, None] * rng.normal(size=(40, 2))
    fit = fit_polynomials(t, f, sigma, lowest_terms(np.ones(2), 15), level=1e-9, enough=0)
    matrix = design_matrix(t, fit.terms)
    for i in range(len(t)):
        rest = np.arange(len(t)) != i
        weights = 1 / sigma[rest, None]
        solution = np.linalg.lstsq(matrix[rest] * weights, f[rest] * weights)[0]
        np.testing.assert_allclose(fit.residuals[i], f[i] - matrix[i] @ solution, atol=1e-10)


@pytest.mark.parametrize(("d", "size"), [(1, 18), (2, 60), (4, 150)])
def test_chosen_points_pin_the_terms_down_everywhere(d, size):
    rng = np.random.default_rng(1)
    terms, old = lowest_terms(np.ones(d), size), rng.uniform(-1, 0, (size // 2, d))
    lacking = int(1.35 * size) - len(old)
    t = np.vstack([old, choose_points(old, draw_candidates(d, size, lacking, rng), terms, lacking)])
    assert len(t) < 2.2 * size
    weights = design_matrix(rng.uniform(-1, 1, (3000, d)), terms) @ np.linalg.pinv(
        design_matrix(t, terms)
    )
    assert (weights**2).sum(axis=1).max() < 3


def test_every_term_follows_its_divisors():
    terms = lowest_terms(np.array([9.0, 3.0, 5.0]), 200).tolist()
    for position, term in enumerate(terms):
        for lower in np.array(term) - np.eye(3, dtype=int):
            assert lower.min() < 0 or lower.tolist() in terms[:position]
