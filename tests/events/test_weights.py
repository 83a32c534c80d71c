import numpy as np
import pytest

from treelevel import InputError, PolynomialWeights, polynomial

ONES = np.ones(3)


def random_problem(seed, names, order, spare):
    rng = np.random.default_rng(seed)
    terms = [(), *polynomial.all_terms(names, order)]
    units = 10.0 ** rng.uniform(-4, 2, len(names))
    theta = rng.normal(size=(len(terms) + spare, len(names))) * units
    truth = rng.normal(size=(20, len(terms))) / polynomial.monomial_matrix(terms, names, units)
    points = [dict(zip(names, row, strict=True)) for row in theta]
    return points, truth @ polynomial.monomial_matrix(terms, names, theta).T, truth


def test_monomials_and_derivatives_differ_by_factorials():
    given = {("b", "a"): 5 * ONES, (): ONES, ("a", "a"): 4 * ONES, ("a",): 3 * ONES}
    point = {"a": 2, "b": 1}
    assert PolynomialWeights.from_monomials(given).at(point)[0] == 1 + 6 + 16 + 10
    assert PolynomialWeights.from_derivatives(given).at(point)[0] == 1 + 6 + 8 + 10
    assert given["a", "a"][0] == 4


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(("names", "order"), [("a", 2), ("abcd", 2), ("ab", 3), ("a", 4)])
def test_points_give_back_the_polynomial(seed, names, order):
    points, weights, truth = random_problem(seed, names, order, spare=2)
    found = PolynomialWeights.from_points(points, weights)
    np.testing.assert_allclose(np.column_stack([found.sm, found.monomials]), truth, rtol=1e-6)


def test_order_one_gives_slopes_and_not_chords():
    found = PolynomialWeights.from_points([{}, {"a": 1}, {"a": 2}], [[1, 3, 7]], order=1)
    assert found.terms == [("a",)]
    np.testing.assert_allclose(found.monomials, [[1]])


def test_a_linear_fit_in_many_coefficients():
    names = [f"c{i:03}" for i in range(120)]
    points = [{}, *({name: sign} for name in names for sign in (1, -1))]
    weights = [[1, *(1 + i * sign + 5 for i in range(120) for sign in (1, -1))]]
    found = PolynomialWeights.from_points(points, weights, order=1)
    np.testing.assert_allclose(found.monomials[0], np.arange(120), atol=1e-9)


def test_open_terms_are_named():
    points = [{}, {"a": 1}, {"a": -1}, {"b": 1}, {"b": -1}]
    with pytest.raises(InputError, match=r"Open terms: a\*b\. .*--order 1"):
        PolynomialWeights.from_points(points, np.ones((2, 5)))


def test_weights_that_are_no_polynomial_are_refused():
    theta = np.linspace(-1, 1, 7)
    points, weights = [{"a": value} for value in theta], np.stack([1 + theta, np.exp(theta)])
    with pytest.raises(InputError, match=r"not a polynomial .* of a: event 2"):
        PolynomialWeights.from_points(points, weights)
    assert PolynomialWeights.from_points(points, weights, tolerance=0.1).order == 2


def test_the_tolerance_follows_the_stored_precision():
    points, weights, _ = random_problem(0, "abc", 2, spare=5)
    mantissa, exponent = np.frexp(weights)
    PolynomialWeights.from_points(points, np.ldexp(np.round(mantissa * 2**15) / 2**15, exponent))
    PolynomialWeights.from_points(points, np.char.mod("%.4e", weights).astype(float))
    noise = 1 + 3e-5 * np.random.default_rng(1).normal(size=weights.shape)
    with pytest.raises(InputError, match="not a polynomial"):
        PolynomialWeights.from_points(points, weights * noise)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({("a",): ONES}, "SM weights are missing"),
        ({(): ONES, ("a",): np.ones(4)}, "a has length 4, but .* length 3"),
        ({(): [1, np.nan, 1]}, "SM weight is nan in row 1"),
        ({(): ONES, ("a", "b"): [1, 1, np.inf]}, r"a\*b is inf in row 2"),
        ({(): []}, "empty"),
        ({(): ONES, ("a", "b"): ONES, ("b", "a"): ONES}, "twice"),
        ({(): ["x"]}, "real numbers"),
        ({(): np.ones((3, 2))}, "1D array"),
        ({(): ONES, 3: ONES}, "tuple of coefficient names"),
    ],
)
def test_bad_weights(given, message):
    with pytest.raises(InputError, match=message):
        PolynomialWeights.from_monomials(given)


def test_rows_subsets_and_concatenation():
    first = PolynomialWeights.from_monomials({(): [1, 2], "a": [3, 4], "a*b": [5, 6]})
    both = PolynomialWeights.concatenate([first[1:], PolynomialWeights.from_monomials({(): [7]})])
    assert both.at({"a": 1, "b": 1}).tolist() == [12, 7]
    assert first.restricted(["a"]).terms == first.restricted(order=1).terms == [("a",)]
    assert np.shares_memory(first[:1].monomials, first.monomials)
