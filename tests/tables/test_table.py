"""Tables as people save them."""

import numpy as np
import pytest

from treelevel.errors import InputError
from treelevel.tables import read_table, text, write_table

ROWS = [[182.5, -0.25, 1.5e-4], [300.0, 0.5, 2e-5], [1000.125, 0.75, 3e-6]]
CLEAN = "s,c,y\n182.5,-0.25,1.5e-4\n300,0.5,2e-5\n1000.125,0.75,3e-6\n"


def saved(tmp_path, content):
    (tmp_path / "t.csv").write_bytes(content.encode())
    return tmp_path / "t.csv"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip(),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", "    ").replace("\n", "\n  "),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", "\n\n,,\n"),
        CLEAN.replace("e-", "D-"),
        CLEAN.upper(),
        CLEAN.replace("y\n", "y\nGeV,-,pb\n"),
        "run,of,May\n" + CLEAN,
        "Amplitudes, run 7\nmade,2024,\n\n" + CLEAN,
        "# made by a script\n# " + CLEAN.replace(",", " ") + "# the end\n",
        CLEAN.replace("300", "s,c,y\n300"),
        '"' + CLEAN.replace(",", '","').replace("\n", '"\n"')[:-1],
    ],
)
def test_ways_of_saving_give_the_same_numbers(tmp_path, content):
    assert read_table(saved(tmp_path, content)).numbers(["s", "c", "y"]).tolist() == ROWS


def test_columns_without_a_header_are_numbered(tmp_path):
    table = read_table(saved(tmp_path, CLEAN.split("\n", 1)[1].replace(",", " ")))
    assert not table.has_header
    assert table.numbers(["1", "2", "3"]).tolist() == ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("s,c,y\n", "empty"),
        (CLEAN.replace("s,", "e,"), "no column 's'; the columns are e, c, y"),
        (CLEAN.replace("2e-5", "nan"), "line 3: column 'y' is nan"),
        (CLEAN.replace("182.5", ""), "line 2: column 's' is nan"),
        (CLEAN.replace("182.5", "#N/A"), "line 2: column 's' is nan"),
        ("\n" + CLEAN.replace("182.5", "oops"), "line 3: column 's' has 'oops'"),
        (CLEAN.replace("300,", ""), "line 3: has 2 columns"),
        (CLEAN.replace("182.5,", ""), "line 2: has 2 columns"),
        ("s;c;y\n1,234;1;2\n5;1;2\n", "line 2: .*decimals or thousands"),
        ("s,c,y,y\n1,2,3,4\n", "more than one column"),
        pytest.param("1," * text.MAX_LINE_BYTES, "line over", id="long line"),
    ],
)
def test_faults_name_the_file_and_place(tmp_path, content, message):
    with pytest.raises(InputError, match=f"t.csv.*{message}"):
        read_table(saved(tmp_path, content)).numbers(["s", "c", "y"])


@pytest.mark.parametrize("suffix", ["csv", "csv.gz", "tsv", "dat", "parquet", "npy", "npz"])
def test_every_digit_survives_writing(tmp_path, suffix):
    values = np.exp(np.random.default_rng(0).normal(0, 50, (300, 2)))
    values[5, 1] = np.nan
    write_table(tmp_path / f"t.{suffix}", {"a": values[:, 0], "b*c": values[:, 1]})
    table = read_table(tmp_path / f"t.{suffix}")
    np.testing.assert_array_equal(table.numbers(["a", "b*c"], allow_missing=True), values)


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    write_table(tmp_path / "t.csv", {"=cmd()": [-1.0], "note": ["@SUM(A1)"]})
    assert (tmp_path / "t.csv").read_text() == "'=cmd(),note\n-1,\"'@SUM(A1)\"\n"


def test_pickled_arrays_are_refused(tmp_path):
    np.savez(tmp_path / "t.npz", a=np.array([{}], object))
    with pytest.raises(InputError, match=r"t\.npz"):
        read_table(tmp_path / "t.npz")


def test_a_long_table_is_measured_and_then_read_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "_CHUNKS_ON_TRUST", 1)
    write_table(tmp_path / "t.csv.gz", {"a": np.arange(100_000)})
    assert (read_table(tmp_path / "t.csv.gz").numbers(["a"])[:, 0] == np.arange(100_000)).all()
    monkeypatch.setattr(text, "MAX_BYTES", 10**6)
    with pytest.raises(InputError, match="the limit for a table"):
        read_table(tmp_path / "t.csv.gz")
