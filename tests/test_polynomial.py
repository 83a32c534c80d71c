import numpy as np
import pytest

from treelevel import InputError, polynomial


def test_terms_are_ordered_by_degree_and_then_name():
    labels = [polynomial.label(term) for term in polynomial.all_terms(["cHq3", "cHW"], 2)]
    assert labels == ["cHW", "cHq3", "cHW*cHW", "cHW*cHq3", "cHq3*cHq3"]
    assert polynomial.as_term("cHq3*cHW") == polynomial.as_term(("cHW", "cHq3"))


def test_monomials_at_a_point():
    terms = [("a",), ("a", "b"), ("a", "a", "b"), ("c",)]
    assert polynomial.monomials_at(terms, {"a": 2, "b": 3}).tolist() == [2, 6, 12, 0]
    with pytest.raises(InputError, match=r"unknown coefficient 'x'.*a, b, c"):
        polynomial.monomials_at(terms, {"x": 1})


def test_recentring_keeps_the_polynomial():
    rng = np.random.default_rng(0)
    terms = [(), *polynomial.all_terms("ab", 3)]
    stored, theta, origin = rng.normal(size=len(terms)), rng.normal(size=(5, 2)), [0.3, -2.0]
    about_sm = stored @ polynomial.recentring_matrix(terms, dict(zip("ab", origin, strict=True)))
    np.testing.assert_allclose(
        polynomial.monomial_matrix(terms, "ab", theta) @ about_sm,
        polynomial.monomial_matrix(terms, "ab", theta - origin) @ stored,
    )


def test_too_many_terms_are_refused():
    with pytest.raises(InputError, match="at most 5,000"):
        polynomial.all_terms([f"c{i}" for i in range(1000)], 4)
