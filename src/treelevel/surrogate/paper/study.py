"""The measurements behind the paper's Figs. 2–5 and Table II, for gg → ZZ."""

import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

import treelevel
from treelevel import store
from treelevel.amplitudes.base import Amplitude
from treelevel.amplitudes.catalogue import ggzz_process
from treelevel.errors import InputError
from treelevel.files import PathLike
from treelevel.progress import progress
from treelevel.surrogate.paper.methods import METHODS, Trained, grid_points
from treelevel.surrogate.paper.regions import Floats, paper_points
from treelevel.threads import thread_map

# Training and test points.
PAPER_SIZE = (1_500_000, 15_000_000)
QUICK_SIZE = (10_000, 200_000)
SIZE_RANGE = (1_000, 100_000_000)
ERROR_LEVELS = (0.01, 0.05, 0.10)

# Figs. 4 and 5 train on these shares of the points; below the full size, fewer points test them.
_SHARES = (1 / 30, 1 / 10, 1 / 3, 1)
_SCAN_TEST_POINTS = 300_000
_TIMED_POINTS = 20_000
_CHUNK = 50_000
_STREAMS = ("test", "uniform", "regions")


@dataclass(frozen=True)
class Result:
    """One method at one size. Errors are (exact − predicted)/exact, as in the paper's Eq. 4.

    `bin_errors` is that of the sum over each bin of Fig. 2, (20, 10), and `energy_errors` that of
    Fig. 3. `shares_above` are the shares of points beyond each of `ERROR_LEVELS`. Times are CPU
    times, and the training's leaves out the exact calls of a table.
    """

    n_calls: int
    bin_errors: Floats
    energy_errors: Floats
    shares_above: list[float]
    median: float
    percentile_99: float
    worst: float
    train_seconds: float
    predict_seconds: float
    size_bytes: int


class Study:
    """Trains and tests methods. With a `folder`, exact values and results are kept and reused."""

    def __init__(
        self,
        n_train: int,
        n_test: int,
        *,
        folder: PathLike | None = None,
        seed: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        from treelevel.amplitudes.gg_zz import ggzz

        low, high = SIZE_RANGE
        for what, n in (("training", n_train), ("test", n_test)):
            if not low <= n <= high:
                raise InputError(f"the study takes {low:,} to {high:,} {what} points, got {n:,}")
        self.n_train, self.n_test, self.seed, self.n_jobs = n_train, n_test, seed, n_jobs
        self.amplitude: Amplitude = ggzz()
        self.process = ggzz_process()
        self.folder = folder
        space = self.process.phase_space
        self.edges = np.linspace(space.lowest_sqrt_s, space.sqrt_s_max, 21), np.linspace(-1, 1, 11)

    def run(self, methods: Sequence[str] = tuple(METHODS)) -> dict[str, list[Result]]:
        """Each method's results, from the smallest training set to the full one."""
        if unknown := [name for name in methods if name not in METHODS]:
            raise InputError(f"no method {unknown[0]!r}; the methods are {', '.join(METHODS)}")
        sizes = [round(share * self.n_train) for share in _SHARES]
        plan = [(name, n) for name in methods for n in (sizes if METHODS[name].points else [0])]
        results: dict[str, list[Result]] = {name: [] for name in methods}
        with progress("Study", len(plan), "fits") as bar:
            for name, n in plan:
                bar.set_postfix_str(name, refresh=False)
                key = f"{name}-{n}-of-{self.n_train}-on-{self.n_test}"
                results[name].append(Result(**self._kept(key, self._measure, name, n)))
                bar.update(1)
        return results

    def _kept(self, key: str, compute: Callable[..., dict[str, Any]], *arguments: Any) -> Any:
        if self.folder is None:
            return compute(*arguments)
        path = Path(self.folder, f"{key}-seed-{self.seed}-{treelevel.__version__}.bin")
        if not path.exists():
            store.save(path, "paper-study", compute(*arguments))
        return store.load(path)[1]

    def _exact(self, X: Floats) -> dict[str, Any]:
        with progress("Exact amplitude", len(X), "points") as bar:

            def evaluate(start: int) -> Floats:
                values = self.amplitude(X[start : start + _CHUNK])
                bar.update(len(values))
                return values

            chunks = thread_map(evaluate, range(0, len(X), _CHUNK), self.n_jobs)
            return {"values": np.concatenate(list(chunks))}

    def _table(self, kind: str | None, n: int) -> tuple[Floats, Floats]:
        """The first n points of a stream of random ones, or a grid, and their exact values."""
        if kind is None:
            return np.empty((0, 2)), np.empty(0)
        if kind == "grid":
            X = grid_points(self.process, n)
        else:
            rng = np.random.default_rng([self.seed, _STREAMS.index(kind)])
            total = self.n_test if kind == "test" else self.n_train
            X = paper_points(self.process, total, 10 if kind == "regions" else 1, rng)
        return X[:n], self._kept(f"{kind}-{len(X)}", self._exact, X)["values"][:n]

    @cached_property
    def _test(self) -> tuple[Floats, Floats]:
        return self._table("test", self.n_test)

    def _measure(self, name: str, n: int) -> dict[str, Any]:
        method = METHODS[name]
        X, y = self._table(method.points, n)
        n_test = self.n_test if n in (0, self.n_train) else _SCAN_TEST_POINTS
        points, exact = (part[:n_test] for part in self._test)

        start = time.process_time()
        trained = method.train(self, X, y)
        train_seconds = time.process_time() - start
        difference = exact - _predict_all(trained, points)
        timed = points[:_TIMED_POINTS]
        start = time.process_time()
        trained.predict(timed)
        predict_seconds = (time.process_time() - start) / len(timed)

        missed, total = (
            np.histogramdd(points, self.edges, weights=w)[0] for w in (difference, exact)
        )
        errors = np.abs(difference / exact)
        median, tail, worst = np.quantile(errors, [0.5, 0.99, 1]).tolist()
        result = Result(
            n_calls=trained.n_calls,
            bin_errors=missed / np.where(total > 0, total, np.nan),
            energy_errors=missed.sum(axis=1) / total.sum(axis=1),
            shares_above=[float(np.mean(errors > level)) for level in ERROR_LEVELS],
            median=median,
            percentile_99=tail,
            worst=worst,
            train_seconds=train_seconds,
            predict_seconds=predict_seconds,
            size_bytes=trained.size_bytes(),
        )
        return asdict(result)


def _predict_all(trained: Trained, points: Floats) -> Floats:
    """Neighbours share their paths through large trees, so points in order are much faster."""
    order = np.lexsort((points[:, 0], np.round(200 * points[:, 1])))
    predicted = np.empty(len(points))
    for start in range(0, len(points), _CHUNK):
        rows = order[start : start + _CHUNK]
        predicted[rows] = trained.predict(points[rows])
    return predicted
