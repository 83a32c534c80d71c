"""Training on many events: streamed from Parquet, and on a Dask cluster."""

import sys
import tempfile
from pathlib import Path

import numpy as np

import treelevel as tl
from benchmarks.harness import Bench, run_process
from benchmarks.many_operators import simulate


def _write(folder: str, n_files: int, n_events: int) -> list[Path]:
    """Files of one process with 15 features and 9 terms."""
    paths = [Path(folder, f"events-{number}.parquet") for number in range(n_files)]
    for number, path in enumerate(paths):
        sample = simulate(n_events, 3, number)
        tl.write_events(path, tl.Sample(sample.features.astype(np.float32), sample.weights))
    return paths


def streaming(bench: Bench) -> None:
    """`eft train` with one fold, which holds all events at once, and 40 default trees."""
    n_events = 20_000 if bench.quick else 1_000_000
    with tempfile.TemporaryDirectory() as folder:
        paths = _write(folder, 20, n_events)
        command = [sys.executable, "-m", "treelevel", "eft", "train", "--folds", 1, "--trees", 40]
        for count in (2, 20):
            usage = run_process(
                [*command, "--jobs", 2, "-o", Path(folder, "m.tlm"), *paths[:count]]
            )
            figures = f"{usage.cpu_seconds:.0f} CPU s, {usage.peak_mb / 1e3:.2f} GB"
            bench.value(f"{count * n_events:,} events", figures)


def traffic(bench: Bench) -> None:
    """Bytes that the client of a local two-worker cluster receives and sends."""
    import distributed
    import psutil

    def loopback() -> int:
        return next(
            n.bytes_sent for name, n in psutil.net_io_counters(True).items() if "lo" in name
        )

    with (
        tempfile.TemporaryDirectory() as folder,
        distributed.Client(n_workers=2, threads_per_worker=1, dashboard_address=None) as client,
    ):
        paths = _write(folder, 2, 20_000 if bench.quick else 250_000)
        for leaves, depth in (("constant", 5), ("linear", 8)):
            used = []
            for n_trees in (30, 50):
                bit, before = tl.BoostedInformationTree(n_trees, depth, leaves=leaves), loopback()
                bit.fit_files(paths, cluster=client)
                used.append(loopback() - before)
            # A message crosses the interface twice, on its way through the scheduler.
            per_tree = (used[1] - used[0]) / 20 / 2 / len(paths) / 1e6
            bench.value(f"per worker and tree, {leaves} leaves, depth {depth}", per_tree, "MB")
        X = simulate(10_000, 3, 99).features
        difference = np.abs(bit.predict(X) - bit.fit_files(paths).predict(X)).max()
        bench.value("largest difference from the model of one machine", difference)


def run(bench: Bench) -> None:
    bench.run_parts(streaming, traffic)
