"""Programs against NumPy, and whole models against closed forms."""

import pickle

import numpy as np
import pandas as pd
import pytest

from treelevel import store
from treelevel.errors import DomainError, InputError, ModelFileError
from treelevel.model import Domain, Model, Program, Spread
from treelevel.model.program import Op, weighted_sum
from treelevel.trees.forest import Forest, Leaf, Split


@pytest.mark.parametrize("op", [op for op in Op if hasattr(np, op.name.lower())])
def test_each_step_matches_numpy(op):
    function = getattr(np, op.name.lower())
    X = np.random.default_rng(op).uniform(0.05, 0.95, (1500, getattr(function, "nin", 3)))
    if op == Op.WHERE:
        X[::2, 0] = 0
    program = Program.trace(function, X.shape[1])
    np.testing.assert_allclose(program(X)[:, 0], function(*X.T), rtol=1e-14)


def test_programs_compose_and_drop_unused_steps():
    def formula(x, y):
        np.exp(x)
        return [np.clip(2 - x**3, 0, 1.5) * np.sign(y), np.where(x > y, np.hypot(x, y), -0.5), 7]

    inner = Program.trace(formula, 2)
    assert Op.EXP not in inner.steps[:, 0]
    X = np.random.default_rng(0).normal(size=(50, 2))
    outer = Program.trace(lambda x, y: sum(inner.apply(y, x)), 2)
    np.testing.assert_allclose(outer(X)[:, 0], sum(formula(X[:, 1], X[:, 0])), rtol=1e-14)


def test_weighted_sums_match_a_matrix_product():
    rng = np.random.default_rng(2)
    first, second, X = rng.normal(size=(300, 4)), rng.normal(size=300), rng.normal(size=(700, 2))

    def network(x, y):
        hidden = [np.tanh(weighted_sum([x, y, x], row[1:], row[0])) for row in first]
        return weighted_sum(hidden, second)

    expected = np.tanh(first[:, 0] + X[:, [0, 1, 0]] @ first[:, 1:].T) @ second
    program = Program.trace(network, 2)
    np.testing.assert_allclose(program(X)[:, 0], expected, atol=1e-12)
    np.testing.assert_array_equal(Program.trace(program.apply, 2)(X), program(X))


def test_a_step_cannot_read_a_later_register():
    with pytest.raises(ModelFileError):
        Program(1, [[Op.ADD, 0, 1, 0]], [], [1])


@pytest.fixture(scope="module")
def model():
    """y = b·a² below a = e, and b above, for a·b ≤ 15."""
    domain = Domain(["a", "b"], [1, 0], [10, 2], Program.trace(np.multiply, 2), ["ab"], [0], [15])
    line = Leaf([1.0, 1.0, 0.0], [0], [0], [1], [[0], [1], [2]])
    forest = Forest.from_trees([Split(0, 1.0, line, Leaf([0.0]))], 1)
    spread = Spread(Forest.from_trees([Leaf([0.1])], 1), Program.trace(lambda *v: v[1] * v[3], 4))
    inputs = Program.trace(lambda a, b: np.log(a), 2)
    outputs = Program.trace(lambda a, b, f: b * np.exp(f), 3)
    return Model(domain, inputs, forest, outputs, ["y"], spread)


def test_model_matches_its_closed_form_on_any_number_of_threads(model):
    a, b = np.random.default_rng(1).uniform([1, 0], [7, 2], (70_000, 2)).T
    X = np.column_stack([a, b])
    y = model.predict(X, n_jobs=2)
    np.testing.assert_allclose(y[:, 0], np.where(a <= np.e, b * a * a, b), rtol=1e-13)
    np.testing.assert_array_equal(y, model.predict(X, n_jobs=1))
    np.testing.assert_array_equal(y, model.predict(pd.DataFrame({"B": b, "other": "x", "a": a})))
    np.testing.assert_allclose(model.predict_std(X)[:, 0], 0.1 * b)


def test_model_survives_a_file_and_a_worker(model, tmp_path):
    store.save(tmp_path / "m.tlm", "test", model.to_content())
    expected = model.predict([[2, 1]])
    stored = Model.from_content(store.load(tmp_path / "m.tlm")[1])
    for copy in (stored, pickle.loads(pickle.dumps(model))):
        assert copy.predict([[2, 1]]) == expected
        assert copy.predict_std([[2, 1]]) == 0.1


@pytest.mark.parametrize(
    ("point", "message"),
    [
        ([11, 1], "row 1 .*a = 11 .* 1 ≤ a ≤ 10"),
        ([2, np.nan], "b = nan"),
        ([np.inf, 1], "a = inf"),
        ([9, 2], "ab = 18 .* 0 ≤ ab ≤ 15"),
    ],
)
def test_a_point_outside_names_variable_value_and_range(model, point, message):
    with pytest.raises(DomainError, match=message):
        model.predict([[2, 1], point])
    assert model.domain.contains([[2, 1], point]).tolist() == [True, False]


def test_wrong_columns_are_refused(model):
    with pytest.raises(InputError, match=r"\(n, 2\).*got shape \(1, 3\)"):
        model.predict([[1, 1, 1]])
    with pytest.raises(InputError, match="no column 'b'"):
        model.predict(pd.DataFrame({"a": [1.0], "c": [1.0]}))
