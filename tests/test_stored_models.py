"""Files that released versions wrote must open, whole, and predict what they did then."""

from pathlib import Path

import numpy as np
import pytest

import treelevel as tl

FILES = sorted((Path(__file__).parent / "fixtures").glob("format-*/*.tlm"))


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_stored_model_predicts_as_it_did(path, tmp_path, run_cli):
    tl.load(path).save(tmp_path / "again.tlm")
    with np.load(path.with_name("predictions.npz")) as stored:
        X, values, std = (stored.get(f"{path.stem}/{key}") for key in ("X", "values", "std"))
    for model in (tl.load(path), tl.load(tmp_path / "again.tlm")):
        # The classifiers predict in single precision.
        tolerance = 1e-5 if model.kind.endswith("classifier") else 1e-11
        np.testing.assert_allclose(
            model.predict(X), values, rtol=0, atol=tolerance * np.abs(values).max()
        )
        if std is not None:
            np.testing.assert_allclose(model.predict(X, return_std=True)[1], std, rtol=1e-9)
    assert model.kind in run_cli("info", path).out


def test_there_is_a_file_of_each_kind():
    classes = {type(tl.load(path)) for path in FILES}
    assert classes == {
        tl.Surrogate,
        tl.BoostedInformationTree,
        tl.NeuralClassifier,
        tl.MixtureClassifier,
    }
