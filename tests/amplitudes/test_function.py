import math
from functools import partial

import numpy as np
import pandas as pd
import pytest

from treelevel.amplitudes import FunctionAmplitude
from treelevel.amplitudes.fingerprint import fingerprint
from treelevel.amplitudes.sources import open_amplitude
from treelevel.errors import DomainError, InputError

BOX = {"a": (0, 5), "b": (0, 5)}
X = np.array([[3.0, 4.0], [1.0, 0.0]])


@pytest.mark.parametrize(
    "function",
    [
        lambda X: np.hypot(*X.T),
        lambda a, b: math.hypot(a, b),
        partial(lambda a, b, power: (a * a + b * b) ** power, power=0.5),
    ],
)
def test_a_function_takes_a_matrix_or_one_argument_for_each_input(function):
    amplitude = FunctionAmplitude(function, BOX)
    np.testing.assert_allclose(amplitude(X), [5, 1])
    np.testing.assert_allclose(amplitude(pd.DataFrame({"b": [4], "a": [3]})), [5])
    with pytest.raises(DomainError, match="a = 6"):
        amplitude([[6, 0]])


@pytest.mark.parametrize(
    "function", [lambda a, b: (a, b / 100, b), lambda X: (X[:, 0], X[:, 1] / 100, X[:, 1])]
)
def test_outputs_and_accuracy(function):
    values, accuracy = FunctionAmplitude(function, BOX, outputs=["u", "accuracy", "v"]).evaluate(X)
    np.testing.assert_array_equal(values, X)
    np.testing.assert_array_equal(accuracy, [0.04, 0])


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda b, a: a, "list the inputs as .* b, a"),
        (lambda a, b, c: a, "takes a, b, c"),
        (lambda X: X[:, 0] * 1j, "complex"),
        (lambda X: X, "returned shape"),
    ],
)
def test_a_function_that_does_not_fit(function, message):
    with pytest.raises(InputError, match=message):
        FunctionAmplitude(function, BOX)(X)


SOURCE = """
MASSES = {"top": 173.0}
calls = 0
WIDTHS, log, tally = [1.5], [], [0]
def propagator(s):
    return 1 / (s - MASSES["top"] ** 2)
def amplitude(s, coupling=2):
    global calls
    calls += 1
    tally[0] += 1
    log.append(s)
    return coupling * propagator(s) * WIDTHS[0]
"""


@pytest.mark.parametrize(
    ("old", "new", "changes"),
    [
        ("173.0", "172.5", True),
        ("1 / (s -", "1 / (s +", True),
        ("coupling=2", "coupling=3", True),
        ("[1.5]", "[1.4]", True),
        ("[], [0]", "[2.0], [1]", False),
        ("calls = 0", "calls = 7  # a counter is no setting\n", False),
    ],
)
def test_the_fingerprint_follows_what_changes_values(old, new, changes):
    def of(source):
        module = {"__name__": "example"}
        exec(source, module)
        return fingerprint(module["amplitude"])

    assert (of(SOURCE) != of(SOURCE.replace(old, new))) == changes


def test_a_keyword_named_like_a_cut_is_part_of_a_functions_identity():
    loose, tight = (
        FunctionAmplitude(np.hypot, BOX, parameters={"pt_min": cut}).identity for cut in (1, 20)
    )
    assert loose != tight


SUBCLASS = """
from treelevel.amplitudes import Amplitude, load_process
class Own(Amplitude):
    def __init__(self, mass=173.0):
        super().__init__("own", load_process("gghh"))
        self.mass = mass
    def compute(self, X):
        return self.loop(X[:, :1]), 0 * X[:, 0]
    def loop(self, sqrt_s):
        return sqrt_s / self.mass
"""


def test_the_identity_of_a_subclass_follows_its_keywords_and_methods(tmp_path, monkeypatch):
    (tmp_path / "own_first.py").write_text(SUBCLASS)
    (tmp_path / "own_edited.py").write_text(SUBCLASS.replace("/ self", "* self"))
    monkeypatch.syspath_prepend(tmp_path)
    first = open_amplitude("own_first:Own").identity
    assert first == open_amplitude("own_first:Own").identity
    assert first != open_amplitude("own_first:Own", {"mass": 170.0}).identity
    assert first != open_amplitude("own_edited:Own").identity


def test_annotations_may_name_what_only_a_type_checker_imports():
    def amplitude(a: Tensor, b: Tensor):  # noqa: F821
        return a + b

    np.testing.assert_array_equal(FunctionAmplitude(amplitude, BOX)(X), X.sum(axis=1))
