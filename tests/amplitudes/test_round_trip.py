import numpy as np
import pandas as pd
import pytest

from treelevel.amplitudes import PointsNeeded, RoundTrip
from treelevel.errors import InputError

X = np.array([[0.1], [0.2], [0.3]])


@pytest.fixture
def answer(tmp_path):
    """Writes an edit of the right answer, and reads it back."""
    with pytest.raises(PointsNeeded, match="3 points"):
        RoundTrip(tmp_path, {"x": (0, 1)})(X)
    table = pd.read_csv(tmp_path / "points-001.csv").assign(value=[1.0, np.nan, 3.0])

    def read(edit, **options):
        edit(table).to_csv(tmp_path / "values-001.csv", index=False, na_rep="nan", **options)
        return RoundTrip(tmp_path, {"x": (0, 1)})(X)

    return read


@pytest.mark.parametrize(
    ("edit", "options"),
    [
        (lambda t: t[::-1], {}),
        (lambda t: t[["x", "value"]], {"sep": " "}),
        (lambda t: t[::-1].rename(columns=str.upper), {"sep": ";"}),
    ],
)
def test_rows_are_matched_by_id_or_order(answer, edit, options):
    np.testing.assert_array_equal(answer(edit, **options), [1, np.nan, 3])


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda t: t[:2], "2 rows for 3 points"),
        (lambda t: t.iloc[[0, 0, 1]], "line 3: point 1000000 is repeated"),
        (lambda t: t[::-1].drop(columns="point"), "line 2: x is 0.3, but 0.1 was asked"),
        (lambda t: t.drop(columns="value"), "no column 'value'"),
    ],
)
def test_a_wrong_answer_is_refused(answer, edit, message):
    with pytest.raises(InputError, match=f"values-001.csv.*{message}"):
        answer(edit)
