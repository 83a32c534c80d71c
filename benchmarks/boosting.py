"""The Boosted Information Tree against XGBoost and LightGBM."""

import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

import treelevel as tl
from benchmarks import boosting_peers as peers
from benchmarks.harness import Bench, measure, run_process
from benchmarks.known_ratios import MODELS, Events, smeared

# Defaults were chosen on the seeds 1 and 2.
_TRAIN, _TEST = 101, 102
_SLIDES = {"n_trees": 200, "max_depth": 5, "learning_rate": 0.2, "leaves": "constant"}
_PEERS = {
    "XGBoost": peers.xgboost_per_term,
    "LightGBM": partial(peers.lightgbm_per_term, linear=False),
    "LightGBM linear": partial(peers.lightgbm_per_term, linear=True),
}


def _fit(events: Events, **settings) -> tl.BoostedInformationTree:
    weights = tl.PolynomialWeights(events.terms, events.sm, events.monomials)
    return tl.BoostedInformationTree(**{"n_jobs": 1, **settings}).fit(events.X, weights)


def _compile() -> None:
    events = smeared(2000, 0)
    for leaves in ("constant", "linear"):
        _fit(events, n_trees=2, leaves=leaves).predict(events.X)


def _slides_size(bench: Bench, n_coefficients: int = 3) -> Events:
    return smeared(20_000 if bench.quick else 500_000, _TRAIN, n_coefficients)


def reference(bench: Bench) -> None:
    """The call from the slides against the authors' code, and their one-dimensional toy."""
    stored = np.load(bench.data / "eft" / "bit_reference.npz")
    bit = tl.MultiBoostedInformationTree(
        stored["features"],
        dict(zip(stored["terms"].tolist(), stored["derivatives"].T, strict=True)),
        [{"a": a, "b": b} for a, b in stored["base_points"]],
        n_trees=10,
    )
    bit.boost()
    difference = bit.vectorized_predict(stored["features"]) - stored["predictions"]
    bench.value("largest difference from the authors' code", np.abs(difference).max())
    x = np.random.default_rng(_TRAIN).uniform(-np.pi, np.pi, 100_000)
    weights = tl.PolynomialWeights([("theta",)], np.full(len(x), 0.5 / np.pi), -np.sin(x)[:, None])
    grid = np.linspace(-np.pi, np.pi, 1001)[:, None]
    error = tl.BoostedInformationTree().fit(x, weights).predict(grid) + 2 * np.pi * np.sin(grid)
    bench.value("largest difference from the toy's score, −2π sin x", np.abs(error).max())


def speed(bench: Bench) -> None:
    """The slides' size and settings, with constant leaves, on one thread."""
    train, test = _slides_size(bench), smeared(50_000, _TEST)
    ours, bit = measure(lambda: _fit(train, **_SLIDES))
    theirs, peer = measure(lambda: peers.xgboost_multi(train.X, train.sm, train.monomials, 200))
    bench.compare("fit", ours, {"XGBoost": theirs}, "s")
    ours, theirs = (test.unexplained(f(test.X)) for f in (bit.predict, peer))
    bench.compare("unexplained variance", ours, {"XGBoost": theirs})
    ours, theirs = (
        measure(partial(f, test.X), 5)[0] * 1e6 / len(test.X) for f in (bit.predict, peer)
    )
    bench.compare("predict", ours, {"XGBoost": theirs}, "µs/event")


def many_terms(bench: Bench) -> None:
    """The same with 16 coefficients. XGBoost takes seconds for a tree, so it grows only 30."""
    train, test = _slides_size(bench, 16), smeared(50_000, _TEST, 16)
    theirs, peer = measure(lambda: peers.xgboost_multi(train.X, train.sm, train.monomials, 30))
    goal = test.unexplained(peer(test.X))
    for n_trees in (30, 35, 40, 50):
        ours, bit = measure(partial(_fit, train, **_SLIDES | {"n_trees": n_trees}))
        error = test.unexplained(bit.predict(test.X))
        bench.compare(f"fit, {n_trees} trees against 30", ours, {"XGBoost": theirs}, "s")
        bench.compare("unexplained variance", error, {"XGBoost": goal})
        if error <= goal:
            break


def threads(bench: Bench) -> None:
    """Wall clock; it needs two idle cores."""
    events = _slides_size(bench)
    for name, settings in (("constant", _SLIDES), ("linear", {"n_trees": 60, "leaves": "linear"})):
        one, two = (
            measure(partial(_fit, events, **settings, n_jobs=n), 3, time.perf_counter)[0]
            for n in (1, 2)
        )
        bench.compare(f"fit on two threads, {name} leaves", two, {"one thread": one}, "s")


_MEMORY_PROBE = """
import sys, numpy as np, treelevel as tl
X, sm, monomials = (np.load(f"{sys.argv[1]}/{name}.npy") for name in ("X", "sm", "monomials"))
weights = tl.PolynomialWeights([(f"c{i}",) for i in range(monomials.shape[1])], sm, monomials)
rows = slice(int(sys.argv[3]))
tl.BoostedInformationTree(200, 5, 0.2, sys.argv[2], n_jobs=2).fit(X[rows], weights[rows])
"""


def memory(bench: Bench) -> None:
    """Peak resident memory, less that of a process that holds the same input and fits 500 rows."""
    events = _slides_size(bench)
    arrays = {name: getattr(events, name) for name in ("X", "sm", "monomials")}
    bench.value("input arrays", sum(array.nbytes for array in arrays.values()) / 1e6, "MB")
    with tempfile.TemporaryDirectory() as folder:
        for name, array in arrays.items():
            np.save(Path(folder, name), array)
        for leaves in ("constant", "linear"):
            idle, busy = (
                run_process([sys.executable, "-c", _MEMORY_PROBE, folder, leaves, n]).peak_mb
                for n in (500, len(events.X))
            )
            bench.value(f"extra memory, {leaves} leaves", busy - idle, "MB")


def accuracy(bench: Bench) -> None:
    """Defaults against each peer stopped early, on samples with a known ratio."""
    for name, model in MODELS.items():
        train, test = model(10_000 if bench.quick else 200_000, _TRAIN), model(50_000, _TEST)
        errors, times = {}, {}
        for peer, fit in _PEERS.items():
            times[peer], predict = measure(partial(fit, train.X, train.sm, train.monomials))
            errors[peer] = test.unexplained(predict(test.X))
        seconds, bit = measure(partial(_fit, train))
        bench.compare(
            f"{name}: unexplained variance", test.unexplained(bit.predict(test.X)), errors
        )
        bench.compare(f"{name}: whole fit", seconds, times, "s")
        for n_trees in (10, 20, 30, 45, 60, 90, 130, 200):
            seconds, bit = measure(partial(_fit, train, n_trees=n_trees))
            if test.unexplained(bit.predict(test.X)) <= min(errors.values()):
                bench.compare(
                    f"{name}: to the best peer's error, {n_trees} trees", seconds, times, "s"
                )
                break
        else:
            bench.value(f"{name}: to the best peer's error", "over 200 trees")


def vbfh(bench: Bench) -> None:
    """Real, noisy events: each term's squared error on files 4 and 5, over a constant's."""
    train, test = (
        tl.read_events([bench.data / "eft" / f"smeftsim_VBFH-{i}.lhe.gz" for i in numbers])
        for numbers in ((1, 2, 3), (4, 5))
    )
    arrays = train.features.to_numpy(), train.weights.sm, train.weights.monomials
    X, sm = test.features.to_numpy(), test.weights.sm
    ratios = test.weights.monomials / sm[:, None]
    constant = sm @ (ratios - arrays[2].sum(axis=0) / arrays[1].sum()) ** 2
    # The two terms in cHbox alone only rescale the rate; their spread is rounding noise.
    real = [set(term) != {"cHbox"} for term in train.weights.terms]

    def bit(n_folds):
        return tl.BoostedInformationTree(n_folds=n_folds).fit(train.features, train.weights).predict

    for name, fit in {
        "treelevel": partial(bit, 1),
        "treelevel, two folds": partial(bit, 2),
        "XGBoost, multi_output_tree": partial(peers.xgboost_multi, *arrays, None, 0.1),
        "XGBoost, a model per term": partial(peers.xgboost_per_term, *arrays),
    }.items():
        shares = (sm @ (ratios - fit()(X)) ** 2 / constant)[real]
        bench.value(name, f"mean {shares.mean():.4f}, worst {shares.max():.4f}")


def run(bench: Bench) -> None:
    _compile()
    bench.run_parts(reference, speed, threads, memory, accuracy, vbfh, many_terms)
