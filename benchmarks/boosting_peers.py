"""XGBoost and LightGBM as regressors of the likelihood ratio, one thread each.

Targets are the per-event ratios, standardised and weighted by the SM weight, which is the same
squared error as the Boosted Information Tree's.
"""

from collections.abc import Callable

import lightgbm
import numpy as np
import xgboost

Predictor = Callable[[np.ndarray], np.ndarray]

_PATIENCE = 30
_MOST_TREES = 3000


def _standardise(sm, monomials):
    ratios = monomials / sm[:, None]
    mean = np.average(ratios, axis=0, weights=sm)
    scale = np.sqrt(np.average((ratios - mean) ** 2, axis=0, weights=sm))
    return (ratios - mean) / scale, sm / sm.mean(), mean, scale


def _split(n: int) -> tuple[slice, slice]:
    return slice(n // 10, None), slice(n // 10)


def xgboost_multi(X, sm, monomials, n_trees: int | None, learning_rate=0.2) -> Predictor:
    """One `multi_output_tree` of depth 5 a round; stopped early if `n_trees` is None."""
    y, w, mean, scale = _standardise(sm, monomials)
    settings = {"multi_strategy": "multi_output_tree", "max_depth": 5, "eta": learning_rate}
    settings |= {"min_child_weight": 50, "base_score": 0.0, "nthread": 1}
    if n_trees is None:
        booster = _xgboost_stopped(settings, X, y, w)
    else:
        booster = xgboost.train(settings, xgboost.QuantileDMatrix(X, y, weight=w), n_trees)
    return lambda X: booster.inplace_predict(X) * scale + mean


def _xgboost_stopped(settings, X, y, w):
    train, check = _split(len(X))
    data = xgboost.QuantileDMatrix(X[train], y[train], weight=w[train])
    held = xgboost.QuantileDMatrix(X[check], y[check], weight=w[check], ref=data)
    booster = xgboost.train(
        settings,
        data,
        _MOST_TREES,
        evals=[(held, "validation")],
        early_stopping_rounds=_PATIENCE,
        verbose_eval=False,
    )
    return booster[: booster.best_iteration + 1]


def xgboost_per_term(X, sm, monomials) -> Predictor:
    """One model a term, each stopped early on a tenth of the events."""
    y, w, mean, scale = _standardise(sm, monomials)
    settings = {"max_depth": 6, "eta": 0.1, "min_child_weight": 50, "base_score": 0.0, "nthread": 1}
    boosters = [_xgboost_stopped(settings, X, column, w) for column in y.T]
    return lambda X: np.column_stack([b.inplace_predict(X) for b in boosters]) * scale + mean


def lightgbm_per_term(X, sm, monomials, linear: bool) -> Predictor:
    """One model a term, with constant or linear leaves, each stopped early."""
    y, w, mean, scale = _standardise(sm, monomials)
    train, check = _split(len(X))
    settings = {"learning_rate": 0.1, "num_leaves": 31, "min_data_in_leaf": 50, "num_threads": 1}
    settings |= {"linear_tree": linear, "linear_lambda": 1.0, "verbose": -1}
    boosters = []
    for column in y.T:
        data = lightgbm.Dataset(X[train], column[train], weight=w[train], params=settings)
        held = data.create_valid(X[check], column[check], weight=w[check], params=settings)
        stop = lightgbm.early_stopping(_PATIENCE, verbose=False)
        boosters.append(lightgbm.train(settings, data, _MOST_TREES, [held], callbacks=[stop]))
    return lambda X: np.column_stack([b.predict(X, num_threads=1) for b in boosters]) * scale + mean
