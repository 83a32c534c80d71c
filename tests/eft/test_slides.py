from itertools import combinations_with_replacement

import numpy as np
import pytest

import treelevel as tl
from treelevel.errors import InputError


def test_the_authors_predictions_are_reproduced(reference_data):
    stored = np.load(reference_data / "eft" / "bit_reference.npz")
    keys = [tuple(filter(None, term.split("*"))) for term in stored["terms"]]
    bit = tl.MultiBoostedInformationTree(
        training_features=stored["features"],
        training_weights=dict(zip(keys, stored["derivatives"].T, strict=True)),
        base_points=[{"a": a, "b": b} for a, b in stored["base_points"]],
        feature_names=list("wxyz"),
        n_trees=10,
        max_depth=4,
        min_size=50,
        learning_rate=0.2,
        loss="MSE",
    )
    bit.boost()
    assert bit.derivatives == keys[1:]
    predictions = bit.vectorized_predict(stored["features"])
    np.testing.assert_allclose(predictions, stored["predictions"], atol=1e-5)


def naive_tree(X, weights, at_points, loss, depth, min_size):
    """Each row's leaf value, by trying every cut. Column 0 of `weights` is the SM."""

    def score(rows):
        sums = weights[rows].sum(axis=0)
        r = at_points @ sums / sums[0]
        if rows.sum() < min_size or sums[0] <= 0:
            return -np.inf
        if loss == "MSE":
            return sums[0] * np.sum(r**2)
        return sums[0] * np.sum(r * np.log(np.abs(r / (1 + r))) - np.log(np.abs(1 + r)))

    cuts = [column <= value for column in X.T for value in np.unique(column)[:-1]] * (depth > 1)
    scores = [score(left) + score(~left) for left in cuts]
    out = np.tile(weights.sum(axis=0) / weights[:, 0].sum(), (len(X), 1))
    if scores and max(scores) > -np.inf:
        left = cuts[np.argmax(scores)]
        for rows in (left, ~left):
            out[rows] = naive_tree(X[rows], weights[rows], at_points, loss, depth - 1, min_size)
    return out


@pytest.mark.parametrize("loss", ["MSE", "CrossEntropy"])
@pytest.mark.parametrize("names", ["ab", "abcde"])
def test_boosting_matches_an_exhaustive_search(loss, names):
    rng = np.random.default_rng(len(names))
    X = rng.integers(0, 12, (600, 3)).astype(float)
    sm = rng.choice([1.0, 0.5, 0.0, -0.4], 600, p=[0.5, 0.35, 0.05, 0.1])
    slopes = {n: 0.3 * np.sin(X @ rng.normal(0, 0.3, 3)) + rng.normal(0, 0.1, 600) for n in names}
    terms = [t for order in (0, 1, 2) for t in combinations_with_replacement(names, order)]
    derivatives = {t: sm * 2.0 ** len(t) * np.prod([slopes[n] for n in t], axis=0) for t in terms}
    points = [{name: term.count(name) for name in names} for term in terms[1:]]
    bit = tl.MultiBoostedInformationTree(X, derivatives, points, None, 4, 3, 40, 0.3, loss)
    bit.boost()

    halves = [0.5 if len(set(term)) < len(term) else 1 for term in terms]
    at_points = (
        np.array([[np.prod([p[n] for n in term]) for term in terms] for p in points]) * halves
    )
    weights, total = np.column_stack(list(derivatives.values())), 0
    for _ in range(4):
        step = 0.3 * naive_tree(X, weights, at_points, loss, 3, 40)[:, 1:]
        weights[:, 1:] -= sm[:, None] * step
        total += step
    np.testing.assert_allclose(bit.vectorized_predict(X), total, atol=1e-5)


def test_the_toy_of_the_slides():
    x = np.random.default_rng(0).uniform(-np.pi, np.pi, (20_000, 1))
    weights = {(): np.full(len(x), 0.5 / np.pi), ("t",): -np.sin(x[:, 0]), ("t", "t"): 0 * x[:, 0]}
    bit = tl.MultiBoostedInformationTree(x, weights, [{"t": 1}, {"t": 2}], ["x"], n_trees=60)
    bit.boost()
    error = bit.vectorized_predict(x) - np.column_stack([-2 * np.pi * np.sin(x), 0 * x])
    assert error[:, 0].std() < 0.1
    assert not error[:, 1].any()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"loss": "mse"}, "MSE, CrossEntropy"),
        ({"base_points": [{"b": 1}]}, "unknown coefficient 'b'"),
        ({"base_points": []}, "at least one point"),
        ({"feature_names": ["x"]}, "shape"),
        ({"feature_names": ["x", "x"]}, "distinct"),
        ({"max_depth": 0}, "max_depth"),
    ],
)
def test_bad_arguments(change, message):
    arguments = {"base_points": [{"a": 1}], **change}
    with pytest.raises(InputError, match=message):
        tl.MultiBoostedInformationTree(np.eye(2), {(): [1, 1], ("a",): [1, 2]}, **arguments)
