import numpy as np
import pytest

from treelevel.amplitudes.gg_zz.interpreter import BLOCK, Interpreter
from treelevel.amplitudes.gg_zz.single_point import PointInterpreter
from treelevel.model import Program


def every_step(x, y):
    chosen = np.where(x < y, -x, abs(y) + 0.3)
    return [x * y / chosen - x, np.sqrt(abs(x)), np.log(abs(y)), np.arctan2(y, x), x]


def rows(n):
    rng = np.random.default_rng(n)
    return rng.normal(size=(n, 2)) * 10.0 ** rng.integers(-8, 8, (n, 2))


@pytest.mark.parametrize("n", [0, 1, 9, BLOCK, 2 * BLOCK + 3])
def test_double_agrees_with_numpy(n):
    found = Interpreter(Program.trace(every_step, 2)).double(rows(n))
    np.testing.assert_allclose(found, np.column_stack(every_step(*rows(n).T)), rtol=1e-15)


def test_double_double_has_thirty_digits(run_exactly):
    X = rows(BLOCK + 5)
    rounded = np.column_stack(every_step(*X.T))

    def beyond_double(x, y, *leading):
        return [value - lead for value, lead in zip(every_step(x, y), leading, strict=True)]

    program, inputs = Program.trace(beyond_double, 7), np.column_stack([X, rounded])
    exact = np.array([run_exactly(program, row) for row in inputs])
    scale = 1 + abs(rounded) + abs(X[:, :1])
    assert np.count_nonzero(exact) > 3 * len(X)
    assert np.all(abs(Interpreter(program).double_double(inputs) - exact) < 1e-30 * scale)


def test_single_points_give_the_numbers_of_a_block():
    def wide(x, y):
        return [value for k in range(BLOCK + 9) for value in every_step(x + k, y)]

    program = Program.trace(wide, 2)
    expected = Interpreter(program).both(rows(9))
    np.testing.assert_array_equal(PointInterpreter(program).both(rows(9)), expected)


def test_registers_are_used_again():
    def chain(x):
        for _ in range(500):
            x = x * x - x
        return x

    assert Interpreter(Program.trace(chain, 1)).n_registers <= 3
