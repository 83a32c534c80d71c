"""The built-in gg → ZZ amplitude: its agreement with OpenLoops, and its speed beside it.

`speed` compares with the OpenLoops in the folder OPENLOOPS_PATH, which needs the library ppvv2.
"""

import os
import sys
import tempfile

import numpy as np
import pandas as pd

import treelevel as tl
from benchmarks.harness import Bench, measure, run_process

_TABLES: dict[str, dict] = {
    "train.csv.gz": {},
    "test.csv.gz": {},
    "corners.csv.gz": {},
    "to_14tev.csv": {"sqrt_s_max": 14e3},
    "offshell.csv": {"offshell": True, "higgs_width": 0.0},
}

# OpenLoops runs in a child process, whose CPU time counts once it has been waited for.
_OPENLOOPS = """
import sys, numpy, treelevel
amplitude = treelevel.amplitudes.OpenLoops(sys.argv[1], "21 21 -> 23 23", "ggzz")
amplitude(numpy.load(sys.argv[2]))
"""


def agreement(bench: Bench) -> None:
    for name, parameters in _TABLES.items():
        path = bench.data / f"amplitudes/ggzz_{name}"
        table = pd.read_csv(path, nrows=2000 if bench.quick else None)
        amplitude = tl.amplitudes.ggzz(**parameters)
        values, accuracy = amplitude.evaluate(table[list(amplitude.domain.names)])
        difference = abs(values / table.m2 - 1)
        tolerance = np.maximum(1e-7, 30 * table.accuracy)
        bench.value(f"{name}: median difference", difference.median())
        bench.value(f"{name}: worst difference / tolerance", (difference / tolerance).max())
        bench.value(f"{name}: worst accuracy, OpenLoops", table.accuracy.max())
        bench.value(f"{name}: worst accuracy, treelevel", accuracy.max())
    table = pd.read_csv(bench.data / "amplitudes/ggzz_kappa_t.csv")
    for kappa_t in range(3):
        values = tl.amplitudes.ggzz(kappa_t=kappa_t)(table[["sqrt_s", "cos_theta"]])
        difference = abs(values / table[f"m2_kt{kappa_t}"] - 1)
        bench.value(f"kappa_t = {kappa_t}: worst difference", difference.max())


def speed(bench: Bench) -> None:
    rng, n = np.random.default_rng(0), 5_000 if bench.quick else 50_000
    X = rng.uniform([190, -0.999], [3000, 0.999], (n, 2))
    peers = {}
    if "OPENLOOPS_PATH" in os.environ:
        n_peer = n // 25
        start, total = (openloops_seconds(X[:count]) for count in (1, n_peer + 1))
        peers["OpenLoops"] = 1e6 * (total - start) / n_peer

    amplitude = tl.amplitudes.ggzz()
    for size in (1, 100, n):
        calls = X[: max(size, 2000)].reshape(-1, size, 2)
        seconds, _ = measure(lambda calls=calls: list(map(amplitude, calls)), repeats=3)
        each = 1e6 * seconds / (size * len(calls))
        bench.compare(f"{size} points per call", each, peers, "µs per point")
    masses = np.column_stack(
        [X + np.array([120, 0]) * (X[:, :1] < 310), rng.uniform(20, 150, (n, 2))]
    )
    seconds, _ = measure(lambda: tl.amplitudes.ggzz(offshell=True)(masses))
    bench.value(f"off shell, {n} points per call", 1e6 * seconds / n, "µs per point")


def openloops_seconds(X: np.ndarray) -> float:
    with tempfile.NamedTemporaryFile(suffix=".npy") as file:
        np.save(file.name, X)
        command = [sys.executable, "-c", _OPENLOOPS, os.environ["OPENLOOPS_PATH"], file.name]
        return run_process(command).cpu_seconds


def start(bench: Bench) -> None:
    command = [sys.executable, "-c", "import treelevel; treelevel.amplitudes.ggzz()([[500, 0.3]])"]
    with tempfile.TemporaryDirectory() as cache:
        for what in ("first value after installing", "first value in later processes"):
            bench.value(what, run_process(command, {"NUMBA_CACHE_DIR": cache}).cpu_seconds, "CPU s")


def run(bench: Bench) -> None:
    bench.run_parts(agreement, speed, start)
