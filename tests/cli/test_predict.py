"""`treelevel predict` and `treelevel info`."""

import subprocess
import sys
from importlib import resources

import numpy as np
import pytest
import uproot

import treelevel as tl

EVENTS = resources.files("treelevel") / "data" / "zh_smeft.lhe.gz"


def test_numba_imports_none_of_its_extensions(tmp_path):
    """Numba has no public switch for this, and could rename its private one."""
    (tmp_path / "in.csv").write_text("sqrt_s,cos_theta\n400,0.5\n")
    command = [
        sys.executable,
        "-v",
        "-m",
        "treelevel",
        "predict",
        "ggzz",
        "in.csv",
        "-o",
        "out.csv",
    ]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    assert "import 'numba'" in log
    assert "import 'awkward" not in log


def test_columns_are_picked_by_name(run_cli, tmp_path):
    (tmp_path / "in.csv").write_text("Points\ncos_theta;other;SQRT_S\n0,5;a;400\n-0,1;b;900\n")
    done = run_cli("predict", "ggzz", tmp_path / "in.csv", "--std", "-o", tmp_path / "out.csv")
    assert done.status == 0
    value, std = tl.read_table(tmp_path / "out.csv").numbers(["m2", "m2_std"]).T
    np.testing.assert_allclose(value, tl.amplitudes.ggzz()([[400, 0.5], [900, -0.1]]), rtol=1e-6)
    assert np.all((std > 0) & (std < 1e-6 * value))


@pytest.mark.parametrize(
    ("table", "output", "message"),
    [
        (
            "sqrt_s,cos_theta\n400,0\n\n100,0\n",
            "out.csv",
            "in.csv, line 4: sqrt_s = 100 is outside",
        ),
        ("sqrt_s,angle\n400,0\n", "out.csv", "no column 'cos_theta'"),
        ("400 0 1\n", "out.csv", "--inputs"),
        ("400 0\n", "out.xlsx", "cannot tell the format"),
        ("400 0\n", "in.csv", "is also an input"),
    ],
)
def test_bad_input_is_one_message_and_writes_nothing(run_cli, tmp_path, table, output, message):
    (tmp_path / "in.csv").write_text(table)
    done = run_cli("predict", "ggzz", tmp_path / "in.csv", "-o", tmp_path / output)
    assert (done.status, done.err.count("\n")) == (2, 1)
    assert message in done.err
    assert [path.read_text() for path in tmp_path.iterdir()] == [table]


def test_every_event_gets_a_row(run_cli, tmp_path):
    sample = tl.read_events(EVENTS, selection="m_all > 300")
    bit = tl.BoostedInformationTree(n_trees=5, leaves="constant")
    bit.fit(sample.features, sample.weights).save(tmp_path / "m.tlm")
    output = tmp_path / "out.root"
    assert (
        run_cli("predict", tmp_path / "m.tlm", EVENTS, "--at", "cHW=0.1", "-o", output).status == 0
    )
    with uproot.open(output) as file:
        columns = file.values()[0].arrays(library="np")
    assert len(columns["ratio"]) == len(tl.read_events(EVENTS))
    expected = bit.ratio(sample.features, {"cHW": 0.1})
    np.testing.assert_allclose(columns["ratio"][columns["selected"]], expected)
    assert "m_all > 300" in run_cli("info", tmp_path / "m.tlm").out


def test_info_gives_domain_and_validation(run_cli):
    shown = run_cli("info", "ggzz").out
    assert "sqrt_s ≤ 14000" in shown
    assert "fresh check points" in shown


def test_columns_given_by_position_keep_their_names(run_cli, tmp_path):
    x = np.linspace(0, 1, 40)
    np.savetxt(tmp_path / "t.txt", np.column_stack([np.exp(x), x]), header="y x")
    model = tmp_path / "m.tlm"
    assert (
        run_cli("amp", "fit", tmp_path / "t.txt", "--inputs", 2, "--target", 1, "-o", model)[0] == 0
    )
    assert tl.load(model).predict({"x": [0.5]}) == pytest.approx(np.exp(0.5))
