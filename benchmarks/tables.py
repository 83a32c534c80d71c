"""Surrogates fitted to tables, beside XGBoost, a neural network, a Gaussian process and splines."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

import treelevel as tl
from benchmarks import peers
from benchmarks.harness import Bench, measure
from benchmarks.table_suite import bands, coarse_grids, ridge, small

QUANTILES = {"median": 0.5, "99th percentile": 0.99, "worst": 1.0}


def _table(bench: Bench, name: str, n_inputs: int = 2) -> tuple[np.ndarray, np.ndarray]:
    values = pd.read_csv(bench.data / "amplitudes" / f"{name}.csv.gz").to_numpy()
    targets = values[:, n_inputs] if n_inputs == 2 else values[:, n_inputs:]
    return np.ascontiguousarray(values[:, :n_inputs]), targets


def _fit(X: Any, y: Any, sigma: Any = None, **settings: Any) -> tuple[float, tl.Surrogate]:
    return measure(lambda: tl.Surrogate(n_jobs=1, **settings).fit(X, y, sigma))


def _kilobytes(model: tl.Surrogate) -> float:
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder, "model.tlm"))
        return Path(folder, "model.tlm").stat().st_size / 1000


def _errors(bench: Bench, what: str, ours: np.ndarray, others: dict[str, np.ndarray]) -> None:
    for name, share in QUANTILES.items():
        theirs = {peer: np.quantile(np.abs(errors), share) for peer, errors in others.items()}
        bench.compare(f"{what}: {name}", np.quantile(np.abs(ours), share), theirs)


def _coverage(bench: Bench, what: str, pulls: np.ndarray) -> None:
    shares = (f"{np.mean(np.abs(pulls) <= z):.1%}" for z in (1, 1.96))
    bench.value(f"{what}: in the 68% and 95% bands", ", ".join(shares))


def _against_table_one(bench: Bench, process: str, train: tuple, test: tuple) -> None:
    X, y = test
    rivals = {method: peers.table_one(*train, method) for method in ("exact", "hist")}
    timed = {name: measure(partial(peer.predict, X)) for name, peer in rivals.items()}
    for label, hint in (("no hints", None), (f"--process {process}", process)):
        seconds, model = _fit(*train, process=hint)
        values, std = model.predict(X, return_std=True)
        _errors(bench, label, values / y - 1, {n: v / y - 1 for n, (_, v) in timed.items()})
        _coverage(bench, label, (values - y) / std)
        bench.compare(f"{label}: fit", seconds, {n: p.fit_seconds for n, p in rivals.items()}, "s")
        ours = measure(partial(model.predict, X), repeats=5)[0]
        theirs = {name: 1e9 * time / len(X) for name, (time, _) in timed.items()}
        bench.compare(f"{label}: predict", 1e9 * ours / len(X), theirs, "ns")
        sizes = {name: peer.size_bytes / 1000 for name, peer in rivals.items()}
        bench.compare(f"{label}: file", _kilobytes(model), sizes, "kB")


def ggzz(bench: Bench) -> None:
    train = tuple(part[: 10_000 if bench.quick else None] for part in _table(bench, "ggzz_train"))
    _against_table_one(bench, "ggzz", train, _table(bench, "ggzz_test"))


def gghh(bench: Bench) -> None:
    X, y = _table(bench, "gghh")
    n = 5000 if bench.quick else 24_000
    _against_table_one(bench, "gghh", (X[:n], y[:n]), (X[24_000:], y[24_000:]))


def corners(bench: Bench) -> None:
    """Each tenth of ggzz_train in turn, against the corners of phase space."""
    (X, y), (points, exact) = _table(bench, "ggzz_train"), _table(bench, "ggzz_corners")
    for label, hint in (("no hints", None), ("--process ggzz", "ggzz")):
        accepted, factors = [], []
        for rows in np.split(np.arange(len(X)), 10)[: 2 if bench.quick else None]:
            model = _fit(X[rows], y[rows], process=hint)[1]
            inside = model.domain_.contains(points)
            accepted.append(inside.mean())
            factors.append(
                np.exp(np.abs(np.log(model.predict(points[inside]) / exact[inside])).max())
            )
        bench.value(f"{label}: least share accepted", f"{min(accepted):.1%}")
        bench.value(f"{label}: largest factor", ", ".join(f"{f:.2f}" for f in factors))


def _tuned(bench: Bench, effort: float) -> dict[str, Callable[..., peers.Peer]]:
    settings = {"trials": 3 if bench.quick else 30, "effort": 0.02 if bench.quick else effort}
    return {
        "XGBoost": partial(peers.tuned_xgboost, **settings),
        "network": partial(peers.tuned_network, **settings),
    }


def _scatter(X: np.ndarray, residuals: np.ndarray, sigma: np.ndarray) -> float:
    """The χ² of differences between nearest rows, in which a smooth error of the fit cancels."""
    kept = np.argsort(np.abs(residuals) / sigma)[:-1]
    X, residuals, sigma = X[kept], residuals[kept], sigma[kept]
    other = KDTree(X).query(X, [2])[1][:, 0]
    return float(np.mean((residuals - residuals[other]) ** 2 / (sigma**2 + sigma[other] ** 2)))


def two_loop(bench: Bench) -> None:
    """χ² of the gg → HH virtual grid: over five folds, and from samples of 500 rows."""
    grid = np.loadtxt(bench.data / "two-loop" / "Virt_full_noas.grid")
    grid = grid[np.random.default_rng(0).permutation(len(grid))]
    X, y, sigma, index = grid[:, :2], grid[:, 2], grid[:, 3], np.arange(len(grid))
    learners = {
        "no hints": lambda *table: _fit(*table)[1],
        "--process gghh": lambda *table: _fit(*table, process="gghh")[1],
        **_tuned(bench, effort=0.1),
        "Gaussian process": peers.gaussian_process,
    }
    folds = [index % 5 != fold for fold in range(1 if bench.quick else 5)]
    rng = np.random.default_rng(1)
    samples = [rng.permutation(index) < 500 for _ in range(1 if bench.quick else 25)]
    for name, learn in learners.items():
        ours = "process gghh" in name or "hints" in name
        tables = folds + samples[: None if ours else 7]
        models = [(learn(X[rows], y[rows], sigma[rows]), ~rows) for rows in tables]
        if ours:
            left_out = sum(rows.sum() for _, rows in models)
            models = [(model, rows & model.domain_.contains(X)) for model, rows in models]
            refused = left_out - sum(rows.sum() for _, rows in models)
            bench.value(f"{name}: rows outside a model's domain", f"{refused} of {left_out:,}")
        residuals = [model.predict(X[rows]) - y[rows] for model, rows in models]
        chi2 = [(r / sigma[rows]) ** 2 for r, (_, rows) in zip(residuals, models, strict=True)]
        pooled = np.sort(np.concatenate(chi2[: len(folds)]))
        bench.value(f"{name}: five-fold mean χ²", pooled.mean())
        bench.value(f"{name}: the same without its worst row", pooled[:-1].mean())
        small = [values.mean() for values in chi2[len(folds) :]]
        bench.value(f"{name}: mean χ² from 500 rows", ", ".join(f"{v:.3g}" for v in small))
        if ours:
            held = np.concatenate([index[~rows] for rows in folds])
            scatter = _scatter(X[held], np.concatenate(residuals[: len(folds)]), sigma[held])
            bench.value(f"{name}: the table's own scatter, without that row", scatter)
            pulls = [m.compare(X[r], y[r], sigma[r]).pulls for m, r in models[: len(folds)]]
            _coverage(bench, name, np.concatenate(pulls))


def uuzzg(bench: Bench) -> None:
    """u ū → ZZg from the first 80% of its rows. Peers fit log(born) and virtual/born."""
    X, y = _table(bench, "uuzzg", n_inputs=5)
    train, test = slice(2000 if bench.quick else 24_000), slice(24_000, None)
    born, virtual = y[test].T
    seconds, model = _fit(X[train], y[train])
    values, std = model.predict(X[test], return_std=True)
    predicted = {"ours": (values[:, 0], values[:, 1] / values[:, 0])}
    for name, learn in _tuned(bench, effort=1.0).items():
        targets = y[train, 0], y[train, 1] / y[train, 0]
        predicted[name] = tuple(learn(X[train], target).predict(X[test]) for target in targets)
    measures = {
        "born": lambda b, ratio: b / born - 1,
        "virtual, relative to born": lambda b, ratio: (b * ratio - virtual) / born,
        "the ratio virtual/born": lambda b, ratio: ratio - virtual / born,
    }
    for what, error in measures.items():
        errors = {name: error(*pair) for name, pair in predicted.items()}
        _errors(bench, what, errors.pop("ours"), errors)
    for name, pulls in zip(("born", "virtual"), ((values - y[test]) / std).T, strict=True):
        _coverage(bench, name, pulls)
    bench.value(f"fit, with the method {model.training_['method']!r}", seconds, "s")
    bench.value("predict", 1e6 * measure(partial(model.predict, X[test]), 3)[0] / len(born), "µs")
    bench.value("file", _kilobytes(model), "kB")


def _costs(bench: Bench, model: tl.Surrogate, X: np.ndarray, cubic: Callable, size: int) -> None:
    ours, theirs = (1e9 * measure(partial(f, X), 5)[0] / len(X) for f in (model.predict, cubic))
    bench.compare("predict", ours, {"cubic": theirs}, "ns")
    bench.compare("size", _kilobytes(model), {"cubic": size / 1000}, "kB")


def pdf_grid(bench: Bench) -> None:
    """All flavours above the bottom threshold, from every other line of nodes in x and in Q."""
    from treelevel.pdf import PartonDensities, Subgrid, load_pdf

    densities = load_pdf()
    x, q, xf = densities.subgrids[-1].x, densities.subgrids[-1].q, densities.subgrids[-1].xf
    x, q, xf = x[:-1], q[:-1], xf[:-1, :-1]
    nodes = np.stack(np.meshgrid(x, q, indexing="ij"), axis=-1)
    kept = np.zeros(nodes.shape[:2], bool)
    kept[::2, ::2] = True
    thinned = Subgrid(x[::2].copy(), q[::2].copy(), xf[::2, ::2].copy())
    spline = PartonDensities("thinned", 0, densities.flavours, [thinned], {})

    def cubic(X: np.ndarray) -> np.ndarray:
        return spline.xf(densities.flavours, X[:, 0], X[:, 1])

    seconds, model = _fit(nodes[kept], xf[kept])
    X, exact = nodes[~kept], xf[~kept]
    ours, theirs = model.predict(X) / exact - 1, cubic(X) / exact - 1
    for what, rows in (
        ("all", X[:, 0] > 0),
        ("x < 0.1", X[:, 0] < 0.1),
        ("x > 0.1", X[:, 0] > 0.1),
    ):
        _errors(bench, what, ours[rows], {"cubic": theirs[rows]})
    _costs(bench, model, X, cubic, thinned.xf.nbytes)
    bench.value("fit", seconds, "s")


def two_loop_grid(bench: Bench) -> None:
    """The scattered two-loop nodes against Clough and Tocher's cubic, inside its convex hull."""
    from scipy.interpolate import CloughTocher2DInterpolator

    for name in ("Virt_full_noas", "Born"):
        grid = np.loadtxt(bench.data / "two-loop" / f"{name}.grid")
        test, train = np.split(np.random.default_rng(0).permutation(grid), [len(grid) // 5])
        cubic = CloughTocher2DInterpolator(train[:, :2], train[:, 2], rescale=True)
        test = test[np.isfinite(cubic(test[:, :2]))]
        X, y, sigma = np.ascontiguousarray(test[:, :2]), test[:, 2], test[:, 3]
        model = _fit(train[:, :2], train[:, 2], train[:, 3])[1]
        _errors(bench, name, model.predict(X) / y - 1, {"cubic": cubic(X) / y - 1})
        if name != "Born":
            ours, theirs = (np.mean(((f(X) - y) / sigma) ** 2) for f in (model.predict, cubic))
            bench.compare(f"{name}: mean χ²", ours, {"cubic": theirs})
        _costs(bench, model, X, cubic, train[:, :3].nbytes)


def sizes(bench: Bench) -> None:
    """Time and error against the size of the table, for a peaked function of two inputs."""
    rng = np.random.default_rng(0)

    def table(n: int) -> tuple[np.ndarray, np.ndarray]:
        X = rng.uniform(-1, 1, (n, 2))
        return X, ridge(*X.T)

    X, y = table(10_000)
    for n in (100, 1000, 10_000, 100_000, 1_000_000)[: 3 if bench.quick else None]:
        seconds, model = _fit(*table(n), domain={"x0": (-1, 1), "x1": (-1, 1)})
        median, tail = np.quantile(np.abs(model.predict(X) / y - 1), [0.5, 0.99])
        shown = f"{seconds:.2f} s, median {median:.1e}, 99% {tail:.1e}, {_kilobytes(model):.0f} kB"
        bench.value(f"{n:,} rows", shown)


def run(bench: Bench) -> None:
    # Compile before any clock starts.
    points = np.random.default_rng(0).random((50, 2))
    tl.Surrogate().fit(points, np.exp(points.sum(axis=1))).predict(points, return_std=True)
    real = ggzz, gghh, corners, two_loop, uuzzg, pdf_grid, two_loop_grid
    bench.run_parts(*real, coarse_grids, sizes, small, bands)
