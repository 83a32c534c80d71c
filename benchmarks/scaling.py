"""The commands on many events and on many coefficients, and training on a Dask cluster."""

import json
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import pyarrow.parquet as pq

import treelevel as tl
from benchmarks.harness import Bench, run_process
from benchmarks.many_operators import simulate

_TREES = 40


def _save(path: Path, sample: tl.Sample) -> None:
    """Parquet gets pyarrow's default row groups of a million, which cost a reader the most."""
    tl.write_events(path, sample)
    if path.suffix == ".parquet":
        pq.write_table(pq.read_table(path), path, use_dictionary=False)


def _write(folder: str, n_files: int, n_events: int, suffix: str) -> list[Path]:
    """Files of one process with 15 features and 9 terms."""
    paths = [Path(folder, f"events-{number}.{suffix}") for number in range(n_files)]
    for number, path in enumerate(paths):
        sample = simulate(n_events, 3, number)
        _save(path, tl.Sample(sample.features.astype(np.float32), sample.weights))
    return paths


def _command(bench: Bench, what: str, *arguments: Any) -> str:
    """Run on two cores. The memory is that of all the command's processes together."""
    peak, me = 0, psutil.Process()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(run_process, [sys.executable, "-m", "treelevel", *arguments, "-j", 2])
        while not wait([running], 0.1).done:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, sum(p.memory_info().rss for p in me.children(recursive=True)))
    used = running.result()
    gigabytes = max(peak / 1e9, used.peak_mb / 1e3)
    bench.value(what, f"{used.cpu_seconds:.0f} CPU s, {gigabytes:.2f} GB")
    return used.output


def _streaming(bench: Bench, suffix: str, runs: list[tuple[int, int, int]]) -> None:
    """`eft train` for each count of files, trees and folds."""
    n_events = 5000 if bench.quick else 1_000_000
    with tempfile.TemporaryDirectory() as folder:
        paths = _write(folder, max(runs)[0], n_events, suffix)
        train = ["eft", "train", "-o", Path(folder, "m.tlm"), "--normalization", "sum"]
        # Compiles the kernels.
        run_process([sys.executable, "-m", "treelevel", *train, paths[0], "--trees", 2])
        for count, trees, folds in runs[:: len(runs) - 1] if bench.quick else runs:
            what = f"{count * n_events:,} events, {trees} trees, {folds} folds"
            _command(bench, what, *train, *paths[:count], "--trees", trees, "--folds", folds)


def parquet(bench: Bench) -> None:
    """One fold holds all events at once."""
    _streaming(bench, "parquet", [(2, 10 * _TREES, 1), *((n, _TREES, 1) for n in (2, 5, 20))])


def root(bench: Bench) -> None:
    _streaming(bench, "root", [(n, _TREES, 1) for n in (2, 5, 20)])


def coefficients(bench: Bench) -> None:
    """26 coefficients, from one Parquet file to profiled limits, with the commands' defaults."""
    n_events, n_coefficients = (10_000, 6) if bench.quick else (1_000_000, 26)
    with tempfile.TemporaryDirectory() as folder:
        events, model, limits = (Path(folder, name) for name in ("e.parquet", "m.tlm", "limits"))
        _save(events, simulate(n_events, n_coefficients, 0))
        _command(bench, "eft train", "eft", "train", events, "-o", model)
        size = f"{tl.load(model).n_trees_.max(axis=1)} trees, {model.stat().st_size / 1e6:.0f} MB"
        bench.value("model", size)
        options = ["--lumi", 3, "--profile", "-o", limits, *["--toys", 200] * bench.quick]
        _command(bench, "eft limits --profile", "eft", "limits", model, events, *options)
        first = json.loads((limits / "limits.json").read_text())["c01"]
        bench.value("c01", {key: value for key, value in first.items() if key.endswith("95")})


def traffic(bench: Bench) -> None:
    """Bytes that the client of a local two-worker cluster receives and sends."""
    import distributed

    def loopback() -> int:
        return next(
            n.bytes_sent for name, n in psutil.net_io_counters(True).items() if "lo" in name
        )

    with (
        tempfile.TemporaryDirectory() as folder,
        distributed.Client(n_workers=2, threads_per_worker=1, dashboard_address=None) as client,
    ):
        paths = _write(folder, 2, 20_000 if bench.quick else 250_000, "parquet")
        options = tl.ReadOptions(normalization="sum")
        for leaves, depth in (("constant", 5), ("linear", 8)):
            used = []
            for n_trees in (30, 50):
                bit, before = tl.BoostedInformationTree(n_trees, depth, leaves=leaves), loopback()
                bit.fit_files(paths, options, cluster=client)
                used.append(loopback() - before)
            # A message crosses the interface twice, on its way through the scheduler.
            per_tree = (used[1] - used[0]) / 20 / 2 / len(paths) / 1e6
            bench.value(f"per worker and tree, {leaves} leaves, depth {depth}", per_tree, "MB")
        X = simulate(10_000, 3, 99).features
        difference = np.abs(bit.predict(X) - bit.fit_files(paths, options).predict(X)).max()
        bench.value("largest difference from the model of one machine", difference)


def run(bench: Bench) -> None:
    bench.run_parts(parquet, root, coefficients, traffic)
