import numpy as np
import pytest

import treelevel as tl
from treelevel.errors import TreelevelWarning
from treelevel.trees.booster import Booster

X = np.random.default_rng(0).normal(size=(3000, 18))
WEIGHTS = tl.PolynomialWeights([("a",)], np.ones(3000), np.sin(X[:, :1] + X[:, 17:]))


def fit(monkeypatch, folder, stop=None, weights=WEIGHTS):
    """The model, and the number of trees grown for it in this call."""
    step, calls = Booster.step, []

    def counted(self, state):
        if len(calls) == stop:
            raise KeyboardInterrupt
        calls.append(None)
        return step(self, state)

    with monkeypatch.context() as patch:
        patch.setattr(Booster, "step", counted)
        bit = tl.BoostedInformationTree(40, leaves="linear", n_folds=2).fit(
            X, weights, checkpoint=folder
        )
    return bit, len(calls)


@pytest.mark.parametrize("stop", [10, 35])
def test_an_interrupted_fit_goes_on_to_the_same_model(monkeypatch, tmp_path, stop):
    with pytest.raises(KeyboardInterrupt):
        fit(monkeypatch, tmp_path, stop)
    resumed, grown = fit(monkeypatch, tmp_path)
    assert grown == 80 - stop
    np.testing.assert_array_equal(resumed.predict(X), fit(monkeypatch, None)[0].predict(X))


def test_a_checkpoint_of_other_events_is_not_used(monkeypatch, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        fit(monkeypatch, tmp_path, 5)
    with pytest.warns(TreelevelWarning, match="other events or settings"):
        assert fit(monkeypatch, tmp_path, weights=WEIGHTS[::-1])[1] == 80
