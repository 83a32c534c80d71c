import numpy as np
import pytest

import treelevel as tl
from treelevel.amplitudes.catalogue import ggzz_process
from treelevel.errors import InputError
from treelevel.surrogate.paper import paper_points
from treelevel.surrogate.paper.boosters import exact_thresholds, fit_regressors, to_model

PROCESS = ggzz_process()


def peaked(X):
    return 1e-4 * (1 + 300 / X[:, 0]) / (1.1 - X[:, 1] ** 2)


def equation_two(X):
    """The region of each point, straight from the paper."""
    widest = np.sqrt(1 - 4 / (X[:, 0] ** 2 - 4 * 91.1876**2))
    return 5 * (X[:, 0] > 1300) + sum(X[:, 1] > c * widest for c in (-0.94, -0.7, 0.7, 0.94))


def test_thresholds_split_float64_as_xgboost_splits_float32():
    conditions = np.array([*np.random.default_rng(0).normal(0, 100, 1000), 0, 1, -2], np.float32)
    thresholds = exact_thresholds(conditions)
    assert np.all(thresholds.astype(np.float32) < conditions)
    assert np.all(np.nextafter(thresholds, np.inf).astype(np.float32) >= conditions)


def test_each_region_gets_a_tenth_of_the_points():
    X = paper_points(PROCESS, 5000, 10, np.random.default_rng(0))
    assert PROCESS.domain().contains(X).all()
    assert np.bincount(equation_two(X[:1000])).tolist() == [100] * 10


@pytest.mark.parametrize("n_regions", [1, 10])
def test_the_model_predicts_as_xgboost_does(need, n_regions):
    need("xgboost")
    rng = np.random.default_rng(1)
    X = paper_points(PROCESS, 500, n_regions, rng)
    y = np.column_stack([peaked(X), X[:, 0]])[:, : 2 if n_regions == 1 else 1]
    regressors = fit_regressors(X, y, n_regions, PROCESS, 0, 1)
    model = to_model(regressors, PROCESS.domain(), ["m2", "other"][: y.shape[1]], PROCESS)

    cuts = rng.choice(model.forest.threshold[model.forest.axis == 0], 1000)
    X = paper_points(PROCESS, 3000, 1, rng)
    X[:2000, 0] = [*cuts, *np.nextafter(cuts, np.inf)]
    X = X[PROCESS.domain().contains(X)]
    region = equation_two(X) if n_regions == 10 else np.zeros(len(X), int)
    for column, by_region in zip(model.predict(X).T, regressors, strict=True):
        each = [r.booster.inplace_predict(X).astype(float) * r.scale for r in by_region]
        # XGBoost adds its 200 trees in float32.
        np.testing.assert_allclose(column, np.choose(region, each), rtol=5e-6)


def test_as_a_method_of_surrogate(need, tmp_path):
    need("xgboost")
    X, fresh = np.split(paper_points(PROCESS, 2000, 10, np.random.default_rng(2)), 2)
    tl.Surrogate(method="paper", n_regions=10, process="ggzz").fit(X, peaked(X)).save(
        tmp_path / "m"
    )
    assert np.median(np.abs(tl.load(tmp_path / "m").predict(fresh) / peaked(fresh) - 1)) < 0.02
    with pytest.raises(InputError, match="name the process"):
        tl.Surrogate(method="paper", n_regions=10).fit(X, peaked(X))
    with pytest.raises(InputError, match="1 or 10 regions"):
        tl.Surrogate(method="paper", n_regions=3).fit(X, peaked(X))
    with pytest.raises(InputError, match="no point lies in region 2"):
        tl.Surrogate(method="paper", n_regions=10, process="ggzz").fit(X[::2], peaked(X[::2]))
