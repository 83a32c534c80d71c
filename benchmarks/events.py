"""Reading events: LHE against pylhe, large inputs, several jobs, and columnar files."""

import gzip
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import treelevel as tl
from benchmarks.harness import Bench, measure, run_process

SAMPLES = [
    "eft/zh_smeft_a.lhe.gz",
    "eft/smeftsim_VBFH-1.lhe.gz",
    "lhe/madgraph-2.2.1-Z-fxfx.lhe.gz",
]


def run(bench: Bench) -> None:
    warnings.simplefilter("ignore", tl.TreelevelWarning)
    bench.run_parts(lhe, large, parallel, columns)


def with_pylhe(path: Path) -> int:
    """pylhe only parses: it solves for no polynomial and computes no features."""
    import pylhe

    return sum(1 for _ in pylhe.LHEFile.fromfile(path).events)


def compare(bench: Bench, what: str, path: Path, repeats: int) -> None:
    small = bench.data / "lhe/pr180.lhe"
    tl.read_events(small), with_pylhe(small)  # imports, and the compiled parser
    ours, sample = measure(lambda: tl.read_events(path, n_jobs=1), repeats)
    theirs, count = measure(lambda: with_pylhe(path), repeats)
    bench.compare(what, 1e6 * ours / len(sample), {"pylhe": 1e6 * theirs / count}, "µs/event")


def repeated(source: Path, times: int, target: Path) -> Path:
    head, mark, rest = gzip.decompress(source.read_bytes()).partition(b"</init>")
    events, end, _ = rest.partition(b"</LesHouchesEvents>")
    with gzip.open(target, "wb", compresslevel=6) as stream:
        stream.writelines([head, mark, *[events] * times, end])
    return target


def lhe(bench: Bench) -> None:
    for name in SAMPLES[: 1 if bench.quick else None]:
        compare(bench, name, bench.data / name, repeats=3)
    with tempfile.TemporaryDirectory() as folder:
        plain = Path(folder) / "zh.lhe"
        plain.write_bytes(gzip.decompress((bench.data / SAMPLES[0]).read_bytes()))
        compare(bench, "zh_smeft_a, not compressed", plain, repeats=3)


def large(bench: Bench) -> None:
    times = 2 if bench.quick else 10
    with tempfile.TemporaryDirectory() as folder:
        path = repeated(bench.data / SAMPLES[0], times, Path(folder) / "zh.lhe.gz")
        for what, file in [("once", bench.data / SAMPLES[0]), (f"{times} times over", path)]:
            usage = run_process([sys.executable, "-m", "treelevel", "eft", "inspect", file])
            bench.value(f"eft inspect, {what}: CPU time", usage.cpu_seconds, "s")
            bench.value(f"eft inspect, {what}: peak memory", usage.peak_mb, "MB")
        compare(bench, f"zh_smeft_a {times} times over", path, repeats=1)


def parallel(bench: Bench) -> None:
    paths = sorted(bench.data.glob("eft/smeftsim_VBFH-*.lhe.gz"))[:4]
    tl.read_events(paths[0])
    one, two = (
        measure(lambda n=n: tl.read_events(paths, n_jobs=n), 5, time.perf_counter)[0]
        for n in (1, 2)
    )
    bench.compare(f"{len(paths)} files of 10,000 events, two jobs", two, {"one": one}, "s")


def columns(bench: Bench) -> None:
    sample = tl.read_events(bench.data / SAMPLES[0])
    sample = sample[np.tile(np.arange(len(sample)), 5 if bench.quick else 50)]
    with tempfile.TemporaryDirectory() as folder:
        for suffix in ("parquet", "root"):
            path = Path(folder) / f"zh.{suffix}"
            tl.write_events(path, sample)
            ours, _ = measure(lambda path=path: tl.read_events(path, n_jobs=1), 2)
            raw, _ = measure(lambda path=path: load_columns(path), 2)
            bench.compare(f"{len(sample):,} events, {suffix}", ours, {"loading alone": raw}, "s")


def load_columns(path: Path) -> object:
    import uproot

    if path.suffix == ".parquet":
        return pd.read_parquet(path, use_threads=False)
    with uproot.open(path) as file:
        return file["Events"].arrays(library="np")
