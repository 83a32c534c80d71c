"""Every command and Python entry point on 1, 1,000 and a million rows, cold and warm."""

import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

import treelevel as tl
from benchmarks.harness import Bench, measure, run_process

COMMAND = [sys.executable, "-m", "treelevel"]
# Each with the smallest size that makes sense for it. A command may use the files of earlier ones.
SURROGATE_COMMANDS = [
    ("predict ggzz points{n}.csv -o out.csv", 1),
    ("amp validate ggzz points{n}.csv -o report", 1),
    ("amp fit points{n}.csv --inputs sqrt_s,cos_theta --target m2 -o fit.tlm", 1000),
    ("generate ggzz --events {n} -o zz{n}.lhe.gz", 1),
]
EFT_COMMANDS = [
    ("eft inspect events{n}.parquet", 1),
    ("eft train events{n}.parquet -o bit{n}.tlm", 1000),
    ("predict bit1000.tlm events{n}.parquet -o out.parquet", 1),
    ("eft limits bit{n}.tlm events{n}.parquet --lumi 138 -o limits", 1000),
]


def sizes(bench: Bench) -> tuple[int, ...]:
    return (1, 1000, 30_000 if bench.quick else 1_000_000)


def points(n: int) -> np.ndarray:
    return np.random.default_rng(n).uniform([200, -0.99], [3000, 0.99], (n, 2))


@contextmanager
def scratch() -> Iterator[None]:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        yield


def time_command(bench: Bench, command: str, cold: bool) -> None:
    """Cold is with an empty cache of compiled kernels."""
    name = re.split(" -o| --inputs| --lumi", command)[0]
    with tempfile.TemporaryDirectory(dir=".") as empty:
        cache = Path(empty if cold else "kernels").resolve()
        used = run_process([*COMMAND, *command.split()], {"NUMBA_CACHE_DIR": str(cache)})
        if cold:
            shutil.copytree(cache, "kernels", dirs_exist_ok=True)
    figures = f"{used.wall_seconds:.2f} s, {used.cpu_seconds:.2f} CPU s, {used.peak_mb:.0f} MB"
    bench.value(f"{name} ({'cold' if cold else 'warm'})", figures)


def time_commands(bench: Bench, commands: list[tuple[str, int]]) -> None:
    for command, least in commands:
        time_command(bench, command.format(n=least), cold=True)
        for n in sizes(bench):
            if n >= least:
                time_command(bench, command.format(n=n), cold=False)


def start(bench: Bench) -> None:
    with scratch():
        time_command(bench, "--help", cold=False)
        for command in ("info ggzz", "export ggzz -o c", "amp train ggzz -o zz.tlm", "demo demo"):
            for cold in (True, False):
                time_command(bench, command, cold)
                Path("zz.tlm.evaluations").unlink(missing_ok=True)


def surrogate_commands(bench: Bench) -> None:
    with scratch():
        for n in sizes(bench):
            table = pd.DataFrame(points(n), columns=["sqrt_s", "cos_theta"])
            table.assign(m2=tl.load("ggzz").predict(table)).to_csv(f"points{n}.csv", index=False)
        time_commands(bench, SURROGATE_COMMANDS)


def eft_commands(bench: Bench) -> None:
    with scratch():
        for n in sizes(bench):
            tl.write_events(f"events{n}.parquet", tl.ZHModel().simulate(max(n, 1000), n)[:n])
        time_commands(bench, EFT_COMMANDS)


def python(bench: Bench) -> None:
    """Warm, on one core."""
    surrogate, amplitude = tl.load("ggzz").set_params(n_jobs=1), tl.amplitudes.ggzz()
    sample = tl.ZHModel().simulate(max(sizes(bench)), 1)
    bit = tl.BoostedInformationTree(n_trees=200, n_jobs=1)
    bit.fit(sample.features[:20_000], sample.weights[:20_000])
    features = np.ascontiguousarray(sample.features, float)
    calls = {
        "Surrogate.predict": (surrogate.predict, points),
        "Surrogate.predict, return_std": (lambda X: surrogate.predict(X, True), points),
        "amplitudes.ggzz()": (amplitude, points),
        "BoostedInformationTree.predict, 200 trees": (bit.predict, lambda n: features[:n]),
    }
    for name, (call, rows) in calls.items():
        call(rows(1))
        for n in sizes(bench):
            X, repeats = rows(n), max(1, 300 // n)
            seconds, _ = measure(lambda: [call(X) for _ in range(repeats)], 3 if n <= 1000 else 1)  # noqa: B023
            bench.value(f"{name}, {n:,} rows", 1e6 * seconds / repeats / n, "µs a row")


def one_point(bench: Bench) -> None:
    """Against the paper's Table I on 100,000 points, through XGBoost's fastest Python call."""
    import xgboost

    surrogate, X = tl.load("ggzz"), points(10_000 if bench.quick else 100_000)
    y = surrogate.predict(X)
    settings = {"max_depth": 50, "eta": 0.1, "subsample": 0.75, "tree_method": "exact"}
    peer = xgboost.train({**settings, "nthread": 1}, xgboost.DMatrix(X, y / y.mean()), 200)
    rows = points(2000)[:, None]
    ours, theirs = (
        measure(lambda call=call: [call(row) for row in rows], 3)[0] * 1e6 / len(rows)
        for call in (surrogate.predict, peer.inplace_predict)
    )
    bench.compare("one gg→ZZ point per call", ours, {"XGBoost": theirs}, "µs")


def run(bench: Bench) -> None:
    bench.run_parts(start, surrogate_commands, eft_commands, python, one_point)
