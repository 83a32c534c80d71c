"""Adaptive training: gg → ZZ on shell, to 14 TeV, in κ_t, off shell and across the Higgs peak."""

import tempfile
import warnings
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import treelevel as tl
from benchmarks.harness import Bench, measure
from benchmarks.peers import table_one, tuned_network, tuned_xgboost
from treelevel.errors import TreelevelWarning
from treelevel.surrogate.paper import paper_points

HIGGS_MASS, HIGGS_WIDTH = 125.0, 4.07e-3
BANDS = (1, 1.96)
QUANTILES = {"median": 0.5, "99th percentile": 0.99, "worst": 1.0}


def run(bench: Bench) -> None:
    bench.run_parts(on_shell, pretrained, threshold, couplings, off_shell, k_factor, calibration)


def _train(bench: Bench, amplitude: Any, **settings: Any) -> Any:
    seconds, model = measure(partial(tl.Surrogate.from_amplitude, amplitude, n_jobs=1, **settings))
    bench.value("training, with the exact calls", seconds, "s")
    _describe(bench, model)
    return model


def _describe(bench: Bench, model: Any) -> None:
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder) / "model.tlm")
        bench.value("file", (Path(folder) / "model.tlm").stat().st_size / 1e3, "kB")
    for key in ("n_calls", "n_leaves", "largest_jump", "tolerance_met"):
        bench.value(key, model.training_[key])


def _errors(
    bench: Bench, where: str, model: Any, X: np.ndarray, y: np.ndarray, *peers: Any
) -> None:
    value, std = model.predict(X, return_std=True)
    others = {peer.name: np.abs(peer.predict(X) / y - 1) for peer in peers}
    for name, q in QUANTILES.items():
        theirs = {peer: np.quantile(errors, q) for peer, errors in others.items()}
        bench.compare(f"{where}: {name}", np.quantile(np.abs(value / y - 1), q), theirs)
    shares = (np.mean(np.abs(value - y) <= z * std) for z in BANDS)
    bench.value(f"{where}: inside the 68% and 95% bands", "{:.1%}, {:.1%}".format(*shares))


def _against_openloops(bench: Bench, model: Any, file: str, tolerance: float) -> None:
    table = pd.read_csv(bench.data / "amplitudes" / file)
    errors = np.abs(model.predict(table) / table["m2"] - 1)
    allowed = np.maximum(tolerance, 30 * table["accuracy"])
    bench.value(
        f"{file}: rows over max({tolerance:g}, 30 × accuracy)", int(np.sum(errors > allowed))
    )
    bench.value(f"{file}: worst with accuracy < 1e-8", errors[table["accuracy"] < 1e-8].max())
    bench.value(f"{file}: worst of all {len(table):,}", errors.max())


def _uniform(amplitude: Any, n: int, seed: int = 1) -> np.ndarray:
    return paper_points(amplitude.process, n, 1, np.random.default_rng(seed))


def _in_chart(amplitude: Any, n: int) -> np.ndarray:
    """Uniform in log p and log pT, which crowds the threshold and the forward peak."""
    chart = amplitude.chart
    return chart.points(
        np.random.default_rng(2).uniform(chart.low, chart.high, (n, len(chart.low)))
    )


def on_shell(bench: Bench) -> None:
    exact = tl.amplitudes.ggzz()
    tl.Surrogate.from_amplitude(exact, max_calls=100, n_jobs=1)  # compiles
    model = _train(bench, exact, max_calls=10_000)
    _against_openloops(bench, model, "ggzz_test.csv.gz", 1e-6)
    _against_openloops(bench, model, "ggzz_corners.csv.gz", 1e-5)
    X, seen = _uniform(exact, 20_000 if bench.quick else 200_000), _uniform(exact, 10_000, seed=3)
    y, peer = exact(X), table_one(seen, exact(seen))
    _errors(bench, "uniform", model, X, y, peer)
    corners = _in_chart(exact, 20_000)
    _errors(bench, "uniform in the chart", model, corners, exact(corners), peer)

    def worst_bin(predictor: Any) -> float:
        """In the 141 GeV × 0.2 bins of Fig. 2 of Bishara and Montull."""
        ours, true = (
            np.histogram2d(*X.T, (20, 10), weights=w)[0] for w in (predictor.predict(X), y)
        )
        return np.abs(ours / true - 1).max()

    bench.compare("worst bin", worst_bin(model), {peer.name: worst_bin(peer)})
    for calls in (300, 1000, 3000):
        small = tl.Surrogate.from_amplitude(exact, max_calls=calls, n_jobs=1)
        errors = np.quantile(np.abs(small.predict(X) / y - 1), [0.5, 1])
        bench.value(f"{calls:,} calls: median, worst", "{:.1e}, {:.1e}".format(*errors))


def pretrained(bench: Bench) -> None:
    model, exact = tl.load("ggzz"), tl.amplitudes.ggzz(sqrt_s_max=14_000)
    bench.value("calls up to 3 TeV", model.training_["extends"]["n_calls"])
    _describe(bench, model)
    for file in ("ggzz_test.csv.gz", "ggzz_corners.csv.gz", "ggzz_to_14tev.csv"):
        _against_openloops(bench, model, file, 1e-6)
    X = _in_chart(exact, 50_000)
    _errors(bench, "uniform in the chart", model, X, exact(X))


def threshold(bench: Bench) -> None:
    """The same amplitude, with and without being told of the top threshold."""
    exact = tl.amplitudes.ggzz()
    rng = np.random.default_rng(0)
    offsets = rng.choice([-1, 1], 20_000) * 10 ** rng.uniform(-8, 1, 20_000)
    X = np.c_[346 + offsets, rng.uniform(-0.999, 0.999, 20_000)]
    for thresholds in ((346,), ()):
        process = exact.process.with_phase_space(thresholds=thresholds)
        model = _train(bench, lambda X: exact(X), process=process, tolerance=1e-6)
        bench.value("found", model.training_["thresholds_found"])
        _errors(bench, "1e-8 to 10 GeV from it", model, X, exact(X))


def couplings(bench: Bench) -> None:
    exact = tl.amplitudes.ggzz(terms=True)
    model = _train(bench, exact, max_calls=10_000)
    X = np.vstack([_uniform(exact, 10_000), _in_chart(exact, 10_000)])
    terms = exact(X)
    for name, error in zip(exact.output_names, np.abs(model.predict(X) - terms).T, strict=True):
        bench.value(f"{name}: worst error relative to the total", np.max(error / terms[:, 0]))
    table = pd.read_csv(bench.data / "amplitudes" / "ggzz_kappa_t.csv")
    for kappa in (0, 1, 2):
        predicted = model.predict(table, couplings={"dkappa_t": kappa - 1})
        errors = np.abs(predicted / table[f"m2_kt{kappa}"] - 1)
        bench.value(f"κ_t = {kappa}: worst against OpenLoops", errors.max())


def _off_shell_points(amplitude: Any, n: int, seed: int, peak: bool = False) -> np.ndarray:
    """Uniform in log √ŝ, cos θ, m3 and m4; or with |√ŝ − m_H| log-uniform, 0.1 MeV to 10 GeV."""
    domain, rng = amplitude.domain, np.random.default_rng(seed)
    X = rng.uniform(domain.low, domain.high, (6 * n, 4))
    if peak:
        X[:, 0] = HIGGS_MASS + rng.choice([-1, 1], len(X)) * 10 ** rng.uniform(-4, 1, len(X))
    else:
        X[:, 0] = np.exp(rng.uniform(*np.log([domain.low[0], domain.high[0]]), len(X)))
    return X[domain.contains(X)][:n]


def _off_shell_errors(bench: Bench, model: Any, exact: Any, *peers: Any) -> None:
    for where, peak in (("everywhere", False), ("Higgs peak", True)):
        X = _off_shell_points(exact, 50_000, seed=1, peak=peak)
        _errors(bench, where, model, X, exact(X), *peers)
    # The reference table has no Higgs width, so the ratio that it makes is put in.
    table = pd.read_csv(bench.data / "amplitudes" / "ggzz_offshell.csv")
    width = exact(table) / tl.amplitudes.ggzz(offshell=True, higgs_width=0.0)(table)
    bench.value("largest effect of the width on the reference table", np.abs(width - 1).max())
    errors = np.abs(model.predict(table) / (table["m2"] * width) - 1)
    bench.value(f"against {len(table)} OpenLoops values: worst", errors.max())
    near = errors[np.abs(table["sqrt_s"] - HIGGS_MASS) < 10]
    bench.value(f"the {len(near)} within 10 GeV of the peak: worst", near.max())


def _peers(bench: Bench, points: str, X: np.ndarray, y: np.ndarray) -> list[Any]:
    peers = []
    for tune in (tuned_xgboost, tuned_network):
        peer = tune(X, y, effort=0.1 if bench.quick else 1.0)
        peers.append(replace(peer, name=f"{peer.name}, {points}"))
        bench.value(f"{peers[-1].name}: settings", peer.settings)
    return peers


def off_shell(bench: Bench) -> None:
    """The peers get the very points of our training and, again, as many drawn like the test's."""
    exact, calls = tl.amplitudes.ggzz(offshell=True), 20_000 if bench.quick else 500_000
    model = _train(bench, exact, max_calls=calls)
    ours = pd.DataFrame(model.evaluations_).dropna()[list(exact.domain.names)].to_numpy()
    sets = {"our points": ours, "uniform": _off_shell_points(exact, calls, seed=0)}
    peers = [peer for name, X in sets.items() for peer in _peers(bench, name, X, exact(X))]
    _off_shell_errors(bench, model, exact, *peers)


def k_factor(bench: Bench) -> None:
    """Only |M|² is known, and the leaves learn its ratio to a peak on a flat continuum."""

    def reference(sqrt_s: Any, cos_theta: Any, m3: Any, m4: Any) -> Any:
        return 1 + 4e6 * tl.amplitudes.breit_wigner(sqrt_s**2, HIGGS_MASS, HIGGS_WIDTH)

    exact = tl.amplitudes.ggzz(offshell=True, pieces=False)
    calls = 20_000 if bench.quick else 1_500_000
    model = _train(bench, exact, reference=reference, tolerance=1e-4, max_calls=calls)
    _off_shell_errors(bench, model, exact)


def _function(X: np.ndarray) -> np.ndarray:
    return np.cosh(X[:, 0] - 2 * X[:, -1] ** 2) / (1.3 + np.sin(2 * X.sum(axis=1)) * X[:, 0] / 2)


def calibration(bench: Bench) -> None:
    """A function of one to four inputs: exact, and with noise of 10⁻³ that it states or not."""
    warnings.filterwarnings("ignore", "The tolerance", TreelevelWarning)
    rng = np.random.default_rng(0)

    def noisy(X: np.ndarray) -> np.ndarray:
        return _function(X) * rng.normal(1, 1e-3, len(X))

    cases: dict[str, tuple[Any, dict[str, Any]]] = {
        "exact": (_function, {"tolerance": 1e-5, "max_calls": 5000}),
        "stated noise": (
            lambda X: (noisy(X), np.full(len(X), 1e-3)),
            {"outputs": ["value", "accuracy"], "max_calls": 2000},
        ),
        "unstated noise": (noisy, {"max_calls": 2000}),
    }
    for (name, (function, settings)), d in product(cases.items(), (1, 2, 3, 4)):
        X, shares = rng.random((10_000, d)), []
        for seed in range(2 if bench.quick else 40 // d):
            model = tl.Surrogate.from_amplitude(
                function,
                domain={f"x{i}": (0, 1) for i in range(d)},
                random_state=seed,
                n_jobs=1,
                **settings,
            )
            value, std = model.predict(X, return_std=True)
            shares.append([100 * np.mean(np.abs(value - _function(X)) <= z * std) for z in BANDS])
        figures = np.column_stack([np.mean(shares, axis=0), np.std(shares, axis=0)]).ravel()
        text = "{:.1f} ± {:.1f}, {:.1f} ± {:.1f}".format(*figures)
        bench.value(f"{name}, {d} inputs: % inside the bands, over seeds", text)
