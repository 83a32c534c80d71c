import json

import numpy as np
import pytest

import treelevel as tl
from treelevel.tables import write_table

COLUMNS = ("--inputs", "a,b", "--target", "y")


def columns(seed=0, n=300):
    a, b = np.random.default_rng(seed).random((2, n))
    return {"a": a, "b": b, "y": np.exp(a * b), "e": np.full(n, 1e-9)}


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_table("t.csv", columns())


@pytest.mark.parametrize("name", ["t.csv", "t.dat", "t.parquet", "t.npz"])
def test_fit_reads_each_format(run_cli, name):
    write_table(name, columns())
    outcome = run_cli("amp", "fit", name, *COLUMNS, "-o", "m.tlm")
    assert outcome.status == 0 and "held-out rows" in outcome.out
    assert tl.load("m.tlm").predict([[0.5, 0.4]]) == pytest.approx([np.exp(0.2)], rel=1e-10)


@pytest.mark.parametrize("names", [("1,2", "3", "4"), ("a,b", "y", "e")])
def test_a_table_without_a_header(run_cli, tmp_path, names):
    np.savetxt("t.grid", np.column_stack(list(columns().values())))
    options = ("--inputs", names[0], "--target", names[1], "--error", names[2])
    assert run_cli("amp", "fit", "t.grid", *options, "-o", "m.tlm").status == 0
    outcome = run_cli("amp", "validate", "m.tlm", "t.grid", "-o", "report")
    assert outcome.status == 0 and "mean χ²" in outcome.out


def test_validate_measures_a_known_offset_and_escapes_names(run_cli, tmp_path):
    name, fresh = "<b>$y", columns(seed=1)
    write_table("t.csv", {**columns(), name: columns()["y"]})
    write_table("fresh.csv", {**fresh, name: fresh["y"] / 1.01})
    run_cli("amp", "fit", "t.csv", "--inputs", "a,b", "--target", name, "-o", "m.tlm")
    assert run_cli("amp", "validate", "m.tlm", "fresh.csv", "-o", "report").status == 0
    figures = json.loads((tmp_path / "report/validation.json").read_text())["outputs"][name]
    assert [figures["median"], figures["integral"]] == pytest.approx([0.01, 0.01])
    page = (tmp_path / "report/report.html").read_text()
    assert "&lt;b&gt;$y" in page and page.count("data:image/png") == 2


def test_validate_names_or_counts_rows_outside(run_cli):
    run_cli("amp", "fit", "t.csv", *COLUMNS, "-o", "m.tlm")
    fresh = columns(seed=1)
    fresh["b"][4] = 7
    write_table("fresh.csv", fresh)
    refused = run_cli("amp", "validate", "m.tlm", "fresh.csv", "-o", "report")
    assert refused.status == 2 and "fresh.csv, line 6: b = 7 is outside" in refused.err
    skipped = run_cli("amp", "validate", "m.tlm", "fresh.csv", "--skip-outside", "-o", "report")
    assert skipped.status == 0 and "1 of 300 rows are outside" in skipped.out


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("a,b,y\n", COLUMNS, "empty"),
        ("a,b,y\n1,2,3\n2,3,nan\n", COLUMNS, "line 3: column 'y' is nan"),
        ("a,b,y\n1,2,3\n", ("--inputs", "a,c", "--target", "y"), "no column 'c'"),
        ("a,b,y\n1,2,3\n", ("--inputs", "a,y", "--target", "y"), "'y' is named twice"),
        ("a,b,y,e\n1,2,3,1\n2,3,4,-1\n", (*COLUMNS, "--error", "e"), "line 3: the error of 'y'"),
        ("1 2 3 4\n", COLUMNS, "no header"),
        ("a,b,y\n1,2,3\n", (*COLUMNS, "--process", "ggww"), "built-in processes are"),
    ],
)
def test_bad_input_leaves_no_model(run_cli, tmp_path, text, options, message):
    (tmp_path / "bad.csv").write_text(text)
    outcome = run_cli("amp", "fit", "bad.csv", *options, "-o", "m.tlm")
    assert outcome.status == 2 and message in outcome.err
    assert not (tmp_path / "m.tlm").exists()
