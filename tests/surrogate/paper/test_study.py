import json

import numpy as np
import pytest

from treelevel.errors import InputError
from treelevel.surrogate.paper import methods
from treelevel.surrogate.paper.study import Study


def test_errors_of_a_method_that_is_two_percent_high_in_one_bin(monkeypatch):
    def train(study, X, y):
        def predict(X):
            in_bin = (X[:, 0] < study.edges[0][1]) & (X[:, 1] > 0.8)
            return study.amplitude(X) * np.where(in_bin, 1.02, 1)

        return methods.Trained(predict, lambda: 0, len(y))

    monkeypatch.setitem(methods.METHODS, "high", methods.Method("High", None, train))
    (result,) = Study(1000, 5000, n_jobs=1).run(["high"])["high"]
    expected = np.zeros((20, 10))
    expected[0, 9] = -0.02
    np.testing.assert_allclose(result.bin_errors, expected, atol=1e-12)
    assert result.shares_above == [pytest.approx(1 / 200, abs=0.003), 0, 0]
    assert (result.median, result.worst) == (0, pytest.approx(0.02))


def test_bad_settings():
    with pytest.raises(InputError, match="training points, got 10"):
        Study(10, 5000)
    with pytest.raises(InputError, match="no method 'svm'"):
        Study(1000, 5000).run(["svm"])


def test_the_command_writes_all_figures_and_resumes(need, run_cli, tmp_path):
    need("xgboost"), need("sklearn")
    arguments = "amp", "paper", "--train", 1200, "--test", 3000, "-j", 1, "-o", tmp_path
    first = run_cli(*arguments)
    assert first.status == 0, first.err
    assert {path.stem for path in (tmp_path / "plots").iterdir()} == {
        f"fig{i}" for i in (2, 3, 4, 5)
    }
    results = json.loads((tmp_path / "results.json").read_text())["methods"]
    assert list(results) == list(methods.METHODS)
    for name, scan in results.items():
        assert scan[-1]["median"] < {"table": 1e-3, "adaptive": 1e-7}.get(name, 0.05)
        assert name == "adaptive" or scan[-1]["n_calls"] <= 1200
    # Even the times are the same, so nothing was trained again.
    assert run_cli(*arguments).out == first.out
