"""Exported C, one point per call, against OpenLoops, XGBoost and tl2cgen.

OpenLoops is taken from OPENLOOPS_PATH, and needs the process library ppvv2. OFFSHELL_MODEL may
name the off-shell model, to save training it.
"""

import ctypes
import json
import os
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

import treelevel as tl
from benchmarks.harness import Bench, folder_in, measure, run_process
from treelevel.surrogate.paper import paper_points
from treelevel.surrogate.paper.boosters import fit_regressors, to_model
from treelevel.surrogate.paper.regions import region_axes, region_of

M_Z = 91.1876
_FOLDER = tempfile.TemporaryDirectory()
FOLDER = Path(_FOLDER.name)


def run(bench: Bench) -> None:
    bench.run_parts(ggzz, xgboost, tl2cgen, eft, offshell)


def _compile(name: str, *sources: Any) -> tuple[ctypes.CDLL, float]:
    path = FOLDER / f"lib{name}.so"
    usage = run_process(["cc", "-O2", "-fPIC", "-shared", *sources, "-lm", "-o", path])
    return ctypes.CDLL(str(path)), usage.cpu_seconds


def _export(bench: Bench, model: Any, name: str) -> ctypes.CDLL:
    files = tl.export_c(model, FOLDER / name, name=name).files
    library, seconds = _compile(name, *(file for file in files if file.suffix == ".c"))
    bench.value(f"{name}: compiling with -O2", seconds, "s")
    return library


@cache
def _loops() -> ctypes.CDLL:
    return _compile("timing", Path(__file__).with_name("export_timing.c"))[0]


def _calls(
    loop: str, function: Any, X: np.ndarray, k: int = 1, repeats: int = 5
) -> tuple[float, np.ndarray]:
    """Nanoseconds for each call, and the values."""
    X = np.ascontiguousarray(X, "f4" if loop == "tl2cgen" else "f8")
    out = np.empty((len(X), k), X.dtype)
    sizes = [ctypes.c_size_t(n) for n in (*X.shape, k)]
    arrays = [ctypes.c_void_p(array.ctypes.data) for array in (X, out)]
    seconds, _ = measure(lambda: getattr(_loops(), loop)(function, *sizes, *arrays), repeats)
    return 1e9 * seconds / len(X), out


def _tl2cgen(
    bench: Bench, boosters: list[Any], chosen: np.ndarray, X: np.ndarray, k: int, level: str
) -> tuple[float, np.ndarray]:
    """As `_calls`, with the booster `chosen` for each point. `level` is the optimisation."""
    import treelite
    from tl2cgen import generate_c_code

    addresses, compiling = [], 0.0
    for booster in boosters:
        folder = Path(tempfile.mkdtemp(dir=FOLDER))
        model = treelite.frontend.from_xgboost(booster)
        generate_c_code(model, folder, params={"parallel_comp": 20})
        library, seconds = _compile(folder.name, level, "-Wl,-Bsymbolic", *folder.glob("*.c"))
        addresses.append(ctypes.cast(library.predict, ctypes.c_void_p).value)
        compiling += seconds
    bench.value(f"tl2cgen: compiling with {level}", compiling, "s")
    functions = np.array(addresses, np.uintp)[chosen]
    return _calls("tl2cgen", ctypes.c_void_p(functions.ctypes.data), X, k)


def _points(n: int, n_regions: int = 1, seed: int = 0) -> np.ndarray:
    return paper_points(tl.amplitudes.ggzz().process, n, n_regions, np.random.default_rng(seed))


def _momenta(sqrt_s: Any, cos_theta: Any, m3: Any = M_Z, m4: Any = M_Z) -> np.ndarray:
    beam, e3 = sqrt_s / 2, (sqrt_s**2 + m3**2 - m4**2) / (2 * sqrt_s)
    px, pz = np.sqrt(e3**2 - m3**2) * [np.sqrt(1 - cos_theta**2), cos_theta]
    incoming = (beam, 0, 0, beam, 0, beam, 0, 0, -beam, 0)
    outgoing = (e3, px, 0, pz, m3, sqrt_s - e3, -px, 0, -pz, m4)
    return np.column_stack(np.broadcast_arrays(*incoming, *outgoing))


def _provider(library: ctypes.CDLL, X: np.ndarray, repeats: int = 5) -> tuple[float, np.ndarray]:
    """Through the OpenLoops interface, ours or the real one."""
    library.ol_setparameter_int(b"ew_scheme", 0)
    library.ol_setparameter_int(b"order_ew", 2)
    settings = {"mass(6)": 173, "mass(24)": 80.379, "alpha_qed_0": 1 / 132.5, "alpha_s": 0.118}
    for key, value in settings.items():
        library.ol_setparameter_double(key.encode(), ctypes.c_double(value))
    library.ol_register_process(b"21 21 -> 23 23", 12)
    library.ol_start()
    return _calls("provider", library.ol_evaluate_loop2, _momenta(*X.T), repeats=repeats)


@cache
def _openloops(n: int) -> tuple[float, np.ndarray]:
    folder = os.environ["OpenLoopsPath"] = str(folder_in("OPENLOOPS_PATH"))  # noqa: SIM112
    library = ctypes.CDLL(f"{folder}/lib/libopenloops.so")
    threading.stack_size(1 << 29)
    with ThreadPoolExecutor(1) as large_stack:
        large_stack.submit(_provider, library, _points(2), 1).result()
        return large_stack.submit(_provider, library, _points(n), 1).result()


def ggzz(bench: Bench) -> None:
    model, n = tl.load("ggzz"), 100 if bench.quick else 1000
    library, X = _export(bench, model, "ggzz"), _points(200_000)
    ours, values = _calls("exported", library.ggzz_eval, X)
    exact_ns, exact = _openloops(n)
    bench.compare("ggzz_eval", ours, {"OpenLoops": exact_ns}, "ns")
    bench.compare("ol_evaluate_loop2", _provider(library, X)[0], {"OpenLoops": exact_ns}, "ns")
    bench.value("largest difference from Python", np.abs(values[:, 0] / model.predict(X) - 1).max())
    difference = np.abs(_provider(library, _points(n))[1] / exact - 1)
    bench.value("largest difference from OpenLoops", difference.max())


class _TenRegions:
    """The paper's model, and points that go to the booster of their region in random order."""

    def __init__(self, bench: Bench) -> None:
        amplitude, n = tl.amplitudes.ggzz(), 1_000 if bench.quick else 100_000
        X = _points(n, 10, seed=1)
        regressors = fit_regressors(X, amplitude(X)[:, None], 10, amplitude.process, 0, 1)
        self.model = to_model(regressors, amplitude.domain, ["m2"], amplitude.process)
        bench.value("training points, leaves", f"{n:,}, {self.model.forest.n_leaves:,}")
        self.X = _points(20_000)
        self.region = region_of(*region_axes(amplitude.process.phase_space, *self.X.T))
        self.boosters = [regressor.booster for regressor in regressors[0]]
        self.scales = np.array([regressor.scale for regressor in regressors[0]])[self.region]

    def compare(self, bench: Bench, peers: dict[str, float], values: np.ndarray) -> None:
        np.testing.assert_allclose(values * self.scales[:, None], self.model.predict(self.X), 1e-4)
        for what, model in (("pretrained", tl.load("ggzz")), ("same_trees", self.model)):
            name = f"{what}_{next(iter(peers))}"
            function = getattr(_export(bench, model, name), f"{name}_eval")
            bench.compare(what, _calls("exported", function, self.X)[0], peers, "ns")


_ten_regions = cache(lambda quick: _TenRegions(Bench(quick)))


def xgboost(bench: Bench) -> None:
    from xgboost.core import _LIB

    paper, point = _ten_regions(bench.quick), np.zeros((1, 2))
    handles = np.array([booster.handle.value for booster in paper.boosters], np.uintp)[paper.region]
    config = {"type": 0, "training": False, "iteration_begin": 0, "iteration_end": 0}
    config |= {"strict_shape": False, "missing": float("nan"), "cache_id": 0}
    texts = [
        ctypes.create_string_buffer(json.dumps(t).encode())
        for t in (point.__array_interface__, config)
    ]
    predict = ctypes.cast(_LIB.XGBoosterPredictFromDense, ctypes.c_void_p).value
    call = predict, handles.ctypes.data, *map(ctypes.addressof, texts), point.ctypes.data
    single, values = _calls("xgboost", (ctypes.c_void_p * 5)(*call), paper.X, repeats=2)
    batches = [(b, paper.X[paper.region == r]) for r, b in enumerate(paper.boosters)]
    seconds, _ = measure(lambda: [booster.inplace_predict(X) for booster, X in batches], 3)
    paper.compare(bench, {"XGBoost": single, "in batches": 1e9 * seconds / len(paper.X)}, values)


def tl2cgen(bench: Bench) -> None:
    paper = _ten_regions(bench.quick)
    # These trees run no faster above -O1, and compile for twice as long.
    single, values = _tl2cgen(bench, paper.boosters, paper.region, paper.X, 1, "-O1")
    paper.compare(bench, {"tl2cgen": single}, values)


def eft(bench: Bench) -> None:
    """Trees of depth 5 with nine outputs, on the ZH model. The peer has 200."""
    from xgboost import XGBRegressor

    sample = tl.ZHModel().simulate(10_000 if bench.quick else 50_000, random_state=0)
    X, weights = sample.features.to_numpy(float), sample.weights
    test = tl.ZHModel().simulate(20_000, random_state=1, summed=True)
    fresh, sm = test.features.to_numpy(float), test.weights.sm
    truth = test.weights.monomials / sm[:, None]
    variance = sm @ (truth - np.average(truth, axis=0, weights=sm)) ** 2

    def unexplained(prediction: np.ndarray) -> float:
        return float(np.mean(sm @ (prediction - truth) ** 2 / variance))

    peer = XGBRegressor(
        n_estimators=200,
        max_depth=5,
        learning_rate=0.2,
        base_score=0.0,  # tl2cgen misreads one base score for each output
        multi_strategy="multi_output_tree",
        n_jobs=1,
    ).fit(X, weights.monomials / weights.sm[:, None], sample_weight=weights.sm / weights.sm.mean())
    k = len(weights.terms)
    peer_ns, values = _tl2cgen(
        bench, [peer.get_booster()], np.zeros(len(fresh), int), fresh, k, "-O3"
    )
    np.testing.assert_allclose(values, peer.predict(fresh), rtol=1e-3, atol=1e-2)
    bench.value("tl2cgen: unexplained", unexplained(values))
    stopped = min(
        (unexplained(peer.predict(fresh, iteration_range=(0, n))), n) for n in range(5, 200, 5)
    )
    bench.value("the same at its best number of trees", "{:.3g} with {}".format(*stopped))
    for leaves, n_trees in (("constant", 200), ("linear", 200), ("linear", 20)):
        bit = tl.BoostedInformationTree(n_trees=n_trees, max_depth=5, leaves=leaves, n_jobs=1)
        if n_trees < 200:
            bit.set_params(learning_rate=0.2)
        name = f"{leaves}_{n_trees}"
        library = _export(bench, bit.fit(X, weights), name)
        ours, values = _calls("exported", getattr(library, f"{name}_eval"), fresh, k)
        bench.compare(f"{n_trees} trees, {leaves} leaves", ours, {"tl2cgen": peer_ns}, "ns")
        bench.value("unexplained", unexplained(values))
        bench.value("largest difference from Python", np.abs(values - bit.predict(fresh)).max())


def offshell(bench: Bench) -> None:
    """Against OpenLoops on shell, which is cheaper than its four-lepton amplitude."""
    if path := os.environ.get("OFFSHELL_MODEL"):
        model = tl.load(path)
    else:
        amplitude = tl.amplitudes.ggzz(offshell=True)
        model = tl.Surrogate.from_amplitude(amplitude, max_calls=30_000 if bench.quick else 500_000)
    bench.value("exact calls", f"{model.training_['n_calls']:,}")
    X = np.random.default_rng(0).uniform(
        [np.log(40), -1, 20, 20], [np.log(3000), 1, 150, 150], (60_000, 4)
    )
    X[:, 0] = np.exp(X[:, 0])
    X = X[model.domain_.contains(X)]
    library, peers = (
        _export(bench, model, "offshell"),
        {"OpenLoops": _openloops(100 if bench.quick else 1000)[0]},
    )
    ours, values = _calls("exported", library.offshell_eval, X)
    bench.compare("offshell_eval", ours, peers, "ns")
    bench.compare("ol_evaluate_loop2", _provider(library, X)[0], peers, "ns")
    bench.value("largest difference from Python", np.abs(values[:, 0] / model.predict(X) - 1).max())
