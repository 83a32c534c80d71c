import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import treelevel as tl

GRID = np.linspace(1, 2, 50)[:, None]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (tmp_path / "my_amplitude.py").write_text(
        "def power(x, n=1):\n    return x**n + 1\n\ndef cheap(x):\n    return x**3\n"
    )
    yield
    sys.modules.pop("my_amplitude", None)


def test_a_function_by_name(run_cli):
    command = ["amp", "train", "my_amplitude:power", "--range", "x=1:2", "-j", 1, "-o", "m.tlm"]
    command += ["--tolerance", 1e-8, "--reference", "my_amplitude:cheap", "--table", "v.csv"]
    result = run_cli(*command, "--set", "n=2.5")
    assert result.status == 0
    assert "tolerance 1e-08 was met" in result.out
    np.testing.assert_allclose(tl.load("m.tlm").predict(GRID), GRID[:, 0] ** 2.5 + 1, rtol=1e-8)
    assert len(pd.read_csv("v.csv")) == tl.load("m.tlm").training_["n_calls"]
    refused = run_cli(*command, "--set", "n=3")
    assert refused.status == 2
    assert "m.tlm.evaluations: its values were computed with n = 2.5" in refused.err


def test_a_round_trip(run_cli, tmp_path):
    command = ["amp", "train", "round-trip:jobs", "--range", "x=1:2", "--tolerance", 1e-7]
    for number in range(1, 20):
        result = run_cli(*command, "-o", "m.tlm")
        if result.status != 3:
            break
        assert f"values-{number:03}.csv" in result.out
        points = pd.read_csv(f"jobs/points-{number:03}.csv")
        points.assign(value=np.cosh(points["x"] ** 2)).to_csv(f"jobs/values-{number:03}.csv")
    assert result.status == 0
    np.testing.assert_allclose(tl.load("m.tlm").predict(GRID), np.cosh(GRID[:, 0] ** 2), rtol=1e-7)


def test_the_built_in_amplitude_is_extended(run_cli):
    command = ["amp", "train", "ggzz", "--tolerance", 1e-4, "-j", 1]
    assert run_cli(*command, "--set", "sqrt_s_max=300", "-o", "a.tlm").status == 0
    result = run_cli(*command, "--set", "sqrt_s_max=500", "--extend", "a.tlm", "-o", "b.tlm")
    assert "in the added region" in result.out
    X = np.c_[np.linspace(190, 500, 200), np.linspace(-0.99, 0.99, 200)]
    np.testing.assert_allclose(tl.load("b.tlm").predict(X), tl.amplitudes.ggzz()(X), rtol=1e-4)


def test_the_papers_method(run_cli, need):
    need("xgboost")
    result = run_cli(
        "amp", "train", "ggzz", "--method", "paper", "--max-calls", 1000, "-o", "p.tlm"
    )
    assert result.status == 0
    X = [[1000.0, 0.1], [2000.0, -0.5]]
    np.testing.assert_allclose(tl.load("p.tlm").predict(X), tl.amplitudes.ggzz()(X), rtol=0.1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["ggww"], "unknown amplitude 'ggww'"),
        (["ggzz", "--set", "mass=3"], "its parameters are: offshell"),
        (["ggzz", "--set", "kappa_t"], "expected NAME=VALUE"),
        (["ggzz", "--range", "x=0:1"], "brings its own domain"),
        (["ggzz", "--table", "values.xls"], "cannot tell the format"),
        (["nowhere:f", "--range", "x=0:1"], "cannot be imported"),
        (["my_amplitude:power"], "needs a domain"),
        (["my_amplitude:power", "--range", "x=0-1"], "expected x=LOW:HIGH"),
        (["my_amplitude:power", "--range", "x=0:1", "--set", "m=1"], "unexpected keyword"),
        (["my_amplitude:power", "--process", "ggww"], "built-in processes are ggzz"),
    ],
)
def test_bad_input(run_cli, tmp_path, arguments, message):
    result = run_cli("amp", "train", *arguments, "-j", 1, "-o", "m.tlm")
    assert result.status == 2
    assert message in result.err
    assert not (tmp_path / "m.tlm").exists()


def test_a_log_that_the_amplitude_leaves_open_is_complete(tmp_path):
    source = "log = open('log.txt', 'w')\ndef f(x):\n    log.write('x')\n    return 1 + x\n"
    (tmp_path / "logged.py").write_text(source)
    arguments = "amp train logged:f --range x=0:1 --max-calls 60 -j 1 -o m.tlm"
    subprocess.run(
        [sys.executable, "-m", "treelevel", *arguments.split()], cwd=tmp_path, check=True
    )
    calls = tl.load(tmp_path / "m.tlm").training_["n_calls"]
    assert (tmp_path / "log.txt").read_text() == "x" * calls
